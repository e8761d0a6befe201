-- What a Trigger last did, by name. `limited_on` is the last day on which it refused an event for its cap.
create table triggers (
    tenant bigint not null references tenants,
    name text not null,
    last_event_at timestamptz,
    last_outcome text,
    last_issue text,
    limited_on date,
    forge_problem text,
    primary key (tenant, name)
);

-- Each event that a Trigger has accepted. Repeats share a `delivery`, and events with one key share a `matter`.
create table trigger_events (
    id uuid primary key,
    tenant bigint not null references tenants,
    trigger text not null,
    delivery text not null,
    matter text,
    -- The event files this Issue, or is a comment on it.
    issue text not null,
    is_comment boolean not null,
    -- JSON that says what is to be done. It is null once that is done.
    filing text,
    received_at timestamptz not null,
    -- Until then, the same delivery is a repeat. Null means for ever.
    expires_at timestamptz
);
create index trigger_events_delivery on trigger_events (tenant, trigger, delivery);
create index trigger_events_matter on trigger_events (tenant, trigger, matter) where not is_comment;
create index trigger_events_recent on trigger_events (tenant, trigger, received_at);
create index trigger_events_pending on trigger_events (tenant, trigger) where filing is not null;
create index trigger_events_expiry on trigger_events (expires_at);

create function trigger_events_today(of_tenant bigint, of_trigger text) returns bigint language sql stable as $$
    select count(*) from trigger_events e
    where (e.tenant, e.trigger) = (of_tenant, of_trigger) and e.received_at >= ledger_today()::timestamp at time zone 'UTC'
$$;

-- Decides what comes of an event, and stores it. The Trigger's row is locked first, and each later statement sees what the
-- last holder of that lock wrote. So repeats, keys and the cap are exact across replicas.
create function accept_trigger_event(
    of_tenant bigint, of_trigger text, new_id uuid, new_delivery text, new_matter text, new_issue text, new_filing text,
    lifetime interval, max_per_day integer, out outcome text, out issue_name text
) language plpgsql as $$
begin
    insert into triggers (tenant, name, last_event_at) values (of_tenant, of_trigger, ledger_now())
    on conflict (tenant, name) do update set last_event_at = excluded.last_event_at;

    select e.issue into issue_name from trigger_events e
    where (e.tenant, e.trigger, e.delivery) = (of_tenant, of_trigger, new_delivery)
        and (e.expires_at is null or e.expires_at > ledger_now());
    if found then
        outcome := 'repeated';
    elsif trigger_events_today(of_tenant, of_trigger) >= max_per_day then
        outcome := 'limited';
    else
        -- An Issue that is yet to be filed counts as open.
        select e.issue into issue_name from trigger_events e
        left join issues i on (i.tenant, i.name) = (e.tenant, e.issue)
        where (e.tenant, e.trigger, e.matter) = (of_tenant, of_trigger, new_matter) and not e.is_comment
            and case when i.name is null then e.filing is not null else i.listed and i.closed_at is null end
        order by e.received_at desc limit 1;
        outcome := case when found then 'commented' else 'filed' end;
        issue_name := coalesce(issue_name, new_issue);
        insert into trigger_events (id, tenant, trigger, delivery, matter, issue, is_comment, filing, received_at, expires_at)
        values (new_id, of_tenant, of_trigger, new_delivery, new_matter, issue_name, outcome = 'commented', new_filing,
            ledger_now(), ledger_now() + lifetime);
    end if;

    update triggers t
    set last_outcome = outcome, last_issue = issue_name,
        limited_on = case when outcome = 'limited' then ledger_today() when outcome = 'repeated' then t.limited_on end
    where (t.tenant, t.name) = (of_tenant, of_trigger);
end $$;
