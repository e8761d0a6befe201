-- An Issue's progress, by name. It outlives the resource, whose last spec it keeps. Both are JSON.
-- Every change is made on the condition that `version` is the one that was read.
create table issues (
    tenant bigint not null references tenants,
    name text not null,
    version bigint not null,
    spec text not null,
    filed_by text,
    progress text not null,
    -- Whether the resource exists.
    listed boolean not null,
    -- Copies of parts of `progress`: the run that has it checked out, and the inbox key of its last turn.
    holder uuid,
    turn text not null,
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    primary key (tenant, name)
);
create index issues_listed on issues (tenant) where listed;

-- Who did what. Comments, questions and documents are entries too. `details` is JSON. Of the
-- entries with one `once`, only the first is written.
create table activity (
    id uuid primary key,
    seq bigint generated always as identity,
    tenant bigint not null,
    entity_type text not null,
    entity text not null,
    action text not null,
    actor_type text not null,
    actor text not null,
    run uuid,
    details text not null,
    once text,
    created_at timestamptz not null default now()
);
create index activity_of_entity on activity (tenant, entity_type, entity, seq);
create index activity_recent on activity (tenant, seq);
create unique index activity_once on activity (tenant, once) where once is not null;

-- How far a Routine has been dealt with. That starts afresh when `terms`, its schedule and what
-- goes with it, change. `fired_at` is the last of its times for which it made something.
create table routines (
    tenant bigint not null references tenants,
    name text not null,
    terms text not null,
    seen_until timestamptz not null,
    fired_at timestamptz,
    primary key (tenant, name)
);

create index runs_recent on runs (tenant, started_at);
