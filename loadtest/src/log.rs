//! Writes raw records to Kafka, and tracks the offsets that Kafka has acknowledged.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseRecord, DeliveryFuture, DeliveryResult, FutureProducer, FutureRecord, Producer, ProducerContext,
    ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext, Message};

use crate::workload::RecordRoute;

const MAX_UNACKNOWLEDGED_RECORDS: usize = 50_000;
const QUEUE_FULL_RETRY_DELAY: Duration = Duration::from_millis(5);

/// The last acknowledged offset of each partition.
#[derive(Clone, Debug, Default)]
pub struct LastOffsets(pub BTreeMap<i32, i64>);

impl LastOffsets {
    /// Sets the last offset of `partition` to `offset`, unless the stored offset is higher.
    pub fn advance_partition(&mut self, partition: i32, offset: i64) {
        let last_offset = self.0.entry(partition).or_insert(offset);
        *last_offset = offset.max(*last_offset);
    }

    /// Formats the offsets as a value of the `at_least` parameter.
    pub fn format_positions(&self, topic: &str) -> String {
        let positions = self.0.iter().map(|(&partition, &offset)| format_position(topic, partition, offset));
        positions.collect::<Vec<_>>().join(",")
    }
}

pub fn format_position(topic: &str, partition: i32, offset: i64) -> String {
    format!("{topic}:{partition}:{offset}")
}

/// A producer context that stores the last acknowledged offsets, or the latest delivery error.
struct DeliveryTracker(Mutex<Result<LastOffsets, KafkaError>>);

impl ClientContext for DeliveryTracker {}

impl ProducerContext for DeliveryTracker {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        match (result, &mut *self.0.lock()) {
            (Ok(record), Ok(last_offsets)) => {
                last_offsets.advance_partition(record.partition(), record.offset())
            }
            (Err((error, _)), outcome) => *outcome = Err(error.clone()),
            (Ok(_), Err(_)) => {}
        }
    }
}

/// Publishes `records` and blocks until Kafka has acknowledged all of them, without allocating a future for
/// each. Returns the record count and the last offsets.
pub fn write_records(
    config: &ClientConfig,
    topic: &str,
    records: impl Iterator<Item = (RecordRoute, Vec<u8>)>,
) -> Result<(u64, LastOffsets)> {
    let producer: ThreadedProducer<_> =
        config.create_with_context(DeliveryTracker(Mutex::new(Ok(LastOffsets::default()))))?;
    let get_last_offsets = || {
        let outcome = producer.context().0.lock().clone();
        outcome.with_context(|| format!("Kafka did not acknowledge a record for the topic {topic}"))
    };
    let mut record_count = 0;
    for (route, value) in records {
        let (key, partition) = route.to_key_and_partition();
        let mut record =
            BaseRecord { partition, key: key.as_deref(), ..BaseRecord::to(topic).payload(&value) };
        while let Err((error, unsent_record)) = producer.send(record) {
            ensure!(
                error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull),
                "cannot publish to the topic {topic}: {error}"
            );
            // This returns early if the delivery of an earlier record has failed.
            get_last_offsets()?;
            std::thread::sleep(QUEUE_FULL_RETRY_DELAY);
            record = unsent_record;
        }
        record_count += 1;
    }
    // `flush` needs no timeout, because each record has a delivery timeout.
    producer.flush(None)?;
    Ok((record_count, get_last_offsets()?))
}

/// An asynchronous producer for one topic that tracks the acknowledgements of its records.
pub struct LogWriter {
    pub producer: FutureProducer,
    /// If set, the records' timestamp instead of the current time.
    pub timestamp_override_ms: Option<i64>,
    topic: String,
    pending_deliveries: VecDeque<DeliveryFuture>,
    last_offsets: LastOffsets,
}

impl LogWriter {
    pub fn new(config: &ClientConfig, topic: &str) -> Result<Self> {
        Ok(Self::from_producer(config.create().context("cannot create a Kafka producer")?, topic))
    }

    /// Creates a writer that shares this producer, but tracks its own acknowledgements.
    pub fn clone_with_shared_producer(&self) -> Self {
        Self::from_producer(self.producer.clone(), &self.topic)
    }

    fn from_producer(producer: FutureProducer, topic: &str) -> Self {
        Self {
            producer,
            timestamp_override_ms: None,
            topic: topic.to_owned(),
            pending_deliveries: VecDeque::new(),
            last_offsets: LastOffsets::default(),
        }
    }

    /// Enqueues a record. If the producer's queue is full, it first waits for earlier deliveries.
    pub async fn send_record(&mut self, route: RecordRoute, value: Option<&[u8]>) -> Result<()> {
        let (key, partition) = route.to_key_and_partition();
        loop {
            let record = FutureRecord {
                topic: &self.topic,
                partition,
                payload: value,
                key: key.as_deref(),
                timestamp: self.timestamp_override_ms,
                headers: None,
            };
            match self.producer.send_result(record).map_err(|(error, _)| error) {
                Ok(delivery) => break self.pending_deliveries.push_back(delivery),
                Err(KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull))
                    if !self.pending_deliveries.is_empty() =>
                {
                    self.await_deliveries(self.pending_deliveries.len() - 1).await?;
                }
                Err(error) => {
                    return Err(error).context(format!("cannot publish to the topic {}", self.topic));
                }
            }
        }
        self.await_deliveries(MAX_UNACKNOWLEDGED_RECORDS).await
    }

    /// Succeeds only once Kafka has acknowledged every record sent.
    pub async fn flush(&mut self) -> Result<LastOffsets> {
        self.await_deliveries(0).await?;
        Ok(self.last_offsets.clone())
    }

    /// Awaits the oldest deliveries until at most `max_pending_count` are unacknowledged.
    async fn await_deliveries(&mut self, max_pending_count: usize) -> Result<()> {
        while self.pending_deliveries.len() > max_pending_count
            && let Some(delivery) = self.pending_deliveries.pop_front()
        {
            let delivery_report = delivery.await?.map_err(|(error, _)| error);
            let delivery_report = delivery_report.with_context(|| {
                format!("Kafka did not acknowledge a record for the topic {}", self.topic)
            })?;
            self.last_offsets.advance_partition(delivery_report.partition, delivery_report.offset);
            // If all deliveries are ready, this task would otherwise never yield, and so never handle SIGINT.
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}
