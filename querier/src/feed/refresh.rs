//! The background task that loads new entries into the feed cache.

use std::sync::Arc;
use std::time::Duration;

use annal_store::read::{self, NewEntriesByAccount, StackState};
use annal_store::with_pooled_connection;

use crate::feed_cache::RefreshPlan;
use crate::state::Querier;

const REFRESH_INTERVAL: Duration = Duration::from_millis(25);

/// Refreshes the cache every `REFRESH_INTERVAL` while it has accounts, and otherwise sleeps.
pub(crate) async fn run_refresh_loop(querier: Arc<Querier>) {
    loop {
        querier.feed_cache.wait_for_first_account().await;
        loop {
            tokio::time::sleep(REFRESH_INTERVAL).await;
            // Waits for one new poll (`must_be_fresh`), and accepts any state in which the stack is serving.
            let state = querier.tracker.wait_until(|_| true, Duration::ZERO, true).await;
            let new_entries = match &state {
                Some(state) => read_new_entries(&querier, state).await,
                None => None,
            };
            if !querier.feed_cache.apply_refresh(new_entries, state.as_deref()) {
                break;
            }
        }
    }
}

/// Reads the cached accounts' entries between the cache's head and `state`. Returns `None` if the read fails, or
/// if the cache must be invalidated.
async fn read_new_entries(querier: &Querier, state: &StackState) -> Option<NewEntriesByAccount> {
    let (accounts, head_cursor) = match querier.feed_cache.begin_refresh(state) {
        RefreshPlan::Unchanged => return Some(NewEntriesByAccount::new()),
        RefreshPlan::Read { accounts, head_cursor } => (accounts, head_cursor),
        RefreshPlan::Invalidate => return None,
    };
    // The connection must have reached `baseline`, the most advanced state that this querier has observed.
    let requirement = querier.tracker.baseline.create_requirement();
    let read_future = with_pooled_connection!(querier.pool, |connection| read::read_new_entries(
        connection,
        &accounts,
        &head_cursor,
        state,
        &requirement
    )
    .await);
    let new_entries = querier.run_internal_read(read_future).await;
    new_entries
        .inspect_err(|error| tracing::warn!(%error, "cannot read new entries for the feed cache"))
        .ok()?
}
