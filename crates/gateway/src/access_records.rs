//! The route by which queriers publish access records. It accepts their shared secret, and no token.

use std::sync::Arc;

use annal_publisher::{PreparedRecord, now};
use annal_server::{AccessLogSecret, Problem};
use annal_shared::access_log::{ACCESS_RECORDS_PATH, TARGET_ACCESS_BATCH_BYTES};
use annal_shared::mask::Mask;
use annal_shared::{Entry, Role};
use axum::Router;
use axum::body::Body;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;

use crate::sink::RecordSink;
use crate::state::{GatewayState, append_and_count_records};

const MAX_BODY_BYTES: usize = 2 * TARGET_ACCESS_BATCH_BYTES;

/// Builds the route. Without a `secret`, it refuses every request.
pub(crate) fn build_access_record_route<S: RecordSink>(
    state: Arc<GatewayState<S>>,
    secret: Option<AccessLogSecret>,
) -> Router {
    let handle_request = move |headers: HeaderMap, body: Body| async move {
        authenticate_querier(secret.as_ref(), &headers)?;
        let ndjson_bytes = axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| {
            let detail = format!("the body must be complete, and at most {MAX_BODY_BYTES} bytes");
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        })?;
        publish_access_records(&state.sink, &ndjson_bytes).await.map(|()| StatusCode::ACCEPTED)
    };
    Router::new().route(ACCESS_RECORDS_PATH, post(handle_request))
}

fn authenticate_querier(secret: Option<&AccessLogSecret>, headers: &HeaderMap) -> Result<(), Problem> {
    let detail = match (secret, headers.get(AUTHORIZATION)) {
        (Some(secret), Some(header)) if secret.accepts_header(header) => return Ok(()),
        (Some(_), _) => "this route requires the secret in this gateway's ANNAL_ACCESS_LOG_SECRET_FILE",
        (None, _) => "this gateway has no ANNAL_ACCESS_LOG_SECRET_FILE, so it accepts no access records",
    };
    Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
}

/// Appends each line of `ndjson_bytes` to `sink`, or none of them if one is not a valid access record.
pub async fn publish_access_records(sink: &impl RecordSink, ndjson_bytes: &[u8]) -> Result<(), Problem> {
    let mut records = Vec::new();
    let lines = ndjson_bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    for (line_index, line) in lines.enumerate() {
        let create_problem = |cause: String| {
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format!("at index {line_index}, {cause}"))
        };
        let entry = Entry::from_record(line, now()).map_err(|errors| create_problem(errors.to_string()))?;
        if !entry.is_access_record() {
            return Err(create_problem("`type` must be `annal.access`".to_owned()));
        }
        // The operator's mask names keys of producers' `details`. An access record has no such data.
        let record = PreparedRecord::from_valid_entry(entry, &Mask::default());
        records.push(record.map_err(|errors| create_problem(errors.to_string()))?);
    }
    if !records.is_empty() {
        append_and_count_records(sink, Role::Entries, &records).await?;
    }
    Ok(())
}
