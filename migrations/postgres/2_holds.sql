
-- Grace periods, retention rules and holds. Their state is computed from `erasures`, and only its result is stored.
-- `floor_at` is the floor below which the stack deletes, and `floors` has every value that it has had.

ALTER TABLE accounts
    -- The floor below which reads omit records. It is at least `floor_at`, and decreases when a floor is cancelled.
    ADD COLUMN hidden_before   bigint NOT NULL DEFAULT 0,
    -- Whether the floors of `*` also apply. False from the account's first hold or rule onwards.
    ADD COLUMN inherits_floors boolean NOT NULL DEFAULT true;
UPDATE accounts SET hidden_before = floor_at WHERE floor_at > 0;
CREATE INDEX accounts_independent ON accounts (key) WHERE NOT inherits_floors;

CREATE OR REPLACE FUNCTION is_hidden(account integer, millis bigint) RETURNS boolean LANGUAGE sql STABLE
    SET plan_cache_mode = force_generic_plan
    RETURN EXISTS (SELECT FROM accounts WHERE key = account AND (millis < floor_at
        OR (inherits_floors AND millis < (SELECT floor_at FROM accounts WHERE key = 0))));
