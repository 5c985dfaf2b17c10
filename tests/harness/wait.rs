//! Polls for a condition, so that tests need no fixed sleeps.

use std::time::{Duration, Instant};

/// The timeout of every wait. Only a failing test reaches this timeout, so the value is sized for the slowest machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Calls `poll` until `poll` returns `Some`. The panic on timeout names the condition by `description`.
pub async fn wait_until<T>(description: &str, mut poll: impl AsyncFnMut() -> Option<T>) -> T {
    let started_at = Instant::now();
    loop {
        if let Some(value) = poll().await {
            return value;
        }
        assert!(
            started_at.elapsed() < WAIT_TIMEOUT,
            "timed out after {WAIT_TIMEOUT:?} waiting for {description}"
        );
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
