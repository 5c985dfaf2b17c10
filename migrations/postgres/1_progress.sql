-- Which records made the stack, and whether it is fit to serve.

CREATE TABLE topics (
    -- A hash of the name, so that it means the same in every stack and every backup.
    key        integer PRIMARY KEY,
    name       text NOT NULL UNIQUE,
    role       text NOT NULL,
    is_current boolean NOT NULL,
    cluster_id text NOT NULL,
    topic_id   text NOT NULL
);
CREATE UNIQUE INDEX topics_current ON topics (role) WHERE is_current;

-- Advanced by compare-and-set, in the transaction that writes the records.
CREATE TABLE progress (
    log_topic     integer NOT NULL,
    log_partition integer NOT NULL,
    next_offset   bigint NOT NULL DEFAULT 0,
    -- The last record applied. Reading it again shows that the log is still the same one.
    last_offset   bigint,
    last_hash     bigint,
    PRIMARY KEY (log_topic, log_partition)
) WITH (fillfactor = 20);

CREATE FUNCTION now_millis() RETURNS bigint LANGUAGE sql VOLATILE
    RETURN floor(date_part('epoch', clock_timestamp()) * 1000)::bigint;

-- What the creator last saw of each partition. It is apart from `progress`, whose rows a batch locks.
CREATE TABLE partitions (
    log_topic     integer NOT NULL,
    log_partition integer NOT NULL,
    low_offset    bigint NOT NULL DEFAULT 0,
    high_offset   bigint NOT NULL DEFAULT 0,
    -- When the creator last sampled a high watermark that it has since applied, and in which epoch.
    fresh_at      bigint NOT NULL DEFAULT now_millis(),
    fresh_epoch   text,
    owner         text,
    halt_cause    text,
    halt_detail   text,
    PRIMARY KEY (log_topic, log_partition)
) WITH (fillfactor = 20);

CREATE TABLE gaps (
    log_topic     integer NOT NULL,
    log_partition integer NOT NULL,
    from_offset   bigint NOT NULL,
    to_offset     bigint,
    accepted_at   bigint NOT NULL DEFAULT now_millis(),
    accepted_by   text NOT NULL,
    reason        text NOT NULL,
    PRIMARY KEY (log_topic, log_partition, from_offset)
);

CREATE TABLE leases (
    creator    text PRIMARY KEY,
    expires_at bigint NOT NULL
);

-- An epoch lasts until the database is restored, copied, promoted or recovered from a crash. A backup
-- carries "caught up" with it, so those flags count only in the epoch that set them (G7).
CREATE TABLE epoch (
    id               text PRIMARY KEY,
    stamp            text NOT NULL,
    erasures_applied boolean NOT NULL,
    caught_up        boolean NOT NULL
);
INSERT INTO epoch VALUES ('', '', false, false);

-- A base backup keeps the stamp, but it starts by recovery, which empties unlogged tables.
CREATE UNLOGGED TABLE epoch_marker (id text PRIMARY KEY);

-- Differs in another cluster, in another database, and once the tables have been made anew.
CREATE FUNCTION database_stamp() RETURNS text LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION epoch_holds(epoch_id text, epoch_stamp text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF epoch_stamp <> database_stamp() THEN
        RETURN false;
    ELSIF pg_is_in_recovery() THEN
        -- A standby cannot read unlogged tables.
        RETURN true;
    END IF;
    RETURN EXISTS (SELECT FROM epoch_marker WHERE id = epoch_id);
END $$;

-- No row while the epoch does not hold.
CREATE VIEW current_epoch AS
    SELECT id, erasures_applied, caught_up FROM epoch WHERE epoch_holds(id, stamp);

-- Starts an epoch unless one holds. It does nothing in the middle of a restore: pg_restore adds each
-- table's primary key after its rows.
CREATE FUNCTION ensure_epoch() RETURNS void LANGUAGE plpgsql AS $$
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

