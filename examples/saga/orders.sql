CREATE TABLE stock (units integer NOT NULL);
CREATE TABLE orders (id text PRIMARY KEY, state text NOT NULL);
INSERT INTO stock VALUES (10);
