-- Until then, whoever has the file's id can fetch it, for a platform that takes files only by link.
alter table media add column linked_until timestamptz;
