-- `origin` is JSON, and says why the message exists. `audience` is `owner`, or `member/ID` or `stranger/ID` with the
-- person or group that it is for. A row that has neither is judged by its `sender`.
alter table inbox add column origin text, add column audience text;

-- The audience of whoever began work in the session last. Without it, `shared` says whether that is a stranger.
alter table sessions add column audience text;
create index sessions_spawned on sessions (tenant, parent) where parent is not null;

-- True until the message's outcome has gone on to the session that is owed it, and false after that or a `/stop`.
alter table inbox add column owes_report boolean;
create index inbox_unreported on inbox (seq) where owes_report and state not in ('queued', 'running');

-- `bot` is the platform's id of the account. A pairing counts only for the bot that it was made with. One that has
-- none is taken over by the next bot that connects. The row of the first person is kept when they are revoked.
alter table accounts add column bot text;
alter table pairings
    add column bot text,
    add column is_first boolean not null default false,
    add column is_owner boolean not null default false;
create unique index pairings_first on pairings (tenant, channel, bot) where is_first;
