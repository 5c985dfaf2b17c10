-- The targets of value redactions. The PostgreSQL migration has the comments.

CREATE TABLE value_redactions (
    account       INTEGER NOT NULL,
    id            BLOB,
    log_topic     INTEGER NOT NULL,
    log_partition INTEGER NOT NULL,
    log_offset    INTEGER NOT NULL,
    body          BLOB NOT NULL
);
CREATE INDEX value_redactions_by_id ON value_redactions (account, id) WHERE id IS NOT NULL;
CREATE INDEX value_redactions_by_position ON value_redactions (log_topic, log_partition, log_offset) WHERE id IS NULL;
