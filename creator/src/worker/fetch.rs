//! The fetcher thread, which polls Kafka and decodes records. It blocks while the writer's queue is full,
//! which bounds memory (G9).

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_kafka::{FetchSizeController, LogConsumer, drop_in_background, is_lost_connection, to_log_record};
use annal_shared::LogRecord;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::mpsc::Sender;

use crate::apply::WriteBatch;
use crate::assignment::WorkerAssignment;
use crate::kafka_context::KafkaContext;
use crate::progress::PartitionProgress;

/// The poll timeout while the chunk is empty. It bounds the time until the thread detects a stopped worker.
const IDLE_POLL_TIMEOUT: Duration = Duration::from_millis(100);

/// A partition's committed progress and low watermark when the fetcher starts.
pub(super) struct PartitionStart {
    pub partition: i32,
    pub low_offset: i64,
    pub progress: PartitionProgress,
}

/// Decoded records, and the progress of each partition after them.
#[derive(Default)]
pub(super) struct FetchedChunk {
    pub batch: WriteBatch,
    pub new_progress: BTreeMap<i32, PartitionProgress>,
}

/// A message from the fetcher to the writer. The thread exits after sending any variant except `Chunk`.
pub(super) enum FetchEvent {
    Chunk(Box<FetchedChunk>),
    Diverged { partition: i32, offset: i64 },
    Failed(Box<dyn Error + Send + Sync>),
}

/// The read state of one partition. `partition_start.progress` advances with each record.
struct PartitionCursor {
    partition_start: PartitionStart,
    /// Whether the next record is the last applied one, which must match the stored fingerprint (G6).
    is_verifying_last_record: bool,
}

/// The state of the fetcher thread. It outlives each Kafka consumer.
struct Fetcher {
    kafka_context: Arc<KafkaContext>,
    assignment: WorkerAssignment,
    cursors: BTreeMap<i32, PartitionCursor>,
    chunk: Box<FetchedChunk>,
    fetch_size: FetchSizeController,
    sender: Sender<FetchEvent>,
}

/// Starts the fetcher thread, which exits when the receiver of `sender` is dropped.
pub(super) fn spawn_fetcher(
    kafka_context: Arc<KafkaContext>,
    assignment: &WorkerAssignment,
    partition_starts: Vec<PartitionStart>,
    sender: Sender<FetchEvent>,
) {
    let cursors = partition_starts
        .into_iter()
        .map(|partition_start| {
            (partition_start.partition, PartitionCursor { partition_start, is_verifying_last_record: false })
        })
        .collect();
    let mut fetcher = Fetcher {
        kafka_context,
        assignment: assignment.clone(),
        cursors,
        chunk: Box::default(),
        fetch_size: FetchSizeController::default(),
        sender,
    };
    std::thread::spawn(move || {
        while !fetcher.sender.is_closed() {
            if let Err(final_event) = fetcher.run_consumer() {
                fetcher.send_chunk();
                let _ = fetcher.sender.blocking_send(final_event);
                return;
            }
        }
    });
}

fn to_failure_event(error: impl Into<Box<dyn Error + Send + Sync>>) -> FetchEvent {
    FetchEvent::Failed(error.into())
}

impl Fetcher {
    /// Reads with one consumer, until the worker stops or the fetch size must change.
    fn run_consumer(&mut self) -> Result<(), FetchEvent> {
        let consumer = self
            .kafka_context
            .settings
            .create_consumer(&self.kafka_context.consumer_group, self.fetch_size.fetch_bytes())
            .map_err(to_failure_event)?;
        let result = self.assign_partitions(&consumer).and_then(|()| self.poll_records(&consumer));
        drop_in_background(consumer);
        result
    }

    /// Seeks each partition to its last applied record if the log retains it, and otherwise to its next
    /// offset.
    fn assign_partitions(&mut self, consumer: &LogConsumer) -> Result<(), FetchEvent> {
        let mut assigned_offsets = TopicPartitionList::new();
        for (partition, cursor) in &mut self.cursors {
            let PartitionStart { progress, low_offset, .. } = cursor.partition_start;
            let last_offset = progress
                .last_record
                .map(|last_record| last_record.offset)
                .filter(|offset| *offset >= low_offset);
            cursor.is_verifying_last_record = last_offset.is_some();
            let offset = Offset::Offset(last_offset.unwrap_or(progress.next_offset));
            assigned_offsets
                .add_partition_offset(&self.assignment.topic, *partition, offset)
                .map_err(to_failure_event)?;
        }
        consumer.assign(&assigned_offsets).map_err(to_failure_event)
    }

    /// Polls `consumer` and sends each chunk, until the worker stops or the fetch size must change.
    fn poll_records(&mut self, consumer: &LogConsumer) -> Result<(), FetchEvent> {
        loop {
            let poll_timeout =
                if self.chunk.new_progress.is_empty() { IDLE_POLL_TIMEOUT } else { Duration::ZERO };
            let poll_result = self.fetch_size.poll_consumer(consumer, poll_timeout);
            match &poll_result {
                Some(Ok(message)) => self.handle_record(&to_log_record(&self.assignment.topic, message))?,
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    self.skip_control_records(consumer, *partition)?
                }
                // librdkafka reconnects automatically, but the log may have diverged, so verify the last
                // records again.
                Some(Err(error)) if is_lost_connection(error) => self.assign_partitions(consumer)?,
                // After a corrupt batch or an out-of-range offset, further polling could skip records.
                Some(Err(error)) => return Err(to_failure_event(error.clone())),
                None => {}
            }
            if poll_result.is_none() || self.fetch_size.is_chunk_full() {
                self.send_chunk();
                if self.sender.is_closed()
                    || self
                        .fetch_size
                        .end_chunk(self.kafka_context.get_lowest_round_trip_time(), Instant::now())
                {
                    return Ok(());
                }
            }
        }
    }

    /// Adds a new record to the chunk, or compares an already applied one with its fingerprint.
    fn handle_record(&mut self, record: &LogRecord<'_>) -> Result<(), FetchEvent> {
        let partition = record.position.partition;
        let cursor = self.cursors.get_mut(&partition).ok_or_else(|| {
            to_failure_event(format!(
                "received a record from unassigned partition {partition} of topic `{}`",
                record.position.topic
            ))
        })?;
        let progress = &mut cursor.partition_start.progress;
        if std::mem::take(&mut cursor.is_verifying_last_record)
            || record.position.offset < progress.next_offset
        {
            let offset =
                progress.last_record.map_or(record.position.offset, |last_record| last_record.offset);
            return if PartitionProgress::after_record(record).last_record == progress.last_record {
                Ok(())
            } else {
                Err(FetchEvent::Diverged { partition, offset })
            };
        }
        self.chunk.batch.push(progress.consume_record(record, self.assignment.role));
        self.chunk.new_progress.insert(partition, *progress);
        self.fetch_size.count_record(record.value.len());
        Ok(())
    }

    /// Advances the progress past transaction markers and aborted records, which are never delivered.
    /// Otherwise they would be reported as lag, and as a gap after they expire.
    fn skip_control_records(&mut self, consumer: &LogConsumer, partition: i32) -> Result<(), FetchEvent> {
        let positions = consumer.position().map_err(to_failure_event)?;
        let consumer_offset = positions
            .find_partition(&self.assignment.topic, partition)
            .map(|partition_position| partition_position.offset());
        let Some(Offset::Offset(consumer_offset)) = consumer_offset else { return Ok(()) };
        let Some(cursor) = self.cursors.get_mut(&partition) else { return Ok(()) };
        let progress = &mut cursor.partition_start.progress;
        match progress.last_record {
            Some(last_record) if cursor.is_verifying_last_record && consumer_offset > last_record.offset => {
                return Err(FetchEvent::Diverged { partition, offset: last_record.offset });
            }
            _ if consumer_offset > progress.next_offset => {
                progress.next_offset = consumer_offset;
                self.chunk.new_progress.insert(partition, *progress);
            }
            _ => {}
        }
        Ok(())
    }

    /// Sends the current chunk unless it is empty, and blocks while the writer's queue is full.
    fn send_chunk(&mut self) {
        if !self.chunk.new_progress.is_empty() {
            let _ = self.sender.blocking_send(FetchEvent::Chunk(std::mem::take(&mut self.chunk)));
        }
    }
}
