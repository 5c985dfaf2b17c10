//! Builds full segments from a stream of entries, on several threads and in bounded memory. A restore and the
//! conversion from schema version 1 use it.

use std::collections::VecDeque;

use annal_shared::limits::MAX_ENTRY_BYTES;
use annal_store::rows::{AccountKey, EntryRow};
use annal_store::segment::{FULL_SEGMENT_COST_BYTES, NewSegment, SegmentBuilder, estimate_row_cost_bytes};
use tokio::task::JoinHandle;

/// The number of batches that are built concurrently. Each needs about 100 MiB.
const MAX_RUNNING_BUILDS: usize = 2;

/// Collects rows into batches, and returns the batches' segments in order. `Cursor` is a value that the caller attaches
/// to each batch.
pub struct SegmentPipeline<Cursor = ()> {
    batch_rows: Vec<(AccountKey, EntryRow)>,
    batch_cost_bytes: usize,
    running_builds: VecDeque<(JoinHandle<Vec<NewSegment>>, Cursor)>,
}

impl<Cursor> Default for SegmentPipeline<Cursor> {
    fn default() -> Self {
        Self { batch_rows: Vec::new(), batch_cost_bytes: 0, running_builds: VecDeque::new() }
    }
}

impl<Cursor> SegmentPipeline<Cursor> {
    /// Adds `row` to the current batch. No two rows may have the same account and ID.
    pub fn add_row(&mut self, account: AccountKey, row: EntryRow) {
        self.batch_cost_bytes += estimate_row_cost_bytes(&row);
        self.batch_rows.push((account, row));
    }

    /// Whether another row could overflow the batch into a second, nearly empty segment.
    pub fn is_batch_full(&self) -> bool {
        self.batch_cost_bytes + MAX_ENTRY_BYTES >= FULL_SEGMENT_COST_BYTES
    }

    /// Starts to build the current batch. If [`MAX_RUNNING_BUILDS`] are running, it first waits for the oldest, and
    /// returns its result.
    pub async fn submit_batch(&mut self, cursor: Cursor) -> Option<(Vec<NewSegment>, Cursor)> {
        let is_saturated = self.running_builds.len() >= MAX_RUNNING_BUILDS;
        let finished_build = if is_saturated { self.finish_oldest_build().await } else { None };
        let rows = std::mem::take(&mut self.batch_rows);
        self.batch_cost_bytes = 0;
        let build_task = tokio::task::spawn_blocking(|| SegmentBuilder::build_segments(rows));
        self.running_builds.push_back((build_task, cursor));
        finished_build
    }

    /// Waits for the oldest running build, and returns its segments and cursor. Returns `None` if none is running.
    pub async fn finish_oldest_build(&mut self) -> Option<(Vec<NewSegment>, Cursor)> {
        let (build_task, cursor) = self.running_builds.pop_front()?;
        Some((join_build_task(build_task).await, cursor))
    }
}

/// Waits for `build_task`, and resumes its panic.
pub(crate) async fn join_build_task(build_task: JoinHandle<Vec<NewSegment>>) -> Vec<NewSegment> {
    match build_task.await {
        Ok(segments) => segments,
        Err(join_error) if join_error.is_panic() => std::panic::resume_unwind(join_error.into_panic()),
        // The runtime is shutting down, and drops this task too.
        Err(_) => std::future::pending().await,
    }
}
