//! The gateway's routing table.

use std::sync::Arc;

use annal_shared::mask::Mask;
use axum::Router;
use axum::routing::post;

use crate::sink::RecordSink;
use crate::state::GatewayState;
use crate::{directives, entries, redactions, ticks};

/// Builds the gateway's router. The keys of `mask` are masked in each entry's `details` before it reaches `sink`.
pub fn build_routes<S: RecordSink>(sink: S, mask: Mask) -> Router {
    build_token_routes(GatewayState::new(sink, mask))
}

/// Builds the routes that require a token, and starts the task that ends grace periods.
pub(crate) fn build_token_routes<S: RecordSink>(state: Arc<GatewayState<S>>) -> Router {
    annal_server::spawn_supervised_task("ticks", ticks::publish_due_ticks(Arc::downgrade(&state)));
    Router::new()
        .route("/v1/entries", post(entries::publish_entries::<S>))
        .route("/v1/accounts/{account}/redactions", post(redactions::publish_erasure::<S>))
        .route("/v1/accounts/{account}/floors/{id}/cancel", post(directives::cancel_floor::<S>))
        .route("/v1/accounts/{account}/holds", post(directives::place_hold::<S>))
        .route("/v1/accounts/{account}/holds/{id}/release", post(directives::release_hold::<S>))
        .route("/v1/accounts/{account}/retention/set", post(directives::set_rule::<S>))
        .route("/v1/accounts/{account}/retention/unset", post(directives::unset_rule::<S>))
        .with_state(state)
}
