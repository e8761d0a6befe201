-- A sign-in to the console, or with `once` a link that makes one. The browser alone has the key
-- whose `digest` this is, and with which the Kubernetes token is sealed.
create table logins (
    digest bytea primary key,
    sealed bytea not null,
    once boolean not null,
    expires_at timestamptz not null
);

-- What a run's tools did and printed.
create table run_output (
    run uuid not null references runs on delete cascade,
    seq bigint generated always as identity,
    text text not null,
    created_at timestamptz not null default now(),
    primary key (run, seq)
);
create index run_output_age on run_output (created_at);
