-- What a message's calls are booked to, and the models that its run may fall back on.
alter table inbox add column project text, add column issue text;
alter table runs add column fallbacks text[] not null default '{}';

-- The one clock of all periods, so that replicas agree on them.
create function ledger_now() returns timestamptz language sql stable as 'select now()';

create function ledger_today() returns date language sql stable as $$
    select (ledger_now() at time zone 'UTC')::date
$$;

-- The name of the `day`, `month` or `lifetime` period that a day is in.
create function ledger_period(kind text, day date) returns text language sql stable as $$
    select case kind when 'day' then to_char(day, 'YYYY-MM-DD') when 'month' then to_char(day, 'YYYY-MM') else kind end
$$;

-- One attempt at a provider. Money is in nanodollars, and null where the price is unknown. Until
-- the call is settled, its counts and cost are its worst case. It belongs for good to the scopes
-- and the day of its reservation. `lease` names the replica that makes it.
create table calls (
    id uuid primary key,
    tenant bigint not null,
    agent text not null,
    run uuid not null,
    project text,
    issue text,
    provider text not null,
    model text not null,
    scopes text[] not null,
    lease text not null,
    lease_fence bigint not null,
    started_at timestamptz not null default ledger_now(),
    day date not null default ledger_today(),
    deadline timestamptz not null,
    state text not null default 'open' check (state in ('open', 'metered', 'overran', 'estimated', 'failed')),
    input_tokens bigint not null,
    cache_read_tokens bigint not null default 0,
    cache_write_tokens bigint not null default 0,
    output_tokens bigint not null,
    reasoning_tokens bigint not null default 0,
    nanos bigint,
    reserved_nanos bigint
);
create index calls_open on calls (tenant) where state = 'open';
create index calls_by_day on calls (tenant, day, started_at);

-- The sums of the settled calls.
create table counters (
    tenant bigint not null references tenants,
    scope text not null,
    period text not null,
    nanos bigint not null,
    tokens bigint not null,
    primary key (tenant, scope, period)
);

-- The limits that were too low for an agent's call. It is paused while a Budget's is no higher.
create table refusals (
    tenant bigint not null references tenants,
    scope text not null,
    period text not null,
    agent text not null,
    nanos bigint,
    tokens bigint,
    primary key (tenant, scope, period, agent)
);

-- What an approved override adds to a Budget, in the period in which it was first seen.
create table grants (
    tenant bigint not null references tenants,
    approval text not null,
    budget text not null,
    period text not null,
    nanos bigint not null,
    primary key (tenant, approval)
);
create index grants_in_force on grants (tenant, budget, period);

-- How each of some limits stands now. The arrays run in parallel.
create function standings(of_tenant bigint, of_scopes text[], kinds text[], most_nanos bigint[], most_tokens bigint[], names text[])
returns table (
    place bigint, spent_nanos bigint, spent_tokens bigint, held_nanos bigint, held_tokens bigint, extra_nanos bigint, refused text[])
language sql stable as $$
    select l.place, coalesce(c.nanos, 0), coalesce(c.tokens, 0), h.nanos, h.tokens, e.nanos, array(
        select r.agent from refusals r
        where (r.tenant, r.scope, r.period) = (of_tenant, l.scope, p.name) and (l.nanos + e.nanos <= r.nanos or l.tokens <= r.tokens)
        order by r.agent)
    from unnest(of_scopes, kinds, most_nanos, most_tokens, names) with ordinality l(scope, kind, nanos, tokens, name, place)
    cross join lateral (select ledger_period(l.kind, ledger_today()) as name) p
    cross join lateral (
        select coalesce(sum(g.nanos), 0)::bigint as nanos from grants g
        where (g.tenant, g.budget, g.period) = (of_tenant, l.name, p.name)) e
    left join counters c on (c.tenant, c.scope, c.period) = (of_tenant, l.scope, p.name)
    cross join lateral (
        select coalesce(sum(o.nanos), 0)::bigint as nanos, coalesce(sum(o.input_tokens + o.output_tokens), 0)::bigint as tokens
        from calls o
        where o.tenant = of_tenant and o.state = 'open' and l.scope = any (o.scopes) and ledger_period(l.kind, o.day) = p.name) h
$$;

-- Whether a call fits every limit. The caller's statement keeps the tenant's lock until it has
-- committed that call, and the check here sees all that was committed before the lock was had.
-- Settling needs no lock: it moves an amount from held to spent in one commit, and does not raise it.
create function admit(
    of_tenant bigint, of_scopes text[], kinds text[], most_nanos bigint[], most_tokens bigint[], names text[],
    caller text, worst_nanos bigint, worst_tokens bigint
) returns boolean language plpgsql volatile as $$
begin
    if cardinality(of_scopes) = 0 then
        return true;
    end if;
    if current_setting('transaction_isolation') <> 'read committed' then
        raise 'budgets need default_transaction_isolation to be read committed';
    end if;
    perform pg_advisory_xact_lock(of_tenant);
    if exists (
        select from standings(of_tenant, of_scopes, kinds, most_nanos, most_tokens, names) s
        where s.spent_nanos + s.held_nanos + worst_nanos > most_nanos[s.place] + s.extra_nanos
            or (worst_nanos is null and most_nanos[s.place] is not null)
            or s.spent_tokens + s.held_tokens + worst_tokens > most_tokens[s.place]
            or s.spent_nanos >= most_nanos[s.place] + s.extra_nanos or caller = any (s.refused)
    ) then
        return false;
    end if;
    delete from refusals r using unnest(of_scopes, kinds) l(scope, kind)
    where (r.tenant, r.scope, r.period, r.agent) = (of_tenant, l.scope, ledger_period(l.kind, ledger_today()), caller);
    return true;
end
$$;
