-- The SHA-256 of the key with which a run's program calls the gateway.
alter table runs add column key_hash bytea;

create index calls_of_run on calls (run);

-- A `reported` call was made outside the proxy, and its cost is the caller's word.
alter table calls drop constraint calls_state_check,
    add constraint calls_state_check check (state in ('open', 'metered', 'overran', 'estimated', 'failed', 'reported')) not valid;

alter table issues add column started_at timestamptz, add column closed_at timestamptz;
