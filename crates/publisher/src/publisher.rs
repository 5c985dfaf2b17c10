//! The producer and its bounded queue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_kafka::{ClusterClient, KafkaError, KafkaSettings, drop_in_background};
use annal_shared::mask::Mask;
use annal_shared::proof::{SeedKind, SeedRecord};
use annal_shared::{Entry, EntryDraft, Positions, Role};
use backon::{ConstantBuilder, Retryable};
use parking_lot::RwLock;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseRecord, Producer, PurgeConfig, ThreadedProducer};

use crate::delivery::{DeliveryContext, DeliveryTracker, build_closed_error};
use crate::floor_reader::FloorReader;
use crate::{Delivery, Floors, PreparedRecord, PublishError, PublishErrorKind, now};

const DEFAULT_DELIVERY_TIMEOUT: Duration = Duration::from_secs(120);
/// The timeout for the delivery reports of the records that are purged on drop.
const PURGE_REPORT_TIMEOUT: Duration = Duration::from_secs(1);
/// The backoff while the queue is full. The delay is constant, because the queue would drain during a long delay.
const QUEUE_FULL_BACKOFF: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(3)).with_jitter().without_max_times();

/// Publishes entries to Kafka. Create one per process: it batches, compresses and retries in the background.
///
/// The queue's capacity is 100,000 entries or 64 MiB. Await the deliveries, or call [`Self::flush`], before
/// dropping the publisher: entries that are still queued then fail.
pub struct Publisher {
    settings: KafkaSettings,
    /// The producer, which is replaced after a fatal error.
    producer: RwLock<Arc<PurgingProducer>>,
    entry_topic: Arc<str>,
    erasure_topic: Arc<str>,
    delivery_timeout: Duration,
    mask: Mask,
    floors: Floors,
    floor_reader: Option<FloorReader>,
}

impl Publisher {
    /// Creates a publisher without waiting for Kafka. A delivery fails after two minutes without an acknowledgement.
    pub fn new(settings: &KafkaSettings) -> Result<Self, KafkaError> {
        Self::with_delivery_timeout(settings, DEFAULT_DELIVERY_TIMEOUT)
    }

    /// Like [`Self::new`], but a delivery fails after `delivery_timeout` without an acknowledgement.
    pub fn with_delivery_timeout(
        settings: &KafkaSettings,
        delivery_timeout: Duration,
    ) -> Result<Self, KafkaError> {
        Ok(Self {
            producer: RwLock::new(PurgingProducer::new(settings, delivery_timeout)?),
            settings: settings.clone(),
            entry_topic: settings.get_topic_name(Role::Entries).into(),
            erasure_topic: settings.get_topic_name(Role::Erasures).into(),
            delivery_timeout,
            mask: Mask::default(),
            floors: Floors::default(),
            floor_reader: None,
        })
    }

    /// Checks the entry topic, reads the floors in the erasure topic, and continues to consume that topic, so that
    /// [`Self::publish`] refuses an entry that every stack would discard. If the principal is not authorized to read
    /// the erasure topic, a warning is logged. A delivery fails after `delivery_timeout` without an acknowledgement.
    pub async fn connect(settings: &KafkaSettings, delivery_timeout: Duration) -> Result<Self, KafkaError> {
        Self::connect_for_role(settings, Role::Entries, delivery_timeout).await
    }

    /// Like [`Self::connect`], but checks the topic of `role` instead of the entry topic.
    pub async fn connect_for_role(
        settings: &KafkaSettings,
        role: Role,
        delivery_timeout: Duration,
    ) -> Result<Self, KafkaError> {
        // The producer connects and obtains its producer ID from the broker while the topics are read.
        let publisher = Self::with_delivery_timeout(settings, delivery_timeout)?;
        let ((), floor_reader) = tokio::try_join!(
            ClusterClient::require_topic(settings, role),
            FloorReader::start(settings, publisher.floors.clone()),
        )?;
        Ok(Self { floor_reader: Some(floor_reader), ..publisher })
    }

    /// Returns the floors that this publisher has appended, and those that it has read since [`Self::connect`].
    pub fn floors(&self) -> &Floors {
        &self.floors
    }

    /// Masks the keys of `mask` in the `details` of every entry, before it is queued or returned in an error.
    /// The name is part of the public API.
    #[must_use]
    pub fn masking(self, mask: Mask) -> Self {
        Self { mask: self.mask.merge_with(&mask), ..self }
    }

    /// Validates and queues an entry, without blocking.
    pub fn publish(&self, entry: Entry) -> Result<Delivery, PublishError> {
        let id = entry.id;
        let mut entry = Box::new(entry);
        let (tracker, outcome_receiver) = DeliveryTracker::new(self.entry_topic.clone(), Some(id));
        let checked_record =
            PreparedRecord::from_unvalidated_entry(&mut entry, &self.mask).and_then(|record| {
                record.check_floor(&self.floors)?;
                Ok(record)
            });
        match checked_record
            .map_err(PublishErrorKind::Invalid)
            .and_then(|record| self.enqueue_record(&record, &tracker))
        {
            Ok(()) => Ok(Delivery { id, entry: Some(entry), outcome_receiver }),
            Err(cause) => Err(PublishError { entry, cause }),
        }
    }

    /// Publishes records in order, waiting for capacity in the queue and then for every acknowledgement.
    /// After an error, the log may contain any subset of `records`. The caller checks entries against [`Self::floors`].
    pub async fn append_records<'a>(
        &self,
        role: Role,
        records: impl IntoIterator<Item = &'a PreparedRecord>,
    ) -> Result<Positions, PublishErrorKind> {
        let topic = match role {
            Role::Entries => &self.entry_topic,
            Role::Erasures => &self.erasure_topic,
        };
        let (tracker, outcome_receiver) = DeliveryTracker::new(topic.clone(), None);
        let deadline = Instant::now() + self.delivery_timeout;
        let mut erasure_values = Vec::new();
        for record in records {
            if role == Role::Erasures {
                erasure_values.push(record.value());
            }
            let masked_record = if role == Role::Entries && !self.mask.is_empty() {
                let draft = EntryDraft::parse_masked(record.value().as_bytes(), &self.mask)
                    .map_err(PublishErrorKind::Invalid)?;
                Some(PreparedRecord::from_draft(draft, &self.mask).map_err(PublishErrorKind::Invalid)?)
            } else {
                None
            };
            let record = masked_record.as_ref().unwrap_or(record);
            let try_enqueue_record = || std::future::ready(self.enqueue_record(record, &tracker));
            try_enqueue_record
                .retry(QUEUE_FULL_BACKOFF)
                .when(|error| matches!(error, PublishErrorKind::QueueFull) && Instant::now() <= deadline)
                .await?;
        }
        drop(tracker);
        let positions = outcome_receiver.await.unwrap_or_else(|_| Err(build_closed_error()))?;
        if role == Role::Erasures {
            self.update_floors(&positions, &erasure_values).await;
        }
        Ok(positions)
    }

    /// Returns once `floors` has the acknowledged erasures `values`, so that they apply to the next entry. The reader
    /// applies them if it can, because their effect depends on the records that precede them.
    async fn update_floors(&self, positions: &Positions, values: &[&str]) {
        if let Some(floor_reader) = self.floor_reader.as_ref().filter(|_| self.floors.is_complete())
            && let Some(position) = positions.iter().next()
            && floor_reader.wait_for_offset(position.offset).await
        {
            return;
        }
        for value in values {
            self.floors.apply_erasure_record(value.as_bytes(), now());
        }
    }

    /// Publishes a seed record of `kind`, with new random bytes, to each of `partitions` of the entry topic.
    pub async fn append_seeds(
        &self,
        kind: SeedKind,
        partitions: &[i32],
    ) -> Result<Positions, PublishErrorKind> {
        let (tracker, outcome_receiver) = DeliveryTracker::new(self.entry_topic.clone(), None);
        for &partition in partitions {
            let record_value = SeedRecord { kind, random_bytes: rand::random() }.to_json();
            let message = BaseRecord::with_opaque_to(tracker.topic(), tracker.clone());
            self.enqueue_message(message.partition(partition).payload(&record_value))?;
        }
        drop(tracker);
        outcome_receiver.await.unwrap_or_else(|_| Err(build_closed_error()))
    }

    /// Blocks until every queued entry is delivered or has failed, for at most `timeout`.
    pub fn flush(&self, timeout: Duration) -> Result<(), PublishErrorKind> {
        self.get_producer().0.flush(timeout).map_err(PublishErrorKind::new_unacknowledged)
    }

    pub fn topic(&self) -> &str {
        &self.entry_topic
    }

    fn get_producer(&self) -> Arc<PurgingProducer> {
        self.producer.read().clone()
    }

    /// Adds `record` to the producer's queue without blocking. Its delivery report is recorded in `tracker`.
    fn enqueue_record(
        &self,
        record: &PreparedRecord,
        tracker: &Arc<DeliveryTracker>,
    ) -> Result<(), PublishErrorKind> {
        let message = BaseRecord::with_opaque_to(tracker.topic(), tracker.clone())
            .key(record.account())
            .payload(record.value());
        self.enqueue_message(message)
    }

    fn enqueue_message(
        &self,
        message: BaseRecord<'_, str, str, Arc<DeliveryTracker>>,
    ) -> Result<(), PublishErrorKind> {
        // Holds need one order of all erasures (G15), even if the topic has more partitions than `annal setup` creates.
        let message = if message.topic == &*self.erasure_topic { message.partition(0) } else { message };
        let producer = self.get_producer();
        let Err((error, _)) = producer.0.send(message) else { return Ok(()) };
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::QueueFull) => return Err(PublishErrorKind::QueueFull),
            Some(RDKafkaErrorCode::Fatal) => self.replace_failed_producer(producer),
            _ => {}
        }
        Err(PublishErrorKind::new_unacknowledged(error))
    }

    /// Replaces `failed_producer`, unless another thread already has. After a fatal error, such as a lost sequence
    /// number, an idempotent producer rejects every later record.
    fn replace_failed_producer(&self, failed_producer: Arc<PurgingProducer>) {
        let mut current_producer = self.producer.write();
        if Arc::ptr_eq(&current_producer, &failed_producer)
            && let Ok(replacement) = PurgingProducer::new(&self.settings, self.delivery_timeout)
        {
            *current_producer = replacement;
        }
        drop_in_background(failed_producer);
    }
}

/// A producer that purges its queue on drop, so that every accepted record gets a delivery report.
struct PurgingProducer(Arc<ThreadedProducer<DeliveryContext>>);

impl PurgingProducer {
    fn new(settings: &KafkaSettings, delivery_timeout: Duration) -> Result<Arc<Self>, KafkaError> {
        settings
            .create_client(&settings.build_producer_config(delivery_timeout), DeliveryContext)
            .map(|producer| Arc::new(Self(producer)))
    }
}

impl Drop for PurgingProducer {
    fn drop(&mut self) {
        // Records that are in flight would otherwise leave their deliveries pending indefinitely.
        self.0.purge(PurgeConfig::default().queue().inflight());
        let _ = self.0.flush(PURGE_REPORT_TIMEOUT);
    }
}
