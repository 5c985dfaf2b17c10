CREATE TABLE balances (customer text PRIMARY KEY, cents bigint NOT NULL);
CREATE TABLE payments (order_id text PRIMARY KEY, state text NOT NULL);
INSERT INTO balances VALUES ('C1', 5000);
