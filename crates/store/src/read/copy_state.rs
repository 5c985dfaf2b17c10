//! A stack's state together with the progress of the database copy that it was read from.
//!
//! A baseline is the highest progress that this process has observed on any copy. The process does not serve
//! from a copy that is behind its baseline.

use std::sync::Arc;

use annal_shared::Time;
use annal_shared::wire::{State, Status};

use super::{CopyProgress, ReadRequirement, StackState, WatermarkBaseline, read_stack_state, state};
use crate::{Connection, ParsedColumn, Result};

/// The state of one database copy: a primary, a standby or a restored backup.
#[derive(Clone, Debug, Default)]
pub struct CopyState {
    pub stack: Arc<StackState>,
    /// `progress` is read before `stack`, so it is never ahead of `stack`.
    pub progress: CopyProgress,
    pub is_standby: bool,
}

impl CopyState {
    pub async fn read_from_database(connection: &mut Connection) -> Result<Self> {
        let progress = read_progress(connection).await?;
        let stack = read_stack_state(connection).await?.into();
        Ok(Self { stack, progress, is_standby: progress.is_standby })
    }

    /// Whether a process with `baseline` may serve entries from this copy.
    pub fn is_serving(&self, baseline: &WatermarkBaseline) -> bool {
        self.stack.erasures_applied && baseline.accepts(&self.progress)
    }

    /// Whether the copy has caught up in this epoch, and also since its server started. `caught_up` alone is
    /// not sufficient, because a stale copy retains that flag.
    pub fn has_caught_up_since_start(&self) -> bool {
        let running_partitions = self.stack.current_partitions().filter(|partition| partition.halt.is_none());
        let max_lag = running_partitions.map(|partition| partition.lag).max().unwrap_or_default();
        let caught_up_at = Time::from_millis(self.stack.now.millis() - max_lag.as_millis() as i64);
        self.stack.caught_up && self.progress.is_valid_since_start(caught_up_at)
    }
}

async fn read_progress(connection: &mut Connection) -> Result<CopyProgress> {
    let sql = format!("SELECT copy_progress FROM {}", connection.get_copy_progress_source());
    let ParsedColumn(progress) = connection.fetch_all(sql).await?.remove(0).decode()?;
    Ok(progress)
}

/// Returns the status for a CLI command, which has no baseline from earlier reads.
pub async fn get_command_status(connection: &mut Connection, stack_name: &str) -> Result<Status> {
    get_status(connection, stack_name, &ReadRequirement::default()).await
}

/// Returns the status. Its state is `starting` if a read with `requirement` would reject this copy's
/// progress.
pub async fn get_status(
    connection: &mut Connection,
    stack_name: &str,
    requirement: &ReadRequirement,
) -> Result<Status> {
    let mut status = state::read_status(connection, stack_name).await?;
    if matches!(status.state, State::CatchingUp | State::Running) {
        let progress = read_progress(connection).await?;
        if !requirement.admit_copy(&progress) {
            status.state = State::Starting;
        }
    }
    Ok(status)
}
