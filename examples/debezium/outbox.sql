-- Prepares Annal's outbox for Debezium. Run it after `annal relay --print-schema`.

-- A record that Kafka refuses for its size would stop the connector.
ALTER TABLE annal_outbox ADD CONSTRAINT entry_fits_a_kafka_record CHECK (octet_length(entry) <= 524288);

CREATE PUBLICATION annal_outbox FOR TABLE annal_outbox WITH (publish = 'insert');
