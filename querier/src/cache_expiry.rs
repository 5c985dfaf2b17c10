//! Removes erased text from the querier's memory, by evicting the segments that compaction has replaced.

use std::sync::Arc;

use annal_store::storage::SegmentCache;
use annal_store::with_pooled_connection;

use crate::state::Querier;

/// Evicts at each [`SegmentCache::EVICTION_INTERVAL`], until the process exits.
pub(crate) async fn run_eviction_loop(querier: Arc<Querier>) {
    loop {
        tokio::time::sleep(SegmentCache::EVICTION_INTERVAL).await;
        let eviction =
            with_pooled_connection!(querier.pool, |connection| connection.evict_replaced_segments().await);
        if let Err(error) = eviction.await {
            tracing::warn!(%error, "cannot evict the replaced segments from the cache");
        }
    }
}
