//! The middleware that passes every authenticated read to the access log, so that a new route cannot omit it.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use annal_server::{Caller, PeerAddress};
use annal_shared::responses::ExportFormat;
use annal_shared::{ALL_ACCOUNTS, check_account};
use axum::body::Body;
use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::header::{CONTENT_TYPE, USER_AGENT};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use percent_encoding::percent_decode_str;

use super::client_address::find_client_address;
use super::export::ExportDescription;
use super::reader::{FilterNameSet, ReadRequest, Reader};
use super::{AccessLog, AccessRecorder};
use crate::feed::EVENT_STREAM_MEDIA_TYPE;

const ACCOUNTS_ROUTE: &str = "/v1/accounts";
/// The routes that return no account's data.
const UNRECORDED_ROUTES: [&str; 5] =
    ["/v1/status", "/v1/checkpoint-keys", "/readyz", "/freshz", "/openapi.json"];
/// An open event stream counts as another read at its first event or keep-alive after each such interval.
const STREAM_READ_INTERVAL: Duration = Duration::from_secs(60);

/// Records `request` once its response has started. A request that is cancelled earlier has received no data.
pub(crate) async fn record_access(
    State(access_log): State<AccessLog>,
    request: Request,
    next_handler: Next,
) -> Response {
    let Some(recorder) = access_log.0 else { return next_handler.run(request).await };
    let (mut request_parts, body) = request.into_parts();
    let description = describe_request(&recorder, &mut request_parts).await;
    let is_head_request = request_parts.method == Method::HEAD;
    let response = next_handler.run(Request::from_parts(request_parts, body)).await;
    let Some((reader, request, format)) = description else { return response };
    if request.route.as_str().ends_with("export") && response.status().is_success() && !is_head_request {
        return ExportDescription { recorder, reader, request, format }.observe_response(response);
    }
    if response.headers().get(CONTENT_TYPE).is_some_and(|media_type| media_type == EVENT_STREAM_MEDIA_TYPE) {
        recorder.add_read(reader.clone(), request.clone(), response.status());
        return response.map(|body| observe_event_stream(recorder, reader, request, body));
    }
    recorder.add_read(reader, request, response.status());
    response
}

/// Returns `None` for a request without a valid token, and for `UNRECORDED_ROUTES`.
async fn describe_request(
    recorder: &AccessRecorder,
    request_parts: &mut Parts,
) -> Option<(Reader, ReadRequest, ExportFormat)> {
    let route = request_parts.extensions.get::<MatchedPath>()?.clone();
    if UNRECORDED_ROUTES.contains(&route.as_str()) {
        return None;
    }
    let caller = Caller::from_request_parts(request_parts, &()).await.ok()?;
    let mut filter_names = FilterNameSet::default();
    let mut format = ExportFormat::Ndjson;
    let mut account_parameter = None;
    for (name, value) in url::form_urlencoded::parse(request_parts.uri.query().unwrap_or_default().as_bytes())
    {
        match &*name {
            "format" => format = value.parse().unwrap_or(format),
            "account" if !value.is_empty() => account_parameter = Some(value),
            _ => filter_names.insert_parameter(&name),
        }
    }
    let requested_account = match route.as_str().strip_prefix(ACCOUNTS_ROUTE) {
        Some("") => Some(ALL_ACCOUNTS.into()),
        // The path is `/v1/accounts/{account}/…`.
        Some(_) => percent_decode_str(request_parts.uri.path().split('/').nth(3)?).decode_utf8().ok(),
        None => account_parameter,
    };
    // A denied request is recorded in the token's own account, so that no token can write to another account's log.
    let account = requested_account
        .filter(|account| caller.account() == ALL_ACCOUNTS && check_account(account).is_ok());
    let token_account = Some(caller.account()).filter(|account| check_account(account).is_ok());
    let reader = Reader {
        account: account.as_deref().or(token_account).unwrap_or(ALL_ACCOUNTS).to_owned(),
        holder: caller.holder().to_owned(),
        token_id: caller.token_id().clone(),
        client_address: request_parts.extensions.get().map(|PeerAddress(peer_address)| {
            find_client_address(*peer_address, &request_parts.headers, &recorder.trusted_proxies)
        }),
    };
    let user_agent = request_parts.headers.get(USER_AGENT).cloned();
    Some((
        reader,
        ReadRequest { received_at: SystemTime::now().into(), route, filter_names, user_agent },
        format,
    ))
}

/// Returns `body`, which counts as a read every `STREAM_READ_INTERVAL`, so that an open feed stays in the access log.
fn observe_event_stream(
    recorder: Arc<AccessRecorder>,
    reader: Reader,
    request: ReadRequest,
    body: Body,
) -> Body {
    let mut counted_at = Instant::now();
    Body::from_stream(body.into_data_stream().inspect(move |_| {
        if counted_at.elapsed() >= STREAM_READ_INTERVAL {
            counted_at = Instant::now();
            let repeated_request = ReadRequest { received_at: SystemTime::now().into(), ..request.clone() };
            recorder.add_read(reader.clone(), repeated_request, StatusCode::OK);
        }
    }))
}
