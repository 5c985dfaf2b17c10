//! Restarts a long-running task after each error.

use std::time::Instant;

use annal_kafka::RestartBackoff;
use tokio_util::sync::CancellationToken;

use crate::error::CreatorError;
use crate::telemetry;

/// A long-running task. Its fields are the state that persists across restarts.
pub(crate) trait Task: Send {
    /// The `task` label of `annal_retries_total`, and the `job` field of the log line.
    const LABEL: &str;

    /// Opens the task's connections, and runs until an error occurs or the task's work changes.
    fn run_attempt(&mut self) -> impl Future<Output = Result<(), CreatorError>> + Send;
}

/// Runs `task` until `shutdown`, with exponential backoff after each error.
pub(crate) async fn run_task_with_retries<T: Task>(mut task: T, shutdown: CancellationToken) {
    let mut backoff = RestartBackoff::default();
    while !shutdown.is_cancelled() {
        let started_at = Instant::now();
        if let Err(error) = task.run_attempt().await {
            tracing::warn!(job = T::LABEL, %error, "trying again");
            telemetry::record_retry(T::LABEL);
            let delay = backoff.get_next_delay(started_at.elapsed());
            shutdown.run_until_cancelled(tokio::time::sleep(delay)).await;
        }
    }
}
