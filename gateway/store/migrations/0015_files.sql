-- One version of a file on an Issue. `issue` is null for an upload whose Issue has not been filed yet.
create table files (
    id uuid primary key,
    tenant bigint not null references tenants,
    issue text,
    name text not null,
    version integer not null,
    size integer not null,
    sha256 text not null,
    -- `author` is an Agent if this is true, and else a Kubernetes user.
    is_by_agent boolean not null,
    author text not null,
    run uuid,
    created_at timestamptz not null default now(),
    bytes bytea not null,
    unique (tenant, issue, name, version)
);
create index files_without_issue on files (created_at) where issue is null;

-- What an Issue has delivered: one version of a file, or a link. `name` is the file's name or else the title, and
-- `details` is JSON.
create table work_products (
    id uuid primary key,
    tenant bigint not null references tenants,
    issue text not null,
    name text not null,
    file uuid references files on delete cascade,
    details text not null,
    run uuid,
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    unique (tenant, issue, name)
);
create index work_products_of_file on work_products (file);

create index issues_by_closing on issues (closed_at) where closed_at is not null;

-- Stores the next version of a file, or names the limit that it would pass. This is a function so that it counts after
-- it has the lock, which keeps uploads that come at once within the limits.
create function store_file(
    _tenant bigint, _issue text, _name text, _sha256 text, _is_by_agent boolean, _author text, _run uuid, _bytes bytea,
    _max_files bigint, _max_versions bigint, _max_bytes bigint,
    out file uuid, out passed_limit text
) language plpgsql as $$
declare
    latest record;
begin
    perform pg_advisory_xact_lock(hashtextextended('files/' || _tenant, 0));
    select id, version, sha256, is_by_agent, count(*) over () as versions into latest from files
    where tenant = _tenant and issue = _issue and name = _name order by version desc limit 1;

    if latest.sha256 = _sha256 and latest.is_by_agent = _is_by_agent then
        file := latest.id;
    elsif latest.versions >= _max_versions then
        passed_limit := 'versions';
    elsif latest.id is null
        and (select count(distinct name) from files where tenant = _tenant and issue = _issue) >= _max_files
    then
        passed_limit := 'files';
    elsif octet_length(_bytes) + (select coalesce(sum(size), 0) from files where tenant = _tenant) > _max_bytes then
        passed_limit := 'bytes';
    else
        insert into files (id, tenant, issue, name, version, size, sha256, is_by_agent, author, run, bytes)
        values (gen_random_uuid(), _tenant, _issue, _name, coalesce(latest.version, 0) + 1, octet_length(_bytes), _sha256,
            _is_by_agent, _author, _run, _bytes)
        returning id into file;
    end if;
end $$;
