"""Publishes one entry for each line of standard input, and prints its ID and position.

A line is `created_at`, `source` and `source_id`, separated by tabs.
"""

import hashlib
import json
import os
import re
import sys
from datetime import UTC, datetime, timedelta
from functools import partial

from confluent_kafka import KafkaError, Message, Producer

CROCKFORD_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def derive_id(created_at: datetime, source: str, source_id: str) -> str:
    """Returns the ID that a backfill derives for the row. For an event without a row, use a new ULID or UUIDv7."""
    source_hash = hashlib.sha256(source.encode()).digest()
    if re.fullmatch("0|[1-9][0-9]{0,19}", source_id) and int(source_id) < 2**64:
        suffix = source_hash[:2] + int(source_id).to_bytes(8, "big")
    else:
        suffix = hashlib.sha256(source_hash + source_id.encode()).digest()[:10]
    # `timestamp()` is a float, and can round down to the previous millisecond.
    millis = (created_at - EPOCH) // timedelta(milliseconds=1)
    # The ID has 48 bits of time and an 80-bit suffix, encoded as 26 characters of 5 bits.
    id_bits = millis << 80 | int.from_bytes(suffix, "big")
    return "".join(CROCKFORD_ALPHABET[id_bits >> shift & 31] for shift in range(125, -1, -5))


def main() -> None:
    topic = os.environ.get("ANNAL_TOPIC", "annal.entries.v1")
    producer = Producer(
        {
            "bootstrap.servers": os.environ["ANNAL_KAFKA_BROKERS"],
            # Retries would otherwise duplicate and reorder records.
            "enable.idempotence": True,
            # Java's partitioner, so that an account maps to the same partition in every language.
            "partitioner": "murmur2_random",
            # A misspelled topic name must not create a topic.
            "allow.auto.create.topics": False,
        }
    )
    failures: list[str] = []

    def report_delivery(entry_id: str, error: KafkaError | None, message: Message) -> None:
        if error is None:
            print(f"{entry_id} {topic}:{message.partition()}:{message.offset()}")
        else:
            failures.append(f"{entry_id} was not acknowledged, and is safe to send again: {error}")

    account = "acme"
    for line in sys.stdin.buffer:
        created_at, source, source_id = line.decode().rstrip("\r\n").split("\t")
        entry_id = derive_id(datetime.fromisoformat(created_at), source, source_id)
        entry = {
            "id": entry_id,
            "account": account,
            "type": "order.placed",
            "subject": {"type": "order", "id": source_id},
            "source": source or None,
            "source_id": source_id,
        }
        producer.produce(topic, key=account, value=json.dumps(entry), on_delivery=partial(report_delivery, entry_id))
        producer.poll(0)
    producer.flush()
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
