-- The state with which erasures complete in the background.

-- Compaction deletes the entries below a floor. `sweeping` and `swept_at` remain for the rows of `unserved`.
ALTER TABLE accounts DROP COLUMN swept_id;
-- For a floor of all accounts. As in the other indexes of `unserved`, the predicate selects the index.
CREATE INDEX unserved_by_time ON unserved (aged_at) WHERE log_offset >= 0;
CREATE INDEX segments_by_oldest_at ON segments (oldest_at);

-- While `is_pending`, the rows of `unserved` that have this ID and are after the cursor's position are not rewritten
-- yet, and reads apply the redaction to them. At most one row of an ID is pending.
ALTER TABLE redactions
    ADD COLUMN is_pending       boolean NOT NULL DEFAULT false,
    ADD COLUMN cursor_topic     integer,
    ADD COLUMN cursor_partition integer,
    ADD COLUMN cursor_offset    bigint;
CREATE INDEX redactions_pending ON redactions (account, id) WHERE is_pending;
DROP INDEX unserved_by_id;
CREATE INDEX unserved_by_id ON unserved (account, id, log_topic, log_partition, log_offset) WHERE id IS NOT NULL;

-- Occupies disk space that is released when an erasure cannot commit on a full disk. Each row fills one block. The
-- table has no index and no TOAST table, so truncating it allocates no block.
CREATE UNLOGGED TABLE disk_reserve (padding varchar(450) NOT NULL) WITH (fillfactor = 10, autovacuum_enabled = false);
