//! Evicts replaced segments from every creator's cache. In the leader, it also runs the retention steps and maintains the
//! disk reserve.

use std::time::Instant;

use annal_store::storage::SegmentCache;
use tokio::sync::watch;

use super::{IDLE_INTERVAL, TASK_LABEL};
use crate::error::CreatorError;
use crate::grace_periods::{GracePeriodMonitor, record_gauges};
use crate::lease::Membership;
use crate::retention::disk_reserve::fill_reserve;
use crate::retention::run_retention_step;
use crate::sessions::{SessionFactory, run_preemptible_step};
use crate::task::Task;

/// The end of the session's `application_name`.
const TASK_NAME: &str = "retention";

/// Runs apart from the merges, so that neither a long merge nor a failing step delays the other.
pub(crate) struct CleanupTask {
    pub sessions: SessionFactory,
    pub membership: watch::Receiver<Option<Membership>>,
    pub grace_period_monitor: GracePeriodMonitor,
}

impl Task for CleanupTask {
    const LABEL: &str = TASK_LABEL;

    /// Runs while this creator is the leader. Any other creator only evicts once, after the eviction interval.
    async fn run_attempt(&mut self) -> Result<(), CreatorError> {
        let _ = tokio::time::timeout(
            SegmentCache::EVICTION_INTERVAL,
            self.membership.wait_for(Membership::is_leader),
        )
        .await;
        if !Membership::is_leader(&self.membership.borrow()) {
            record_gauges(&Default::default());
            self.sessions.open_monitor_connection().await?.evict_replaced_segments().await?;
            return Ok(());
        }
        let mut connection = self.sessions.open_writer_connection(TASK_NAME).await?;
        while Membership::is_leader(&self.membership.borrow()) {
            connection.evict_replaced_segments().await?;
            fill_reserve(&mut connection).await?;
            let evicted_at = Instant::now();
            while evicted_at.elapsed() < SegmentCache::EVICTION_INTERVAL
                && Membership::is_leader(&self.membership.borrow())
            {
                if !run_preemptible_step(&self.sessions, TASK_NAME, run_retention_step(&mut connection))
                    .await?
                {
                    self.grace_period_monitor.run_step(&mut connection).await?;
                    tokio::time::sleep(IDLE_INTERVAL).await;
                }
            }
        }
        Ok(())
    }
}
