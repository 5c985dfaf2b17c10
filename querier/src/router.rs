//! Assembles a querier: its state, its background tasks and its routing table.

use std::sync::Arc;
use std::time::Duration;

use annal_server::spawn_supervised_task;
use annal_store::{ConnectionProfile, Pool, StoreError};
use axum::Router;
use axum::middleware::{from_fn_with_state, map_response_with_state};
use axum::routing::{get, post};
use tokio_util::sync::CancellationToken;

use crate::access_log::record_access;
use crate::feed_cache::FeedCache;
use crate::lag_headers::add_lag_headers;
use crate::limits::QuerierLimits;
use crate::state::{Querier, QuerierSettings};
use crate::tracker::ProgressTracker;
use crate::{
    accounts, cache_expiry, completions, entries, export, feed, health, occurrences, openapi, pagerduty,
    proofs, rejects, retention, stats, timelines,
};

const LOAD_METRICS_INTERVAL: Duration = Duration::from_millis(250);

/// Checks the database, starts the background tasks, and returns the querier's routes.
pub async fn build_router(
    settings: &QuerierSettings,
    shutdown: CancellationToken,
) -> Result<Router, StoreError> {
    let connection =
        settings.database.connect_and_check_schema(ConnectionProfile::Read, "annal-querier").await?;
    let tracker =
        ProgressTracker::start_polling(settings.database.clone(), connection, shutdown.clone()).await?;
    let pool_tracker = tracker.clone();
    let pool = Pool::new(settings.database.clone(), move || pool_tracker.has_recently_served());
    let limits = QuerierLimits::new(settings.max_connections);
    let feed_cache = FeedCache::default();
    let querier = Arc::new(Querier {
        settings: settings.clone(),
        pool,
        tracker,
        limits,
        feed_cache,
        retention_state_reader: Default::default(),
        observed_mismatches: Default::default(),
        shutdown,
    });
    // Probe now, so that the first `/readyz` is accurate. `run_pool_probes` repeats a failed probe, and logs
    // the error.
    _ = querier.probe_pool().await;
    spawn_supervised_task("pool probe", health::run_pool_probes(querier.clone()));
    spawn_supervised_task("feed cache", feed::run_refresh_loop(querier.clone()));
    spawn_supervised_task("cache expiry", cache_expiry::run_eviction_loop(querier.clone()));
    spawn_supervised_task("mismatch expiry", proofs::run_expiry_loop(querier.clone()));
    spawn_supervised_task("load metrics", publish_load_metrics(querier.clone()));
    Ok(Router::new()
        .route("/v1/accounts", get(accounts::list_accounts))
        .route("/v1/accounts/{account}/entries", get(entries::list_entries))
        .route("/v1/accounts/{account}/entries/{id}", get(entries::get_entry))
        .route("/v1/accounts/{account}/timelines/{type}/{id}", get(entries::get_timeline))
        .route("/v1/accounts/{account}/timelines", post(timelines::get_timelines))
        .route("/v1/accounts/{account}/feed", get(feed::get_feed))
        .route("/v1/accounts/{account}/stats", get(stats::get_stats))
        .route("/v1/accounts/{account}/fields", get(completions::list_fields))
        .route("/v1/accounts/{account}/values", get(completions::list_values))
        .route("/v1/accounts/{account}/export", get(export::export_entries))
        .route("/v1/accounts/{account}/rejects", get(rejects::list_rejects))
        .route("/v1/accounts/{account}/rejects/{position}", get(rejects::get_reject))
        .route("/v1/accounts/{account}/retention", get(retention::get_retention))
        .route("/v1/accounts/{account}/occurrences", post(occurrences::find_occurrences))
        .route("/v1/status", get(health::get_status))
        .route("/readyz", get(health::check_readiness))
        .route("/freshz", get(health::check_freshness))
        .merge(proofs::build_routes())
        .merge(pagerduty::build_routes())
        .merge(openapi::build_routes())
        .route_layer(from_fn_with_state(settings.access_log.clone(), record_access))
        .route_layer(map_response_with_state(querier.clone(), add_lag_headers))
        .with_state(querier))
}

/// Updates the gauges for quota usage, readiness and the access log every `LOAD_METRICS_INTERVAL`.
async fn publish_load_metrics(querier: Arc<Querier>) {
    loop {
        let QuerierLimits { reads, heavy_reads, waiters, .. } = &querier.limits;
        metrics::gauge!("annal_reads_waiting")
            .set((reads.get_used_amount() + heavy_reads.get_used_amount()) as f64);
        metrics::gauge!("annal_feed_readers").set(waiters.get_used_amount() as f64);
        metrics::gauge!("annal_ready").set(u8::from(querier.is_ready()));
        querier.settings.access_log.publish_metrics();
        tokio::time::sleep(LOAD_METRICS_INTERVAL).await;
    }
}
