-- Each counter is looked up by its key. As a join, the planner could read all of a tenant's, which grow by the day and the Issue.
create or replace function standings(of_tenant bigint, of_scopes text[], kinds text[], most_nanos bigint[], most_tokens bigint[], names text[])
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
    left join lateral (
        select k.nanos, k.tokens from counters k where (k.tenant, k.scope, k.period) = (of_tenant, l.scope, p.name) limit 1) c on true
    cross join lateral (
        select coalesce(sum(o.nanos), 0)::bigint as nanos, coalesce(sum(o.input_tokens + o.output_tokens), 0)::bigint as tokens
        from calls o
        where o.tenant = of_tenant and o.state = 'open' and l.scope = any (o.scopes) and ledger_period(l.kind, o.day) = p.name) h
$$;
