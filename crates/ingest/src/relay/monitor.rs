//! Measures the relay's lag. It uses a separate connection, so that measurement continues while a batch is blocked.

use std::time::{Duration, Instant};

use annal_store::{PostgresEndpoint, StoreError};
use metrics::gauge;

use super::table::{OutboxStatus, OutboxTable};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const POLL_TIMEOUT: Duration = Duration::from_secs(10);
/// The lag at which a warning is logged, and also the minimum interval between warnings.
const LAG_WARNING_THRESHOLD: Duration = Duration::from_secs(60);

/// Updates the gauges `annal_relay_lag_seconds` and `annal_relay_fault_rows` until the task is aborted.
pub(super) async fn monitor_lag(endpoint: PostgresEndpoint) {
    let mut cached_table = None;
    let mut sampled_lag = Duration::ZERO;
    let mut sampled_at = Instant::now();
    let mut last_warned_at: Option<Instant> = None;
    loop {
        let status_future = poll_status(&mut cached_table, &endpoint);
        if let Ok(Ok(status)) = tokio::time::timeout(POLL_TIMEOUT, status_future).await {
            gauge!("annal_relay_fault_rows").set(status.invalid_row_count as f64);
            sampled_lag = status.lag;
            sampled_at = Instant::now();
        }
        // While the database is unreachable, assume that a row has been waiting since the last sample.
        let lag = sampled_lag + sampled_at.elapsed();
        gauge!("annal_relay_lag_seconds").set(lag);
        let is_warning_due =
            last_warned_at.is_none_or(|warned_at| warned_at.elapsed() >= LAG_WARNING_THRESHOLD);
        if lag >= LAG_WARNING_THRESHOLD && is_warning_due {
            tracing::warn!(lag_seconds = lag.as_secs(), "the relay is behind");
            last_warned_at = Some(Instant::now());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Queries the status of the outbox. After an error or a cancellation `cached_table` is `None`, so the next call
/// reconnects.
async fn poll_status(
    cached_table: &mut Option<OutboxTable>,
    endpoint: &PostgresEndpoint,
) -> Result<OutboxStatus, StoreError> {
    let mut table = match cached_table.take() {
        Some(table) => table,
        None => OutboxTable::connect(endpoint).await?,
    };
    let status = table.fetch_status().await?;
    *cached_table = Some(table);
    Ok(status)
}
