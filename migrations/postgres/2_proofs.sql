
-- The Merkle trees of G14: one for each account, topic and partition. shared/src/proof/ has the encodings.

-- Each tree's current state. `last_offset` and `max_created_at` repeat the fields of its last leaf. One batch can
-- update every row of a page, and an update is three times as fast if the new version fits in that page.
CREATE TABLE trees (
    size           bigint NOT NULL,
    last_offset    bigint NOT NULL,
    max_created_at bigint NOT NULL,
    account        integer NOT NULL,
    log_topic      integer NOT NULL,
    log_partition  integer NOT NULL,
    state          bytea NOT NULL,
    PRIMARY KEY (account, log_topic, log_partition)
) WITH (fillfactor = 40);

-- Each tree's state at the end of every tile, and at the end of its expired prefix.
CREATE TABLE tree_tiles (
    size           bigint NOT NULL,
    last_offset    bigint NOT NULL,
    max_created_at bigint NOT NULL,
    account        integer NOT NULL,
    log_topic      integer NOT NULL,
    log_partition  integer NOT NULL,
    state          bytea NOT NULL,
    PRIMARY KEY (account, log_topic, log_partition, size)
);
-- As in the indexes of `unserved`, the predicate selects the index.
CREATE INDEX tree_tiles_by_offset ON tree_tiles (account, log_topic, log_partition, last_offset) WHERE last_offset >= 0;
CREATE INDEX tree_tiles_by_time ON tree_tiles (account, log_topic, log_partition, max_created_at, size)
    WHERE max_created_at >= 0;

-- Both columns are NULL until an entry partition has a seed. The trees cover its records from `proof_start_offset`.
ALTER TABLE progress ADD seed bytea, ADD proof_start_offset bigint;

-- The blinding value of a later copy that a tree covers.
ALTER TABLE unserved ADD blinding bytea;
CREATE INDEX unserved_leaves ON unserved (account, log_topic, log_partition, log_offset) WHERE blinding IS NOT NULL;

-- A lower deletion floor changes no row of the part. It is set for a part with tombstones, whose `min_id` is already
-- below the floor.
ALTER TABLE segment_parts ADD next_expiry_at bigint NOT NULL DEFAULT 0;

-- A creator of version 0.1.0 stores the refresh seeds of an upgraded gateway as rejects. They have no effect before
-- proofs start.
DELETE FROM unserved WHERE length(body) = 80 AND substr(body, 1, 34) = '{"annal_seed":"refresh","random":"';

-- ANALYZE would copy secrets into pg_statistic, where no erasure reaches.
ALTER TABLE progress ALTER seed SET STATISTICS 0;
ALTER TABLE unserved ALTER blinding SET STATISTICS 0;
