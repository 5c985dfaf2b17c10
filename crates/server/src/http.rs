//! The middleware that every API request passes through, and the admin routes.

use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use metrics_exporter_prometheus::PrometheusBuilder;
use tracing::Instrument;

use crate::metric_help::describe_metrics;
use crate::traces::{create_request_span, record_status};
use crate::{Problem, TokenVerifier};

/// How often the metrics recorder aggregates its buffered histogram samples.
const HISTOGRAM_MAINTENANCE_INTERVAL: Duration = Duration::from_secs(5);
const HISTOGRAM_BUCKETS_SECONDS: &[f64] =
    &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

/// Adds token verification, `/healthz`, metrics, and problem documents for 404 and 405 to `routes`.
pub fn build_api_router(routes: Router, verifier: TokenVerifier) -> Router {
    routes
        .route("/healthz", get(async || "ok\n"))
        .fallback(async || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "no such route; the gateway serves POST and the querier GET, and a / in a name must be encoded as %2F",
            )
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route does not allow that method; entries are immutable",
            )
        })
        .layer(from_fn_with_state(verifier, instrument_request))
}

/// Attaches `verifier` to the request, records its span and duration, and adds the common response headers.
async fn instrument_request(
    State(verifier): State<TokenVerifier>,
    mut request: Request,
    next_handler: Next,
) -> Response {
    let started_at = Instant::now();
    // Label by route pattern, because a path contains account names and IDs.
    let route = request.extensions().get::<MatchedPath>().map_or("none", MatchedPath::as_str).to_owned();
    request.extensions_mut().insert(verifier);
    let span = create_request_span(&request, &route);
    let mut response = next_handler.run(request).instrument(span.clone()).await;
    record_status(&span, response.status());
    response.headers_mut().extend([
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        // A cached page would outlive a redaction.
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    let labels = [("route", route), ("status", response.status().as_str().to_owned())];
    metrics::histogram!("annal_http_request_seconds", &labels).record(started_at.elapsed());
    response
}

/// Starts recording metrics, and returns the routes of the admin listener.
pub fn build_admin_router(stack: &str) -> Result<Router> {
    let recorder_builder =
        PrometheusBuilder::new().set_buckets(HISTOGRAM_BUCKETS_SECONDS)?.add_global_label("stack", stack);
    let recorder_handle = recorder_builder.install_recorder()?;
    describe_metrics();
    let maintenance_handle = recorder_handle.clone();
    // Histograms retain every sample until `run_upkeep` is called, even if nothing scrapes them.
    crate::spawn_supervised_task("histogram maintenance", async move {
        loop {
            tokio::time::sleep(HISTOGRAM_MAINTENANCE_INTERVAL).await;
            maintenance_handle.run_upkeep();
        }
    });
    Ok(Router::new()
        .route("/metrics", get(async move || recorder_handle.render()))
        .route("/healthz", get(async || "ok\n")))
}
