-- Version 1 servers may still be connected. The migration first locks every relation that it changes, so that it cannot
-- deadlock with them later.
DO $$
BEGIN
    -- Every writer acquires this lock before any other. The key is the ASCII bytes of "annal".
    PERFORM pg_advisory_xact_lock(x'616e6e616c'::bigint);
    LOOP
        BEGIN
            -- Most reads start with `current_epoch`, but they lock the other tables in several orders.
            LOCK TABLE current_epoch, progress, entries, links, arrivals, index_progress, index_marks, segments,
                segment_pages, segment_values, unserved, erasures, accounts, redactions;
            EXIT;
        EXCEPTION WHEN deadlock_detected THEN
            -- The exception has released the locks, so the reader can finish.
            PERFORM pg_sleep(0.1);
        END;
    END LOOP;
END $$;

-- Every read of version 1 uses this column, so a version 1 querier fails instead of serving rejects that version 2 has
-- hidden.
ALTER VIEW current_epoch RENAME COLUMN erasures_applied TO has_applied_erasures;

