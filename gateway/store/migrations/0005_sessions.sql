-- A message that is `merged_into` another is done with, and has that one's reply. `not_before`
-- debounces its session. The reply to one with `announce_to` is a notice in the session of that key.
alter table inbox
    add column mergeable boolean not null default false,
    add column merged_into uuid,
    add column not_before timestamptz,
    add column announce_to text;
create index inbox_merged on inbox (merged_into) where merged_into is not null;
create index inbox_notices on inbox (tenant, agent, announce_to, seq) where announce_to is not null;
create index inbox_of_session on inbox (tenant, session_id, seq);
create index outbox_recent on outbox (tenant, created_at);

-- `shared` is null where the audience is not known, which counts as shared. `parent` is the agent
-- and key of the session that spawned it. `preferences` is JSON.
alter table sessions add column shared boolean, add column parent text, add column preferences text;

-- JSON, as the agent last sent it.
alter table agents add column findings text;
