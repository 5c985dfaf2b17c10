//! The thread that reads the erasure topic into [`Floors`]: first all existing records, and then each new record.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_kafka::{
    KafkaError, KafkaSettings, LogConsumer, RestartBackoff, is_lost_connection, to_log_record,
};
use annal_shared::Role;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::watch;

use crate::Floors;

/// librdkafka assigns partitions only to a consumer that has a `group.id`. The group is never joined.
const CONSUMER_GROUP: &str = "annal-floors";
const FETCH_BYTES: usize = 64 * 1024;
const METADATA_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_TIMEOUT: Duration = Duration::from_millis(250);
/// The initial read fails if it receives no record for this duration.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);
/// The retry interval for a missing or forbidden topic. It is long, because the broker logs each denied request.
const UNREADABLE_RETRY_INTERVAL: Duration = Duration::from_secs(300);

/// The state that the thread reports to [`FloorReader::start`].
#[derive(Default)]
struct ReaderStatus {
    /// Set once the reader has reached the end of the topic, or has detected that the topic is missing or forbidden.
    is_initialized: bool,
    last_error: Option<String>,
    /// The offset after the last applied record.
    next_offset: i64,
}

/// A handle to the thread, which stops when the handle is dropped.
pub(crate) struct FloorReader {
    status_receiver: watch::Receiver<ReaderStatus>,
}

impl FloorReader {
    /// Starts the thread, and returns once `floors` has every floor in the topic. If the topic is missing, or the
    /// principal is not authorized to read it, the thread logs a warning and this function succeeds: publishing needs
    /// only Write on the entry topic.
    pub async fn start(settings: &KafkaSettings, floors: Floors) -> Result<Self, KafkaError> {
        let (status_sender, mut status_receiver) = watch::channel(ReaderStatus::default());
        let topic: Arc<str> = settings.get_topic_name(Role::Erasures).into();
        let reader_thread =
            ReaderThread { settings: settings.clone(), topic: topic.clone(), floors, status_sender };
        std::thread::spawn(move || reader_thread.run());
        while !status_receiver.borrow_and_update().is_initialized {
            if !matches!(tokio::time::timeout(STALL_TIMEOUT, status_receiver.changed()).await, Ok(Ok(()))) {
                let cause =
                    status_receiver.borrow().last_error.clone().unwrap_or_else(|| "timed out".to_owned());
                return Err(
                    settings.create_unreachable_error(format!("reading the floors in `{topic}`: {cause}"))
                );
            }
        }
        Ok(Self { status_receiver })
    }

    /// Waits until the thread has applied the record at `offset`. Returns false after `CATCH_UP_TIMEOUT`.
    pub async fn wait_for_offset(&self, offset: i64) -> bool {
        let mut status_receiver = self.status_receiver.clone();
        let wait_future = status_receiver.wait_for(|status| status.next_offset > offset);
        matches!(tokio::time::timeout(CATCH_UP_TIMEOUT, wait_future).await, Ok(Ok(_)))
    }
}

/// The state of the thread, which consumes `topic` and updates `floors`.
struct ReaderThread {
    settings: KafkaSettings,
    topic: Arc<str>,
    floors: Floors,
    status_sender: watch::Sender<ReaderStatus>,
}

impl ReaderThread {
    /// Runs until the [`FloorReader`] is dropped. After an error, reads the topic again from its start, which also
    /// handles a re-created topic.
    fn run(self) {
        let mut backoff = RestartBackoff::default();
        while !self.status_sender.is_closed() {
            let started_at = Instant::now();
            let Err(error) = self.read_topic() else { return };
            if matches!(error, KafkaError::Forbidden { .. } | KafkaError::TopicMissing { .. }) {
                self.report_unreadable_topic(&error);
                std::thread::sleep(UNREADABLE_RETRY_INTERVAL);
            } else {
                self.report_transient_error(&error);
                std::thread::sleep(backoff.get_next_delay(started_at.elapsed()));
            }
        }
    }

    /// Logs that the topic is missing or forbidden, and unblocks [`FloorReader::start`].
    fn report_unreadable_topic(&self, error: &KafkaError) {
        self.floors.set_complete(false);
        let topic = &self.topic;
        let hint = match error {
            KafkaError::Forbidden { .. } => {
                format!(
                    "grant this principal Read on topic `{topic}` and Describe on group `{CONSUMER_GROUP}`"
                )
            }
            _ => error.to_string(),
        };
        tracing::warn!(
            "cannot read floors, so an entry that is older than a floor is published and then discarded by \
             every stack, and holds are not reported; {hint}"
        );
        self.status_sender.send_modify(|status| status.is_initialized = true);
    }

    /// Stores `error` in the status. After the initial read, also logs the first of consecutive errors.
    fn report_transient_error(&self, error: &KafkaError) {
        let cause = match error {
            KafkaError::Unreachable { source, .. } => source.to_string(),
            _ => error.to_string(),
        };
        // The closure returns `false` to suppress the notification, because a notification would restart
        // `STALL_TIMEOUT`.
        self.status_sender.send_if_modified(|status| {
            if status.is_initialized && status.last_error.is_none() {
                tracing::warn!(topic = &*self.topic, cause, "cannot read new floors; trying again");
            }
            status.last_error = Some(cause);
            false
        });
    }

    /// Applies each record of the topic to `floors`. Returns `Ok` only once the [`FloorReader`] has been dropped.
    fn read_topic(&self) -> Result<(), KafkaError> {
        let consumer = self.settings.create_consumer(CONSUMER_GROUP, FETCH_BYTES)?;
        let mut unfinished_partitions = self.assign_partitions(&consumer)?;
        while !self.status_sender.is_closed() {
            match consumer.poll(POLL_TIMEOUT) {
                None => continue,
                Some(Ok(message)) => {
                    let record = to_log_record(&self.topic, &message);
                    self.floors.apply_erasure_record(record.value, record.received_at);
                    self.status_sender.send_modify(|status| status.next_offset = record.position.offset + 1);
                }
                Some(Err(ClientError::PartitionEOF(partition))) => {
                    unfinished_partitions.remove(&partition);
                    self.floors.set_complete(unfinished_partitions.is_empty());
                }
                Some(Err(error)) if is_ignorable_error(&error) => continue,
                Some(Err(error)) => return Err(self.convert_error(&error)),
            }
            self.status_sender.send_modify(|status| {
                status.is_initialized |= unfinished_partitions.is_empty();
                status.last_error = None;
            });
        }
        Ok(())
    }

    /// Assigns every partition of the topic to `consumer`, from the beginning, and returns the partition IDs.
    fn assign_partitions(&self, consumer: &LogConsumer) -> Result<HashSet<i32>, KafkaError> {
        let convert_error = |error: ClientError| self.convert_error(&error);
        let metadata = consumer.fetch_metadata(Some(&self.topic), METADATA_TIMEOUT).map_err(convert_error)?;
        let mut assignment = TopicPartitionList::new();
        let mut partitions = HashSet::new();
        for topic in metadata.topics() {
            if let Some(error_code) = topic.error() {
                return Err(convert_error(ClientError::MetadataFetch(error_code.into())));
            }
            for partition in topic.partitions() {
                assignment
                    .add_partition_offset(&self.topic, partition.id(), Offset::Beginning)
                    .map_err(convert_error)?;
                partitions.insert(partition.id());
            }
        }
        consumer.assign(&assignment).map_err(convert_error)?;
        Ok(partitions)
    }

    /// Classifies an rdkafka `error` as `Forbidden`, `TopicMissing` or `Unreachable`.
    fn convert_error(&self, error: &ClientError) -> KafkaError {
        let setting_names = self.settings.names();
        let topic = self.topic.to_string();
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                KafkaError::Forbidden { names: setting_names, topic }
            }
            // A broker that has just restarted also reports this code, so it is final only during the initial read.
            Some(RDKafkaErrorCode::UnknownTopicOrPartition)
                if !self.status_sender.borrow().is_initialized =>
            {
                KafkaError::TopicMissing { names: setting_names, topic }
            }
            _ => self.settings.create_unreachable_error(error.clone()),
        }
    }
}

/// Returns whether polling can continue after `error`. librdkafka reconnects automatically, and fetches assigned
/// partitions without a group coordinator.
fn is_ignorable_error(error: &ClientError) -> bool {
    is_lost_connection(error)
        || error.rdkafka_error_code() == Some(RDKafkaErrorCode::GroupAuthorizationFailed)
}
