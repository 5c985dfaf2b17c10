//! Deletes the state records that nothing refers to.

use std::time::Duration;

use annal_shared::Time;
use anyhow::Result;

use crate::state::StateStore;
use crate::state::records::RecordKind;

const CLEANUP_INTERVAL: Duration = Duration::from_secs(600);
/// The age at which an unused record is deleted. A stopped forwarder's heartbeat remains useful until then, because
/// its successor inherits `first_started_at`.
const MIN_UNUSED_AGE_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// Runs for ever. Every forwarder may run it, because deletions are idempotent.
pub(crate) async fn run_cleanup_loop(state: &StateStore) {
    loop {
        tokio::time::sleep(CLEANUP_INTERVAL).await;
        if let Err(error) = delete_unused_records(state).await {
            tracing::warn!(error = format!("{error:#}"), "cannot delete unused state records");
        }
    }
}

async fn delete_unused_records(state: &StateStore) -> Result<()> {
    state.wait_until_current().await?;
    let cutoff_time = Time::from_millis(state.replica.read_view().log_time.millis() - MIN_UNUSED_AGE_MILLIS);
    let orphan_ids = state.replica.read_view().list_orphan_ids(cutoff_time);
    for destination_id in orphan_ids {
        state.delete_destination(destination_id).await?;
    }
    let stopped_forwarder_ids: Vec<_> = (state.replica.read_view().heartbeats.iter())
        .filter(|(_, (_, written_at))| *written_at < cutoff_time)
        .map(|(forwarder_id, _)| *forwarder_id)
        .collect();
    for forwarder_id in stopped_forwarder_ids {
        state.delete_record(RecordKind::Heartbeat, forwarder_id).await?;
    }
    Ok(())
}
