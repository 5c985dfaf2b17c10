//! The routes under `/v1/accounts/{account}/destinations`.
//!
//! A change is recorded in the account's log before it is stored, so no change is ever unrecorded.

mod changes;
mod creation;
mod reads;
mod request;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use crate::context::ForwarderContext;

pub(crate) fn build_routes(context: Arc<ForwarderContext>) -> Router {
    Router::new()
        .route(
            "/v1/accounts/{account}/destinations",
            get(reads::list_destinations).post(creation::create_destination),
        )
        .route(
            "/v1/accounts/{account}/destinations/{id}",
            get(reads::get_destination).delete(changes::delete_destination),
        )
        .route("/v1/accounts/{account}/destinations/{id}/test", post(reads::test_destination))
        .route("/v1/accounts/{account}/destinations/{id}/pause", post(changes::pause_destination))
        .route("/v1/accounts/{account}/destinations/{id}/resume", post(changes::resume_destination))
        .route("/v1/accounts/{account}/destinations/{id}/replay", post(changes::replay_destination))
        .route("/v1/accounts/{account}/destinations/{id}/rotate", post(changes::rotate_secrets))
        .with_state(context)
}
