
-- The floors that result from grace periods, retention rules and holds. The PostgreSQL migration has the comments.

ALTER TABLE accounts ADD COLUMN hidden_before INTEGER NOT NULL DEFAULT 0;
ALTER TABLE accounts ADD COLUMN inherits_floors BOOLEAN NOT NULL DEFAULT true;
UPDATE accounts SET hidden_before = floor_at WHERE floor_at > 0;
CREATE INDEX accounts_independent ON accounts (key) WHERE NOT inherits_floors;
