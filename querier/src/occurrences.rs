//! The route that finds every occurrence of some values, and returns the targets of their redaction.

use annal_server::{Caller, PathParams, Problem, QueryParams, Scope};
use annal_shared::values::OccurrenceRequest;
use annal_store::read::{self, OccurrenceQuery};
use annal_store::with_pooled_connection;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;

use crate::limits::RequestClass;
use crate::state::QuerierState;
use crate::timelines::read_body_bytes;

/// Handles `POST /v1/accounts/{account}/occurrences`. It needs `admin` too, because it searches rejects and hidden
/// entries.
pub(crate) async fn find_occurrences(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    params: QueryParams,
    body: Body,
) -> Result<Response, Problem> {
    caller.require_access(Scope::Admin, &account)?;
    caller.require_access(Scope::Read, &account)?;
    let query = {
        let _queue_permit = querier.limits.admit_request(&account, RequestClass::Light)?;
        // The parser's error is discarded, because it may quote a value.
        let request: OccurrenceRequest =
            serde_json::from_slice(&read_body_bytes(body).await?).map_err(|_| {
                Problem::invalid_parameter(
                    "values",
                    r#"must be in a body of the form {"values":["…"],"whole_words":false,"cursor":"…"}"#,
                )
            })?;
        OccurrenceQuery::new(&account, &request)
            .map_err(|(member, error)| Problem::invalid_parameter(member, error))?
    };
    let requirement = querier.finish_params_and_wait(&account, params).await?;
    let read_future = with_pooled_connection!(querier.pool, |connection| read::find_occurrences(
        connection,
        &query,
        Some(&requirement)
    )
    .await);
    let page = querier.admit_and_run_read(&account, RequestClass::Heavy, read_future).await?;
    querier.build_json_response(&account, serde_json::to_vec(&page).expect("occurrences serialize to JSON"))
}
