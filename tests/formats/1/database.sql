--
-- PostgreSQL database dump
--

\restrict hGjBk6UeMXmfHSwucjGvwsS4caJEpHSahCkZmAL7Ydcs8C9R0FkK3Ce06CsWogG

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: admit(bigint, text[], text[], bigint[], bigint[], text[], text, bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.admit(of_tenant bigint, of_scopes text[], kinds text[], most_nanos bigint[], most_tokens bigint[], names text[], caller text, worst_nanos bigint, worst_tokens bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: has_place(bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.has_place(of_tenant bigint, most_calls bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    perform pg_advisory_xact_lock(of_tenant);
    return most_calls > (select count(*) from calls where tenant = of_tenant and state = 'open');
end
$$;


--
-- Name: ledger_now(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.ledger_now() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$select now()$$;


--
-- Name: ledger_period(text, date); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.ledger_period(kind text, day date) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select case kind when 'day' then to_char(day, 'YYYY-MM-DD') when 'month' then to_char(day, 'YYYY-MM') else kind end
$$;


--
-- Name: ledger_today(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.ledger_today() RETURNS date
    LANGUAGE sql STABLE
    AS $$
    select (ledger_now() at time zone 'UTC')::date
$$;


--
-- Name: send_reply(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.send_reply() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    insert into traffic (tenant, channel, outbound, key, lane, address, body, message)
    select tenant, channel, true, 'reply/' || id, lane, address, new.body, id from inbox
    where id = new.message and channel is not null
    on conflict do nothing;
    return null;
end $$;


--
-- Name: standings(bigint, text[], text[], bigint[], bigint[], text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.standings(of_tenant bigint, of_scopes text[], kinds text[], most_nanos bigint[], most_tokens bigint[], names text[]) RETURNS TABLE(place bigint, spent_nanos bigint, spent_tokens bigint, held_nanos bigint, held_tokens bigint, extra_nanos bigint, refused text[])
    LANGUAGE sql STABLE
    AS $$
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


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: _sqlx_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);


--
-- Name: accounts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.accounts (
    tenant bigint NOT NULL,
    channel text NOT NULL,
    lease text,
    lease_fence bigint,
    cursor text,
    health text,
    last_refusal text
);


--
-- Name: activity; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.activity (
    id uuid NOT NULL,
    seq bigint NOT NULL,
    tenant bigint NOT NULL,
    entity_type text NOT NULL,
    entity text NOT NULL,
    action text NOT NULL,
    actor_type text NOT NULL,
    actor text NOT NULL,
    run uuid,
    details text NOT NULL,
    once text,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: activity_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.activity ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.activity_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: agents; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.agents (
    tenant bigint NOT NULL,
    name text NOT NULL,
    fence bigint NOT NULL,
    lease text,
    lease_fence bigint,
    last_active timestamp with time zone,
    last_failure text,
    findings text
);


--
-- Name: calls; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.calls (
    id uuid NOT NULL,
    tenant bigint NOT NULL,
    agent text NOT NULL,
    run uuid NOT NULL,
    project text,
    issue text,
    provider text NOT NULL,
    model text NOT NULL,
    scopes text[] NOT NULL,
    lease text NOT NULL,
    lease_fence bigint NOT NULL,
    started_at timestamp with time zone DEFAULT public.ledger_now() NOT NULL,
    day date DEFAULT public.ledger_today() NOT NULL,
    deadline timestamp with time zone NOT NULL,
    state text DEFAULT 'open'::text NOT NULL,
    input_tokens bigint NOT NULL,
    cache_read_tokens bigint DEFAULT 0 NOT NULL,
    cache_write_tokens bigint DEFAULT 0 NOT NULL,
    output_tokens bigint NOT NULL,
    reasoning_tokens bigint DEFAULT 0 NOT NULL,
    nanos bigint,
    reserved_nanos bigint
);


--
-- Name: counters; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.counters (
    tenant bigint NOT NULL,
    scope text NOT NULL,
    period text NOT NULL,
    nanos bigint NOT NULL,
    tokens bigint NOT NULL
);


--
-- Name: grants; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.grants (
    tenant bigint NOT NULL,
    approval text NOT NULL,
    budget text NOT NULL,
    period text NOT NULL,
    nanos bigint NOT NULL
);


--
-- Name: inbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.inbox (
    id uuid NOT NULL,
    seq bigint NOT NULL,
    tenant bigint NOT NULL,
    agent text NOT NULL,
    session_key text NOT NULL,
    session_id uuid NOT NULL,
    model text,
    sender text NOT NULL,
    dedupe_key text,
    streamed boolean NOT NULL,
    body text NOT NULL,
    state text DEFAULT 'queued'::text NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL,
    project text,
    issue text,
    mergeable boolean DEFAULT false NOT NULL,
    merged_into uuid,
    not_before timestamp with time zone,
    announce_to text,
    channel text,
    lane text,
    address text,
    told text,
    CONSTRAINT inbox_state_check CHECK ((state = ANY (ARRAY['queued'::text, 'running'::text, 'answered'::text, 'failed'::text, 'dead'::text])))
);


--
-- Name: inbox_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.inbox ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.inbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: issues; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.issues (
    tenant bigint NOT NULL,
    name text NOT NULL,
    version bigint NOT NULL,
    spec text NOT NULL,
    filed_by text,
    progress text NOT NULL,
    listed boolean NOT NULL,
    holder uuid,
    turn text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    started_at timestamp with time zone,
    closed_at timestamp with time zone
);


--
-- Name: leases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.leases (
    name text NOT NULL,
    holder text NOT NULL,
    fence bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: logins; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.logins (
    digest bytea NOT NULL,
    sealed bytea NOT NULL,
    once boolean NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: media; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.media (
    id uuid NOT NULL,
    tenant bigint NOT NULL,
    message uuid NOT NULL,
    bytes bytea NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    linked_until timestamp with time zone
);
ALTER TABLE ONLY public.media ALTER COLUMN bytes SET STORAGE EXTERNAL;


--
-- Name: outbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox (
    message uuid NOT NULL,
    tenant bigint NOT NULL,
    body text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: owned_accounts; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.owned_accounts AS
 SELECT a.tenant,
    a.channel,
    a.lease,
    a.lease_fence
   FROM (public.accounts a
     JOIN public.leases l ON ((((l.name = a.lease) AND (l.fence = a.lease_fence)) AND (l.expires_at > now()))));


--
-- Name: pairings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.pairings (
    tenant bigint NOT NULL,
    channel text NOT NULL,
    sender text NOT NULL,
    name text NOT NULL,
    address text NOT NULL,
    code text NOT NULL,
    requested_at timestamp with time zone DEFAULT now() NOT NULL,
    approved_at timestamp with time zone,
    approved_by text
);


--
-- Name: refusals; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.refusals (
    tenant bigint NOT NULL,
    scope text NOT NULL,
    period text NOT NULL,
    agent text NOT NULL,
    nanos bigint,
    tokens bigint
);


--
-- Name: routines; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.routines (
    tenant bigint NOT NULL,
    name text NOT NULL,
    terms text NOT NULL,
    seen_until timestamp with time zone NOT NULL,
    fired_at timestamp with time zone
);


--
-- Name: run_output; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.run_output (
    run uuid NOT NULL,
    seq bigint NOT NULL,
    text text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: run_output_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.run_output ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.run_output_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.runs (
    id uuid NOT NULL,
    tenant bigint NOT NULL,
    agent text NOT NULL,
    message uuid NOT NULL,
    fence bigint NOT NULL,
    model text NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    ended_at timestamp with time zone,
    failure text,
    fallbacks text[] DEFAULT '{}'::text[] NOT NULL,
    key_hash bytea
);


--
-- Name: sessions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sessions (
    tenant bigint NOT NULL,
    agent text NOT NULL,
    key text NOT NULL,
    id uuid NOT NULL,
    model text,
    last_used timestamp with time zone NOT NULL,
    shared boolean,
    parent text,
    preferences text
);


--
-- Name: tenants; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tenants (
    id bigint NOT NULL,
    namespace_uid text NOT NULL,
    namespace text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: tenants_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.tenants ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tenants_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: traffic; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.traffic (
    seq bigint NOT NULL,
    tenant bigint NOT NULL,
    channel text NOT NULL,
    outbound boolean NOT NULL,
    key text NOT NULL,
    lane text NOT NULL,
    address text,
    body text NOT NULL,
    message uuid,
    state text DEFAULT 'waiting'::text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    parts integer DEFAULT 0 NOT NULL,
    not_before timestamp with time zone,
    failure text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    settled_at timestamp with time zone,
    CONSTRAINT traffic_state_check CHECK ((state = ANY (ARRAY['waiting'::text, 'held'::text, 'context'::text, 'done'::text, 'failed'::text])))
);


--
-- Name: traffic_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.traffic ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.traffic_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Data for Name: _sqlx_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public._sqlx_migrations (version, description, installed_on, success, checksum, execution_time) FROM stdin;
1	queues	2026-12-31 14:00:55.886079+00	t	\\xca15ea916b8c3e0f1157ef0dec770317d18374d3336d0724589281c3c2a37629f02e055c9f137c71213255ea55d5b19b	20941566
2	ledger	2026-12-31 14:00:55.907903+00	t	\\xf1f8c46309a2225f42be08c9662228de67f2323542115b6874efe3c8767c0d3bc356d2568b256351a02fd11cb7ec6cf3	12938271
3	issues	2026-12-31 14:00:55.922963+00	t	\\x1e2cce3d465eec2cb6e0f8081e2605878a21d1881f6eff464086bc28efbb069366c2a483e3435e69b7c52ecda497c3d3	9410638
4	adapters	2026-12-31 14:00:55.932909+00	t	\\x40c334ba4e17c76d420ed7e07340c2bf414eb2edf6ac16e751c949a684f195d53b4331dcfe57308a51b6e594e10268e8	5767563
5	sessions	2026-12-31 14:00:55.940013+00	t	\\xb1298bd360f0d44a4cb0e2531a6755a55e64848a9e04d0b8feb43dbd4a7561ef7a9731a9a303be518bcd03557211b003	6922262
6	channels	2026-12-31 14:00:55.950935+00	t	\\xc7132e10c5ece7ec675d8f06f9f0bf2fe0d3554c746f6954d3f901727ee5e7a0e4965c4b6de6fe40d6dd39c18e35ed58	9627955
7	console	2026-12-31 14:00:55.961185+00	t	\\x258e0784aeca85c95e55cd74c19183cdaba8389c2683490a289ca8f32c92c53010da3f2ba2e50aa20e03303088fb696b	4770004
8	linked media	2026-12-31 14:00:55.966321+00	t	\\x07e750ce807a1ca18a855abd2672be78bbc8f52511adbda66a19474208935f75f35122f1678a862938983ba0152c8a30	566917
9	hosting	2026-12-31 14:00:55.967129+00	t	\\x87e07f1800a8f10e180570945133f6d892cb23fb9736ac07222e791ad41f014651aa38fdadbace63ada23838af81e328	2179667
10	counter lookup	2026-12-31 14:00:55.969582+00	t	\\xa8ed131ce5c19ea262625efffdbc86713a2dca882d584fddc2e2b29b8d3f341d05153fa51a6ca241e295724559911202	1160900
\.


--
-- Data for Name: accounts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.accounts (tenant, channel, lease, lease_fence, cursor, health, last_refusal) FROM stdin;
1	bot	replica/cadre-up	1798725655973810	\N	{"uid":"03a1fdac-e00f-4597-86f8-73821e07fbc9","runtime":{"connectedAs":"@cadre_bot"}}	{"at":"2026-12-31T14:00:59.233231964Z","sender":"123456782","group":null,"guild":null,"why":"the sender is not paired; see `cadre pairing list`"}
\.


--
-- Data for Name: activity; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.activity (id, seq, tenant, entity_type, entity, action, actor_type, actor, run, details, once, created_at) FROM stdin;
01a2cc67-6a1f-758d-9e61-2bd50e9850d0	1	1	channel	bot	channel.pairing_approved	user	admin	\N	{"sender":"telegram:123456781"}	\N	2026-12-31 14:00:59.167679+00
01a2cc67-6aa6-7286-a172-5a077c0a8889	2	1	channel	bot	channel.pairing_approved	user	admin	\N	{"sender":"telegram:123456782"}	\N	2026-12-31 14:00:59.303091+00
01a2cc67-6e39-73ea-b147-377f5cda1cf5	3	1	issue	finished	issue.created	system	cadre	\N	{"title":"Paint the fence","assignee":"main","filedBy":null}	\N	2026-12-31 14:01:00.217871+00
01a2cc67-6e4e-74fa-a8dd-821a3c66cf8a	4	1	issue	finished	issue.checked_out	agent	main	1c892481-c7c5-457f-83fc-0347d10d0bb1	{}	\N	2026-12-31 14:01:00.24063+00
01a2cc67-6e81-75de-b2ae-6964e65dc8d5	5	1	issue	finished	issue.updated	agent	main	1c892481-c7c5-457f-83fc-0347d10d0bb1	{"status":"done","assignee":"main"}	\N	2026-12-31 14:01:00.289583+00
01a2cc67-6e81-75de-b2ae-696508f9df3b	6	1	issue	finished	issue.comment_added	agent	main	1c892481-c7c5-457f-83fc-0347d10d0bb1	{"body":"The fence is green."}	\N	2026-12-31 14:01:00.289583+00
01a2cc67-6feb-7047-b9be-98da44ec923e	7	1	issue	asking	issue.created	system	cadre	\N	{"title":"Paint the fence","assignee":"main","filedBy":null}	\N	2026-12-31 14:01:00.651326+00
01a2cc67-6ffd-7150-8482-b7a3e7b48763	8	1	issue	asking	issue.checked_out	agent	main	b6a11bcb-152b-4ba8-8129-df8766b1f729	{}	\N	2026-12-31 14:01:00.670796+00
01a2cc67-7036-718f-8d72-6342a48a72c6	9	1	issue	asking	issue.question_asked	agent	main	b6a11bcb-152b-4ba8-8129-df8766b1f729	{"body":"Which colour?","kind":"ask_user_questions","payload":{"questions":[{"prompt":"Which colour?"}]},"idempotencyKey":null}	\N	2026-12-31 14:01:00.726834+00
\.


--
-- Data for Name: agents; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.agents (tenant, name, fence, lease, lease_fence, last_active, last_failure, findings) FROM stdin;
1	main	1	replica/cadre-up	1798725655973810	2026-12-31 14:01:00.753821+00	\N	{"hasTasks":false,"problems":{}}
\.


--
-- Data for Name: calls; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.calls (id, tenant, agent, run, project, issue, provider, model, scopes, lease, lease_fence, started_at, day, deadline, state, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, nanos, reserved_nanos) FROM stdin;
01a2cc67-655d-77cb-b215-c241fb5d4e0d	1	main	d79d2612-4c8e-4943-b481-0df3dc7ff417	\N	\N	fake	small	{agent/main,team/main,company}	replica/cadre-up	1798725655973810	2026-12-31 14:00:57.949762+00	2026-12-31	2026-12-31 14:31:57.949762+00	metered	10	0	0	5	0	105000	142260000
01a2cc67-6aff-72e5-91da-c13f870b7b27	1	main	9b827a51-6097-4812-a345-1a26df553531	\N	\N	fake	small	{agent/main,team/main,company}	replica/cadre-up	1798725655973810	2026-12-31 14:00:59.392413+00	2026-12-31	2026-12-31 14:31:59.392413+00	metered	10	0	0	5	0	105000	142560000
01a2cc67-6b6b-73f9-88bb-52d327aaf9cd	1	main	93d93925-2a5c-4a3c-b0c1-df3ef92bbc5f	\N	\N	fake	small	{agent/main,team/main,company}	replica/cadre-up	1798725655973810	2026-12-31 14:00:59.50231+00	2026-12-31	2026-12-31 14:31:59.50231+00	metered	10	0	0	5	0	105000	143031000
01a2cc67-6b89-7314-a34d-4a61ec1303a8	1	main	93d93925-2a5c-4a3c-b0c1-df3ef92bbc5f	\N	\N	fake	small	{agent/main,team/main,company}	replica/cadre-up	1798725655973810	2026-12-31 14:00:59.530926+00	2026-12-31	2026-12-31 14:31:59.530926+00	metered	10	0	0	5	0	105000	143946000
01a2cc67-6e69-71e8-a218-6b6a879c76ee	1	main	1c892481-c7c5-457f-83fc-0347d10d0bb1	\N	finished	fake	small	{agent/main,team/main,company,issue/finished}	replica/cadre-up	1798725655973810	2026-12-31 14:01:00.266434+00	2026-12-31	2026-12-31 14:32:00.266434+00	metered	10	0	0	5	0	105000	155628000
01a2cc67-6e8c-7550-9cd6-64c730fdf8d9	1	main	1c892481-c7c5-457f-83fc-0347d10d0bb1	\N	finished	fake	small	{agent/main,team/main,company,issue/finished}	replica/cadre-up	1798725655973810	2026-12-31 14:01:00.30106+00	2026-12-31	2026-12-31 14:32:00.30106+00	metered	10	0	0	5	0	105000	156609000
01a2cc67-701a-77b2-89d1-19e71188a287	1	main	b6a11bcb-152b-4ba8-8129-df8766b1f729	\N	asking	fake	small	{agent/main,team/main,company,issue/asking}	replica/cadre-up	1798725655973810	2026-12-31 14:01:00.698475+00	2026-12-31	2026-12-31 14:32:00.698475+00	metered	10	0	0	5	0	105000	155622000
01a2cc67-7046-7156-a3b6-0e4900890d06	1	main	b6a11bcb-152b-4ba8-8129-df8766b1f729	\N	asking	fake	small	{agent/main,team/main,company,issue/asking}	replica/cadre-up	1798725655973810	2026-12-31 14:01:00.742408+00	2026-12-31	2026-12-31 14:32:00.742408+00	metered	10	0	0	5	0	105000	157212000
\.


--
-- Data for Name: counters; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.counters (tenant, scope, period, nanos, tokens) FROM stdin;
1	issue/finished	2026-12	210000	30
1	issue/finished	2026-12-31	210000	30
1	issue/finished	lifetime	210000	30
1	agent/main	2026-12	840000	120
1	agent/main	2026-12-31	840000	120
1	agent/main	lifetime	840000	120
1	company	2026-12	840000	120
1	company	2026-12-31	840000	120
1	company	lifetime	840000	120
1	issue/asking	2026-12	210000	30
1	issue/asking	2026-12-31	210000	30
1	issue/asking	lifetime	210000	30
1	team/main	2026-12	840000	120
1	team/main	2026-12-31	840000	120
1	team/main	lifetime	840000	120
\.


--
-- Data for Name: grants; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.grants (tenant, approval, budget, period, nanos) FROM stdin;
\.


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.inbox (id, seq, tenant, agent, session_key, session_id, model, sender, dedupe_key, streamed, body, state, failures, received_at, project, issue, mergeable, merged_into, not_before, announce_to, channel, lane, address, told) FROM stdin;
01a2cc67-64a9-71f2-ba87-bdbdebdac683	1	1	main	agent:main:caller:admin:sam	01a2cc67-64a9-71f2-ba87-bdbdebdac683	\N	user:admin	\N	f	{"text":"The caller's word is cobalt.","images":[],"instructions":[],"history":[],"sharedAudience":false,"maxOutputTokens":null,"temperature":null,"topP":null,"stop":[],"wake":null,"command":null,"dropped":[],"verbose":null,"elevated":false,"steer":false,"heartbeat":false,"subagent":false,"relay":null,"hops":0,"timeoutSeconds":null,"address":null,"files":[]}	answered	0	2026-12-31 14:00:57.772349+00	\N	\N	f	\N	\N	\N	\N	\N	\N	\N
01a2cc67-6aea-7753-9dc7-d387bb265b9d	2	1	main	agent:main:main	01a2cc67-6aea-7753-9dc7-d387bb265b9d	\N	peer:bot:123456781	4242/123456781/11/main	f	{"text":"The owner's word is amber.","images":[],"instructions":["This is a direct chat on telegram. Your reply is sent there."],"history":[],"sharedAudience":false,"maxOutputTokens":null,"temperature":null,"topP":null,"stop":[],"wake":null,"command":null,"dropped":[],"verbose":null,"elevated":false,"steer":false,"heartbeat":false,"subagent":false,"relay":null,"hops":0,"timeoutSeconds":null,"address":{"channel":"bot","chat":"123456781","isPerson":false,"thread":null,"message":"11","quotes":false},"files":[]}	answered	0	2026-12-31 14:00:59.373327+00	\N	\N	t	\N	\N	\N	bot	123456781	{"channel":"bot","chat":"123456781","isPerson":false,"thread":null,"message":"11","quotes":false}	\N
01a2cc67-6b52-72b2-b422-0dd253049368	3	1	main	agent:main:main	01a2cc67-6aea-7753-9dc7-d387bb265b9d	\N	peer:bot:123456781	4242/123456781/15/main	f	{"text":"Take a note.","images":[],"instructions":["This is a direct chat on telegram. Your reply is sent there."],"history":[],"sharedAudience":false,"maxOutputTokens":null,"temperature":null,"topP":null,"stop":[],"wake":null,"command":null,"dropped":[],"verbose":null,"elevated":false,"steer":false,"heartbeat":false,"subagent":false,"relay":null,"hops":0,"timeoutSeconds":null,"address":{"channel":"bot","chat":"123456781","isPerson":false,"thread":null,"message":"15","quotes":false},"files":[]}	answered	0	2026-12-31 14:00:59.475786+00	\N	\N	t	\N	\N	\N	bot	123456781	{"channel":"bot","chat":"123456781","isPerson":false,"thread":null,"message":"15","quotes":false}	\N
01a2cc67-6e3b-73bb-a2ef-a9bf8b8c980b	4	1	main	work:finished	01a2cc67-6e3b-73bb-a2ef-a9bf8b8c980b	\N	cadre	issue/finished/1	f	{"text":"You are woken for: issue_assigned.\\n\\n{\\n  \\"issue\\": \\"finished\\",\\n  \\"title\\": \\"Paint the fence\\",\\n  \\"description\\": null,\\n  \\"status\\": \\"todo\\",\\n  \\"priority\\": \\"medium\\",\\n  \\"assignee\\": \\"main\\",\\n  \\"project\\": null,\\n  \\"goal\\": null,\\n  \\"partOf\\": [],\\n  \\"parts\\": [],\\n  \\"latestComments\\": []\\n}\\n\\nThis issue is yours. Before you end your turn, do one of these: finish it and set it to done, with a comment; split it into parts for those below you with issue_create, and you are woken when they are closed; ask the board; or set it to blocked, with the reason, which goes to your manager. Issues that agents file do not start until the board has approved a strategy. If you are the CEO, write yours with issue_plan, and send it with request_approval of type approve_ceo_strategy.","images":[],"instructions":[],"history":[],"sharedAudience":false,"maxOutputTokens":null,"temperature":null,"topP":null,"stop":[],"wake":{"reasons":["issue_assigned"],"commentId":null,"approvalId":null,"approvalStatus":null,"linkedIssueIds":[],"payload":{"reason":"issue_assigned","issue":{"id":"acme.finished","identifier":"finished","title":"Paint the fence","status":"todo","priority":"medium","description":null},"comments":[],"fallbackFetchNeeded":false}},"command":null,"dropped":[],"verbose":null,"elevated":false,"steer":false,"heartbeat":false,"subagent":false,"relay":null,"hops":0,"timeoutSeconds":null,"address":null,"files":[]}	answered	0	2026-12-31 14:01:00.219859+00	\N	finished	f	\N	\N	\N	\N	\N	\N	\N
01a2cc67-6fef-766f-94fd-5ca4cba235f8	5	1	main	work:asking	01a2cc67-6fef-766f-94fd-5ca4cba235f8	\N	cadre	issue/asking/1	f	{"text":"You are woken for: issue_assigned.\\n\\n{\\n  \\"issue\\": \\"asking\\",\\n  \\"title\\": \\"Paint the fence\\",\\n  \\"description\\": null,\\n  \\"status\\": \\"todo\\",\\n  \\"priority\\": \\"medium\\",\\n  \\"assignee\\": \\"main\\",\\n  \\"project\\": null,\\n  \\"goal\\": null,\\n  \\"partOf\\": [],\\n  \\"parts\\": [],\\n  \\"latestComments\\": []\\n}\\n\\nThis issue is yours. Before you end your turn, do one of these: finish it and set it to done, with a comment; split it into parts for those below you with issue_create, and you are woken when they are closed; ask the board; or set it to blocked, with the reason, which goes to your manager. Issues that agents file do not start until the board has approved a strategy. If you are the CEO, write yours with issue_plan, and send it with request_approval of type approve_ceo_strategy.","images":[],"instructions":[],"history":[],"sharedAudience":false,"maxOutputTokens":null,"temperature":null,"topP":null,"stop":[],"wake":{"reasons":["issue_assigned"],"commentId":null,"approvalId":null,"approvalStatus":null,"linkedIssueIds":[],"payload":{"reason":"issue_assigned","issue":{"id":"acme.asking","identifier":"asking","title":"Paint the fence","status":"todo","priority":"medium","description":null},"comments":[],"fallbackFetchNeeded":false}},"command":null,"dropped":[],"verbose":null,"elevated":false,"steer":false,"heartbeat":false,"subagent":false,"relay":null,"hops":0,"timeoutSeconds":null,"address":null,"files":[]}	answered	0	2026-12-31 14:01:00.656909+00	\N	asking	f	\N	\N	\N	\N	\N	\N	\N
\.


--
-- Data for Name: issues; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.issues (tenant, name, version, spec, filed_by, progress, listed, holder, turn, created_at, updated_at, started_at, closed_at) FROM stdin;
1	finished	3	{"title":"Paint the fence","assignee":"main"}	\N	{"phase":"done","assignee":"main","author":null,"holder":null,"halt":null,"turn":{"number":1,"agent":"main","reasons":["issue_assigned"],"recalled":false},"hops":1,"waitsFor":[],"idleRuns":0,"reason":"issue_status_changed","wakes":[],"seen":{"assignee":"main","backlog":false,"cancelled":false}}	t	\N	issue/finished/1	2026-12-31 14:01:00.217871+00	2026-12-31 14:01:00.289583+00	2026-12-31 14:01:00.24063+00	2026-12-31 14:01:00.289583+00
1	asking	3	{"title":"Paint the fence","assignee":"main"}	\N	{"phase":"blocked","assignee":"main","author":null,"holder":null,"halt":"Question","turn":{"number":1,"agent":"main","reasons":["issue_assigned"],"recalled":false},"hops":1,"waitsFor":[],"idleRuns":0,"reason":null,"wakes":[],"seen":{"assignee":"main","backlog":false,"cancelled":false}}	t	\N	issue/asking/1	2026-12-31 14:01:00.651326+00	2026-12-31 14:01:00.726834+00	2026-12-31 14:01:00.670796+00	\N
\.


--
-- Data for Name: leases; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.leases (name, holder, fence, expires_at) FROM stdin;
replica/cadre-up	cadre-up	1798725655973810	2026-12-31 14:01:10.119365+00
publisher	cadre-up	1798725656030049	2026-12-31 14:01:10.123306+00
\.


--
-- Data for Name: logins; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.logins (digest, sealed, once, expires_at) FROM stdin;
\\x392536772d2ada164a43ac2a15b1daedab7dbd51fb70665d8ce4005b143def1d	\\x259a0b95189cf6052bca4db6317757e252922a8740d76f22dc3746620f149d35bbc687a0398ebed70c6d650e1f570d62	t	2026-12-31 15:00:56.065662+00
\.


--
-- Data for Name: media; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.media (id, tenant, message, bytes, created_at, linked_until) FROM stdin;
\.


--
-- Data for Name: outbox; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox (message, tenant, body, created_at) FROM stdin;
01a2cc67-64a9-71f2-ba87-bdbdebdac683	1	{"reply":{"text":"echo: The caller's word is cobalt.","truncated":false,"inputTokens":10,"outputTokens":5}}	2026-12-31 14:00:57.977503+00
01a2cc67-6aea-7753-9dc7-d387bb265b9d	1	{"reply":{"text":"echo: The owner's word is amber.","truncated":false,"inputTokens":10,"outputTokens":5}}	2026-12-31 14:00:59.416893+00
01a2cc67-6b52-72b2-b422-0dd253049368	1	{"reply":{"text":"Noted.","truncated":false,"inputTokens":20,"outputTokens":10}}	2026-12-31 14:00:59.541946+00
01a2cc67-6e3b-73bb-a2ef-a9bf8b8c980b	1	{"reply":{"text":"That is all.","truncated":false,"inputTokens":20,"outputTokens":10}}	2026-12-31 14:01:00.317229+00
01a2cc67-6fef-766f-94fd-5ca4cba235f8	1	{"reply":{"text":"That is all.","truncated":false,"inputTokens":20,"outputTokens":10}}	2026-12-31 14:01:00.753821+00
\.


--
-- Data for Name: pairings; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.pairings (tenant, channel, sender, name, address, code, requested_at, approved_at, approved_by) FROM stdin;
1	bot	telegram:123456781	Person1	{"channel":"bot","chat":"123456781","isPerson":false,"thread":null,"message":null,"quotes":false}	4ZA5DGNA	2026-12-31 14:00:59.089952+00	2026-12-31 14:00:59.162418+00	admin
1	bot	telegram:123456782	Person2	{"channel":"bot","chat":"123456782","isPerson":false,"thread":null,"message":null,"quotes":false}	RTDTDRDU	2026-12-31 14:00:59.229354+00	2026-12-31 14:00:59.300142+00	admin
\.


--
-- Data for Name: refusals; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.refusals (tenant, scope, period, agent, nanos, tokens) FROM stdin;
\.


--
-- Data for Name: routines; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.routines (tenant, name, terms, seen_until, fired_at) FROM stdin;
\.


--
-- Data for Name: run_output; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.run_output (run, seq, text, created_at) FROM stdin;
93d93925-2a5c-4a3c-b0c1-df3ef92bbc5f	1	▸ write {"path":"MEMORY.md","content":"The note's word is indigo."}\n	2026-12-31 14:00:59.523082+00
93d93925-2a5c-4a3c-b0c1-df3ef92bbc5f	2	Wrote 26 bytes to MEMORY.md.\n	2026-12-31 14:00:59.53056+00
1c892481-c7c5-457f-83fc-0347d10d0bb1	3	▸ issue_update {"status":"done","comment":"The fence is green."}\n	2026-12-31 14:01:00.284408+00
1c892481-c7c5-457f-83fc-0347d10d0bb1	4	{"status":"done","assigneeAgentId":"acme.main"}\n	2026-12-31 14:01:00.302755+00
b6a11bcb-152b-4ba8-8129-df8766b1f729	5	▸ ask_board {"question":"Which colour?"}\n	2026-12-31 14:01:00.718523+00
b6a11bcb-152b-4ba8-8129-df8766b1f729	6	{"id":"01a2cc67-7036-718f-8d72-6342a48a72c6","issueId":"acme.asking","kind":"ask_user_questions","status":"pending","payload":{"questions":[{"prompt":"Which colour?"}]},"idempotencyKey":null,"result":null,"createdAt":"2026-12-31T14:01:00.726589585Z"}\n	2026-12-31 14:01:00.744106+00
\.


--
-- Data for Name: runs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.runs (id, tenant, agent, message, fence, model, started_at, ended_at, failure, fallbacks, key_hash) FROM stdin;
d79d2612-4c8e-4943-b481-0df3dc7ff417	1	main	01a2cc67-64a9-71f2-ba87-bdbdebdac683	1	fake/small	2026-12-31 14:00:57.923474+00	2026-12-31 14:00:57.977503+00	\N	{}	\\x8ff37dda6ab9c2356aa2f657fec5f18fa2229b7ee6c3334ecfaa3dba6ad57410
9b827a51-6097-4812-a345-1a26df553531	1	main	01a2cc67-6aea-7753-9dc7-d387bb265b9d	1	fake/small	2026-12-31 14:00:59.377291+00	2026-12-31 14:00:59.416893+00	\N	{}	\\xdd4afe83675f0fbc763c99137be378e8ebf3911af70e8aba19cb5fd9ec4edc3a
93d93925-2a5c-4a3c-b0c1-df3ef92bbc5f	1	main	01a2cc67-6b52-72b2-b422-0dd253049368	1	fake/small	2026-12-31 14:00:59.481942+00	2026-12-31 14:00:59.541946+00	\N	{}	\\xf26d446984298eaffde6bed85cd1eae38e0070e35c4176cc720489e3345badcf
1c892481-c7c5-457f-83fc-0347d10d0bb1	1	main	01a2cc67-6e3b-73bb-a2ef-a9bf8b8c980b	1	fake/small	2026-12-31 14:01:00.230598+00	2026-12-31 14:01:00.317229+00	\N	{}	\\xd2b691369dc9a7ef3bb47c877211c3a59ca52a4bbc5682f5ea002b848db75ea6
b6a11bcb-152b-4ba8-8129-df8766b1f729	1	main	01a2cc67-6fef-766f-94fd-5ca4cba235f8	1	fake/small	2026-12-31 14:01:00.666998+00	2026-12-31 14:01:00.753821+00	\N	{}	\\x38e8d222e4c2f9ab513cd75cc3829d1bb46c5d3e2b96831ff02776cbc636249b
\.


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sessions (tenant, agent, key, id, model, last_used, shared, parent, preferences) FROM stdin;
1	main	agent:main:caller:admin:sam	01a2cc67-64a9-71f2-ba87-bdbdebdac683	\N	2026-12-31 14:00:57.772349+00	f	\N	\N
1	main	agent:main:main	01a2cc67-6aea-7753-9dc7-d387bb265b9d	\N	2026-12-31 14:00:59.475786+00	f	\N	\N
1	main	work:finished	01a2cc67-6e3b-73bb-a2ef-a9bf8b8c980b	\N	2026-12-31 14:01:00.219859+00	f	\N	\N
1	main	work:asking	01a2cc67-6fef-766f-94fd-5ca4cba235f8	\N	2026-12-31 14:01:00.656909+00	f	\N	\N
\.


--
-- Data for Name: tenants; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.tenants (id, namespace_uid, namespace, created_at) FROM stdin;
1	9b027059-5556-498d-8dbb-ea935510a865	acme	2026-12-31 14:00:57.191745+00
\.


--
-- Data for Name: traffic; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.traffic (seq, tenant, channel, outbound, key, lane, address, body, message, state, attempts, parts, not_before, failure, created_at, settled_at) FROM stdin;
1	1	bot	f	4242/123456781/1	123456781	\N		\N	done	0	0	\N	\N	2026-12-31 14:00:59.082728+00	2026-12-31 14:00:59.100496+00
3	1	bot	t	pairing/4ZA5DGNA	123456781	{"channel":"bot","chat":"123456781","isPerson":false,"thread":null,"message":"1","quotes":false}		\N	done	0	0	\N	\N	2026-12-31 14:00:59.093325+00	2026-12-31 14:00:59.107529+00
4	1	bot	t	paired/4ZA5DGNA	123456781	{"channel":"bot","chat":"123456781","isPerson":false,"thread":null,"message":null,"quotes":false}		\N	done	0	0	\N	\N	2026-12-31 14:00:59.163164+00	2026-12-31 14:00:59.178955+00
5	1	bot	f	4242/123456782/6	123456782	\N		\N	done	0	0	\N	\N	2026-12-31 14:00:59.224446+00	2026-12-31 14:00:59.236344+00
7	1	bot	t	pairing/RTDTDRDU	123456782	{"channel":"bot","chat":"123456782","isPerson":false,"thread":null,"message":"6","quotes":false}		\N	done	0	0	\N	\N	2026-12-31 14:00:59.231325+00	2026-12-31 14:00:59.2401+00
8	1	bot	t	paired/RTDTDRDU	123456782	{"channel":"bot","chat":"123456782","isPerson":false,"thread":null,"message":null,"quotes":false}		\N	done	0	0	\N	\N	2026-12-31 14:00:59.30216+00	2026-12-31 14:00:59.311182+00
9	1	bot	f	4242/123456781/11	123456781	\N		\N	done	0	0	\N	\N	2026-12-31 14:00:59.360962+00	2026-12-31 14:00:59.37495+00
11	1	bot	t	reply/01a2cc67-6aea-7753-9dc7-d387bb265b9d	123456781	{"channel":"bot","chat":"123456781","isPerson":false,"thread":null,"message":"11","quotes":false}		01a2cc67-6aea-7753-9dc7-d387bb265b9d	done	0	0	\N	\N	2026-12-31 14:00:59.416893+00	2026-12-31 14:00:59.446231+00
12	1	bot	f	4242/123456781/15	123456781	\N		\N	done	0	0	\N	\N	2026-12-31 14:00:59.467136+00	2026-12-31 14:00:59.479244+00
14	1	bot	t	reply/01a2cc67-6b52-72b2-b422-0dd253049368	123456781	{"channel":"bot","chat":"123456781","isPerson":false,"thread":null,"message":"15","quotes":false}		01a2cc67-6b52-72b2-b422-0dd253049368	done	0	0	\N	\N	2026-12-31 14:00:59.541946+00	2026-12-31 14:01:00.107087+00
\.


--
-- Name: activity_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.activity_seq_seq', 9, true);


--
-- Name: inbox_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.inbox_seq_seq', 5, true);


--
-- Name: run_output_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.run_output_seq_seq', 6, true);


--
-- Name: tenants_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.tenants_id_seq', 1, true);


--
-- Name: traffic_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.traffic_seq_seq', 14, true);


--
-- Name: _sqlx_migrations _sqlx_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);


--
-- Name: accounts accounts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (tenant, channel);


--
-- Name: activity activity_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (id);


--
-- Name: agents agents_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (tenant, name);


--
-- Name: calls calls_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);


--
-- Name: calls calls_state_check; Type: CHECK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE public.calls
    ADD CONSTRAINT calls_state_check CHECK ((state = ANY (ARRAY['open'::text, 'metered'::text, 'overran'::text, 'estimated'::text, 'failed'::text, 'reported'::text]))) NOT VALID;


--
-- Name: counters counters_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (tenant, scope, period);


--
-- Name: grants grants_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (tenant, approval);


--
-- Name: inbox inbox_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (id);


--
-- Name: issues issues_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.issues
    ADD CONSTRAINT issues_pkey PRIMARY KEY (tenant, name);


--
-- Name: leases leases_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);


--
-- Name: logins logins_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.logins
    ADD CONSTRAINT logins_pkey PRIMARY KEY (digest);


--
-- Name: media media_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.media
    ADD CONSTRAINT media_pkey PRIMARY KEY (id);


--
-- Name: outbox outbox_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (message);


--
-- Name: pairings pairings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pairings
    ADD CONSTRAINT pairings_pkey PRIMARY KEY (tenant, channel, sender);


--
-- Name: refusals refusals_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.refusals
    ADD CONSTRAINT refusals_pkey PRIMARY KEY (tenant, scope, period, agent);


--
-- Name: routines routines_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.routines
    ADD CONSTRAINT routines_pkey PRIMARY KEY (tenant, name);


--
-- Name: run_output run_output_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.run_output
    ADD CONSTRAINT run_output_pkey PRIMARY KEY (run, seq);


--
-- Name: runs runs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);


--
-- Name: sessions sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (tenant, agent, key);


--
-- Name: tenants tenants_namespace_uid_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_namespace_uid_key UNIQUE (namespace_uid);


--
-- Name: tenants tenants_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (id);


--
-- Name: traffic traffic_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.traffic
    ADD CONSTRAINT traffic_pkey PRIMARY KEY (seq);


--
-- Name: traffic traffic_tenant_channel_outbound_key_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.traffic
    ADD CONSTRAINT traffic_tenant_channel_outbound_key_key UNIQUE (tenant, channel, outbound, key);


--
-- Name: activity_of_entity; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX activity_of_entity ON public.activity USING btree (tenant, entity_type, entity, seq);


--
-- Name: activity_once; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX activity_once ON public.activity USING btree (tenant, once) WHERE (once IS NOT NULL);


--
-- Name: activity_recent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX activity_recent ON public.activity USING btree (tenant, seq);


--
-- Name: agents_connected; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX agents_connected ON public.agents USING btree (lease) WHERE (lease IS NOT NULL);


--
-- Name: calls_by_day; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_by_day ON public.calls USING btree (tenant, day, started_at);


--
-- Name: calls_of_run; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_of_run ON public.calls USING btree (run);


--
-- Name: calls_open; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_open ON public.calls USING btree (tenant) WHERE (state = 'open'::text);


--
-- Name: grants_in_force; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX grants_in_force ON public.grants USING btree (tenant, budget, period);


--
-- Name: inbox_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX inbox_age ON public.inbox USING brin (received_at);


--
-- Name: inbox_dead; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX inbox_dead ON public.inbox USING btree (tenant, agent) WHERE (state = 'dead'::text);


--
-- Name: inbox_dedupe; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX inbox_dedupe ON public.inbox USING btree (tenant, sender, dedupe_key) WHERE (dedupe_key IS NOT NULL);


--
-- Name: inbox_merged; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX inbox_merged ON public.inbox USING btree (merged_into) WHERE (merged_into IS NOT NULL);


--
-- Name: inbox_notices; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX inbox_notices ON public.inbox USING btree (tenant, agent, announce_to, seq) WHERE (announce_to IS NOT NULL);


--
-- Name: inbox_of_session; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX inbox_of_session ON public.inbox USING btree (tenant, session_id, seq);


--
-- Name: inbox_open; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX inbox_open ON public.inbox USING btree (tenant, agent, seq) WHERE (state = ANY (ARRAY['queued'::text, 'running'::text]));


--
-- Name: inbox_recent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX inbox_recent ON public.inbox USING btree (tenant, seq);


--
-- Name: issues_listed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX issues_listed ON public.issues USING btree (tenant) WHERE listed;


--
-- Name: media_of_tenant; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX media_of_tenant ON public.media USING btree (tenant);


--
-- Name: outbox_recent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_recent ON public.outbox USING btree (tenant, created_at);


--
-- Name: run_output_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX run_output_age ON public.run_output USING btree (created_at);


--
-- Name: runs_live; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX runs_live ON public.runs USING btree (tenant, agent) WHERE (ended_at IS NULL);


--
-- Name: runs_of_message; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX runs_of_message ON public.runs USING btree (message);


--
-- Name: runs_recent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX runs_recent ON public.runs USING btree (tenant, started_at);


--
-- Name: traffic_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX traffic_age ON public.traffic USING btree (created_at) WHERE (key !~~ 'notify/%'::text);


--
-- Name: traffic_failed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX traffic_failed ON public.traffic USING btree (tenant, channel, settled_at) WHERE (state = 'failed'::text);


--
-- Name: traffic_set_aside; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX traffic_set_aside ON public.traffic USING btree (tenant, channel, state, lane, seq) WHERE (state = ANY (ARRAY['held'::text, 'context'::text]));


--
-- Name: traffic_waiting; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX traffic_waiting ON public.traffic USING btree (tenant, channel, outbound, lane, seq) WHERE (state = 'waiting'::text);


--
-- Name: outbox send_reply; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER send_reply AFTER INSERT ON public.outbox FOR EACH ROW WHEN ((new.created_at = now())) EXECUTE FUNCTION public.send_reply();


--
-- Name: accounts accounts_tenant_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_tenant_fkey FOREIGN KEY (tenant) REFERENCES public.tenants(id);


--
-- Name: agents agents_tenant_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_tenant_fkey FOREIGN KEY (tenant) REFERENCES public.tenants(id);


--
-- Name: counters counters_tenant_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_tenant_fkey FOREIGN KEY (tenant) REFERENCES public.tenants(id);


--
-- Name: grants grants_tenant_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_tenant_fkey FOREIGN KEY (tenant) REFERENCES public.tenants(id);


--
-- Name: issues issues_tenant_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.issues
    ADD CONSTRAINT issues_tenant_fkey FOREIGN KEY (tenant) REFERENCES public.tenants(id);


--
-- Name: outbox outbox_message_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_message_fkey FOREIGN KEY (message) REFERENCES public.inbox(id) ON DELETE CASCADE;


--
-- Name: refusals refusals_tenant_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.refusals
    ADD CONSTRAINT refusals_tenant_fkey FOREIGN KEY (tenant) REFERENCES public.tenants(id);


--
-- Name: routines routines_tenant_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.routines
    ADD CONSTRAINT routines_tenant_fkey FOREIGN KEY (tenant) REFERENCES public.tenants(id);


--
-- Name: run_output run_output_run_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.run_output
    ADD CONSTRAINT run_output_run_fkey FOREIGN KEY (run) REFERENCES public.runs(id) ON DELETE CASCADE;


--
-- Name: runs runs_message_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_message_fkey FOREIGN KEY (message) REFERENCES public.inbox(id) ON DELETE CASCADE;


--
-- Name: sessions sessions_tenant_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_tenant_fkey FOREIGN KEY (tenant) REFERENCES public.tenants(id);


--
-- PostgreSQL database dump complete
--

\unrestrict hGjBk6UeMXmfHSwucjGvwsS4caJEpHSahCkZmAL7Ydcs8C9R0FkK3Ce06CsWogG
