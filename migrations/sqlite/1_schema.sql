-- The tables of the PostgreSQL schema, which has the comments, less what only several processes need.

CREATE TABLE accounts (
    key             INTEGER PRIMARY KEY,
    name            BLOB NOT NULL UNIQUE,
    floor_at        INTEGER NOT NULL DEFAULT 0,
    sweeping        BOOLEAN NOT NULL DEFAULT false,
    swept_id        BLOB NOT NULL DEFAULT x'00000000000000000000000000000000',
    swept_at        INTEGER NOT NULL DEFAULT 0,
    newest_redacted BLOB
);
CREATE INDEX accounts_sweeping ON accounts (key) WHERE sweeping;
INSERT INTO accounts (key, name) VALUES (0, CAST('*' AS BLOB));

CREATE TABLE entries (
    log_offset    INTEGER NOT NULL,
    received_at   INTEGER NOT NULL,
    id            BLOB NOT NULL,
    account       INTEGER NOT NULL,
    log_topic     INTEGER NOT NULL,
    log_partition INTEGER NOT NULL,
    redaction     INTEGER,
    hashes        BLOB NOT NULL,
    body          BLOB NOT NULL,
    PRIMARY KEY (account, id)
);

CREATE TABLE links (
    key INTEGER NOT NULL, low BLOB NOT NULL, high BLOB NOT NULL, middle BLOB NOT NULL,
    PRIMARY KEY (key, high, low)
) WITHOUT ROWID;

CREATE TABLE unserved (
    log_offset    INTEGER NOT NULL,
    received_at   INTEGER NOT NULL,
    aged_at       INTEGER NOT NULL,
    account       INTEGER NOT NULL,
    log_topic     INTEGER NOT NULL,
    log_partition INTEGER NOT NULL,
    id            BLOB,
    reason        TEXT NOT NULL,
    detail        BLOB,
    body          BLOB,
    PRIMARY KEY (log_topic, log_partition, log_offset)
);
CREATE INDEX unserved_by_id ON unserved (account, id) WHERE id IS NOT NULL;
CREATE INDEX unserved_by_age ON unserved (account, aged_at) WHERE aged_at >= 0;
CREATE INDEX rejects_of_account ON unserved (account, received_at, log_topic, log_partition, log_offset)
    WHERE reason <> 'duplicate';
CREATE INDEX rejects_of_stack ON unserved (received_at, log_topic, log_partition, log_offset)
    WHERE reason <> 'duplicate';

CREATE TABLE erasures (
    log_topic INTEGER NOT NULL, log_partition INTEGER NOT NULL, log_offset INTEGER NOT NULL,
    received_at INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (log_topic, log_partition, log_offset)
);
CREATE TABLE redactions (
    account INTEGER NOT NULL, id BLOB NOT NULL, redaction INTEGER NOT NULL,
    PRIMARY KEY (account, id, redaction)
) WITHOUT ROWID;
CREATE TABLE purges (
    topic TEXT NOT NULL, log_partition INTEGER NOT NULL, log_offset INTEGER NOT NULL, account INTEGER NOT NULL,
    PRIMARY KEY (topic, log_partition, log_offset, account)
) WITHOUT ROWID;
CREATE TABLE floors (floor_at INTEGER NOT NULL, account INTEGER NOT NULL, PRIMARY KEY (floor_at, account));

CREATE TABLE arrivals (
    last_offset INTEGER NOT NULL, received_at INTEGER NOT NULL, newest_at INTEGER NOT NULL,
    account INTEGER NOT NULL, log_topic INTEGER NOT NULL, log_partition INTEGER NOT NULL,
    weight INTEGER NOT NULL, items BLOB NOT NULL,
    PRIMARY KEY (account, log_topic, log_partition, last_offset)
);
CREATE INDEX arrivals_in_order ON arrivals (log_topic, log_partition, last_offset) WHERE weight >= 0;
CREATE TABLE index_progress (
    log_topic INTEGER NOT NULL, log_partition INTEGER NOT NULL, next_offset INTEGER NOT NULL,
    PRIMARY KEY (log_topic, log_partition)
);
CREATE TABLE index_marks (
    next_offset INTEGER NOT NULL, account INTEGER NOT NULL, log_topic INTEGER NOT NULL,
    log_partition INTEGER NOT NULL,
    PRIMARY KEY (account, log_topic, log_partition)
) WITHOUT ROWID;
CREATE TABLE segments (
    key INTEGER PRIMARY KEY AUTOINCREMENT, low BLOB NOT NULL, high BLOB NOT NULL, account INTEGER NOT NULL,
    weight INTEGER NOT NULL, is_void BOOLEAN NOT NULL DEFAULT false, ids BLOB NOT NULL
);
CREATE INDEX segments_of_account ON segments (account, key);
CREATE INDEX segments_void ON segments (key) WHERE is_void;
CREATE TABLE segment_pages (
    segment INTEGER NOT NULL, last_term BLOB NOT NULL, terms BLOB NOT NULL,
    PRIMARY KEY (segment, last_term)
);
CREATE TABLE segment_values (key INTEGER NOT NULL, segment INTEGER NOT NULL, PRIMARY KEY (key, segment)) WITHOUT ROWID;
CREATE INDEX values_of_segment ON segment_values (segment) WHERE segment > 0;

CREATE TABLE topics (
    key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, role TEXT NOT NULL, is_current BOOLEAN NOT NULL,
    cluster_id TEXT NOT NULL, topic_id TEXT NOT NULL
);
CREATE TABLE progress (
    log_topic INTEGER NOT NULL, log_partition INTEGER NOT NULL, next_offset INTEGER NOT NULL DEFAULT 0,
    last_offset INTEGER, last_hash INTEGER,
    PRIMARY KEY (log_topic, log_partition)
);

-- With no log apart from the database, it is never behind, halted or restored from under its log.
CREATE VIEW current_epoch AS SELECT 'embedded' AS id, true AS erasures_applied, true AS caught_up;
CREATE VIEW partitions AS
    SELECT log_topic, log_partition, 0 AS low_offset, next_offset AS high_offset, 0 AS fresh_at,
        NULL AS owner, NULL AS halt_cause, NULL AS halt_detail
    FROM progress;
CREATE TABLE gaps (
    log_topic INTEGER, log_partition INTEGER, from_offset INTEGER, to_offset INTEGER, accepted_at INTEGER,
    accepted_by TEXT, reason TEXT
);
