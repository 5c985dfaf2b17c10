SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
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
        SELECT FROM unnest(ARRAY['accounts', 'unserved', 'erasures', 'redactions', 'purges', 'floors', 'topics',
                'value_redactions',
            'progress', 'partitions', 'gaps', 'leases', 'epoch', 'epoch_marker', 'segments', 'segment_parts',
            'segment_offsets', 'segment_pages', 'unused_segments', 'emptied_lineages', 'object_storage',
            'trees', 'tree_tiles', 'tree_check', 'tree_mismatches']) AS name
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
CREATE FUNCTION public.get_copy_progress() RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    snapshot pg_snapshot := pg_current_snapshot();
    is_standby boolean := pg_is_in_recovery();
    -- A promotion ends the epoch without a commit, and a restore's `TRUNCATE` also affects earlier snapshots.
    cache_key text := concat_ws(' ', snapshot, is_standby, pg_relation_filenode('epoch'));
    copy_progress text;
BEGIN
    IF cache_key = current_setting('annal.copy_progress_key', true) THEN
        copy_progress := current_setting('annal.copy_progress');
    ELSE
        copy_progress := measure_copy_progress();
        -- A standby's `pg_snapshot` omits the running transactions, so it is exact only if there are none.
        IF NOT is_standby OR pg_snapshot_xmin(snapshot) = pg_snapshot_xmax(snapshot) THEN
            copy_progress := set_config('annal.copy_progress', copy_progress, false);
            cache_key := set_config('annal.copy_progress_key', cache_key, false);
        END IF;
    END IF;
    IF is_standby THEN
        RETURN copy_progress || ' ' || now_millis();
    END IF;
    RETURN copy_progress;
END $$;
CREATE FUNCTION public.guard_content() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    is_allowed boolean;
BEGIN
    IF pg_has_role((SELECT relowner FROM pg_class WHERE oid = TG_RELID), 'USAGE') THEN
        RETURN coalesce(NEW, OLD);
    END IF;
    CASE TG_TABLE_NAME || ' ' || TG_OP
    WHEN 'unserved UPDATE' THEN
        is_allowed := (NEW.aged_at = OLD.aged_at AND (is_erased(OLD)
            OR (NEW.body = OLD.body AND NEW.blinding IS NOT DISTINCT FROM OLD.blinding
                AND ARRAY[OLD.reason, NEW.reason] <@ ARRAY['duplicate', 'id_conflict'])))
            -- A later copy below a floor becomes a tombstone.
            OR (NEW.body IS NULL AND is_hidden(OLD.account, OLD.aged_at));
    WHEN 'accounts UPDATE' THEN
        -- A floor only increases, and only to the time of a stored erasure.
        is_allowed := NEW.floor_at = OLD.floor_at OR (NEW.floor_at > OLD.floor_at AND EXISTS (
            SELECT FROM floors WHERE floor_at = NEW.floor_at AND account IN (0, OLD.key)));
    ELSE
        -- The deletion trigger does not fire for a row below a floor.
        is_allowed := false;
    END CASE;
    IF is_allowed THEN
        RETURN NEW;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = format(
        '%s is append-only: no stored erasure or earlier record justifies this %s', TG_TABLE_NAME, TG_OP);
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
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
    body bytea,
    blinding bytea
);
ALTER TABLE ONLY public.unserved ALTER COLUMN detail SET STATISTICS 0;
ALTER TABLE ONLY public.unserved ALTER COLUMN body SET STATISTICS 0;
ALTER TABLE ONLY public.unserved ALTER COLUMN body SET COMPRESSION lz4;
ALTER TABLE ONLY public.unserved ALTER COLUMN blinding SET STATISTICS 0;
CREATE FUNCTION public.is_erased(held public.unserved) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM redactions WHERE (account, id) = (held.account, held.id))
        OR EXISTS (SELECT FROM purges JOIN topics ON topics.name = purges.topic
            WHERE (topics.key, log_partition, log_offset) = (held.log_topic, held.log_partition, held.log_offset))
        OR EXISTS (SELECT FROM value_redactions WHERE (account, id) = (held.account, held.id))
        OR EXISTS (SELECT FROM value_redactions WHERE id IS NULL AND account = held.account
            AND (log_topic, log_partition, log_offset) = (held.log_topic, held.log_partition, held.log_offset));
END $$;
CREATE TABLE public.accounts (
    key integer NOT NULL,
    name bytea NOT NULL,
    floor_at bigint DEFAULT 0 NOT NULL,
    sweeping boolean DEFAULT false NOT NULL,
    swept_at bigint DEFAULT 0 NOT NULL,
    newest_redacted uuid,
    hidden_before bigint DEFAULT 0 NOT NULL,
    inherits_floors boolean DEFAULT true NOT NULL
);
CREATE FUNCTION public.is_hidden(account integer, millis bigint) RETURNS boolean
    LANGUAGE sql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    RETURN (EXISTS (SELECT FROM public.accounts WHERE ((accounts.key = is_hidden.account) AND ((is_hidden.millis < accounts.floor_at) OR (accounts.inherits_floors AND (is_hidden.millis < (SELECT accounts_1.floor_at FROM public.accounts accounts_1 WHERE (accounts_1.key = 0))))))));
CREATE FUNCTION public.measure_copy_progress() RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    copy_progress text;
BEGIN
    SELECT concat_ws(' ',
        coalesce(e.erasures_applied AND epoch_holds(e.id, e.stamp), false)::text,
        coalesce(e.caught_up, false)::text,
        (SELECT coalesce(sum(next_offset + 1), 0) || ' '
            || coalesce(sum(next_offset + 1) FILTER (WHERE log_topic = ANY (erasure_topics)), 0) FROM progress),
        -- Without `fresh_epoch`, `fresh_at` is only the row's creation time: `annal switch-log` confirms nothing.
        (SELECT coalesce(max(fresh_at) FILTER (WHERE fresh_epoch IS NOT NULL), min(fresh_at), 0)
            FROM partitions WHERE log_topic = ANY (erasure_topics)),
        (date_part('epoch', pg_postmaster_start_time()) * 1000)::bigint)
    INTO copy_progress
    -- `OFFSET 0` evaluates the array once. `epoch` is empty in the middle of a restore.
    FROM (SELECT ARRAY(SELECT key FROM topics WHERE role = 'erasures') AS erasure_topics OFFSET 0) t
        LEFT JOIN epoch e ON true;
    IF pg_is_in_recovery() THEN
        RETURN copy_progress || ' '
            || greatest((SELECT max(fresh_at) FROM partitions), (SELECT max(expires_at) FROM leases), 0);
    END IF;
    RETURN copy_progress;
END $$;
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
CREATE TABLE public.epoch (
    id text NOT NULL,
    stamp text NOT NULL,
    erasures_applied boolean NOT NULL,
    caught_up boolean NOT NULL
);
CREATE VIEW public.current_epoch AS
 SELECT epoch.id,
    epoch.erasures_applied AS has_applied_erasures,
    epoch.caught_up
   FROM public.epoch
  WHERE public.epoch_holds(epoch.id, epoch.stamp);
CREATE UNLOGGED TABLE public.disk_reserve (
    padding character varying(450) NOT NULL
)
WITH (fillfactor='10', autovacuum_enabled='false');
CREATE TABLE public.emptied_lineages (
    object_name text NOT NULL
);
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
CREATE TABLE public.leases (
    creator text NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE public.object_storage (
    storage_id text NOT NULL,
    manifest_name text DEFAULT ''::text NOT NULL,
    manifest_token bigint DEFAULT 0 NOT NULL,
    previous_manifest_token bigint DEFAULT 0 NOT NULL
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
    last_record_hash bigint,
    seed bytea,
    proof_start_offset bigint
)
WITH (fillfactor='20');
ALTER TABLE ONLY public.progress ALTER COLUMN seed SET STATISTICS 0;
CREATE TABLE public.purges (
    topic text NOT NULL,
    log_partition integer NOT NULL,
    log_offset bigint NOT NULL,
    account integer NOT NULL
);
CREATE TABLE public.redactions (
    account integer NOT NULL,
    id uuid NOT NULL,
    redaction integer NOT NULL,
    is_pending boolean DEFAULT false NOT NULL,
    cursor_topic integer,
    cursor_partition integer,
    cursor_offset bigint
);
CREATE TABLE public.segment_offsets (
    segment bigint NOT NULL,
    min_offset bigint NOT NULL,
    max_offset bigint NOT NULL,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='1000');
CREATE TABLE public.segment_pages (
    segment bigint NOT NULL,
    page_index integer NOT NULL,
    bytes bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='1000');
ALTER TABLE ONLY public.segment_pages ALTER COLUMN bytes SET STATISTICS 0;
ALTER TABLE ONLY public.segment_pages ALTER COLUMN bytes SET STORAGE PLAIN;
CREATE TABLE public.segment_parts (
    segment bigint NOT NULL,
    min_offset bigint NOT NULL,
    max_offset bigint NOT NULL,
    min_id uuid NOT NULL,
    max_id uuid NOT NULL,
    first_ordinal integer NOT NULL,
    entry_count integer NOT NULL,
    account integer NOT NULL,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    is_in_object_store boolean DEFAULT false NOT NULL,
    patches bytea,
    next_expiry_at bigint DEFAULT 0 NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='1000');
CREATE TABLE public.segments (
    key bigint NOT NULL,
    cost_bytes bigint NOT NULL,
    oldest_at bigint NOT NULL,
    last_received_at bigint NOT NULL,
    min_id uuid NOT NULL,
    max_id uuid NOT NULL,
    first_account integer NOT NULL,
    last_account integer NOT NULL,
    page_count integer NOT NULL,
    level integer NOT NULL,
    change_count integer DEFAULT 0 NOT NULL,
    object_name text,
    is_in_object_store boolean DEFAULT false NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='1000');
CREATE TABLE public.topics (
    key integer NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    is_current boolean NOT NULL,
    cluster_id text NOT NULL,
    topic_id text NOT NULL
);
CREATE TABLE public.tree_check (
    id integer NOT NULL,
    started_at bigint,
    account integer DEFAULT 0 NOT NULL,
    log_topic integer DEFAULT 0 NOT NULL,
    log_partition integer DEFAULT 0 NOT NULL,
    size bigint DEFAULT 0 NOT NULL,
    checked_at bigint,
    CONSTRAINT tree_check_id_check CHECK ((id = 0))
);
CREATE TABLE public.tree_mismatches (
    account integer NOT NULL,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    log_offset bigint NOT NULL,
    detail text NOT NULL
);
CREATE TABLE public.tree_tiles (
    size bigint NOT NULL,
    last_offset bigint NOT NULL,
    max_created_at bigint NOT NULL,
    account integer NOT NULL,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    state bytea NOT NULL
);
CREATE TABLE public.trees (
    size bigint NOT NULL,
    last_offset bigint NOT NULL,
    max_created_at bigint NOT NULL,
    account integer NOT NULL,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    state bytea NOT NULL
)
WITH (fillfactor='40');
CREATE TABLE public.unused_segments (
    key bigint NOT NULL,
    merge_queue integer NOT NULL
);
CREATE TABLE public.value_redactions (
    account integer NOT NULL,
    id uuid,
    log_topic integer NOT NULL,
    log_partition integer NOT NULL,
    log_offset bigint NOT NULL,
    body bytea NOT NULL,
    row_key bigint NOT NULL
);
ALTER TABLE public.value_redactions ALTER COLUMN row_key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.value_redactions_row_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
COPY public._sqlx_migrations (version, description, installed_on, success, checksum, execution_time) FROM stdin;
1	schema	2027-01-08 15:15:52.90286+00	t	\\x132eef055c7acdd0de4d85da91988e5de96a4c5368287f4ae28b63c84d3564417b7302978cf2e82d0811e430f7c14556	119994384
2	schema	2027-01-08 15:15:53.025006+00	t	\\x22e17ba2bc3db391f9187726274bf3bdb8f95af4b8debac9184873c67d1f4b686cc5d2cd05fc2687b540e82797e57961	113265659
\.
COPY public.accounts (key, name, floor_at, sweeping, swept_at, newest_redacted, hidden_before, inherits_floors) FROM stdin;
0	\\x2a	0	f	0	\N	0	t
1	\\x61636d65	1704067201000	f	1704067201000	018cc251-fbd0-0000-0000-000000000002	1704067201000	t
\.
COPY public.disk_reserve (padding) FROM stdin;
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
                                                                                                                                                                                                                                                                                                                                                                                                                                                                  
\.
COPY public.emptied_lineages (object_name) FROM stdin;
\.
COPY public.epoch (id, stamp, erasures_applied, caught_up) FROM stdin;
52fa013f-1c28-450f-b18c-a50032b6e83e	7728454078159237545:16388:16545	t	t
\.
COPY public.epoch_marker (id) FROM stdin;
52fa013f-1c28-450f-b18c-a50032b6e83e
\.
COPY public.erasures (log_topic, log_partition, log_offset, received_at, body) FROM stdin;
-599613834	0	0	1799421353622	\\x7b226163636f756e74223a2261636d65222c226279223a227465737465725c753030303061757468656e74696361746564222c226572617365223a7b226265666f7265223a22323032342d30312d30315430303a30303a30312e3030305a222c226772616365223a223073222c22726561736f6e223a22526574656e74696f6e227d2c226964223a2230314d42545858514d4a433551365752424335524e35525a3442222c2276657273696f6e223a327d
-599613834	0	1	1799421353630	\\x7b226163636f756e74223a2261636d65222c226279223a227465737465725c753030303061757468656e74696361746564222c226572617365223a7b22616c6c223a66616c73652c22696473223a5b223031484b313533585a3830303030303030303030303030303031225d2c22726561736f6e223a2241736b6564227d2c226964223a2230314d42545858514d56433551365752424335524e3331363145222c2276657273696f6e223a327d
-599613834	0	2	1799421353638	\\x7b226163636f756e74223a2261636d65222c226279223a227465737465725c753030303061757468656e74696361746564222c226572617365223a7b22616c6c223a747275652c22696473223a5b223031484b31353359594730303030303030303030303030303032225d2c22726561736f6e223a2241736b6564227d2c226964223a2230314d42545858514e33433551365752424335524e414444544b222c2276657273696f6e223a327d
\.
COPY public.floors (floor_at, account) FROM stdin;
1704067201000	1
\.
COPY public.gaps (log_topic, log_partition, from_offset, to_offset, accepted_at, accepted_by, reason) FROM stdin;
\.
COPY public.leases (creator, expires_at) FROM stdin;
creator-154c6b17	1799421359414
\.
COPY public.object_storage (storage_id, manifest_name, manifest_token, previous_manifest_token) FROM stdin;
796b21261fa3447b967b1adccee25e3a		0	0
\.
COPY public.partitions (log_topic, log_partition, low_offset, high_offset, fresh_at, fresh_epoch, owner, halt_cause, halt_detail) FROM stdin;
1978024318	0	0	8	1799421354473	52fa013f-1c28-450f-b18c-a50032b6e83e	creator-154c6b17	\N	\N
-599613834	0	0	3	1799421354473	52fa013f-1c28-450f-b18c-a50032b6e83e	creator-154c6b17	\N	\N
\.
COPY public.progress (log_topic, log_partition, next_offset, last_offset, last_record_hash, seed, proof_start_offset) FROM stdin;
-599613834	0	3	2	6367147482574914874	\N	\N
1978024318	0	8	7	1982567357383175481	\N	\N
\.
COPY public.purges (topic, log_partition, log_offset, account) FROM stdin;
\.
COPY public.redactions (account, id, redaction, is_pending, cursor_topic, cursor_partition, cursor_offset) FROM stdin;
1	018cc251-f7e8-0000-0000-000000000001	1	f	\N	\N	\N
1	018cc251-fbd0-0000-0000-000000000002	2	f	\N	\N	\N
\.
COPY public.segment_offsets (segment, min_offset, max_offset, log_topic, log_partition) FROM stdin;
5966269806773389233	0	2	-599613834	0
5918163072062594700	1	6	1978024318	0
\.
COPY public.segment_pages (segment, page_index, bytes) FROM stdin;
5966269806773389233	0	\\x414e533248000000680000007d0000008f000000a0000000ac000000b5000000fa010000d60200000000106010000041002004010000844000004102081002000000080c00880200244000000000118001002102400800a01480002021000801210006001000422001a2f5dede92616e6e616c2e2a5c7c8b039904c5021002746573746572fe6f70657261746f720028b52ffd2008410000a4faf6ddde68121028b52ffd200319000000020228b52ffd200001000028b52ffd6019015d080082ce3431704f3afc97abaa0e98938c86f6eb9e3f96240d2d49ed74db69cba8415b305b967f4c48ed6f69ec59a87ad18e640758290353c366d3896041394981301d75abc0993848700f0e6e95e2e9a42c8d7a5e5c3dbd2eb668546bcc858028ad874cb51348234ba202013010d5a7514e6ed748e7ead386ec181a29677725b76ff7ed4ab8d5b8d5204c3be9d37659b547a3fef83fa5fa195a1f3be33f7ce1f221ab87a745697dec6f0881c61863de3ffb2197cfde1c32d3984b795503bd011913f25161205d1c238bb8b8bc98b4b6926105ac85a1a4231600c016d00dcd24d82d0c807301ce0077019b9a490843809c3186b8ec7276f39ea907f08236c05dc0933303f03b7f198ac10c930c000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000004202746573746572fe6f70657261746f72003f07003404616e6e616c2e666c6f6f72fe00072a726564616374696f6efe013f03002a096f70657261746f72fe003f07000c773030000308307a00020431000321686b313533787a3801080d79796702030c74303000020d73005300011032303234000116616e6e616c003f070212736b6564013f03060f0007d0013f03011166616c730102106c6f6f7200010f6f7065003f0701177265646163013f03031c74656e74696f6e000a0d00b19b00011374657374003f07021f727565002a3307003f07060d8c959b02a9a35f974e38cb56
5918163072062594700	0	\\x414e533248000000680000007d0000008b000000a0000000ad000000b6000000ee010000110300000a00420006440000528000000402082002041002008041100208002010060800f420211494408062e601200160204948406c15200981109c420208242201c846018cc251f7e80000000000000000000104c203b8020c015031fe696e636964656e740028b52ffd200c610000d0df8fa59863d00fd00fd00f28b52ffd20042100000202020628b52ffd200001000028b52ffd60c20075090024107e41e675000102ba9ae7b8c60548018cc251f7e800010461636d65046e6f74650108696e636964656e74025031000000000101077365727669636508636865636b6f7574007e41e675000204ea8ae7b8c60526018cc251fbd0000200069afbe6b8c6054f018cc251ffb80301064e6f746520330cdcebe6b8c605cc01018cc25203a000040104757365720355343201045a6fc3ab0255313401267b226e6573746564223a5b747275652c6e756c6c2c312e352c22e695b0e68daee5ba93225d7d01000101093139322e302e322e3101046375726c0001076f726465722d3701066c6567616379010434373131152c22756e6b6e6f776e223a7b226b657074223a317d11007b64a060d581c65d215e189002632c22b2d8306f812d80aaab6e73cd6a5c6418dee031001a2600130032015031fe696e636964656e74003f0d002402553432fe7573657203004603636865636b6f7574fe73657276696365003f0d001a046e6f7465fe003f0f0024056661696c757265fe03000d066f7203000d07343703002a08696e636964656e74fe003f0d00180975736572fe0300200a5531fe7573657203001434c000020103000877300301043103020d00f883030208393203010432030104330201043403020c373131030104350301043703011363686563003f0d020c75726c03010d66616903010f696e63003f0d010d6c65670301126e6f7465003f0f020d756c6c03010d6f726403010a7031003f0d010f736572003f0d010d7472750301087531030208343203020c73657203010c7a6f6503010ce5ba9303010ce68dae03020895b0037844bc229313c60a
\.
COPY public.segment_parts (segment, min_offset, max_offset, min_id, max_id, first_ordinal, entry_count, account, log_topic, log_partition, is_in_object_store, patches, next_expiry_at) FROM stdin;
5966269806773389233	0	2	01a2f5de-de92-616e-6e61-6c2e2a5c7c8b	01a2f5de-dea3-616e-6e61-6c2e2aa6b753	0	3	1	-599613834	0	f	\N	0
5918163072062594700	1	6	018cc251-f7e8-0000-0000-000000000001	018cc252-03a0-0000-0000-000000000004	0	4	1	1978024318	0	f	\N	0
\.
COPY public.segments (key, cost_bytes, oldest_at, last_received_at, min_id, max_id, first_account, last_account, page_count, level, change_count, object_name, is_in_object_store) FROM stdin;
5966269806773389233	1536	9223372036854775807	1799421353638	01a2f5de-de92-616e-6e61-6c2e2a5c7c8b	01a2f5de-dea3-616e-6e61-6c2e2aa6b753	1	1	1	0	0	\N	f
5918163072062594700	2496	1704067201000	1799421353614	018cc251-f7e8-0000-0000-000000000001	018cc252-03a0-0000-0000-000000000004	1	1	1	0	0	\N	f
\.
COPY public.topics (key, name, role, is_current, cluster_id, topic_id) FROM stdin;
1978024318	annal_test_96fde6784c36	entries	t	tcU5XC1xpAAwjvCi1vMZMw	1qGBubDgSNmc8EZiFuKcmA
-599613834	annal_test_96fde6784c36.redactions	erasures	t	tcU5XC1xpAAwjvCi1vMZMw	k3UEcarXQGqXZHGsVEHDRg
\.
COPY public.tree_check (id, started_at, account, log_topic, log_partition, size, checked_at) FROM stdin;
0	\N	0	0	0	0	\N
\.
COPY public.tree_mismatches (account, log_topic, log_partition, log_offset, detail) FROM stdin;
\.
COPY public.tree_tiles (size, last_offset, max_created_at, account, log_topic, log_partition, state) FROM stdin;
\.
COPY public.trees (size, last_offset, max_created_at, account, log_topic, log_partition, state) FROM stdin;
3	2	1799421353635	1	-599613834	0	\\x010000000000000002000001a2f5dedea6000001a2f5dedea3000001a2f5dedea3895bd886c4980a0a9ef451e8c61d32e20911968a1a51bd9f96f6bab58b8bccb539a72b42b9b59b2eade10091b357aee61836842312efd05e5ca542388b74d158
\.
COPY public.unserved (log_offset, received_at, aged_at, account, log_topic, log_partition, id, reason, detail, body, blinding) FROM stdin;
4	1799421353605	1704067203000	1	1978024318	0	018cc251-ffb8-0000-0000-000000000003	duplicate	\N	\\x018cc251ffb8000000000000000000030461636d65046e6f74650108696e636964656e74025031000000000101077365727669636508636865636b6f7574000001064e6f7465203300000000000000	\N
5	1799421353614	1704067203000	1	1978024318	0	018cc251-ffb8-0000-0000-000000000003	id_conflict	\N	\\x018cc251ffb8000000000000000000030461636d65046e6f74650108696e636964656e74025031000000000101077365727669636508636865636b6f75740000010a4120636f6e666c69637400000000000000	\N
7	1799421353648	1799421353648	0	1978024318	0	\N	invalid_json	\\x74686520656e747279206973206e6f742076616c6964204a534f4e3a206578706563746564206964656e7420617420627974652031	\\x6e6f7420616e20656e747279	\N
\.
COPY public.unused_segments (key, merge_queue) FROM stdin;
\.
COPY public.value_redactions (account, id, log_topic, log_partition, log_offset, body, row_key) FROM stdin;
\.
SELECT pg_catalog.setval('public.accounts_key_seq', 1, true);
SELECT pg_catalog.setval('public.value_redactions_row_key_seq', 1, false);
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_name_key UNIQUE (name);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.emptied_lineages
    ADD CONSTRAINT emptied_lineages_pkey PRIMARY KEY (object_name);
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
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (creator);
ALTER TABLE ONLY public.object_storage
    ADD CONSTRAINT object_storage_pkey PRIMARY KEY (storage_id);
ALTER TABLE ONLY public.partitions
    ADD CONSTRAINT partitions_pkey PRIMARY KEY (log_topic, log_partition);
ALTER TABLE ONLY public.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (log_topic, log_partition);
ALTER TABLE ONLY public.purges
    ADD CONSTRAINT purges_pkey PRIMARY KEY (topic, log_partition, log_offset, account);
ALTER TABLE ONLY public.redactions
    ADD CONSTRAINT redactions_pkey PRIMARY KEY (account, id, redaction);
ALTER TABLE ONLY public.segment_offsets
    ADD CONSTRAINT segment_offsets_pkey PRIMARY KEY (segment, log_topic, log_partition);
ALTER TABLE ONLY public.segment_pages
    ADD CONSTRAINT segment_pages_pkey PRIMARY KEY (segment, page_index);
ALTER TABLE ONLY public.segment_parts
    ADD CONSTRAINT segment_parts_pkey PRIMARY KEY (segment, first_ordinal);
ALTER TABLE ONLY public.segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.topics
    ADD CONSTRAINT topics_name_key UNIQUE (name);
ALTER TABLE ONLY public.topics
    ADD CONSTRAINT topics_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.tree_check
    ADD CONSTRAINT tree_check_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tree_mismatches
    ADD CONSTRAINT tree_mismatches_pkey PRIMARY KEY (account, log_topic, log_partition);
ALTER TABLE ONLY public.tree_tiles
    ADD CONSTRAINT tree_tiles_pkey PRIMARY KEY (account, log_topic, log_partition, size);
ALTER TABLE ONLY public.trees
    ADD CONSTRAINT trees_pkey PRIMARY KEY (account, log_topic, log_partition);
ALTER TABLE ONLY public.unserved
    ADD CONSTRAINT unserved_pkey PRIMARY KEY (log_topic, log_partition, log_offset);
ALTER TABLE ONLY public.unused_segments
    ADD CONSTRAINT unused_segments_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.value_redactions
    ADD CONSTRAINT value_redactions_pkey PRIMARY KEY (row_key);
CREATE INDEX accounts_independent ON public.accounts USING btree (key) WHERE (NOT inherits_floors);
CREATE INDEX accounts_sweeping ON public.accounts USING btree (key) WHERE sweeping;
CREATE INDEX redactions_pending ON public.redactions USING btree (account, id) WHERE is_pending;
CREATE INDEX rejects_of_account ON public.unserved USING btree (account, received_at, log_topic, log_partition, log_offset) WHERE (reason <> 'duplicate'::text);
CREATE INDEX rejects_of_stack ON public.unserved USING btree (received_at, log_topic, log_partition, log_offset) WHERE (reason <> 'duplicate'::text);
CREATE INDEX segment_offsets_in_order ON public.segment_offsets USING btree (log_topic, log_partition, max_offset);
CREATE INDEX segment_parts_of_account ON public.segment_parts USING btree (account, max_id, min_id);
CREATE INDEX segments_by_level ON public.segments USING btree (level, first_account, last_account) WHERE (object_name IS NULL);
CREATE INDEX segments_by_max_id ON public.segments USING btree (max_id, min_id);
CREATE INDEX segments_by_oldest_at ON public.segments USING btree (oldest_at);
CREATE INDEX segments_changed ON public.segments USING btree (level, last_received_at) WHERE (change_count > 0);
CREATE INDEX segments_with_outdated_object ON public.segments USING btree (key) WHERE ((object_name IS NOT NULL) AND ((change_count > 0) OR (NOT is_in_object_store)));
CREATE UNIQUE INDEX topics_current ON public.topics USING btree (role) WHERE is_current;
CREATE INDEX tree_tiles_by_offset ON public.tree_tiles USING btree (account, log_topic, log_partition, last_offset) WHERE (last_offset >= 0);
CREATE INDEX tree_tiles_by_time ON public.tree_tiles USING btree (account, log_topic, log_partition, max_created_at, size) WHERE (max_created_at >= 0);
CREATE INDEX unserved_by_age ON public.unserved USING btree (account, aged_at) WHERE (aged_at >= 0);
CREATE INDEX unserved_by_id ON public.unserved USING btree (account, id, log_topic, log_partition, log_offset) WHERE (id IS NOT NULL);
CREATE INDEX unserved_by_time ON public.unserved USING btree (aged_at) WHERE (log_offset >= 0);
CREATE INDEX unserved_leaves ON public.unserved USING btree (account, log_topic, log_partition, log_offset) WHERE (blinding IS NOT NULL);
CREATE INDEX value_redactions_by_id ON public.value_redactions USING btree (account, id) WHERE (id IS NOT NULL);
CREATE INDEX value_redactions_by_position ON public.value_redactions USING btree (log_topic, log_partition, log_offset) WHERE (id IS NULL);
CREATE TRIGGER guard BEFORE UPDATE OF floor_at ON public.accounts FOR EACH ROW EXECUTE FUNCTION public.guard_content();
CREATE TRIGGER guard BEFORE UPDATE ON public.unserved FOR EACH ROW EXECUTE FUNCTION public.guard_content();
CREATE TRIGGER guard_deletion AFTER DELETE ON public.unserved FOR EACH ROW WHEN ((NOT public.is_hidden(old.account, old.aged_at))) EXECUTE FUNCTION public.guard_content();
