
-- The progress of this database copy, which the first statement of every read checks (G7, G13). `CopyProgress` in
-- crates/store/src/read/watermark.rs parses these space-separated fields:
--   erasures_applied, has_caught_up, record_count, erasure_count, confirmed_at, server_started_at
-- A standby adds the time of the last creator activity that it has replayed.
CREATE FUNCTION measure_copy_progress() RETURNS text LANGUAGE plpgsql STABLE AS $$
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

-- Returns `measure_copy_progress()`, followed on a standby by the current time.
--
-- Measuring would double the cost of a read's first statement, so the session caches the result with the MVCC
-- snapshot that it was read from. Equal snapshots see equal rows, so the cache is exact, and any commit invalidates
-- it. The calling transaction must not have written, because its own changes do not alter the snapshot.
CREATE FUNCTION get_copy_progress() RETURNS text LANGUAGE plpgsql STABLE AS $$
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
