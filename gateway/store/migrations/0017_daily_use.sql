-- A call that was settled before this column existed has no end.
alter table calls add column ended_at timestamptz;

-- The JSON of a tool call's start or end, which is stored with the text that goes with it.
alter table run_output add column tool_event text;

-- The message only moves files, so a paused agent may take it.
alter table inbox add column is_transfer boolean not null default false;

-- How many times a person has had the Routine make something, outside its schedule.
alter table routines add column manual_firings bigint not null default 0;

-- The counters that a limit on this scope adds up. A call is booked to its own Issue alone, so an Issue's limit takes in
-- its parts as they are now. `union` drops a name that comes round again, so a cycle of parents ends.
create function counted_scopes(of_tenant bigint, of_scope text) returns text[] language plpgsql stable as $$
begin
    if not starts_with(of_scope, 'issue/') then
        return array[of_scope];
    end if;
    return array(
        with recursive tree (name) as (
            select substr(of_scope, length('issue/') + 1)
            union
            select i.name from tree join issues i on i.tenant = of_tenant and issue_parent(i.spec) = tree.name)
        select 'issue/' || name from tree);
end
$$;

-- Each counter is looked up by its key. As a join, the planner could read all of a tenant's, which grow by the day and the Issue.
create or replace function standings(of_tenant bigint, of_scopes text[], kinds text[], most_nanos bigint[], most_tokens bigint[], names text[])
returns table (
    place bigint, spent_nanos bigint, spent_tokens bigint, held_nanos bigint, held_tokens bigint, extra_nanos bigint, refused text[])
language sql stable as $$
    select l.place, c.nanos, c.tokens, h.nanos, h.tokens, e.nanos, array(
        select r.agent from refusals r
        where (r.tenant, r.scope, r.period) = (of_tenant, l.scope, p.name) and (l.nanos + e.nanos <= r.nanos or l.tokens <= r.tokens)
        order by r.agent)
    from unnest(of_scopes, kinds, most_nanos, most_tokens, names) with ordinality l(scope, kind, nanos, tokens, name, place)
    cross join lateral (select ledger_period(l.kind, ledger_today()) as name) p
    cross join lateral counted_scopes(of_tenant, l.scope) counted(scopes)
    cross join lateral (
        select coalesce(sum(g.nanos), 0)::bigint as nanos from grants g
        where (g.tenant, g.budget, g.period) = (of_tenant, l.name, p.name)) e
    cross join lateral (
        select coalesce(sum(one.nanos), 0)::bigint as nanos, coalesce(sum(one.tokens), 0)::bigint as tokens
        from unnest(counted.scopes) s(scope) cross join lateral (
            select k.nanos, k.tokens from counters k where (k.tenant, k.scope, k.period) = (of_tenant, s.scope, p.name) limit 1) one) c
    cross join lateral (
        select coalesce(sum(o.nanos), 0)::bigint as nanos, coalesce(sum(o.input_tokens + o.output_tokens), 0)::bigint as tokens
        from calls o
        where o.tenant = of_tenant and o.state = 'open' and o.scopes && counted.scopes and ledger_period(l.kind, o.day) = p.name) h
$$;
