//! Helpers that bound an operation by a timeout or by a termination signal.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout_at};

const RETRY_DELAY: Duration = Duration::from_millis(20);

/// Repeats `attempt` until it succeeds. After `timeout`, fails with `description` and the last error.
pub async fn retry_until_success<T, F: Future<Output = Result<T>>>(
    description: &str,
    timeout: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let deadline = Instant::now() + timeout;
    let mut last_error = anyhow!("the first attempt did not complete");
    while Instant::now() < deadline {
        match timeout_at(deadline, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last_error = error,
            Err(_elapsed) => break,
        }
        sleep(RETRY_DELAY).await;
    }
    Err(last_error.context(format!("timed out after {} s waiting for {description}", timeout.as_secs())))
}

/// Runs `operation`, and converts SIGINT and SIGTERM into an error so that the caller can still clean up.
pub async fn run_until_interrupted<T>(operation: impl Future<Output = Result<T>>) -> Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = operation => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}
