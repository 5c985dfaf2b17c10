//! Reconnects the tracker if its standby has stalled and another behind the same address is current (G13).

use std::sync::Arc;
use std::time::Duration;

use annal_store::read::CopyState;
use annal_store::{Connection, ConnectionProfile, Database, StoreError};

use super::ProgressTracker;

const REPLICA_SEARCH_INTERVAL: Duration = Duration::from_secs(1);
/// A standby with a higher lag counts as stalled. A creator confirms progress twice a second, so a healthy standby
/// lags by less.
const MAX_STANDBY_LAG: Duration = Duration::from_secs(2);

impl ProgressTracker {
    /// Searches for a more current replica while one is needed. It is a separate task, so that a slow connection
    /// attempt does not delay the polling loop.
    pub(super) async fn search_replicas(self: Arc<Self>, database: Database) {
        loop {
            tokio::time::sleep(REPLICA_SEARCH_INTERVAL).await;
            if !self.needs_other_replica() {
                continue;
            }
            match self.connect_if_more_current(&database).await {
                Ok(connection) => *self.replacement_connection.lock() = connection,
                Err(error) => tracing::debug!(%error, "cannot connect to search for a more current replica"),
            }
        }
    }

    /// Whether the tracker's database is readable, but is a stalled standby or is not serving.
    fn needs_other_replica(&self) -> bool {
        let state_sample = self.sample_sender.borrow();
        let is_stalled =
            state_sample.copy_state.is_standby && state_sample.copy_state.stack.max_lag() > MAX_STANDBY_LAG;
        state_sample.is_live && (is_stalled || !state_sample.is_serving)
    }

    /// Opens a new connection, and returns it if its database is serving and more current than the tracker's.
    async fn connect_if_more_current(&self, database: &Database) -> Result<Option<Connection>, StoreError> {
        // The minimum progress that a replica must have reached to count as serving.
        let baseline = self.get_poll_baseline();
        let mut connection =
            database.connect_and_check_schema(ConnectionProfile::Read, "annal-querier").await?;
        let candidate_state = CopyState::read_from_database(&mut connection).await?;
        let state_sample = self.sample_sender.borrow();
        let is_more_current = !state_sample.is_serving
            || candidate_state.progress.watermark > state_sample.copy_state.progress.watermark;
        Ok((candidate_state.is_serving(&baseline) && is_more_current).then_some(connection))
    }
}
