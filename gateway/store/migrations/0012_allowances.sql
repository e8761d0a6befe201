-- All that follows from one message or top Issue shares an allowance of model calls, named `message/ID` or
-- `issue/NAME`. A message that has none begins its own.
alter table inbox add column allowance text;
alter table calls add column allowance text;
create index calls_of_allowance on calls (tenant, allowance) where allowance is not null;

-- An allowance has a row only once it has been used up or renewed. `forgiven` of its calls were made before it was last
-- renewed. `stopped_at` is the limit that it met. A person's next message in the session of `agent` and `session_key`
-- renews it.
create table allowances (
    tenant bigint not null references tenants,
    name text not null,
    forgiven bigint not null default 0,
    stopped_at bigint,
    agent text,
    session_key text,
    primary key (tenant, name)
);
create index allowances_stopped on allowances (tenant, agent, session_key) where stopped_at is not null;

-- A call that was refused or never sent is free. Being volatile, this sees what committed while a lock was awaited.
create function calls_made(of_tenant bigint, of_allowance text) returns bigint language plpgsql volatile as $$
begin
    return (select count(*) from calls where tenant = of_tenant and allowance = of_allowance and state <> 'failed')
        - coalesce((select forgiven from allowances where tenant = of_tenant and name = of_allowance), 0);
end
$$;
