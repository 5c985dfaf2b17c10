//! The state of a deployment on Kafka: a compacted topic with one partition.

use std::sync::Arc;
use std::time::Duration;

use annal_kafka::{ClusterClient, KafkaError, KafkaSettings};
use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::Message;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use tokio::sync::{oneshot, watch};

use super::replica::StateReplica;
use super::topic_reader::{ReadPosition, start_topic_reader};

/// The timeout for Kafka's acknowledgement of a record, and then for reading the record back.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// Receives the offset of a produced record, or the cause of its failure.
type OffsetSender = oneshot::Sender<Result<i64, rdkafka::error::KafkaError>>;

/// A producer context that sends each delivery report to the record's [`OffsetSender`].
struct OffsetReporter;

impl ClientContext for OffsetReporter {}

impl ProducerContext for OffsetReporter {
    type DeliveryOpaque = Box<OffsetSender>;

    fn delivery(&self, delivery_result: &DeliveryResult<'_>, offset_sender: Box<OffsetSender>) {
        let offset_result = delivery_result.as_ref().map(Message::offset).map_err(|(error, _)| error.clone());
        let _ = offset_sender.send(offset_result);
    }
}

/// Writes to the topic, while a thread applies the topic to a replica.
pub(super) struct StateTopic {
    settings: KafkaSettings,
    topic: String,
    /// The producer, which is replaced after a fatal error.
    producer: Mutex<Arc<ThreadedProducer<OffsetReporter>>>,
    position_receiver: watch::Receiver<ReadPosition>,
}

impl StateTopic {
    pub async fn open(
        settings: &KafkaSettings,
        topic: &str,
        replica: Arc<StateReplica>,
    ) -> Result<Self, KafkaError> {
        ClusterClient::connect_without_group(settings).await?.ensure_compacted_topic(topic).await?;
        let producer = Mutex::new(create_producer(settings)?);
        let position_receiver = start_topic_reader(settings, topic, replica).await?;
        Ok(Self { settings: settings.clone(), topic: topic.to_owned(), producer, position_receiver })
    }

    /// Produces a record, and waits until the replica has applied it. A `value` of `None` is a tombstone.
    pub async fn write_value(&self, key: &str, value: Option<&str>) -> Result<()> {
        let topic = &self.topic;
        let (offset_sender, offset_receiver) = oneshot::channel();
        let mut record = BaseRecord::with_opaque_to(topic, Box::new(offset_sender)).partition(0).key(key);
        record.payload = value;
        let describe_failure = |error| anyhow!("cannot write to topic `{topic}`: {error}");
        self.get_producer()?.send(record).map_err(|(error, _)| describe_failure(error))?;
        let offset = offset_receiver.await.context("the producer was closed")?.map_err(describe_failure)?;

        let mut position_receiver = self.position_receiver.clone();
        let is_applied =
            |position: &ReadPosition| matches!(position, Ok(Some(next_offset)) if *next_offset > offset);
        let wait_result = tokio::time::timeout(WRITE_TIMEOUT, position_receiver.wait_for(is_applied)).await;
        wait_result.with_context(|| format!("cannot read offset {offset} of topic `{topic}`"))??;
        Ok(())
    }

    fn get_producer(&self) -> Result<Arc<ThreadedProducer<OffsetReporter>>, KafkaError> {
        let mut producer = self.producer.lock();
        if producer.client().fatal_error().is_some() {
            annal_kafka::drop_in_background(std::mem::replace(
                &mut *producer,
                create_producer(&self.settings)?,
            ));
        }
        Ok(producer.clone())
    }
}

fn create_producer(settings: &KafkaSettings) -> Result<Arc<ThreadedProducer<OffsetReporter>>, KafkaError> {
    settings.create_client(&settings.build_producer_config(WRITE_TIMEOUT), OffsetReporter)
}
