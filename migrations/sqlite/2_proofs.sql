
-- The Merkle trees of G14. The PostgreSQL migration has the comments.

CREATE TABLE trees (
    size           INTEGER NOT NULL,
    last_offset    INTEGER NOT NULL,
    max_created_at INTEGER NOT NULL,
    account        INTEGER NOT NULL,
    log_topic      INTEGER NOT NULL,
    log_partition  INTEGER NOT NULL,
    state          BLOB NOT NULL,
    PRIMARY KEY (account, log_topic, log_partition)
);

CREATE TABLE tree_tiles (
    size           INTEGER NOT NULL,
    last_offset    INTEGER NOT NULL,
    max_created_at INTEGER NOT NULL,
    account        INTEGER NOT NULL,
    log_topic      INTEGER NOT NULL,
    log_partition  INTEGER NOT NULL,
    state          BLOB NOT NULL,
    PRIMARY KEY (account, log_topic, log_partition, size)
);
CREATE INDEX tree_tiles_by_offset ON tree_tiles (account, log_topic, log_partition, last_offset) WHERE last_offset >= 0;
CREATE INDEX tree_tiles_by_time ON tree_tiles (account, log_topic, log_partition, max_created_at, size)
    WHERE max_created_at >= 0;

ALTER TABLE progress ADD seed BLOB;
ALTER TABLE progress ADD proof_start_offset INTEGER;

ALTER TABLE segment_parts ADD next_expiry_at INTEGER NOT NULL DEFAULT 0;

ALTER TABLE unserved ADD blinding BLOB;
CREATE INDEX unserved_leaves ON unserved (account, log_topic, log_partition, log_offset) WHERE blinding IS NOT NULL;
