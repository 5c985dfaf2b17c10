
-- Version 2 stores entries in compressed, immutable segments, whose format is in crates/store/src/segment/.

-- `annal setup` converts this table's rows to segments, and then drops it. The new name makes a version 1 creator or
-- querier that is still connected fail, instead of using a table that is no longer complete.
ALTER TABLE entries RENAME TO version_1_entries;
DROP FUNCTION ids_in;
DROP TABLE links, arrivals, index_progress, index_marks, segments, segment_pages, segment_values;
-- Only writers use this column, so its new name also stops a version 1 creator whose batch has no entries.
ALTER TABLE progress RENAME COLUMN last_hash TO last_record_hash;

CREATE TABLE segments (
    -- A random number, so that it identifies the same bytes in every backup, clone and cache.
    key              bigint PRIMARY KEY,
    -- The size of the uncompressed entries, or more if they have many terms.
    cost_bytes       bigint NOT NULL,
    -- The earliest time that a floor is compared with, and the latest append time.
    oldest_at        bigint NOT NULL,
    last_received_at bigint NOT NULL,
    min_id           uuid NOT NULL,
    max_id           uuid NOT NULL,
    first_account    integer NOT NULL,
    last_account     integer NOT NULL,
    page_count       integer NOT NULL,
    -- Segments of one level are merged into segments of a higher level.
    level            integer NOT NULL,
    -- The number of transactions that have patched its parts or raised a floor above its entries. Compaction rewrites
    -- the segment unless this is 0.
    change_count     integer NOT NULL DEFAULT 0
);
CREATE INDEX segments_by_max_id ON segments (max_id, min_id);
CREATE INDEX segments_by_level ON segments (level, first_account, last_account);
CREATE INDEX segments_changed ON segments (level, last_received_at) WHERE change_count > 0;

-- A part is the consecutive entries of a segment that have one account, topic and partition. They are sorted by ID.
CREATE TABLE segment_parts (
    segment            bigint NOT NULL,
    min_offset         bigint NOT NULL,
    max_offset         bigint NOT NULL,
    min_id             uuid NOT NULL,
    max_id             uuid NOT NULL,
    first_ordinal      integer NOT NULL,
    entry_count        integer NOT NULL,
    account            integer NOT NULL,
    log_topic          integer NOT NULL,
    log_partition      integer NOT NULL,
    is_in_object_store boolean NOT NULL DEFAULT false,
    -- The redactions and removals that reads apply until the segment is rewritten.
    patches            bytea,
    PRIMARY KEY (segment, first_ordinal)
);
CREATE INDEX segment_parts_of_account ON segment_parts (account, max_id, min_id);

-- The range of offsets that a segment has of each partition.
CREATE TABLE segment_offsets (
    segment       bigint NOT NULL,
    min_offset    bigint NOT NULL,
    max_offset    bigint NOT NULL,
    log_topic     integer NOT NULL,
    log_partition integer NOT NULL,
    PRIMARY KEY (segment, log_topic, log_partition)
);
CREATE INDEX segment_offsets_in_order ON segment_offsets (log_topic, log_partition, max_offset);

-- A segment's bytes. Two rows fill one page of PostgreSQL.
CREATE TABLE segment_pages (
    segment    bigint NOT NULL,
    page_index integer NOT NULL,
    bytes      bytea NOT NULL,
    PRIMARY KEY (segment, page_index)
);
-- The bytes are already compressed. ANALYZE would copy them into pg_statistic, where no erasure reaches.
ALTER TABLE segment_pages ALTER bytes SET STORAGE PLAIN, ALTER bytes SET STATISTICS 0;

-- Segments that have pages and no row in `segments`: the outputs of a merge that has not committed, and the inputs of
-- one that has. The next merge in the same queue deletes their pages.
CREATE TABLE unused_segments (
    key         bigint PRIMARY KEY,
    merge_queue integer NOT NULL
);

-- Merges delete the newest rows continuously, however large these tables are.
DO $$
DECLARE
    table_name text;
BEGIN
    FOREACH table_name IN ARRAY ARRAY['segments', 'segment_parts', 'segment_offsets', 'segment_pages'] LOOP
        EXECUTE format('ALTER TABLE %I SET (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000)',
            table_name);
    END LOOP;
END $$;

-- A floor for all accounts is stored only in the account `*`, whose key is 0.
CREATE OR REPLACE FUNCTION is_hidden(account integer, millis bigint) RETURNS boolean LANGUAGE sql STABLE
    SET plan_cache_mode = force_generic_plan
    RETURN EXISTS (SELECT FROM accounts WHERE key IN (0, account) AND millis < floor_at);

-- A temporary table must not shadow a real one inside the guard.
SELECT set_config('search_path', format('%I, pg_temp', current_schema()), true);

-- Limits every role but the tables' owner to the changes of `unserved` and `accounts` that G4 and G5 need. A trigger
-- cannot inspect compressed pages, so segments have no guard.
CREATE OR REPLACE FUNCTION guard_content() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan AS $$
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

-- Starts an epoch unless one is valid. It does nothing during a restore: pg_restore adds each table's primary key
-- after its rows.
CREATE OR REPLACE FUNCTION ensure_epoch() RETURNS void LANGUAGE plpgsql AS $$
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

-- Older segments move to an object store. creator/src/tiering/ describes the protocol.

ALTER TABLE segments
    -- The latest version of the segment's lineage that this database knows, or NULL if the segment has no lineage.
    ADD object_name text,
    -- Whether `object_name` has this segment's pages. After a rewrite it has the previous version's, until the upload.
    ADD is_in_object_store boolean NOT NULL DEFAULT false;

-- A segment with a lineage is never merged, so planning a merge must not scan those.
DROP INDEX segments_by_level;
CREATE INDEX segments_by_level ON segments (level, first_account, last_account) WHERE object_name IS NULL;
CREATE INDEX segments_with_outdated_object ON segments (key)
    WHERE object_name IS NOT NULL AND (change_count > 0 OR NOT is_in_object_store);

-- The latest version of each lineage whose entries are all below floors, until its empty version is uploaded.
CREATE TABLE emptied_lineages (object_name text PRIMARY KEY);

-- One row.
CREATE TABLE object_storage (
    -- The first component of every object's path. Clones and restored backups inherit it.
    storage_id              text PRIMARY KEY,
    manifest_name           text NOT NULL DEFAULT '',
    -- The random tokens of the manifest's last two writes. Another token shows that a copy of this database wrote it.
    manifest_token          bigint NOT NULL DEFAULT 0,
    previous_manifest_token bigint NOT NULL DEFAULT 0
);
INSERT INTO object_storage (storage_id) VALUES (replace(gen_random_uuid()::text, '-', ''));
