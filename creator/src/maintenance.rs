//! Runs compaction and retention. Every creator merges segments, and only the leader does the rest.

mod cleanup;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

pub(crate) use self::cleanup::CleanupTask;
use crate::compaction::{Compactor, MergeQueue, MergeUrgency};
use crate::error::CreatorError;
use crate::lag::LagTracker;
use crate::lease::Membership;
use crate::sessions::{SessionFactory, run_preemptible_step};
use crate::task::Task;

/// The label of the maintenance tasks. It is a public name: a metric label, and part of a session's `application_name`.
const TASK_LABEL: &str = "upkeep";
/// The delay after an iteration that left no work pending.
const IDLE_INTERVAL: Duration = Duration::from_millis(500);

/// Runs the jobs of one merge queue on one connection.
pub(crate) struct MaintenanceTask {
    pub queue: MergeQueue,
    pub sessions: SessionFactory,
    pub membership: watch::Receiver<Option<Membership>>,
    pub lag_tracker: Arc<LagTracker>,
}

impl MaintenanceTask {
    fn get_creator_index(&self) -> Option<usize> {
        self.membership.borrow().map(|membership| membership.creator_index)
    }
}

impl Task for MaintenanceTask {
    const LABEL: &str = TASK_LABEL;

    /// Waits until this creator holds a lease, and runs until its `creator_index` changes.
    async fn run_attempt(&mut self) -> Result<(), CreatorError> {
        let _ = self.membership.wait_for(Option::is_some).await;
        let Some(creator_index) = self.get_creator_index() else { return Ok(()) };
        let is_small_queue = self.queue == MergeQueue::Small;
        let task_name = format!("{TASK_LABEL}-{}", self.queue as i32);
        let mut connection = self.sessions.open_writer_connection(&task_name).await?;
        let mut compactor = Compactor::for_creator(self.queue, creator_index);
        while self.get_creator_index() == Some(creator_index) {
            // During a backlog the partition workers get the CPU. Their batches are then large enough to read well.
            let is_paused = !is_small_queue && self.lag_tracker.has_backlog();
            let urgency = if is_paused { MergeUrgency::ErasuresOnly } else { MergeUrgency::Routine };
            let step = compactor.run_step(&mut connection, urgency);
            if !run_preemptible_step(&self.sessions, &task_name, step).await? {
                tokio::time::sleep(IDLE_INTERVAL).await;
            }
        }
        Ok(())
    }
}
