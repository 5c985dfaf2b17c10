//! The feed (G10): by polling, by long polling, and as server-sent events.

mod refresh;
mod subscriber;

use std::convert::Infallible;
use std::io::Write;
use std::time::Duration;

use annal_server::{Caller, PathParams, Problem, QueryParams};
use annal_shared::InvalidValue;
use annal_store::read::{FeedCursor, FeedPage};
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub(crate) use self::refresh::run_refresh_loop;
use self::subscriber::{FeedStart, FeedSubscriber};
use crate::query::{self, FreshnessParams};
use crate::state::{Querier, QuerierState};
use crate::time_range::{format_cursor_prefix, split_age_origin};

/// The number of entries in a page if the request has no `limit` parameter.
pub(crate) const DEFAULT_LIMIT: usize = 100;
pub(crate) const EVENT_STREAM_MEDIA_TYPE: &str = "text/event-stream";
/// How often an idle event stream sends its cursor. It is shorter than the idle timeouts of common proxies.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// Handles `GET /v1/accounts/{account}/feed`. The response is an event stream if `Accept` includes that media type,
/// and otherwise one page.
pub(crate) async fn get_feed(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    headers: HeaderMap,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let access = caller.authorize_read(account)?;
    apply_last_event_id(&headers, &mut params)?;
    let (account, filter) = query::take_restricted_filter(&access, &mut params)?;
    let max_entries = query::take_limit(&mut params)?.unwrap_or(DEFAULT_LIMIT);
    let feed_start =
        params.take_optional("cursor", parse_feed_start)?.unwrap_or(FeedStart::At(FeedCursor::default()));
    let freshness = FreshnessParams::from_params(&mut params)?;
    params.reject_unused_parameters()?;
    let mut accept_headers = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let is_stream =
        accept_headers.any(|media_types| media_types.to_ascii_lowercase().contains(EVENT_STREAM_MEDIA_TYPE));

    let long_poll_timeout = freshness.max_wait.unwrap_or_default();
    let deadline = tokio::time::Instant::now() + long_poll_timeout;
    querier.wait_for_positions(&account, &freshness).await?;
    let will_wait = is_stream || !long_poll_timeout.is_zero();
    let mut subscriber = FeedSubscriber::new(
        querier.clone(),
        account,
        filter,
        max_entries,
        feed_start,
        freshness.get_wait_timeout(),
        will_wait,
    )
    .await?;
    let start_cursor = subscriber.query.start_cursor.clone();
    let mut page = subscriber.read_page().await?;
    if is_stream {
        return Ok(build_event_stream(&querier, caller, subscriber, start_cursor, page));
    }
    if will_wait && page.entries.is_empty() && page.gaps.is_empty() {
        let wait_result = tokio::select! {
            biased;
            () = querier.shutdown.cancelled() => None,
            problem = caller.wait_until_invalid() => return Err(problem),
            page = tokio::time::timeout_at(deadline, subscriber.wait_for_page()) => page.ok(),
        };
        // After a timeout, read once more so that the cursor is the current end of the log. An older cursor
        // would reveal which records belong to this account.
        page = match wait_result {
            Some(page) => page?,
            None => subscriber.read_page().await?,
        };
    }
    let json_suffix = format!(
        r#","gaps":{},"next_cursor":"{}{}","caught_up":{}}}"#,
        json!(page.gaps),
        format_cursor_prefix(&subscriber.query.filter),
        page.next_cursor,
        page.is_caught_up
    );
    querier.build_entries_response(&subscriber.query.account, &page.entries, &json_suffix)
}

/// Replaces the `cursor` parameter with any `Last-Event-ID` header. A browser sends that header when it reconnects to
/// the same URL, so the header is the newer of the two.
fn apply_last_event_id(headers: &HeaderMap, params: &mut QueryParams) -> Result<(), Problem> {
    if let Some(last_event_id) = headers.get("last-event-id").filter(|value| !value.is_empty()) {
        let cursor_text = last_event_id.to_str().unwrap_or_default();
        parse_feed_start(
            split_age_origin(cursor_text).map_or(cursor_text, |(_, cursor_suffix)| cursor_suffix),
        )
        .map_err(|error| Problem::invalid_parameter("Last-Event-ID", error))?;
        params.set_value("cursor", cursor_text);
    }
    Ok(())
}

fn parse_feed_start(cursor_text: &str) -> Result<FeedStart, InvalidValue> {
    if cursor_text == "now" { Ok(FeedStart::Now) } else { cursor_text.parse().map(FeedStart::At) }
}

/// Streams `page`, which starts at `start_cursor`, and each later page as server-sent events. The stream ends at
/// shutdown, on an error, or when the token becomes invalid.
fn build_event_stream(
    querier: &std::sync::Arc<Querier>,
    caller: Caller,
    mut subscriber: FeedSubscriber,
    mut start_cursor: FeedCursor,
    mut page: FeedPage,
) -> Response {
    let querier = querier.clone();
    let cursor_prefix = format_cursor_prefix(&subscriber.query.filter);
    let body_chunks = async_stream::stream! {
        loop {
            let page_start = std::mem::replace(&mut start_cursor, page.next_cursor.clone());
            let events = encode_events(&cursor_prefix, page_start, std::mem::take(&mut page));
            // If the quota is exceeded, end the stream. The client reconnects with the ID of its last event.
            let Ok(events) = querier.limits.track_response_body(&subscriber.query.account, events) else { break };
            yield Ok::<_, Infallible>(events);
            let wait_result = tokio::select! {
                biased;
                () = querier.shutdown.cancelled() => break,
                _ = caller.wait_until_invalid() => break,
                page = tokio::time::timeout(KEEP_ALIVE_INTERVAL, subscriber.wait_for_page()) => page,
            };
            let page_result = match wait_result {
                Ok(page) => page,
                Err(_) => subscriber.read_page().await,
            };
            let (Ok(next_page), Ok(())) = (page_result, caller.revalidate_token()) else { break };
            page = next_page;
        }
    };
    // `x-accel-buffering` stops nginx from buffering the events.
    let headers = [(CONTENT_TYPE.as_str(), EVENT_STREAM_MEDIA_TYPE), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(body_chunks)).into_response()
}

/// Encodes `page`, which starts at `cursor`, as server-sent events whose IDs start with `cursor_prefix`. An entry's
/// JSON contains no line break, so it cannot inject an event.
fn encode_events(cursor_prefix: &str, mut cursor: FeedCursor, page: FeedPage) -> Vec<u8> {
    let mut event_bytes = Vec::new();
    for gap in &page.gaps {
        let _ = write!(event_bytes, "event: gap\ndata: {}\n\n", json!(gap));
    }
    for serialized_entry in &page.entries {
        cursor.advance_past(&serialized_entry.positioned_entry.position);
        let _ = write!(event_bytes, "id: {cursor_prefix}{cursor}\ndata: ");
        event_bytes.extend_from_slice(&serialized_entry.json);
        event_bytes.extend_from_slice(b"\n\n");
    }
    // A block without `data` dispatches no event, but the client still stores its ID.
    let _ = write!(event_bytes, ":\nid: {cursor_prefix}{}\n\n", page.next_cursor);
    event_bytes
}
