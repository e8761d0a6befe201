-- A tenant is one namespace UID, so a namespace that reuses a name inherits nothing.
create table tenants (
    id bigint generated always as identity primary key,
    namespace_uid text not null unique,
    namespace text not null,
    created_at timestamptz not null default now()
);

-- The fence rises each time a lease changes hands.
create table leases (
    name text primary key,
    holder text not null,
    fence bigint not null,
    expires_at timestamptz not null
);

-- The fence rises each time the agent's connection changes hands. While it is connected, `lease`
-- and `lease_fence` name the gateway replica that it is connected to.
create table agents (
    tenant bigint not null references tenants,
    name text not null,
    fence bigint not null,
    lease text,
    lease_fence bigint,
    last_active timestamptz,
    last_failure text,
    primary key (tenant, name)
);
create index agents_connected on agents (lease) where lease is not null;

-- `id` names the transcript on the agent's volume. A reset gives the key a new one.
create table sessions (
    tenant bigint not null references tenants,
    agent text not null,
    key text not null,
    id uuid not null,
    model text,
    last_used timestamptz not null,
    primary key (tenant, agent, key)
);

-- Bodies are JSON kept as text, because jsonb cannot hold every string that people send.
create table inbox (
    id uuid primary key,
    seq bigint generated always as identity,
    tenant bigint not null,
    agent text not null,
    session_key text not null,
    session_id uuid not null,
    model text,
    sender text not null,
    dedupe_key text,
    streamed boolean not null,
    body text not null,
    state text not null default 'queued' check (state in ('queued', 'running', 'answered', 'failed', 'dead')),
    failures integer not null default 0,
    received_at timestamptz not null default now()
);
create unique index inbox_dedupe on inbox (tenant, sender, dedupe_key) where dedupe_key is not null;
create index inbox_open on inbox (tenant, agent, seq) where state in ('queued', 'running');
create index inbox_dead on inbox (tenant, agent) where state = 'dead';
create index inbox_recent on inbox (tenant, seq);

create table runs (
    id uuid primary key,
    tenant bigint not null,
    agent text not null,
    message uuid not null references inbox on delete cascade,
    fence bigint not null,
    model text not null,
    started_at timestamptz not null default now(),
    ended_at timestamptz,
    -- Null for a run that answered.
    failure text
);
create index runs_of_message on runs (message);
create index runs_live on runs (tenant, agent) where ended_at is null;

-- The reply to a message, or why there is none. It commits with the end of the run.
create table outbox (
    message uuid primary key references inbox on delete cascade,
    tenant bigint not null,
    body text not null,
    created_at timestamptz not null default now()
);
