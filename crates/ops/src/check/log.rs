//! Reads the log up to a stack's progress, and applies the same erasure rules as the creator.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use annal_kafka::{ClusterClient, KafkaSettings};
use annal_shared::{DecodedRecord, ErasureSet, Role};
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use super::difference::{Difference, DifferenceKind, DifferenceReporter};
use super::erasures::StoredErasureReader;
use super::range_reader::{CONSUMER_GROUP, OffsetRange, RangeReader};
use super::record_digest::{PositionKey, RecordDigest, to_position_key};
use super::stack_reader::StackReader;
use crate::OpsError;

const MAX_RECORDS_PER_CHUNK: usize = 1024;
/// The queue lets the reader thread continue while the stack is being scanned.
const MAX_QUEUED_CHUNKS: usize = 128;

/// Yields the log's records in position order, from a background thread.
pub(super) struct LogReader {
    /// The offsets to read, by topic key and partition.
    ranges: BTreeMap<(i32, i32), OffsetRange>,
    chunk_receiver: mpsc::Receiver<Result<Vec<RecordDigest>>>,
    current_chunk: std::vec::IntoIter<RecordDigest>,
}

impl LogReader {
    /// Compares the stack's erasures with the log's, then starts the reader thread. Also returns the union of
    /// both sides' erasures.
    pub async fn open(
        kafka_settings: &KafkaSettings,
        stack: &mut StackReader,
        reporter: &mut DifferenceReporter<'_>,
    ) -> Result<(Self, Arc<ErasureSet>)> {
        let (sender, chunk_receiver) = mpsc::channel(MAX_QUEUED_CHUNKS);
        // With the default `fetch.wait.max.ms`, each partition would wait for the long poll at the end of the
        // previous one.
        let kafka_settings = kafka_settings.clone().with_default_property("fetch.wait.max.ms", "5");
        let cluster = ClusterClient::connect(&kafka_settings, CONSUMER_GROUP).await?;
        let log_reader = Self {
            ranges: list_offset_ranges(&cluster, stack).await?,
            chunk_receiver,
            current_chunk: Vec::new().into_iter(),
        };
        let range_reader = RangeReader { kafka_settings, round_trip_time: cluster.get_round_trip_time() };
        let all_erasures = Arc::new(log_reader.check_erasures(range_reader.clone(), stack, reporter).await?);

        let ranges = Vec::from_iter(log_reader.ranges.values().cloned());
        let erasures = all_erasures.clone();
        std::thread::spawn(move || {
            let mut chunk = Vec::new();
            let read_result = range_reader.read_ranges(ranges, |decoded_record| {
                let digest = match decoded_record {
                    DecodedRecord::Entry(entry) | DecodedRecord::Erasure { notice: entry, .. } => {
                        erasures.apply_to_entry(entry).map(RecordDigest::from)
                    }
                    DecodedRecord::Reject(reject) => {
                        erasures.apply_to_rejected_record(reject, None).map(RecordDigest::from)
                    }
                    DecodedRecord::Seed(_) => None,
                };
                if let Some(digest) = digest {
                    chunk.push(digest);
                }
                if chunk.len() >= MAX_RECORDS_PER_CHUNK {
                    let is_sent = sender.blocking_send(Ok(std::mem::take(&mut chunk))).is_ok();
                    ensure!(is_sent, "the check has ended");
                }
                Ok(())
            });
            let _ = sender.blocking_send(read_result.map(|()| chunk));
        });
        Ok((log_reader, all_erasures))
    }

    /// Whether the position is in one of the offset ranges that this reader reads.
    pub fn covers_position(&self, (topic_key, partition, offset): PositionKey) -> bool {
        self.ranges.get(&(topic_key, partition)).is_some_and(|range| range.offsets.contains(&offset))
    }

    /// Returns the next record, or `None` after the end of the last range.
    pub async fn read_next_record(&mut self) -> Result<Option<RecordDigest>> {
        while self.current_chunk.len() == 0 {
            let Some(chunk) = self.chunk_receiver.recv().await else { break };
            self.current_chunk = chunk?.into_iter();
        }
        Ok(self.current_chunk.next())
    }

    /// Reports each erasure that only the stack or only the log has, and returns the union of both.
    async fn check_erasures(
        &self,
        range_reader: RangeReader,
        stack: &mut StackReader,
        reporter: &mut DifferenceReporter<'_>,
    ) -> Result<ErasureSet> {
        let ranges: Vec<_> =
            self.ranges.values().filter(|range| range.role == Role::Erasures).cloned().collect();
        let mut all_erasures = stack.info.erasures.clone();
        let mut retention_state = stack.info.retention_state.clone();
        let mut log_digests = HashMap::new();
        let read_task = tokio::task::spawn_blocking(move || {
            let read_result = range_reader.read_ranges(ranges, |decoded_record| {
                if let DecodedRecord::Erasure { erasure, notice } = decoded_record {
                    // The state ignores the erasures that the stack has applied.
                    all_erasures.add_effects(&retention_state.apply_erasure(&erasure, notice.received_at));
                    log_digests.insert(notice.position, Sha256::digest(erasure.to_json()));
                }
                Ok(())
            });
            read_result.map(|()| (all_erasures, log_digests))
        });
        let (all_erasures, mut log_digests) = read_task.await??;

        let mut report_difference = |kind, position, detail: &str| {
            reporter.report_difference(Difference {
                kind,
                position: Some(position),
                account: None,
                id: None,
                detail: detail.to_owned(),
            })
        };
        let mut erasure_reader = StoredErasureReader::open(&mut stack.connection).await?;
        while let Some(page) = erasure_reader.read_page(&mut stack.connection).await? {
            for (position, erasure) in page {
                let position_key = to_position_key(&position);
                if (self.covers_position(position_key) || !stack.covers_position(position_key))
                    && log_digests.remove(&position) != Some(Sha256::digest(erasure.to_json()))
                {
                    report_difference(
                        DifferenceKind::Added,
                        position,
                        "the stack stores an erasure that the log does not contain",
                    );
                }
            }
        }
        for position in log_digests.into_keys() {
            report_difference(
                DifferenceKind::Missing,
                position,
                "the log contains an erasure that the stack lacks",
            );
        }
        Ok(all_erasures)
    }
}

/// Returns the range to verify in each partition. Omits topics that the cluster no longer has, and abandoned
/// partitions; their records are not checked.
async fn list_offset_ranges(
    cluster: &ClusterClient,
    stack: &StackReader,
) -> Result<BTreeMap<(i32, i32), OffsetRange>> {
    let mut ranges = BTreeMap::new();
    for (topic_key, topic) in &stack.topics {
        let metadata = cluster.find_topic(&topic.name).await?;
        let Some(metadata) = metadata.filter(|metadata| topic.has_identity(cluster.id(), &metadata.id))
        else {
            continue;
        };
        let watermarks = cluster.fetch_watermarks(&topic.name, &metadata.available_partitions).await?;
        for ((_, partition), next_offset) in stack.progress.range((*topic_key, 0)..=(*topic_key, i32::MAX)) {
            if stack.abandoned_partitions.contains(&(*topic_key, *partition)) {
                continue;
            }
            let watermarks = watermarks
                .get(partition)
                .with_context(|| format!("{}:{partition} has no leader; try again", topic.name))?;
            let offsets = watermarks.low..watermarks.high.min(*next_offset);
            ranges.insert(
                (*topic_key, *partition),
                OffsetRange {
                    topic: topic.name.as_str().into(),
                    role: topic.role,
                    partition: *partition,
                    offsets,
                },
            );
        }
    }
    ensure!(!ranges.is_empty() || stack.progress.is_empty(), OpsError::TopicsNotFound);
    Ok(ranges)
}
