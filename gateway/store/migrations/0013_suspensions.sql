-- A queued message with `resume_at` is suspended. It starts no run and keeps no pod up until the leader clears that.
-- `outage_since` is when its model began to fail. `cancellation` is the outcome that it gets if its run ends without one.
alter table inbox
    add column resume_at timestamptz,
    add column outage_since timestamptz,
    add column cancellation text;
create index inbox_suspended on inbox (resume_at) where resume_at is not null;
