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
CREATE FUNCTION public.database_stamp() RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    -- Every read asks, and neither of these can change under a session.
    origin text := current_setting('annal.origin', true);
BEGIN
    IF coalesce(origin, '') = '' THEN
        origin := set_config('annal.origin', concat_ws(':', (pg_control_system()).system_identifier,
            (SELECT oid FROM pg_database WHERE datname = current_database())), false);
    END IF;
    RETURN origin || ':' || pg_relation_filenode('epoch');
END $$;
CREATE FUNCTION public.ensure_epoch() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF EXISTS (SELECT FROM current_epoch) OR EXISTS (
        SELECT FROM unnest(ARRAY['accounts', 'entries', 'links', 'unserved', 'erasures', 'redactions', 'purges',
            'floors', 'topics', 'progress', 'partitions', 'gaps', 'leases', 'epoch', 'epoch_marker', 'arrivals',
            'index_progress', 'index_marks', 'segments', 'segment_pages', 'segment_values']) AS name
        WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = to_regclass(name) AND indisprimary)
    ) THEN
        RETURN;
    END IF;
    PERFORM FROM epoch FOR UPDATE;
    UPDATE epoch SET id = gen_random_uuid(), stamp = database_stamp(), erasures_applied = false, caught_up = false
        WHERE NOT epoch_holds(id, stamp);
    DELETE FROM epoch_marker;
    INSERT INTO epoch_marker SELECT id FROM epoch;
END $$;
CREATE FUNCTION public.epoch_holds(epoch_id text, epoch_stamp text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF epoch_stamp <> database_stamp() THEN
        RETURN false;
    ELSIF pg_is_in_recovery() THEN
        -- A standby cannot read unlogged tables.
        RETURN true;
    END IF;
    RETURN EXISTS (SELECT FROM epoch_marker WHERE id = epoch_id);
END $$;
CREATE FUNCTION public.guard_content() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    allowed boolean := false;
BEGIN
    IF pg_has_role((SELECT relowner FROM pg_class WHERE oid = TG_RELID), 'USAGE') THEN
        RETURN coalesce(NEW, OLD);
    END IF;
    CASE TG_TABLE_NAME || ' ' || TG_OP
    WHEN 'entries DELETE', 'unserved DELETE', 'arrivals DELETE' THEN
        -- Their triggers leave out what a floor hides.
        allowed := false;
    WHEN 'entries UPDATE' THEN
        IF (NEW.received_at, NEW.log_topic, NEW.log_partition, NEW.log_offset)
            = (OLD.received_at, OLD.log_topic, OLD.log_partition, OLD.log_offset)
        THEN
            -- A redaction that is on record takes more of it.
            allowed := NEW.redaction > coalesce(OLD.redaction, 0) AND length(NEW.body) <= length(OLD.body)
                AND EXISTS (SELECT FROM redactions
                    WHERE (account, id, redaction) = (OLD.account, OLD.id, NEW.redaction));
        ELSE
            -- A record that is no later takes its place, and it is kept as a copy.
            allowed := NEW.received_at <= OLD.received_at AND EXISTS (SELECT FROM unserved
                WHERE (log_topic, log_partition, log_offset) = (OLD.log_topic, OLD.log_partition, OLD.log_offset)
                    AND id = OLD.id AND (body = OLD.body OR is_erased(unserved)));
        END IF;
    WHEN 'links DELETE', 'links UPDATE' THEN
        -- A run keeps within its bounds, and loses only entries that have gone or have lost its value.
        allowed := (TG_OP = 'DELETE' OR (NEW.low >= OLD.low AND NEW.high <= OLD.high)) AND NOT EXISTS (
            SELECT FROM (
                SELECT ids_in(OLD) EXCEPT SELECT kept FROM ids_in(NEW) AS kept WHERE kept BETWEEN NEW.low AND NEW.high
            ) AS lost (id), LATERAL (
                SELECT hashes FROM entries WHERE (account, id) = ((OLD.key >> 32)::integer, lost.id) OFFSET 0
            ) AS entry, generate_series(1, length(hashes), 4) AS start
            WHERE substr(hashes, start, 4) = substr(int8send(OLD.key), 5));
    WHEN 'unserved UPDATE' THEN
        allowed := is_erased(OLD)
            OR (NEW.body = OLD.body AND ARRAY[OLD.reason, NEW.reason] <@ ARRAY['duplicate', 'id_conflict']);
    WHEN 'accounts UPDATE' THEN
        -- A floor only rises, and only to where an erasure on record puts it.
        allowed := NEW.floor_at = OLD.floor_at OR (NEW.floor_at > OLD.floor_at AND EXISTS (
            SELECT FROM floors WHERE floor_at = NEW.floor_at AND account IN (0, OLD.key)));
    END CASE;
    IF allowed THEN
        RETURN coalesce(NEW, OLD);
    END IF;
    RAISE insufficient_privilege USING MESSAGE = format(
        '%s is append-only: this %s is neither an erasure on record nor an earlier record taking its place',
        TG_TABLE_NAME, TG_OP);
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.links (
    key bigint NOT NULL,
    low uuid NOT NULL,
    high uuid NOT NULL,
    middle bytea NOT NULL
);
ALTER TABLE ONLY public.links ALTER COLUMN middle SET STATISTICS 0;
CREATE FUNCTION public.ids_in(run public.links) RETURNS SETOF uuid
    LANGUAGE plpgsql IMMUTABLE STRICT
    AS $$
BEGIN
    RETURN QUERY SELECT run.low
        UNION ALL SELECT encode(substr(run.middle, start, 16), 'hex')::uuid
            FROM generate_series(1, length(run.middle), 16) AS start
        UNION ALL SELECT run.high WHERE run.high <> run.low;
END $$;
CREATE TABLE public.unserved (
    log_offset bigint NOT NULL,
    received_at bigint NOT NULL,
    aged_at bigint NOT NULL,
    account integer NOT NULL,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    id uuid,
    reason text NOT NULL,
    detail bytea,
    body bytea
);
ALTER TABLE ONLY public.unserved ALTER COLUMN detail SET STATISTICS 0;
ALTER TABLE ONLY public.unserved ALTER COLUMN body SET STATISTICS 0;
ALTER TABLE ONLY public.unserved ALTER COLUMN body SET COMPRESSION lz4;
CREATE FUNCTION public.is_erased(held public.unserved) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM redactions WHERE (account, id) = (held.account, held.id))
        OR EXISTS (SELECT FROM purges JOIN topics ON topics.name = purges.topic
            WHERE (topics.key, log_partition, log_offset) = (held.log_topic, held.log_partition, held.log_offset));
END $$;
CREATE TABLE public.accounts (
    key integer NOT NULL,
    name bytea NOT NULL,
    floor_at bigint DEFAULT 0 NOT NULL,
    sweeping boolean DEFAULT false NOT NULL,
    swept_id uuid DEFAULT '00000000-0000-0000-0000-000000000000'::uuid NOT NULL,
    swept_at bigint DEFAULT 0 NOT NULL,
    newest_redacted uuid
);
CREATE FUNCTION public.is_hidden(account integer, millis bigint) RETURNS boolean
    LANGUAGE sql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    RETURN (EXISTS (SELECT FROM public.accounts WHERE ((accounts.key = is_hidden.account) AND (is_hidden.millis < accounts.floor_at))));
CREATE FUNCTION public.millis_of(id uuid) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN ((('x'::text || encode(substr(uuid_send(id), 1, 6), 'hex'::text)))::bit(48))::bigint;
CREATE FUNCTION public.now_millis() RETURNS bigint
    LANGUAGE sql
    RETURN (floor((date_part('epoch'::text, clock_timestamp()) * (1000)::double precision)))::bigint;
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
ALTER TABLE public.accounts ALTER COLUMN key ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.accounts_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.arrivals (
    last_offset bigint NOT NULL,
    received_at bigint NOT NULL,
    newest_at bigint NOT NULL,
    account integer NOT NULL,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    weight integer NOT NULL,
    items bytea NOT NULL
);
CREATE TABLE public.epoch (
    id text NOT NULL,
    stamp text NOT NULL,
    erasures_applied boolean NOT NULL,
    caught_up boolean NOT NULL
);
CREATE VIEW public.current_epoch AS
 SELECT id,
    erasures_applied,
    caught_up
   FROM public.epoch
  WHERE public.epoch_holds(id, stamp);
CREATE TABLE public.entries (
    log_offset bigint NOT NULL,
    received_at bigint NOT NULL,
    id uuid NOT NULL,
    account integer NOT NULL,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    redaction integer,
    hashes bytea NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY public.entries ALTER COLUMN hashes SET STATISTICS 0;
ALTER TABLE ONLY public.entries ALTER COLUMN body SET STATISTICS 0;
ALTER TABLE ONLY public.entries ALTER COLUMN body SET COMPRESSION lz4;
CREATE UNLOGGED TABLE public.epoch_marker (
    id text NOT NULL
);
CREATE TABLE public.erasures (
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    log_offset bigint NOT NULL,
    received_at bigint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.floors (
    floor_at bigint NOT NULL,
    account integer NOT NULL
);
CREATE TABLE public.gaps (
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    from_offset bigint NOT NULL,
    to_offset bigint,
    accepted_at bigint DEFAULT public.now_millis() NOT NULL,
    accepted_by text NOT NULL,
    reason text NOT NULL
);
CREATE TABLE public.index_marks (
    next_offset bigint NOT NULL,
    account integer NOT NULL,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.index_progress (
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    next_offset bigint NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE public.leases (
    creator text NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE public.partitions (
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    low_offset bigint DEFAULT 0 NOT NULL,
    high_offset bigint DEFAULT 0 NOT NULL,
    fresh_at bigint DEFAULT public.now_millis() NOT NULL,
    fresh_epoch text,
    owner text,
    halt_cause text,
    halt_detail text
)
WITH (fillfactor='20');
CREATE TABLE public.progress (
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    next_offset bigint DEFAULT 0 NOT NULL,
    last_offset bigint,
    last_hash bigint
)
WITH (fillfactor='20');
CREATE TABLE public.purges (
    topic text NOT NULL,
    log_partition integer NOT NULL,
    log_offset bigint NOT NULL,
    account integer NOT NULL
);
CREATE TABLE public.redactions (
    account integer NOT NULL,
    id uuid NOT NULL,
    redaction integer NOT NULL
);
CREATE TABLE public.segment_pages (
    segment bigint NOT NULL,
    last_term bytea NOT NULL,
    terms bytea NOT NULL
);
ALTER TABLE ONLY public.segment_pages ALTER COLUMN last_term SET STATISTICS 0;
ALTER TABLE ONLY public.segment_pages ALTER COLUMN last_term SET STORAGE PLAIN;
ALTER TABLE ONLY public.segment_pages ALTER COLUMN terms SET STATISTICS 0;
ALTER TABLE ONLY public.segment_pages ALTER COLUMN terms SET STORAGE PLAIN;
CREATE TABLE public.segment_values (
    key bigint NOT NULL,
    segment bigint NOT NULL
);
CREATE TABLE public.segments (
    key bigint NOT NULL,
    low uuid NOT NULL,
    high uuid NOT NULL,
    account integer NOT NULL,
    weight integer NOT NULL,
    is_void boolean DEFAULT false NOT NULL,
    ids bytea NOT NULL
);
ALTER TABLE ONLY public.segments ALTER COLUMN ids SET STORAGE EXTERNAL;
ALTER TABLE public.segments ALTER COLUMN key ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.segments_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.topics (
    key integer NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    is_current boolean NOT NULL,
    cluster_id text NOT NULL,
    topic_id text NOT NULL
);
COPY public._sqlx_migrations (version, description, installed_on, success, checksum, execution_time) FROM stdin;
1	schema	2027-01-08 14:00:18.518943+00	t	\\x132eef055c7acdd0de4d85da91988e5de96a4c5368287f4ae28b63c84d3564417b7302978cf2e82d0811e430f7c14556	231674465
\.
COPY public.accounts (key, name, floor_at, sweeping, swept_id, swept_at, newest_redacted) FROM stdin;
0	\\x2a	0	f	00000000-0000-0000-0000-000000000000	0	\N
2	\\x676c6f626578	0	f	00000000-0000-0000-0000-000000000000	0	\N
1	\\x61636d65	0	f	00000000-0000-0000-0000-000000000000	0	018cc252-03a0-0000-0000-000000000004
\.
COPY public.arrivals (last_offset, received_at, newest_at, account, log_topic, log_partition, weight, items) FROM stdin;
4	1799416819439	1704067300004	1	-1486265783	0	512	\\x018cc2537aa4616e6e616c2e2a0000040000000000000000
3	1799416819365	1704067204000	1	-1159424363	0	2048	\\x018cc251f7e8000000000000000000010000000300000000018cc251fbd0000000000000000000020000000200000000018cc251ffb8000000000000000000030000000100000000018cc25203a0000000000000000000040000000000000000
7	1799416819365	1704067204000	2	-1159424363	0	2048	\\x018cc251f7e8000000000000000000010000000300000000018cc251fbd0000000000000000000020000000200000000018cc251ffb8000000000000000000030000000100000000018cc25203a0000000000000000000040000000000000000
\.
COPY public.entries (log_offset, received_at, id, account, log_topic, log_partition, redaction, hashes, body) FROM stdin;
4	1799416819439	018cc253-7aa4-616e-6e61-6c2e2a000004	1	-1486265783	0	\N	\\x1ff5e8e60ba3fdf8d12bd094	\\x018cc2537aa4616e6e616c2e2a0000040461636d650f616e6e616c2e726564616374696f6e0001086f70657261746f720361646100000000010643617365203701447b22616c6c223a66616c73652c22696473223a5b223031484b31353430583030303030303030303030303030303034225d2c22726561736f6e223a22436173652037227d000000000000
3	1799416819365	018cc252-03a0-0000-0000-000000000004	1	-1159424363	0	1	\\x56ab1b2c	\\x018cc25203a0000000000000000000040461636d65046e6f7465000000000000000000000000
0	1799416819365	018cc251-f7e8-0000-0000-000000000001	1	-1159424363	0	\N	\\x56ab1b2c	\\x018cc251f7e8000000000000000000010461636d65046e6f746500000000010661636d652d3100000000000000
1	1799416819365	018cc251-fbd0-0000-0000-000000000002	1	-1159424363	0	\N	\\x56ab1b2c	\\x018cc251fbd0000000000000000000020461636d65046e6f746500000000010661636d652d3200000000000000
2	1799416819365	018cc251-ffb8-0000-0000-000000000003	1	-1159424363	0	\N	\\x56ab1b2c	\\x018cc251ffb8000000000000000000030461636d65046e6f746500000000010661636d652d3300000000000000
4	1799416819365	018cc251-f7e8-0000-0000-000000000001	2	-1159424363	0	\N	\\x56ab1b2c	\\x018cc251f7e80000000000000000000106676c6f626578046e6f7465000000000108676c6f6265782d3100000000000000
5	1799416819365	018cc251-fbd0-0000-0000-000000000002	2	-1159424363	0	\N	\\x56ab1b2c	\\x018cc251fbd00000000000000000000206676c6f626578046e6f7465000000000108676c6f6265782d3200000000000000
6	1799416819365	018cc251-ffb8-0000-0000-000000000003	2	-1159424363	0	\N	\\x56ab1b2c	\\x018cc251ffb80000000000000000000306676c6f626578046e6f7465000000000108676c6f6265782d3300000000000000
7	1799416819365	018cc252-03a0-0000-0000-000000000004	2	-1159424363	0	\N	\\x56ab1b2c	\\x018cc25203a00000000000000000000406676c6f626578046e6f7465000000000108676c6f6265782d3400000000000000
\.
COPY public.epoch (id, stamp, erasures_applied, caught_up) FROM stdin;
936f2b85-d2a3-4e69-b899-0996cdc35407	7728428419922744133:18659:18910	t	t
\.
COPY public.epoch_marker (id) FROM stdin;
936f2b85-d2a3-4e69-b899-0996cdc35407
\.
COPY public.erasures (log_topic, log_partition, log_offset, received_at, body) FROM stdin;
-1486265783	0	4	1799416819439	\\x7b226163636f756e74223a2261636d65222c226279223a22616461222c226572617365223a7b22616c6c223a66616c73652c22696473223a5b223031484b31353430583030303030303030303030303030303034225d2c22726561736f6e223a22436173652037227d2c226964223a223031484b313536594e34433551365752424335524e3030303034227d
\.
COPY public.floors (floor_at, account) FROM stdin;
\.
COPY public.gaps (log_topic, log_partition, from_offset, to_offset, accepted_at, accepted_by, reason) FROM stdin;
\.
COPY public.index_marks (next_offset, account, log_topic, log_partition) FROM stdin;
\.
COPY public.index_progress (log_topic, log_partition, next_offset) FROM stdin;
-1159424363	0	8
-1486265783	0	5
\.
COPY public.leases (creator, expires_at) FROM stdin;
creator-5a4a868a	1799416826574
\.
COPY public.links (key, low, high, middle) FROM stdin;
\.
COPY public.partitions (log_topic, log_partition, low_offset, high_offset, fresh_at, fresh_epoch, owner, halt_cause, halt_detail) FROM stdin;
-1159424363	0	0	8	1799416821146	936f2b85-d2a3-4e69-b899-0996cdc35407	creator-5a4a868a	\N	\N
-1486265783	0	0	5	1799416821146	936f2b85-d2a3-4e69-b899-0996cdc35407	creator-5a4a868a	\N	\N
\.
COPY public.progress (log_topic, log_partition, next_offset, last_offset, last_hash) FROM stdin;
-1486265783	0	5	4	-6675522095486691913
-1159424363	0	8	7	-4965879553435527107
\.
COPY public.purges (topic, log_partition, log_offset, account) FROM stdin;
\.
COPY public.redactions (account, id, redaction) FROM stdin;
1	018cc252-03a0-0000-0000-000000000004	1
\.
COPY public.segment_pages (segment, last_term, terms) FROM stdin;
\.
COPY public.segment_values (key, segment) FROM stdin;
\.
COPY public.segments (key, low, high, account, weight, is_void, ids) FROM stdin;
\.
COPY public.topics (key, name, role, is_current, cluster_id, topic_id) FROM stdin;
-1159424363	annal_test_holdsfixture	entries	t	tcU5XC1xpAAwjvCi1vMZMw	45OxKu/dSVy2fQPXLkArUg
-1486265783	annal_test_holdsfixture.redactions	erasures	t	tcU5XC1xpAAwjvCi1vMZMw	s8nu8sdTRWW9LvbTK3ajvw
\.
COPY public.unserved (log_offset, received_at, aged_at, account, log_topic, log_partition, id, reason, detail, body) FROM stdin;
0	1799416819439	1704067300000	1	-1486265783	0	018cc253-7aa0-616e-6e61-6c2e2a000000	invalid_json	\\x74686520656e747279206973206e6f7420616e20657261737572653a20756e6b6e6f776e206669656c64206076657273696f6e602c206578706563746564206f6e65206f6620606964602c20606163636f756e74602c20606279602c2060657261736560206174206c696e65203120636f6c756d6e203130	\\x7b2276657273696f6e223a322c226964223a223031484b313536594e30433551365752424335524e3030303030222c226163636f756e74223a2261636d65222c226279223a22616461222c226572617365223a7b22646972656374697665223a7b22706c6163655f686f6c64223a7b7d7d2c22726561736f6e223a22436173652037227d7d
1	1799416819439	1704067300001	1	-1486265783	0	018cc253-7aa1-616e-6e61-6c2e2a000001	invalid_json	\\x74686520656e747279206973206e6f7420616e20657261737572653a20756e6b6e6f776e206669656c64206076657273696f6e602c206578706563746564206f6e65206f6620606964602c20606163636f756e74602c20606279602c2060657261736560206174206c696e65203120636f6c756d6e203130	\\x7b2276657273696f6e223a322c226964223a223031484b313536594e31433551365752424335524e3030303031222c226163636f756e74223a2261636d65222c226279223a22616461222c226572617365223a7b22696473223a5b223031484b313533585a3830303030303030303030303030303031225d2c22616c6c223a66616c73652c22726561736f6e223a22436173652037227d7d
2	1799416819439	1704067300002	2	-1486265783	0	018cc253-7aa2-616e-6e61-6c2e2a000002	invalid_json	\\x74686520656e747279206973206e6f7420616e20657261737572653a20756e6b6e6f776e206669656c64206076657273696f6e602c206578706563746564206f6e65206f6620606964602c20606163636f756e74602c20606279602c2060657261736560206174206c696e65203120636f6c756d6e203130	\\x7b2276657273696f6e223a322c226964223a223031484b313536594e32433551365752424335524e3030303032222c226163636f756e74223a22676c6f626578222c226279223a22616461222c226572617365223a7b22696473223a5b223031484b31353430583030303030303030303030303030303034225d2c22616c6c223a66616c73652c22726561736f6e223a22436173652037227d7d
3	1799416819439	1704067300003	0	-1486265783	0	018cc253-7aa3-616e-6e61-6c2e2a000003	invalid_json	\\x74686520656e747279206973206e6f7420616e20657261737572653a20756e6b6e6f776e206669656c64206076657273696f6e602c206578706563746564206f6e65206f6620606964602c20606163636f756e74602c20606279602c2060657261736560206174206c696e65203120636f6c756d6e203130	\\x7b2276657273696f6e223a322c226964223a223031484b313536594e33433551365752424335524e3030303033222c226163636f756e74223a222a222c226279223a22616461222c226572617365223a7b226265666f7265223a22323032342d30312d30315430303a30303a30332e3030305a222c226772616365223a223764222c22726561736f6e223a22436173652037227d7d
\.
SELECT pg_catalog.setval('public.accounts_key_seq', 2, true);
SELECT pg_catalog.setval('public.segments_key_seq', 1, false);
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_name_key UNIQUE (name);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.arrivals
    ADD CONSTRAINT arrivals_pkey PRIMARY KEY (account, log_topic, log_partition, last_offset);
ALTER TABLE ONLY public.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (account, id);
ALTER TABLE ONLY public.epoch_marker
    ADD CONSTRAINT epoch_marker_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.epoch
    ADD CONSTRAINT epoch_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (log_topic, log_partition, log_offset);
ALTER TABLE ONLY public.floors
    ADD CONSTRAINT floors_pkey PRIMARY KEY (floor_at, account);
ALTER TABLE ONLY public.gaps
    ADD CONSTRAINT gaps_pkey PRIMARY KEY (log_topic, log_partition, from_offset);
ALTER TABLE ONLY public.index_marks
    ADD CONSTRAINT index_marks_pkey PRIMARY KEY (account, log_topic, log_partition);
ALTER TABLE ONLY public.index_progress
    ADD CONSTRAINT index_progress_pkey PRIMARY KEY (log_topic, log_partition);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (creator);
ALTER TABLE ONLY public.links
    ADD CONSTRAINT links_pkey PRIMARY KEY (key, high, low);
ALTER TABLE ONLY public.partitions
    ADD CONSTRAINT partitions_pkey PRIMARY KEY (log_topic, log_partition);
ALTER TABLE ONLY public.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (log_topic, log_partition);
ALTER TABLE ONLY public.purges
    ADD CONSTRAINT purges_pkey PRIMARY KEY (topic, log_partition, log_offset, account);
ALTER TABLE ONLY public.redactions
    ADD CONSTRAINT redactions_pkey PRIMARY KEY (account, id, redaction);
ALTER TABLE ONLY public.segment_pages
    ADD CONSTRAINT segment_pages_pkey PRIMARY KEY (segment, last_term);
ALTER TABLE ONLY public.segment_values
    ADD CONSTRAINT segment_values_pkey PRIMARY KEY (key, segment);
ALTER TABLE ONLY public.segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (account, key);
ALTER TABLE ONLY public.topics
    ADD CONSTRAINT topics_name_key UNIQUE (name);
ALTER TABLE ONLY public.topics
    ADD CONSTRAINT topics_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.unserved
    ADD CONSTRAINT unserved_pkey PRIMARY KEY (log_topic, log_partition, log_offset);
CREATE INDEX accounts_sweeping ON public.accounts USING btree (key) WHERE sweeping;
CREATE INDEX arrivals_in_order ON public.arrivals USING btree (log_topic, log_partition, last_offset) WHERE (weight >= 0);
CREATE INDEX rejects_of_account ON public.unserved USING btree (account, received_at, log_topic, log_partition, log_offset) WHERE (reason <> 'duplicate'::text);
CREATE INDEX rejects_of_stack ON public.unserved USING btree (received_at, log_topic, log_partition, log_offset) WHERE (reason <> 'duplicate'::text);
CREATE INDEX segments_void ON public.segments USING btree (key) WHERE is_void;
CREATE UNIQUE INDEX topics_current ON public.topics USING btree (role) WHERE is_current;
CREATE INDEX unserved_by_age ON public.unserved USING btree (account, aged_at) WHERE (aged_at >= 0);
CREATE INDEX unserved_by_id ON public.unserved USING btree (account, id) WHERE (id IS NOT NULL);
CREATE INDEX values_of_segment ON public.segment_values USING btree (segment) WHERE (segment > 0);
CREATE TRIGGER guard BEFORE UPDATE OF floor_at ON public.accounts FOR EACH ROW EXECUTE FUNCTION public.guard_content();
CREATE TRIGGER guard BEFORE UPDATE ON public.entries FOR EACH ROW EXECUTE FUNCTION public.guard_content();
CREATE TRIGGER guard BEFORE UPDATE ON public.links FOR EACH ROW EXECUTE FUNCTION public.guard_content();
CREATE TRIGGER guard BEFORE UPDATE ON public.unserved FOR EACH ROW EXECUTE FUNCTION public.guard_content();
CREATE TRIGGER guard_deletion AFTER DELETE ON public.arrivals FOR EACH ROW WHEN ((NOT public.is_hidden(old.account, old.newest_at))) EXECUTE FUNCTION public.guard_content();
CREATE TRIGGER guard_deletion AFTER DELETE ON public.entries FOR EACH ROW WHEN ((NOT public.is_hidden(old.account, public.millis_of(old.id)))) EXECUTE FUNCTION public.guard_content();
CREATE TRIGGER guard_deletion AFTER DELETE ON public.links FOR EACH ROW WHEN ((NOT public.is_hidden(((old.key >> 32))::integer, public.millis_of(old.high)))) EXECUTE FUNCTION public.guard_content();
CREATE TRIGGER guard_deletion AFTER DELETE ON public.unserved FOR EACH ROW WHEN ((NOT public.is_hidden(old.account, old.aged_at))) EXECUTE FUNCTION public.guard_content();
