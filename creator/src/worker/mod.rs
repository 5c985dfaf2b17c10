//! A partition worker applies some partitions of one topic: a thread fetches and decodes while a task writes.
//!
//! After any error, the worker restarts from the progress in the database. That single recovery path covers
//! outages, restores, lost leases and commits with an unknown outcome.

mod fetch;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use annal_shared::{Role, Time};
use annal_store::rows::compute_topic_key;
use annal_store::{Connection, Sql, define_row};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::fetch::{FetchEvent, PartitionStart};
use crate::apply::{ApplyError, BatchWriter, WriteBatch};
use crate::assignment::WorkerAssignment;
use crate::error::CreatorError;
use crate::halts::FullDiskFailures;
use crate::kafka_context::KafkaContext;
use crate::progress::{self, PartitionProgress, ProgressUpdate};
use crate::retention::disk_reserve;
use crate::sessions::SessionFactory;
use crate::task::Task;
use crate::{halts, telemetry};

/// A batch contains the chunks that were fetched while the previous batch was written, up to this count.
const MAX_CHUNKS_PER_BATCH: usize = 32;
/// The minimum time from the start of one batch to the start of the next, per record in the earlier batch.
/// Without it, the small batches of a steady stream would use all available CPU.
const LINGER_PER_RECORD: Duration = Duration::from_millis(1);
const MAX_LINGER: Duration = Duration::from_millis(20);
/// A chunk whose last record is older than this is part of a backlog. The worker then waits for a full batch, because
/// large segments compress better and need fewer merges.
const MIN_BACKLOG_AGE: Duration = Duration::from_secs(2);
/// During a backlog, a partial batch is written once no chunk has arrived for this long.
const BACKLOG_CHUNK_TIMEOUT: Duration = Duration::from_millis(50);
/// How often a worker compares its progress with the database's.
const PROGRESS_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// librdkafka silently follows a re-created topic, so records are written only if the monitor has confirmed
/// the topic's identity within this duration.
const MAX_CONFIRMATION_AGE: Duration = Duration::from_secs(3);

/// One partition worker, with the channels through which the monitor controls it.
pub(crate) struct WorkerTask {
    /// Worker 0 reads the erasure topic.
    pub worker_index: usize,
    pub sessions: SessionFactory,
    pub kafka_context: Arc<KafkaContext>,
    pub assignment: watch::Receiver<Option<WorkerAssignment>>,
    /// The start time of the monitor's last successful poll of the topics.
    pub confirmed_at: watch::Receiver<Instant>,
    pub full_disk_failures: Arc<FullDiskFailures>,
    pub shutdown: CancellationToken,
}

impl Task for WorkerTask {
    // `lane` is a public name: a metric label.
    const LABEL: &str = "lane";

    /// Applies the worker's current assignment until it changes or the creator shuts down.
    async fn run_attempt(&mut self) -> Result<(), CreatorError> {
        let assignment = self.assignment.borrow_and_update().clone();
        let Some(assignment) = assignment else {
            self.shutdown.run_until_cancelled(self.assignment.changed()).await;
            return Ok(());
        };
        let connection = self.sessions.open_writer_connection(&self.worker_index.to_string()).await?;
        let mut writer = BatchWriter::new(connection).await?;
        let mut committed_progress = load_assigned_progress(writer.connection(), &assignment).await?;
        let (sender, mut receiver) = mpsc::channel(MAX_CHUNKS_PER_BATCH);
        let partition_starts =
            load_partition_starts(writer.connection(), &assignment, &committed_progress).await?;
        fetch::spawn_fetcher(self.kafka_context.clone(), &assignment, partition_starts, sender);
        tracing::info!(topic = &*assignment.topic, partitions = ?assignment.partitions, "reading the assigned partitions");

        // A batch of erasures excludes every other writer, so it is limited to one chunk.
        let max_chunk_count = if assignment.role == Role::Erasures { 1 } else { MAX_CHUNKS_PER_BATCH };
        let mut events = Vec::new();
        let mut progress_checks = tokio::time::interval(PROGRESS_CHECK_INTERVAL);
        progress_checks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let ready_future = async {
                if events.is_empty() {
                    let stopped_event = || FetchEvent::Failed("the fetcher thread stopped".into());
                    events.push(receiver.recv().await.unwrap_or_else(stopped_event));
                }
                take_queued_events(&mut receiver, &mut events, max_chunk_count);
                while events.len() < max_chunk_count && events.last().is_some_and(is_backlog_chunk) {
                    let receive_future = receiver.recv();
                    let Ok(Some(event)) = tokio::time::timeout(BACKLOG_CHUNK_TIMEOUT, receive_future).await
                    else {
                        break;
                    };
                    events.push(event);
                }
                self.confirmed_at
                    .wait_for(|confirmed_at| confirmed_at.elapsed() < MAX_CONFIRMATION_AGE)
                    .await
                    .is_ok()
            };
            let is_ready = tokio::select! {
                biased;
                _ = self.shutdown.run_until_cancelled(self.assignment.changed()) => return Ok(()),
                _ = progress_checks.tick() => false,
                is_confirmed = ready_future => is_confirmed,
            };
            if is_ready {
                let batch = WriteBatch::default();
                let segments_encoded = batch.segments_encoded.clone();
                let mut write_future = pin!(write_events(
                    &mut writer,
                    &assignment,
                    &mut committed_progress,
                    batch,
                    std::mem::take(&mut events),
                    &self.full_disk_failures,
                ));
                tokio::select! {
                    result = &mut write_future => result?,
                    // Emptying the queue now lets the fetcher use the core that the writer no longer needs.
                    () = segments_encoded.notified() => {
                        take_queued_events(&mut receiver, &mut events, max_chunk_count);
                        write_future.await?;
                    }
                }
            } else if load_assigned_progress(writer.connection(), &assignment).await? != committed_progress {
                // An idle partition runs no compare-and-set that would detect a restore to earlier progress (G7).
                let offsets = committed_progress
                    .iter()
                    .map(|(partition, progress)| (&*assignment.topic, *partition, progress.next_offset));
                return Err(ApplyError::from_progress_conflict(offsets, &assignment.epoch).into());
            }
        }
    }
}

/// Moves the events that `receiver` already has to `events`, until that has `max_count`.
fn take_queued_events(
    receiver: &mut mpsc::Receiver<FetchEvent>,
    events: &mut Vec<FetchEvent>,
    max_count: usize,
) {
    events.extend(std::iter::from_fn(|| receiver.try_recv().ok()).take(max_count - events.len()));
}

/// Whether `event` is a chunk whose last entry is older than [`MIN_BACKLOG_AGE`].
fn is_backlog_chunk(event: &FetchEvent) -> bool {
    let FetchEvent::Chunk(chunk) = event else { return false };
    let now = Time::from(SystemTime::now());
    chunk.batch.entries.last().is_some_and(|row| now.duration_since(row.received_at) > MIN_BACKLOG_AGE)
}

/// Returns the stored progress of each partition in `assignment`.
async fn load_assigned_progress(
    connection: &mut Connection,
    assignment: &WorkerAssignment,
) -> Result<BTreeMap<i32, PartitionProgress>, CreatorError> {
    let mut progress_by_partition = progress::load_progress(connection, &assignment.topic).await?;
    progress_by_partition.retain(|partition, _| assignment.partitions.contains(partition));
    Ok(progress_by_partition)
}

define_row! {
    /// A partition's last sampled low watermark.
    struct LowOffsetRow {
        partition: i32,
        low_offset: i64,
    }
}

/// Returns the start of each partition in `committed_progress` that is not halted.
async fn load_partition_starts(
    connection: &mut Connection,
    assignment: &WorkerAssignment,
    committed_progress: &BTreeMap<i32, PartitionProgress>,
) -> Result<Vec<PartitionStart>, CreatorError> {
    let sql = "SELECT log_partition, low_offset FROM partitions WHERE log_topic = $1 \
        AND (halt_cause IS NULL OR halt_cause = 'disk_full')";
    let mut partition_starts = Vec::new();
    for row in connection.fetch_all(Sql::new(sql).bind(compute_topic_key(&assignment.topic))).await? {
        let LowOffsetRow { partition, low_offset } = row.decode()?;
        if let Some(&progress) = committed_progress.get(&partition) {
            partition_starts.push(PartitionStart { partition, low_offset, progress });
        }
    }
    Ok(partition_starts)
}

/// Adds the chunks in `events` to `batch`, commits it, and updates `committed_progress`. If the fetcher has failed,
/// the records before the failure are committed and its error is returned.
async fn write_events(
    writer: &mut BatchWriter,
    assignment: &WorkerAssignment,
    committed_progress: &mut BTreeMap<i32, PartitionProgress>,
    mut batch: WriteBatch,
    events: Vec<FetchEvent>,
    full_disk_failures: &FullDiskFailures,
) -> Result<(), CreatorError> {
    let mut new_progress = BTreeMap::new();
    let mut fetch_result = Ok(());
    for event in events {
        match event {
            FetchEvent::Chunk(chunk) => {
                batch.append(chunk.batch);
                new_progress.extend(chunk.new_progress);
            }
            FetchEvent::Diverged { partition, offset } => {
                let halt = halts::build_diverged_halt(offset);
                telemetry::log_halt_change(&assignment.topic, partition, Some(&halt));
                let sql = "UPDATE partitions SET halt_cause = $3, halt_detail = $4 WHERE log_topic = $1 AND log_partition = $2";
                let sql = Sql::new(sql)
                    .bind(compute_topic_key(&assignment.topic))
                    .bind(partition)
                    .bind(halt.cause.as_str())
                    .bind(&*halt.detail);
                writer.connection().execute(sql).await?;
                fetch_result = Err(CreatorError::Diverged { partition, offset });
            }
            FetchEvent::Failed(cause) => fetch_result = Err(CreatorError::Fetch(cause)),
        }
    }
    for (&partition, &updated_progress) in &new_progress {
        batch.progress_updates.push(ProgressUpdate {
            topic: assignment.topic.clone(),
            partition,
            expected_offset: committed_progress[&partition].next_offset,
            new_progress: updated_progress,
        });
    }
    if !new_progress.is_empty() {
        let started_at = Instant::now();
        apply_batch(writer, assignment.role, &batch, full_disk_failures)
            .instrument(tracing::trace_span!(target: "otel", "apply", records = batch.record_count()))
            .await?;
        telemetry::record_batch(&batch, started_at.elapsed());
        committed_progress.extend(new_progress);
        let linger_duration = (LINGER_PER_RECORD * batch.record_count() as u32).min(MAX_LINGER);
        tokio::time::sleep(linger_duration.saturating_sub(started_at.elapsed())).await;
    }
    fetch_result
}

/// Applies `batch`, and records a failure on a full disk. A batch of the erasure topic that has failed in that way uses
/// the disk reserve, because only a floor can free space.
async fn apply_batch(
    writer: &mut BatchWriter,
    role: Role,
    batch: &WriteBatch,
    full_disk_failures: &FullDiskFailures,
) -> Result<(), ApplyError> {
    let has_failed = |update: &ProgressUpdate| {
        full_disk_failures.get_halt(&update.topic, update.partition, update.expected_offset).is_some()
    };
    let needs_reserve = role == Role::Erasures && batch.progress_updates.iter().any(has_failed);
    if needs_reserve {
        disk_reserve::release_reserve(writer.connection()).await?;
    }
    if let Err(error) = writer.apply_batch(batch).await {
        if matches!(&error, ApplyError::Store(error) if error.is_disk_full()) {
            for update in &batch.progress_updates {
                full_disk_failures.record_failure(&update.topic, update.partition, update.expected_offset);
            }
        }
        return Err(error);
    }
    if needs_reserve {
        disk_reserve::restore_reserve(writer.connection()).await?;
    }
    Ok(())
}
