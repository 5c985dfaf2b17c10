-- The table that changes.properties captures and customers.toml maps.
CREATE TABLE customers (
    id bigint PRIMARY KEY,
    tenant text NOT NULL DEFAULT 'acme',
    email text NOT NULL,
    credit numeric(12, 2) NOT NULL DEFAULT 0,
    born date,
    settings jsonb,
    notes text,
    password_hash text,
    updated_at timestamptz NOT NULL DEFAULT now(),
    updated_by text
);

-- Otherwise PostgreSQL does not log the old values of a row. Each partition of a table needs this too.
ALTER TABLE customers REPLICA IDENTITY FULL;
