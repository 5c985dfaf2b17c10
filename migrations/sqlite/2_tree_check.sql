
-- The creator's background check of the stored records against their trees.

-- One row. The pass that began at `started_at` has checked the trees before the given one, and that one up to `size`.
CREATE TABLE tree_check (
    id            integer PRIMARY KEY CHECK (id = 0),
    -- NULL between two passes.
    started_at    bigint,
    account       integer NOT NULL DEFAULT 0,
    log_topic     integer NOT NULL DEFAULT 0,
    log_partition integer NOT NULL DEFAULT 0,
    size          bigint NOT NULL DEFAULT 0,
    -- When the latest complete pass began.
    checked_at    bigint
);
INSERT INTO tree_check (id) VALUES (0);

-- The first mismatch in each altered tree. The querier signs nothing for an account that has one.
CREATE TABLE tree_mismatches (
    account       integer NOT NULL,
    log_topic     integer NOT NULL,
    log_partition integer NOT NULL,
    log_offset    bigint NOT NULL,
    detail        text NOT NULL,
    PRIMARY KEY (account, log_topic, log_partition)
);
