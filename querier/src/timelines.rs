//! The route that returns the first page of many timelines in one request.

use std::time::Duration;

use annal_server::{Caller, PathParams, Problem, QueryParams};
use annal_shared::Order;
use annal_shared::responses::TimelinesRequest;
use annal_store::read::{self, MAX_PAGE_BYTES, PageQuery, SerializedEntry};
use annal_store::with_pooled_connection;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;

use crate::entries::format_page_suffix;
use crate::limits::RequestClass;
use crate::query;
use crate::state::QuerierState;
use crate::time_range::format_cursor_prefix;

const MAX_REFERENCES: usize = 100;
/// The number of entries for each timeline if the request has no `limit`.
const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 100;
/// The size limit of the request body. It fits `MAX_REFERENCES` references of the maximum length, with any
/// escaping.
const MAX_BODY_BYTES: usize = 1024 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// Handles `POST /v1/accounts/{account}/timelines`.
pub(crate) async fn get_timelines(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
    body: Body,
) -> Result<Response, Problem> {
    let access = caller.authorize_read(account)?;
    let (account, filter) = query::take_restricted_filter(&access, &mut params)?;
    crate::accounts::require_single_account(&account)?;
    let TimelinesRequest { refs, limit } = {
        let _queue_permit = querier.limits.admit_request(&account, RequestClass::Light)?;
        read_request_body(body).await?
    };
    let mut queries = Vec::new();
    for timeline_key in &refs {
        access.require_timeline(timeline_key)?;
        let account = account.clone();
        let limit = limit.unwrap_or(DEFAULT_LIMIT);
        let mut filter = filter.clone();
        filter.restrict_to_timeline(timeline_key);
        queries.push(PageQuery {
            account,
            filter,
            order: Order::NewestFirst,
            max_entries: limit,
            after_id: None,
            skip_count: 0,
        });
    }
    let requirement = querier.finish_params_and_wait(&account, params).await?;
    let read_future = with_pooled_connection!(querier.pool, |connection| read::read_pages(
        connection,
        &queries,
        Some(&requirement),
        MAX_PAGE_BYTES
    )
    .await);
    let pages = querier.admit_and_run_read(&account, RequestClass::from_filter(&filter), read_future).await?;

    let cursor_prefix = format_cursor_prefix(&filter);
    let mut response_body = br#"{"timelines":["#.to_vec();
    for (index, (timeline_key, page)) in refs.iter().zip(&pages).enumerate() {
        if index > 0 {
            response_body.push(b',');
        }
        response_body.extend(
            format!(r#"{{"ref":{},"entries":"#, serde_json::Value::from(timeline_key.to_string())).bytes(),
        );
        SerializedEntry::write_array(&page.entries, &mut response_body);
        response_body.extend(format_page_suffix(&cursor_prefix, Order::NewestFirst, page).bytes());
    }
    response_body.extend(b"]}");
    querier.build_json_response(&account, response_body)
}

/// Reads `body` within `BODY_TIMEOUT` and `MAX_BODY_BYTES`.
pub(crate) async fn read_body_bytes(body: Body) -> Result<Bytes, Problem> {
    tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES))
        .await
        .map_err(|_| {
            Problem::new(StatusCode::REQUEST_TIMEOUT, "the request body timed out after 10 seconds")
        })?
        .map_err(|_| {
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the body must be complete, and at most 1 MiB")
        })
}

/// Parses `body`, and validates `refs` and `limit`.
async fn read_request_body(body: Body) -> Result<TimelinesRequest, Problem> {
    let body_bytes = read_body_bytes(body).await?;
    let create_field_error = |field: &str, detail: String| {
        Problem::new(StatusCode::BAD_REQUEST, detail).with_member("parameter", field)
    };
    let mut deserializer = serde_json::Deserializer::from_slice(
        body_bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body_bytes),
    );
    let expected_format = r#"the body must have the form {"refs":["incident:A"],"limit":5}"#;
    let request: TimelinesRequest = serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        create_field_error(&error.path().to_string(), format!("{expected_format}: {error}"))
    })?;
    deserializer.end().map_err(|error| create_field_error(".", format!("{expected_format}: {error}")))?;
    if !(1..=MAX_REFERENCES).contains(&request.refs.len()) {
        Err(Problem::invalid_parameter("refs", "must contain 1 to 100 references"))
    } else if request.limit.is_some_and(|limit| !(1..=MAX_LIMIT).contains(&limit)) {
        Err(Problem::invalid_parameter("limit", "must be a number from 1 to 100"))
    } else {
        Ok(request)
    }
}
