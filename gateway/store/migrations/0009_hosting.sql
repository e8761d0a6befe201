-- Whether the tenant may open another call. As with `admit`, the lock lasts until that has committed.
create function has_place(of_tenant bigint, most_calls bigint) returns boolean language plpgsql volatile as $$
begin
    perform pg_advisory_xact_lock(of_tenant);
    return most_calls > (select count(*) from calls where tenant = of_tenant and state = 'open');
end
$$;

-- A reply that is imported was sent long ago.
drop trigger send_reply on outbox;
create trigger send_reply after insert on outbox for each row when (new.created_at = now()) execute function send_reply();

create index inbox_age on inbox using brin (received_at);
