//! Runs tiering continuously, and exports the gauges of segments.

use std::time::{Duration, Instant};

use annal_store::objects::ObjectStore;
use annal_store::{Connection, Result, StoreError, define_row};
use metrics::gauge;
use tokio::sync::watch;

use super::{MoveUrgency, Tiering, TieringSettings};
use crate::error::CreatorError;
use crate::lease::Membership;
use crate::sessions::{SessionFactory, run_preemptible_step};
use crate::task::Task;

/// The delay after a step that had no job.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// The delay after a failure of the object store.
pub(super) const RETRY_DELAY: Duration = Duration::from_secs(2);
/// Counting reads every segment's row, so the next count is delayed by this multiple of its duration.
const COUNT_DELAY_PER_DURATION: u32 = 100;

define_row! {
    /// The values of the gauges of segments.
    #[derive(Default)]
    struct SegmentCounts {
        total_count: i64,
        object_count: i64,
        awaiting_erasure_count: i64,
    }
}

impl SegmentCounts {
    fn set_gauges(&self) {
        gauge!("annal_segments", "tier" => "database").set((self.total_count - self.object_count) as f64);
        gauge!("annal_segments", "tier" => "object_store").set(self.object_count as f64);
        gauge!("annal_segments_awaiting_erasure").set(self.awaiting_erasure_count as f64);
    }
}

/// The state of continuous tiering on one connection. Drop both after an error.
pub(super) struct TieringLoop {
    tiering: Tiering,
    next_count_at: Instant,
    /// `None` in `annal dev`, whose database is never restored in place.
    sessions: Option<SessionFactory>,
}

impl TieringLoop {
    pub fn new(settings: TieringSettings) -> Self {
        ObjectStore::register_counters();
        Self {
            tiering: Tiering::new(settings, MoveUrgency::Routine),
            next_count_at: Instant::now(),
            sessions: None,
        }
    }

    /// Runs one step, and then waits if the next is not due. Returns whether work may be pending. A failure
    /// of the object store is only logged.
    pub async fn run_iteration(&mut self, connection: &mut Connection) -> Result<bool> {
        if let started_at = Instant::now()
            && started_at >= self.next_count_at
        {
            // After a rewrite, the previous version still has the erased text until the next one is uploaded.
            let select_counts = "SELECT count(*), count(*) FILTER (WHERE is_in_object_store), \
                count(*) FILTER (WHERE change_count > 0 OR (object_name IS NOT NULL AND NOT is_in_object_store)) \
                + (SELECT count(*) FROM emptied_lineages) FROM segments";
            connection.fetch_all(select_counts).await?.remove(0).decode::<SegmentCounts>()?.set_gauges();
            self.next_count_at = Instant::now() + started_at.elapsed() * COUNT_DELAY_PER_DURATION;
        }
        let step = self.tiering.run_step(connection);
        let step_result = match &self.sessions {
            Some(sessions) => run_preemptible_step(sessions, TieringTask::LABEL, step).await,
            None => step.await,
        };
        match step_result {
            Ok(true) => {}
            Ok(false) => {
                tokio::time::sleep(IDLE_INTERVAL).await;
                return Ok(false);
            }
            Err(StoreError::Object(error)) => {
                tracing::warn!(job = TieringTask::LABEL, %error, "trying again");
                crate::telemetry::record_retry(TieringTask::LABEL);
                tokio::time::sleep(RETRY_DELAY).await;
            }
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}

/// Runs tiering in one creator of each stack.
pub(crate) struct TieringTask {
    pub settings: TieringSettings,
    pub sessions: SessionFactory,
    pub membership: watch::Receiver<Option<Membership>>,
}

impl Task for TieringTask {
    const LABEL: &str = "tiering";

    /// Waits until this creator is the leader (`creator_index` 0), and runs while it remains the leader.
    async fn run_attempt(&mut self) -> Result<(), CreatorError> {
        if !Membership::is_leader(&self.membership.borrow()) {
            SegmentCounts::default().set_gauges();
            gauge!("annal_objects_missing").set(0);
        }
        let _ = self.membership.wait_for(Membership::is_leader).await;
        let mut connection = self.sessions.open_writer_connection(Self::LABEL).await?;
        let mut tiering_loop =
            TieringLoop { sessions: Some(self.sessions.clone()), ..TieringLoop::new(self.settings) };
        while Membership::is_leader(&self.membership.borrow()) {
            tiering_loop.run_iteration(&mut connection).await?;
        }
        Ok(())
    }
}
