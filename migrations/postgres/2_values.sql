-- The targets of the value redactions that have taken effect. A row may be repeated, which changes nothing.
CREATE TABLE value_redactions (
    account       integer NOT NULL,
    -- NULL for a reject that has no ID, which its position identifies.
    id            uuid,
    log_topic     integer NOT NULL,
    log_partition integer NOT NULL,
    log_offset    bigint NOT NULL,
    -- A `ValueTarget`, as JSON.
    body          bytea NOT NULL,
    -- `ensure_epoch` treats a table without a primary key as one that is still being restored.
    row_key       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);
CREATE INDEX value_redactions_by_id ON value_redactions (account, id) WHERE id IS NOT NULL;
CREATE INDEX value_redactions_by_position ON value_redactions (log_topic, log_partition, log_offset) WHERE id IS NULL;

-- The guard of `unserved` calls this. A temporary table must not be able to replace a real one in it.
SELECT set_config('search_path', format('%I, pg_temp', current_schema()), true);
CREATE OR REPLACE FUNCTION is_erased(held unserved) RETURNS boolean LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    RETURN EXISTS (SELECT FROM redactions WHERE (account, id) = (held.account, held.id))
        OR EXISTS (SELECT FROM purges JOIN topics ON topics.name = purges.topic
            WHERE (topics.key, log_partition, log_offset) = (held.log_topic, held.log_partition, held.log_offset))
        OR EXISTS (SELECT FROM value_redactions WHERE (account, id) = (held.account, held.id))
        OR EXISTS (SELECT FROM value_redactions WHERE id IS NULL AND account = held.account
            AND (log_topic, log_partition, log_offset) = (held.log_topic, held.log_partition, held.log_offset));
END $$;
