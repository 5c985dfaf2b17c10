//! Compaction: merges small segments into large ones, and rewrites those that have patches or entries below a floor.
//!
//! A job builds its outputs without a lock or a long transaction, and then replaces its inputs in one short
//! transaction. It stores no state but the table `unused_segments`, so a crash or a restore cannot leave it stale.

mod completion;
mod lineages;
mod merge;
mod planner;
mod reclamation;
mod replace;
mod rewrites;
mod row_relocation;
mod slots;
mod tombstones;

use std::time::Instant;

use annal_shared::Time;
use annal_store::segment::SegmentKey;
use annal_store::{Connection, Result, StoreError};
pub(crate) use completion::require_epoch;
pub use completion::{compact_segments, complete_compaction};
pub(crate) use planner::FIRST_FULL_LEVEL;
pub use planner::{MergeQueue, MergeUrgency};
pub use reclamation::{ReclamationObstacle, measure_database_bytes, reclaim_space};
pub(crate) use reclamation::{rebuild_sqlite_file, truncate_sqlite_log};
pub(crate) use slots::MergeSlot;

use self::planner::MergeJob;
use self::rewrites::RewriteRound;
use crate::floor_history::FloorHistory;
use crate::locks::{LockMode, begin_locked_transaction};

/// A follower's merge has at most this many inputs, because each claim occupies PostgreSQL's shared lock table.
const MAX_FOLLOWER_INPUT_COUNT: usize = 32;

/// Runs the jobs of one [`MergeQueue`]. Drop it with its connection after an error, which releases the queue's lock.
pub struct Compactor {
    queue: MergeQueue,
    slot: MergeSlot,
    floor_history: FloorHistory,
    rewrite_round: RewriteRound,
    /// If set, no merge includes a later segment, and no round follows `rewrite_round`.
    max_received_at: Option<Time>,
    /// The seconds spent on rewrites minus those spent on merges, while both were pending. The kind of job that has
    /// had less time runs next, so neither can starve the other.
    rewrite_excess_seconds: f64,
    /// The number of inputs of the completed jobs.
    replaced_count: u64,
    /// The segments that cannot be read. No job includes them, so that they do not block the others.
    corrupt_keys: Vec<SegmentKey>,
}

impl Compactor {
    /// Returns a compactor that runs every kind of job, as the leader's does.
    pub fn new(queue: MergeQueue) -> Self {
        Self::for_creator(queue, 0)
    }

    /// Unless `creator_index` is 0, the compactor is a follower's, which only merges.
    pub fn for_creator(queue: MergeQueue, creator_index: usize) -> Self {
        Self {
            queue,
            slot: MergeSlot::new(queue, creator_index),
            floor_history: FloorHistory::default(),
            rewrite_round: RewriteRound::default(),
            max_received_at: None,
            rewrite_excess_seconds: 0.0,
            replaced_count: 0,
            corrupt_keys: Vec::new(),
        }
    }

    /// Deletes the pages that the previous job left unused, and runs the next job. Returns whether there was a job.
    /// It first waits until no other connection runs a job in this slot.
    pub async fn run_step(&mut self, connection: &mut Connection, urgency: MergeUrgency) -> Result<bool> {
        if self.slot.is_follower() && !slots::try_acquire_followers_lock(connection).await? {
            return Ok(false);
        }
        self.slot.acquire_lock(connection).await?;
        let had_job = self.run_locked_step(connection, urgency).await?;
        self.slot.release_lock(connection).await?;
        if self.slot.is_follower() {
            slots::release_followers_lock(connection).await?;
        }
        Ok(had_job)
    }

    async fn run_locked_step(&mut self, connection: &mut Connection, urgency: MergeUrgency) -> Result<bool> {
        // During a restore, the tables are incomplete.
        let Some(epoch) = crate::progress::load_epoch(connection).await? else { return Ok(false) };
        self.slot.delete_unused_segments(connection).await?;
        if self.slot.is_follower() {
            return self.run_next_merge(connection, &epoch, urgency).await;
        }
        if self.queue == MergeQueue::Large {
            slots::clean_idle_follower_slots(connection).await?;
        }
        if self.rewrite_round.count_segments() == 0 && self.max_received_at.is_none() {
            self.rewrite_round = RewriteRound::load_segments(connection, self.queue).await?;
        }
        self.rewrite_round.exclude_segments(&self.corrupt_keys);
        let started_at = Instant::now();
        let is_deletion = self.rewrite_round.is_deletion_next();
        let has_rewrite =
            is_deletion || (urgency >= MergeUrgency::ErasuresOnly && self.rewrite_round.count_segments() > 0);
        if !has_rewrite || (!is_deletion && self.rewrite_excess_seconds > 0.0) {
            if self.run_next_merge(connection, &epoch, urgency).await? {
                if has_rewrite {
                    self.rewrite_excess_seconds -= started_at.elapsed().as_secs_f64();
                }
                return Ok(true);
            }
            self.rewrite_excess_seconds = 0.0;
        }
        if has_rewrite && let Some(job) = self.rewrite_round.plan_next_job(connection).await? {
            self.run_job(connection, &epoch, &job).await?;
            if !is_deletion {
                self.rewrite_excess_seconds += started_at.elapsed().as_secs_f64();
            }
        }
        Ok(has_rewrite)
    }

    /// Runs the next merge that `urgency` allows, and returns whether there was one.
    async fn run_next_merge(
        &mut self,
        connection: &mut Connection,
        epoch: &str,
        urgency: MergeUrgency,
    ) -> Result<bool> {
        // A complete compaction ignores claims, because it must not end while unmerged segments remain.
        let uses_claims = urgency == MergeUrgency::Routine;
        let max_received_at = self.max_received_at.unwrap_or(Time::MAX);
        let mut excluded_keys = self.corrupt_keys.clone();
        let mut planned_job =
            planner::plan_merge(connection, self.queue, urgency, max_received_at, &excluded_keys).await?;
        // Reading the claims briefly locks PostgreSQL's lock table, so an idle poll omits it.
        if uses_claims && planned_job.is_some() {
            excluded_keys.extend(slots::list_claimed_segments(connection).await?);
            planned_job =
                planner::plan_merge(connection, self.queue, urgency, max_received_at, &excluded_keys).await?;
        }
        let Some(mut job) = planned_job else { return Ok(false) };
        if self.slot.is_follower() {
            job.inputs.truncate(MAX_FOLLOWER_INPUT_COUNT);
        }
        let mut claimed_keys = Vec::new();
        if uses_claims {
            claimed_keys =
                slots::claim_segments(connection, job.inputs.iter().map(|input| input.key).collect()).await?;
        }
        if !uses_claims || claimed_keys.len() == job.inputs.len() {
            self.run_job(connection, epoch, &job).await?;
        }
        slots::release_segments(connection, claimed_keys).await?;
        Ok(true)
    }

    /// Replaces the inputs of `job`, and returns its outputs. It does nothing if another queue or a restore has
    /// replaced or moved an input.
    async fn run_job(
        &mut self,
        connection: &mut Connection,
        epoch: &str,
        job: &MergeJob,
    ) -> Result<Vec<SegmentKey>> {
        let job_future = async {
            let outcome = merge::merge_segments(connection, job, self.slot, &mut self.floor_history).await?;
            replace::replace_segments(connection, epoch, job, &outcome, self.slot).await?;
            Ok(outcome)
        };
        let outcome = match job_future.await {
            Err(StoreError::SegmentReplaced { .. }) => return Ok(Vec::new()),
            // Tiering and `annal compact` report the error themselves.
            Err(error @ StoreError::Corrupt(_))
                if self.queue != MergeQueue::Objects && self.max_received_at.is_none() =>
            {
                let corrupt_keys = merge::find_corrupt_inputs(connection, job).await?;
                if corrupt_keys.is_empty() {
                    return Err(error);
                }
                tracing::error!(?corrupt_keys, %error, "compaction skips corrupt segments until the creator restarts");
                self.corrupt_keys.extend(corrupt_keys);
                return Ok(Vec::new());
            }
            result => result?,
        };
        self.replaced_count += job.inputs.len() as u64;
        metrics::counter!("annal_indexed_entries_total").increment(outcome.entry_count);
        crate::losses::report_late_entries(outcome.late_entry_count);
        Ok(outcome.outputs.iter().map(|output| output.key).collect())
    }
}

/// Marks every segment for rewriting, which builds its search index again from its entries.
pub async fn request_rewrite_of_all_segments(connection: &mut Connection) -> Result<()> {
    let transaction = begin_locked_transaction(connection, LockMode::Exclusive).await?;
    transaction.commit_with_statements(&["UPDATE segments SET change_count = change_count + 1"]).await
}
