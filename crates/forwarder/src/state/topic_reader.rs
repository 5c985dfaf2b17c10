//! The thread that applies the state topic to a replica.

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_kafka::{KafkaError, KafkaSettings, RestartBackoff, is_lost_connection};
use annal_shared::Time;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::sync::watch;

use super::replica::StateReplica;
use super::view::StateView;

/// librdkafka assigns partitions only to a consumer that has a `group.id`. The group is never joined.
const CONSUMER_GROUP: &str = "annal-forwarder";
const FETCH_BYTES: usize = 256 * 1024;
const POLL_TIMEOUT: Duration = Duration::from_millis(250);
/// The maximum number of records between two updates of the [`ReadPosition`].
const POSITION_INTERVAL: i64 = 256;
const WATERMARK_TIMEOUT: Duration = Duration::from_secs(10);
const INITIAL_READ_TIMEOUT: Duration = Duration::from_secs(60);

/// The next offset to apply, `None` until the reader has reached the end of the topic, or the error that stopped it.
pub(super) type ReadPosition = Result<Option<i64>, Arc<str>>;

/// Starts the thread, and returns once `replica` has the entire topic. The thread stops when every clone of the
/// returned receiver has been dropped.
pub(super) async fn start_topic_reader(
    settings: &KafkaSettings,
    topic: &str,
    replica: Arc<StateReplica>,
) -> Result<watch::Receiver<ReadPosition>, KafkaError> {
    let (position_sender, mut position_receiver) = watch::channel(Ok(None));
    let reader =
        TopicReader { settings: settings.clone(), topic: topic.to_owned(), replica, position_sender };
    std::thread::spawn(move || reader.run());
    let initial_read = position_receiver.wait_for(|position| *position != Ok(None));
    let cause = match tokio::time::timeout(INITIAL_READ_TIMEOUT, initial_read).await {
        Ok(Ok(position)) => position.clone().err(),
        _ => Some("timed out".into()),
    };
    match cause {
        Some(cause) => Err(settings.create_unreachable_error(format!("reading topic `{topic}`: {cause}"))),
        None => Ok(position_receiver),
    }
}

/// The state of the thread.
struct TopicReader {
    settings: KafkaSettings,
    topic: String,
    replica: Arc<StateReplica>,
    position_sender: watch::Sender<ReadPosition>,
}

impl TopicReader {
    /// Reads the topic, and starts again from its beginning after any error.
    fn run(self) {
        let mut backoff = RestartBackoff::default();
        while !self.position_sender.is_closed() {
            let started_at = Instant::now();
            let Err(error) = self.read_topic() else { return };
            tracing::warn!(topic = self.topic, %error, "cannot read the destinations; trying again");
            let _ = self.position_sender.send(Err(error.to_string().into()));
            std::thread::sleep(backoff.get_next_delay(started_at.elapsed()));
        }
    }

    /// Returns `Ok` only once every receiver has been dropped.
    fn read_topic(&self) -> anyhow::Result<()> {
        let consumer = self.settings.create_consumer(CONSUMER_GROUP, FETCH_BYTES)?;
        // A topic that other forwarders write continuously may yield no EOF event.
        let (_, initial_end_offset) = consumer.fetch_watermarks(&self.topic, 0, WATERMARK_TIMEOUT)?;
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_offset(&self.topic, 0, Offset::Beginning)?;
        consumer.assign(&assignment)?;
        // The existing records go to a separate view, because a prefix of them could revive a deleted destination.
        let mut initial_view = Some(StateView::default());
        let mut next_offset = 0;
        // The position is published once the queue is empty, not for each record, because that wakes every waiting
        // writer. The EOF event would be too late: it needs a fetch that returns nothing.
        let mut is_position_stale = false;
        while !self.position_sender.is_closed() {
            let poll_result = consumer.poll(if is_position_stale { Duration::ZERO } else { POLL_TIMEOUT });
            let is_queue_empty = poll_result.is_none();
            match poll_result {
                Some(Ok(message)) => {
                    let key = String::from_utf8_lossy(message.key().unwrap_or_default());
                    let written_at = Time::from_millis(message.timestamp().to_millis().unwrap_or_default());
                    match &mut initial_view {
                        Some(view) => _ = view.apply_record(&key, message.payload(), written_at),
                        None => self.replica.apply_record(&key, message.payload(), written_at),
                    }
                    next_offset = message.offset() + 1;
                    is_position_stale = initial_view.is_none();
                }
                // Compaction may have removed the last records, so that no record reaches `initial_end_offset`.
                Some(Err(ClientError::PartitionEOF(_))) => next_offset = next_offset.max(initial_end_offset),
                Some(Err(error)) if !is_ignorable_error(&error) => return Err(error.into()),
                Some(Err(_)) | None => {}
            }
            if next_offset >= initial_end_offset
                && let Some(view) = initial_view.take()
            {
                self.replica.replace_view(view);
                is_position_stale = true;
            }
            if is_position_stale && (is_queue_empty || next_offset % POSITION_INTERVAL == 0) {
                let _ = self.position_sender.send(Ok(Some(next_offset)));
                is_position_stale = false;
            }
        }
        Ok(())
    }
}

/// Returns whether polling can continue after `error`.
fn is_ignorable_error(error: &ClientError) -> bool {
    is_lost_connection(error)
        || error.rdkafka_error_code() == Some(RDKafkaErrorCode::GroupAuthorizationFailed)
}
