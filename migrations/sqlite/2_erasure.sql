-- The state with which erasures complete. The PostgreSQL migration has the comments.

ALTER TABLE accounts DROP COLUMN swept_id;
CREATE INDEX unserved_by_time ON unserved (aged_at) WHERE log_offset >= 0;

ALTER TABLE redactions ADD COLUMN is_pending BOOLEAN NOT NULL DEFAULT false;
ALTER TABLE redactions ADD COLUMN cursor_topic INTEGER;
ALTER TABLE redactions ADD COLUMN cursor_partition INTEGER;
ALTER TABLE redactions ADD COLUMN cursor_offset INTEGER;
CREATE INDEX redactions_pending ON redactions (account, id) WHERE is_pending;
DROP INDEX unserved_by_id;
CREATE INDEX unserved_by_id ON unserved (account, id, log_topic, log_partition, log_offset) WHERE id IS NOT NULL;
