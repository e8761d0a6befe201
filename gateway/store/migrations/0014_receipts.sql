-- A spec may hold `\u0000`, which the JSON functions refuse, so its parent is sought as text. That cannot match inside a
-- string, where these quotes would be escaped.
create function issue_parent(spec text) returns text language sql immutable as $$
    select substring(spec from '"parent":"([^"]+)"')
$$;
create index issues_parts on issues (tenant, issue_parent(spec));
create index calls_of_issue on calls (tenant, issue) where issue is not null;

-- One for each closing of an Issue. `envelope` is JSON, and `digest` is the SHA-256 of its payload.
create table receipts (
    tenant bigint not null references tenants,
    issue text not null,
    closed_at timestamptz not null,
    digest text not null,
    envelope text not null,
    primary key (tenant, issue, closed_at)
);

-- The public half, as PEM, of each key that has been in use. It belongs to the installation, and outlives its Secret.
create table receipt_keys (
    id text primary key,
    public_key text not null,
    created_at timestamptz not null default now()
);

-- The Issue is closed, and that closing has no receipt. This is a column and not a comparison, so that the planner knows
-- how few such rows there are and reads only the index.
alter table issues add column is_receipt_due boolean not null default false;
update issues set is_receipt_due = true where closed_at is not null;
create index issues_without_receipt on issues (tenant, name) where is_receipt_due;

-- As a trigger, this also holds for the Issues that the previous release closes during a rollout, and for imported ones.
create function mark_receipt_due() returns trigger language plpgsql as $$
begin
    new.is_receipt_due := new.closed_at is not null and not exists (
        select from receipts r where (r.tenant, r.issue, r.closed_at) = (new.tenant, new.name, new.closed_at));
    return new;
end $$;
create trigger mark_receipt_due before insert or update of closed_at on issues for each row execute function mark_receipt_due();
