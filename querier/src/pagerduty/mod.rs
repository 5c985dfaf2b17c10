//! A PagerDuty-compatible read API. The `annal-pagerduty` crate converts entries to PagerDuty's formats.

mod audit_records;
mod error;
mod log_entries;
mod read;
mod request;
pub(crate) mod wire;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, put};

pub(crate) use self::read::IGNORED_PARAMETERS_HEADER;
pub(crate) use self::request::{DEFAULT_LIMIT, MAX_LIMIT};
use crate::state::Querier;

pub(crate) fn build_routes() -> Router<Arc<Querier>> {
    Router::new()
        .route("/log_entries", get(log_entries::list_all_log_entries))
        .route("/log_entries/{id}", get(log_entries::get_log_entry))
        .route("/log_entries/{id}/channel", put(log_entries::reject_channel_update))
        .route("/incidents/{id}/log_entries", get(log_entries::list_incident_log_entries))
        .route("/users/{id}/log_entries", get(log_entries::list_user_log_entries))
        .route("/audit/records", get(audit_records::list_all_records))
        .route("/{resource}/{id}/audit/records", get(audit_records::list_resource_records))
        .route("/v3/schedules/{id}/audit/records", get(audit_records::list_schedule_records))
}
