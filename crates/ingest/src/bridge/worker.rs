//! The worker that consumes one change topic and publishes its entries.
//!
//! An offset is committed only after Kafka has acknowledged the output of every record before it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_kafka::are_topic_ids_different;
use annal_publisher::{PreparedRecord, Publisher, now};
use annal_shared::mask::Mask;
use annal_shared::{Position, Role};
use backon::{BlockingRetryable, ConstantBuilder};
use metrics::{counter, gauge};
use rdkafka::Message;
use rdkafka::error::KafkaError;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::convert::{ConvertedChange, UnmappedChange};
use super::error::BridgeError;
use super::map::ChangeMap;
use super::record::ChangeRecord;
use super::settings::{BridgeCounts, BridgeSettings};
use super::topic::{ChangeTopic, NextOffsets};

const MAX_BATCH_RECORD_COUNT: usize = 5000;
const MAX_BATCH_BYTES: usize = 8 * 1024 * 1024;
const IDLE_POLL_TIMEOUT: Duration = Duration::from_millis(100);
const WATERMARK_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The minimum delay before a retry. Jitter adds up to the same duration.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// Unchanged offsets are committed again after `RECOMMIT_INTERVAL`, because Kafka expires an offset a week after its
/// last commit.
const RECOMMIT_INTERVAL: Duration = Duration::from_secs(600);

/// The high watermarks of the topic at `sampled_at`. The worker has caught up to that time once it reaches them.
struct WatermarkSample {
    sampled_at: Instant,
    end_offsets: NextOffsets,
}

impl WatermarkSample {
    fn is_reached_by(&self, next_offsets: &NextOffsets) -> bool {
        self.end_offsets.iter().all(|(partition, end_offset)| next_offsets[partition] >= *end_offset)
    }
}

/// The entries and rejects that are published together.
#[derive(Default)]
struct Batch {
    records: Vec<PreparedRecord>,
    counts: BridgeCounts,
    first_reject: Option<(Position, UnmappedChange)>,
}

impl Batch {
    fn add_result(
        &mut self,
        position: Position,
        converted_change: ConvertedChange,
        mask: &Mask,
    ) -> Result<(), BridgeError> {
        match converted_change {
            ConvertedChange::Entry { record, has_unknown_columns } => {
                self.records.push(record);
                self.counts.published += 1;
                self.counts.incomplete += usize::from(has_unknown_columns);
            }
            ConvertedChange::Skipped => self.counts.skipped += 1,
            ConvertedChange::Unmapped(unmapped_change) => self.add_reject(position, unmapped_change, mask),
            ConvertedChange::NullsReplaced => return Err(BridgeError::NullsReplaced(position)),
        }
        Ok(())
    }

    fn add_reject(&mut self, position: Position, unmapped_change: UnmappedChange, mask: &Mask) {
        self.records.push(unmapped_change.build_reject_record(&position, mask));
        self.counts.rejected += 1;
        self.first_reject.get_or_insert((position, unmapped_change));
    }
}

/// Bridges one topic. Its methods block, so it runs on a blocking thread.
pub(super) struct TopicWorker {
    pub settings: Arc<BridgeSettings>,
    pub publisher: Arc<Publisher>,
    pub topic_name: Arc<str>,
    pub change_map: ChangeMap,
    pub shutdown: CancellationToken,
    /// Every record that the topic contained at this instant has been published.
    pub caught_up_at: watch::Sender<Instant>,
    /// The topic's ID when this worker last opened it, for detecting that the topic was recreated.
    pub topic_id: Option<String>,
    pub counts: BridgeCounts,
}

impl TopicWorker {
    /// Consumes the topic until shutdown or a permanent error, retrying after transient errors.
    pub fn run_until_shutdown(mut self) -> Result<BridgeCounts, BridgeError> {
        // Register the counters, so that they are exported before the first change.
        self.record_counts(BridgeCounts::default());
        let shutdown = self.shutdown.clone();
        let topic_name = self.topic_name.clone();
        let run_once = self.settings.run_once;
        let consume_topic = || if self.shutdown.is_cancelled() { Ok(()) } else { self.consume_topic() };
        consume_topic
            .retry(ConstantBuilder::new().with_delay(RETRY_DELAY).with_jitter().without_max_times())
            .sleep(move |delay| {
                Handle::current().block_on(shutdown.run_until_cancelled(tokio::time::sleep(delay)));
            })
            .when(|error| error.is_transient() && !run_once)
            .notify(|error, _| {
                counter!("annal_retries_total", "task" => "bridge").increment(1);
                tracing::warn!(topic = &*topic_name, %error, "cannot bridge; trying again");
            })
            .call()?;
        Ok(self.counts)
    }

    /// Opens the topic and consumes it from the committed offsets, so that a retry after an error skips no record.
    fn consume_topic(&mut self) -> Result<(), BridgeError> {
        let topic = ChangeTopic::open(&self.settings, &self.topic_name)?;
        let mut next_offsets = self.resolve_start_offsets(&topic)?;
        topic.assign_partitions(&next_offsets)?;
        tracing::info!(topic = &*self.topic_name, "bridging");

        let mut committed_at = Instant::now();
        let first_sample = self.sample_watermarks(&topic, &next_offsets)?;
        let mut last_sampled_at = first_sample.sampled_at;
        // The oldest sample that the worker has not reached yet.
        let mut pending_sample = Some(first_sample);
        while !self.shutdown.is_cancelled() {
            let previous_offsets = next_offsets.clone();
            let batch = self.read_batch(&topic, &mut next_offsets)?;
            self.publish_batch(batch)?;
            if next_offsets != previous_offsets || committed_at.elapsed() > RECOMMIT_INTERVAL {
                topic.commit_offsets(&next_offsets)?;
                committed_at = Instant::now();
            }
            if let Some(watermark_sample) =
                pending_sample.take_if(|watermark_sample| watermark_sample.is_reached_by(&next_offsets))
            {
                self.caught_up_at.send_replace(watermark_sample.sampled_at);
                if self.settings.run_once {
                    break;
                }
            }
            if last_sampled_at.elapsed() > WATERMARK_POLL_INTERVAL {
                let watermark_sample = self.sample_watermarks(&topic, &next_offsets)?;
                last_sampled_at = watermark_sample.sampled_at;
                pending_sample.get_or_insert(watermark_sample);
            }
        }
        Ok(())
    }

    /// Determines and commits the offsets to resume from.
    ///
    /// An offset outside its partition's watermarks is an error, unless an operator has accepted the gap. A reject
    /// is published for each accepted gap, and for a topic that was recreated.
    fn resolve_start_offsets(&mut self, topic: &ChangeTopic) -> Result<NextOffsets, BridgeError> {
        let committed_offsets = topic.fetch_committed_offsets()?;
        let watermarks = topic.fetch_watermarks()?;
        let mut loss_rejects = Batch::default();
        let mut record_loss = |position, loss_message| {
            loss_rejects.add_reject(
                position,
                UnmappedChange::from_loss(loss_message),
                self.change_map.mapping.mask(),
            );
        };
        // Kafka deletes the offsets of a deleted topic, so `topic_id` may be the only way to detect a recreation.
        let is_same_topic = self
            .topic_id
            .as_ref()
            .is_none_or(|previous_id| !are_topic_ids_different(previous_id, &topic.metadata.id));
        let mut next_offsets = match committed_offsets {
            Some(offsets) if is_same_topic => offsets,
            _ => {
                let loss_message = "was deleted and recreated; changes that were not yet read are lost";
                record_loss(topic.build_position(0, 0), loss_message.to_owned());
                watermarks.keys().map(|partition| (*partition, 0)).collect()
            }
        };
        let mut unaccepted_gaps = Vec::new();
        for (partition, offset) in &mut next_offsets {
            let low_watermark = watermarks[partition].low;
            let high_watermark = watermarks[partition].high;
            if (low_watermark..=high_watermark).contains(offset) {
                continue;
            }
            let first_available = topic.build_position(*partition, low_watermark);
            let covers_gap = |accepted: &Position| {
                accepted.topic == first_available.topic
                    && accepted.partition == first_available.partition
                    && accepted.offset >= low_watermark
            };
            if self.settings.accepted_gaps.iter().any(covers_gap) {
                let loss_message =
                    format!("no longer contained offset {offset}; an operator accepted the gap");
                record_loss(first_available, loss_message);
                *offset = low_watermark;
            } else {
                unaccepted_gaps.push(first_available);
            }
        }
        if !unaccepted_gaps.is_empty() {
            return Err(BridgeError::Gap {
                topic: self.topic_name.clone(),
                first_available: unaccepted_gaps,
            });
        }
        self.publish_batch(loss_rejects)?;
        topic.commit_offsets(&next_offsets)?;
        self.topic_id = Some(topic.metadata.id.clone());
        Ok(next_offsets)
    }

    /// Fetches the high watermarks, and updates the gauge `annal_bridge_lag_records`.
    fn sample_watermarks(
        &self,
        topic: &ChangeTopic,
        next_offsets: &NextOffsets,
    ) -> Result<WatermarkSample, BridgeError> {
        let sampled_at = Instant::now();
        let end_offsets: NextOffsets = topic
            .fetch_watermarks()?
            .into_iter()
            .map(|(partition, watermarks)| (partition, watermarks.high))
            .collect();
        let lag_records: i64 = end_offsets
            .iter()
            .map(|(partition, end_offset)| (end_offset - next_offsets[partition]).max(0))
            .sum();
        let topic_name = self.topic_name.clone();
        gauge!("annal_bridge_lag_records", "topic" => topic_name).set(lag_records as f64);
        Ok(WatermarkSample { sampled_at, end_offsets })
    }

    /// Polls and converts one batch of records, and advances `next_offsets` past them.
    fn read_batch(&self, topic: &ChangeTopic, next_offsets: &mut NextOffsets) -> Result<Batch, BridgeError> {
        let mut batch = Batch::default();
        let mut batch_bytes = 0;
        // Only the first poll waits. The later polls have a zero timeout.
        let mut poll_timeout = IDLE_POLL_TIMEOUT;
        for _ in 0..MAX_BATCH_RECORD_COUNT {
            match topic.consumer().poll(std::mem::take(&mut poll_timeout)) {
                Some(Ok(message)) => {
                    let position = topic.build_position(message.partition(), message.offset());
                    let record = ChangeRecord::from_message(&message);
                    let converted_change = self
                        .change_map
                        .convert_record(&record, now())
                        .reject_below_floor(self.publisher.floors());
                    batch.add_result(position, converted_change, self.change_map.mapping.mask())?;
                    next_offsets.insert(message.partition(), message.offset() + 1);
                    batch_bytes += record.value.len();
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    if let Some(offset) = topic.get_consumer_offset(partition)? {
                        next_offsets.insert(partition, offset);
                    }
                }
                // After a corrupt batch or an offset out of range, further polls could skip records.
                Some(Err(error)) => return Err(error.into()),
                None => break,
            }
            if batch_bytes > MAX_BATCH_BYTES {
                break;
            }
        }
        Ok(batch)
    }

    fn publish_batch(&mut self, batch: Batch) -> Result<(), BridgeError> {
        Handle::current().block_on(self.publisher.append_records(Role::Entries, &batch.records))?;
        // Log only once per batch, so that an incorrect map cannot flood the log.
        if let Some((position, unmapped_change)) = &batch.first_reject {
            let reject_count = batch.counts.rejected;
            let reason = unmapped_change.errors.reason().as_str();
            tracing::warn!(changes = reject_count, %position, reason, "published rejects for changes that produced no entry; see `annal rejected list`");
        }
        self.record_counts(batch.counts);
        Ok(())
    }

    /// Adds `batch_counts` to the metrics and to the worker's total.
    fn record_counts(&mut self, batch_counts: BridgeCounts) {
        let labels = [("topic", self.topic_name.clone())];
        counter!("annal_bridge_published_total", &labels).increment(batch_counts.published as u64);
        counter!("annal_bridge_skipped_total", &labels).increment(batch_counts.skipped as u64);
        counter!("annal_bridge_faults_total", &labels).increment(batch_counts.rejected as u64);
        counter!("annal_bridge_incomplete_total", &labels).increment(batch_counts.incomplete as u64);
        self.counts += batch_counts;
    }
}
