-- The peer's table, with an index for each of Annal's filters. The indexes are on expressions, because
-- a column for each filter makes the sink slower and the table larger.
CREATE TABLE entries (
    account text NOT NULL,
    id      uuid NOT NULL,
    body    jsonb NOT NULL,
    PRIMARY KEY (account, id)
);
CREATE INDEX ON entries (account, ((body #>> '{subject,type}') || '/' || (body #>> '{subject,id}')), id);
CREATE INDEX ON entries (account, ((body #>> '{actor,type}') || '/' || (body #>> '{actor,id}')), id);
CREATE INDEX ON entries (account, (body ->> 'type'), id);
CREATE INDEX ON entries (account, (body ->> 'outcome'), id) WHERE body ->> 'outcome' IS NOT NULL;
CREATE INDEX ON entries (account, (body ->> 'correlation_id'), id) WHERE body ->> 'correlation_id' IS NOT NULL;
CREATE INDEX ON entries (account, (body ->> 'source_id'), id) WHERE body ->> 'source_id' IS NOT NULL;
CREATE INDEX ON entries USING gin ((body -> 'related') jsonb_path_ops);
