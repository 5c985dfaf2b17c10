//! An open Kafka transaction, with which a test delays a partition.

use annal_shared::Position;
use rdkafka::producer::{FutureProducer, Producer};
use serde_json::Value;

use super::cleanup::generate_unique_name;
use super::{TestLog, WAIT_TIMEOUT, build_kafka_config, wait_until};

/// While the transaction is open, no stack reads any later record of its partition. A test can therefore
/// choose the order in which partitions are applied.
pub struct Transaction {
    producer: FutureProducer,
    first_position: Position,
}

impl Transaction {
    /// Begins a transaction, and sends `entry` to `partition` in that transaction.
    pub async fn begin(log: &TestLog, partition: i32, entry: &Value) -> Self {
        let mut config = build_kafka_config(&log.brokers);
        config.set("transactional.id", generate_unique_name()).set("transaction.timeout.ms", "600000");
        let producer: FutureProducer = config.create().unwrap();
        // Connect first: without a connection, the coordinator lookup backs off for 500 ms.
        producer.client().fetch_metadata(Some(&log.topic), WAIT_TIMEOUT).unwrap();
        producer.init_transactions(WAIT_TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        let value = entry.to_string();
        let delivery =
            producer.send(log.build_record(partition).payload(value.as_bytes()), WAIT_TIMEOUT).await.unwrap();
        Self { producer, first_position: log.build_position(partition, delivery.offset) }
    }

    pub async fn commit(self) {
        self.producer.commit_transaction(WAIT_TIMEOUT).unwrap();
        self.wait_for_marker().await;
    }

    pub async fn abort(self) {
        self.producer.abort_transaction(WAIT_TIMEOUT).unwrap();
        self.wait_for_marker().await;
    }

    /// Waits for the commit or abort marker, which the broker writes after it has responded. Until then,
    /// the partition's reported end is `first_position`.
    async fn wait_for_marker(&self) {
        let Position { topic, partition, offset } = &self.first_position;
        wait_until(&format!("the marker of the transaction at {}", self.first_position), async || {
            let (_, high_watermark) =
                self.producer.client().fetch_watermarks(topic, *partition, WAIT_TIMEOUT).ok()?;
            (high_watermark > *offset).then_some(())
        })
        .await;
    }
}
