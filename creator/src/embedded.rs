//! The creator of `annal dev`, which runs without Kafka. It assigns each record a position and an append
//! time, then applies it with the same writer as a Kafka-backed creator.

mod background_merge;
mod seeding;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use annal_shared::{LogRecord, Position, Positions, Role, Time, get_erasure_topic};
use annal_store::{Connection, ConnectionProfile, Database, StoreError, define_row};
use tokio::sync::{mpsc, oneshot};

use self::background_merge::BackgroundMerge;
use crate::apply::{ApplyError, BatchWriter, WriteBatch};
use crate::compaction::{
    Compactor, MergeQueue, MergeUrgency, complete_compaction, rebuild_sqlite_file, truncate_sqlite_log,
};
use crate::progress::{self, ProgressUpdate};
use crate::retention::reserve_file::ReserveFile;
use crate::run_retention_step;
use crate::topics::{self, FollowedTopic};

/// The maximum number of queued requests that share one commit.
const MAX_REQUESTS_PER_COMMIT: usize = 1024;
/// Compaction starts after no request has arrived for this duration.
const COMPACTION_DELAY: Duration = Duration::from_millis(100);
/// While requests keep arriving, the small segments are merged after this many commits.
const COMMITS_PER_MERGE: usize = 64;
/// The only partition of each topic.
const PARTITION: i32 = 0;

/// Why [`EmbeddedCreator::append_records`] failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AppendError {
    /// The transaction failed. Every request in it receives the same error.
    #[error(transparent)]
    Apply(Arc<ApplyError>),
    #[error("the embedded creator has stopped")]
    Stopped,
}

/// Record values to append to the topic of `role`.
struct AppendRequest {
    role: Role,
    record_values: Vec<String>,
    result_sender: oneshot::Sender<Result<Positions, AppendError>>,
}

/// A handle to the background task that owns the database connection.
#[derive(Clone)]
pub struct EmbeddedCreator(mpsc::Sender<AppendRequest>);

impl EmbeddedCreator {
    /// Migrates `database` and starts the background task. `topic` is the topic name used in positions.
    pub async fn open(database: Database, topic: &str) -> Result<Self, ApplyError> {
        database.migrate_schema().await?;
        let topics = [(Role::Entries, topic.to_owned()), (Role::Erasures, get_erasure_topic(topic))].map(
            |(role, name)| FollowedTopic { name, role, cluster_id: String::new(), topic_id: String::new() },
        );
        let reserve_file = ReserveFile::locate_files(&mut open_connection(&database).await?).await?;
        let mut log = EmbeddedLog {
            database,
            topics,
            writer: None,
            last_append_time: Time::EPOCH,
            small_compactor: Compactor::new(MergeQueue::Small),
            background_merge: BackgroundMerge::default(),
            reserve_file,
        };
        // A crash may have interrupted an erasure. With a full disk or an unreadable segment, the server must still
        // start, serve the other entries and accept a floor.
        match log.complete_erasures().await {
            Err(error)
                if is_disk_full(&error)
                    || matches!(error, ApplyError::Store(StoreError::Corrupt(_) | StoreError::Object(_))) =>
            {
                tracing::warn!(%error, "erased text remains in the database's files")
            }
            result => result?,
        }

        let (sender, mut receiver) = mpsc::channel(MAX_REQUESTS_PER_COMMIT);
        annal_server::spawn_supervised_task("embedded creator", async move {
            let mut requests = Vec::new();
            // `None` while no compaction job is pending.
            let mut compaction_delay = Some(COMPACTION_DELAY);
            let mut commit_count = 0;
            loop {
                let receive_future = receiver.recv_many(&mut requests, MAX_REQUESTS_PER_COMMIT);
                match tokio::time::timeout(compaction_delay.unwrap_or(Duration::MAX), receive_future).await {
                    // `recv_many` returns 0 requests only after every sender has been dropped.
                    Ok(0) => return,
                    Ok(_) => compaction_delay = Some(COMPACTION_DELAY),
                    Err(_) => {
                        let has_more_work = log.run_compaction_step().await;
                        compaction_delay = has_more_work.then_some(Duration::ZERO);
                        continue;
                    }
                }
                let commit_result =
                    log.commit_requests(&requests).await.map_err(|error| AppendError::Apply(Arc::new(error)));
                for (request_index, request) in requests.drain(..).enumerate() {
                    let result = commit_result
                        .as_ref()
                        .map(|positions| positions[request_index].clone())
                        .map_err(AppendError::clone);
                    let _ = request.result_sender.send(result);
                }
                commit_count += 1;
                if commit_count % COMMITS_PER_MERGE == 0 {
                    log.run_compaction_step().await;
                }
            }
        });
        Ok(Self(sender))
    }

    /// Appends `values` to the topic of `role`, and returns their positions after the commit.
    pub async fn append_records(&self, role: Role, values: Vec<String>) -> Result<Positions, AppendError> {
        let (result_sender, result_receiver) = oneshot::channel();
        let _ = self.0.send(AppendRequest { role, record_values: values, result_sender }).await;
        result_receiver.await.unwrap_or(Err(AppendError::Stopped))
    }
}

/// Replaces Kafka with two single-partition topics whose records are applied as they are appended.
struct EmbeddedLog {
    database: Database,
    topics: [FollowedTopic; 2],
    /// `None` after an error, which may have left a transaction open.
    writer: Option<BatchWriter>,
    last_append_time: Time,
    small_compactor: Compactor,
    background_merge: BackgroundMerge,
    reserve_file: ReserveFile,
}

impl EmbeddedLog {
    /// Opens the database, and registers the topics.
    async fn open_writer(&self) -> Result<BatchWriter, ApplyError> {
        let mut connection = open_connection(&self.database).await?;
        topics::register_topics(&mut connection, &self.topics).await?;
        for topic in &self.topics {
            topics::add_partition(&mut connection, &topic.name, PARTITION).await?;
        }
        let mut writer = BatchWriter::new(connection).await?;
        let [entry_topic, _] = &self.topics;
        seeding::start_coverage(&mut writer, &entry_topic.name).await?;
        Ok(writer)
    }

    /// Moves the writer out of `self.writer`, or reconnects. The caller stores it again only on success.
    async fn acquire_writer(&mut self) -> Result<BatchWriter, ApplyError> {
        match self.writer.take() {
            Some(writer) => Ok(writer),
            None => self.open_writer().await,
        }
    }

    /// Runs one job of the small segments, and returns whether there was one. It also starts the jobs of the large
    /// segments. A failure is only logged.
    async fn run_compaction_step(&mut self) -> bool {
        let step_future = async {
            let mut writer = self.acquire_writer().await?;
            let had_job = self.small_compactor.run_step(writer.connection(), MergeUrgency::Routine).await?;
            self.writer = Some(writer);
            self.background_merge.start_jobs(&self.database).await;
            Ok::<_, ApplyError>(had_job)
        };
        step_future
            .await
            .inspect_err(|error| tracing::warn!(%error, "cannot compact the segments"))
            .unwrap_or(false)
    }

    /// Applies `requests`, completes their erasures, and returns the positions of each.
    async fn commit_requests(&mut self, requests: &[AppendRequest]) -> Result<Vec<Positions>, ApplyError> {
        let has_erasures = requests.iter().any(|request| request.role == Role::Erasures);
        if has_erasures {
            // A running merge would store the erased text again.
            self.background_merge.cancel_jobs().await;
        }
        let mut result = self.apply_requests(requests).await;
        if has_erasures && result.as_ref().is_err_and(is_disk_full) {
            result = async {
                self.release_reserve().await?;
                self.apply_requests(requests).await
            }
            .await;
        }
        if has_erasures && let Ok(positions) = result {
            result = self.complete_erasures().await.map(|()| positions);
        }
        match &result {
            Ok(_) => self.reserve_file.record_successful_write(),
            Err(error) if is_disk_full(error) => self.reserve_file.record_full_disk(),
            Err(_) => {}
        }
        result
    }

    /// Frees the space of the reserve and of the write-ahead log.
    async fn release_reserve(&mut self) -> Result<(), ApplyError> {
        self.reserve_file.release_reserve();
        Ok(truncate_sqlite_log(&mut open_connection(&self.database).await?).await?)
    }

    /// Removes the text of every stored erasure from the files. On a full disk, it retries with the reserve's space.
    async fn complete_erasures(&mut self) -> Result<(), ApplyError> {
        let mut writer = self.acquire_writer().await?;
        if let Err(error) = remove_erased_text(writer.connection()).await {
            if !is_disk_full(&error) {
                return Err(error);
            }
            drop(writer);
            self.release_reserve().await?;
            writer = self.open_writer().await?;
            // Each deletion of a segment overwrites its pages in the log, which must not grow beyond the reserve.
            writer.connection().execute_raw("PRAGMA wal_autocheckpoint = 1").await?;
            return remove_erased_text(writer.connection()).await;
        }
        self.writer = Some(writer);
        Ok(())
    }

    /// Applies `requests` in one transaction, and returns the positions of each.
    async fn apply_requests(&mut self, requests: &[AppendRequest]) -> Result<Vec<Positions>, ApplyError> {
        let mut writer = self.acquire_writer().await?;
        // Append times must not decrease, or a later record would displace an earlier one.
        self.last_append_time = self.last_append_time.max(SystemTime::now().into());
        let mut batch = WriteBatch::default();
        let mut positions = vec![Positions::default(); requests.len()];
        for FollowedTopic { name, role, .. } in &self.topics {
            if requests.iter().all(|request| request.role != *role) {
                continue;
            }
            let initial_progress = progress::load_progress(writer.connection(), name)
                .await?
                .remove(&PARTITION)
                .unwrap_or_default();
            let topic = Arc::<str>::from(name.as_str());
            let mut updated_progress = initial_progress;
            if *role == Role::Entries {
                updated_progress.seed = seeding::refresh_seed(initial_progress);
            }
            for (request, request_positions) in
                requests.iter().zip(&mut positions).filter(|(request, _)| request.role == *role)
            {
                for value in &request.record_values {
                    let position = Position {
                        topic: topic.clone(),
                        partition: PARTITION,
                        offset: updated_progress.next_offset,
                    };
                    let record = LogRecord {
                        position,
                        received_at: self.last_append_time,
                        has_append_time: true,
                        value: value.as_bytes(),
                    };
                    batch.push(updated_progress.consume_record(&record, *role));
                    request_positions.insert(record.position);
                }
            }
            batch.progress_updates.push(ProgressUpdate {
                topic,
                partition: PARTITION,
                expected_offset: initial_progress.next_offset,
                new_progress: updated_progress,
            });
        }
        writer.apply_batch(&batch).await?;
        self.writer = Some(writer);
        Ok(positions)
    }
}

fn is_disk_full(error: &ApplyError) -> bool {
    matches!(error, ApplyError::Store(error) if error.is_disk_full())
}

/// Opens a connection for writing.
async fn open_connection(database: &Database) -> Result<Connection, StoreError> {
    let mut connection = database.connect_and_check_schema(ConnectionProfile::Admin, "annal dev").await?;
    // Without the first two settings, each statement would spill its journal to a file, and each commit would be
    // checkpointed immediately. `wal_autocheckpoint` is in pages. `busy_timeout`, in milliseconds, limits the wait of an
    // append and a merge for each other's transactions.
    let settings =
        "PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 8192; PRAGMA busy_timeout = 600000";
    connection.execute_raw(settings).await?;
    Ok(connection)
}

define_row! {
    /// How many erasures are stored, and how many of them are complete.
    struct ErasureCountsRow {
        erasure_count: i64,
        completed_count: i64,
    }
}

/// Deletes the rows below floors, and removes every remaining copy of erased text from the SQLite files.
async fn remove_erased_text(connection: &mut Connection) -> Result<(), ApplyError> {
    // `user_version` stores the count of completed erasures, so that work interrupted by a crash is repeated.
    let select_counts = "SELECT (SELECT count(*) FROM erasures), user_version FROM pragma_user_version";
    let counts_row = connection.fetch_all(select_counts).await?.remove(0);
    let ErasureCountsRow { erasure_count, completed_count } = counts_row.decode()?;
    if erasure_count == completed_count {
        return Ok(());
    }
    complete_compaction(connection, MergeUrgency::ErasuresOnly, |_, _| {}).await?;
    while run_retention_step(connection).await? {}
    rebuild_sqlite_file(connection).await?;
    connection.execute_raw(&format!("PRAGMA user_version = {erasure_count}")).await?;
    Ok(())
}
