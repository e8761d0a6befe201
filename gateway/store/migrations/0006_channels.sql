-- A Channel's account. `lease` and `lease_fence` name the replica that listens and sends for it.
-- `cursor` is the platform's; `health` and `last_refusal` are JSON.
create table accounts (
    tenant bigint not null references tenants,
    channel text not null,
    lease text,
    lease_fence bigint,
    cursor text,
    health text,
    last_refusal text,
    primary key (tenant, channel)
);

-- Each account whose owner is alive.
create view owned_accounts as
    select a.tenant, a.channel, a.lease, a.lease_fence from accounts a
    join leases l on (l.name, l.fence) = (a.lease, a.lease_fence) and l.expires_at > now();

-- What came from a platform, and what goes to it. Rows of one `lane` are dealt with in order. One
-- that is done keeps only its `key`, so that it is not taken again. `context` waits for a mention,
-- and `held` for a Binding. `address` and `body` are JSON, and `parts` of the body have been sent.
create table traffic (
    seq bigint generated always as identity primary key,
    tenant bigint not null,
    channel text not null,
    outbound boolean not null,
    key text not null,
    lane text not null,
    address text,
    body text not null,
    -- The inbox message that it answers, or else the owner of its file in `media`.
    message uuid,
    state text not null default 'waiting' check (state in ('waiting', 'held', 'context', 'done', 'failed')),
    attempts integer not null default 0,
    parts integer not null default 0,
    not_before timestamptz,
    failure text,
    created_at timestamptz not null default now(),
    settled_at timestamptz,
    unique (tenant, channel, outbound, key)
);
create index traffic_waiting on traffic (tenant, channel, outbound, lane, seq) where state = 'waiting';
create index traffic_set_aside on traffic (tenant, channel, state, lane, seq) where state in ('held', 'context');
create index traffic_failed on traffic (tenant, channel, settled_at) where state = 'failed';
create index traffic_age on traffic (created_at) where key not like 'notify/%';

-- `sender` begins with the platform. A request is pending until `approved_at`.
create table pairings (
    tenant bigint not null,
    channel text not null,
    sender text not null,
    name text not null,
    address text not null,
    code text not null,
    requested_at timestamptz not null default now(),
    approved_at timestamptz,
    approved_by text,
    primary key (tenant, channel, sender)
);

-- A file on its way between a platform and an agent. It is kept while `message` is open.
create table media (
    id uuid primary key,
    tenant bigint not null,
    message uuid not null,
    bytes bytea not null,
    created_at timestamptz not null default now()
);
alter table media alter column bytes set storage external;
create index media_of_tenant on media (tenant);

-- Where the reply goes, and how much of it has gone ahead in blocks.
alter table inbox add column channel text, add column lane text, add column address text, add column told text;

-- As a trigger, this also holds for the runs that the previous release ends during a rollout.
create function send_reply() returns trigger language plpgsql as $$
begin
    insert into traffic (tenant, channel, outbound, key, lane, address, body, message)
    select tenant, channel, true, 'reply/' || id, lane, address, new.body, id from inbox
    where id = new.message and channel is not null
    on conflict do nothing;
    return null;
end $$;
create trigger send_reply after insert on outbox for each row execute function send_reply();
