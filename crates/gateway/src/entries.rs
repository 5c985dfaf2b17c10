//! The handler of `POST /v1/entries`: validates a request's entries, and publishes all or none of them.

use std::sync::Arc;

use annal_publisher::{Floors, PreparedRecord, now};
use annal_server::{Caller, ConnectionLimit, Problem, QueryParams, Scope};
use annal_shared::limits::MAX_REQUEST_ENTRIES;
use annal_shared::mask::Mask;
use annal_shared::wire::{IndexedValidationError, PublishResponse};
use annal_shared::{
    DocumentReader, EntryDraft, Reason, Role, ValidationError, ValidationErrors, check_account,
};
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use tracing::Instrument;

use crate::admission::Reservation;
use crate::body::read_body;
use crate::conflicts::ConflictDetector;
use crate::idempotency::IdempotencyKey;
use crate::sink::RecordSink;
use crate::state::GatewayState;

/// A body over `MAX_INLINE_PARSE_BYTES` is parsed on a blocking thread, so that it does not delay small requests.
const MAX_INLINE_PARSE_BYTES: usize = 64 * 1024;
/// After `MAX_LISTED_ERRORS` errors, only each entry's first validation error is listed, because 3 bytes of input can
/// cause 2 errors.
const MAX_LISTED_ERRORS: usize = 1000;

/// Authenticates the request, reads its body, and responds with a 202 once its entries are in the log.
pub(crate) async fn publish_entries<S: RecordSink>(
    State(gateway): State<Arc<GatewayState<S>>>,
    Extension(connection_limit): Extension<ConnectionLimit>,
    caller: Caller,
    params: QueryParams,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    caller.require_scope(Scope::Publish)?;
    params.reject_unused_parameters()?;
    let (body_bytes, reservation) = read_body(&gateway.entry_budget, &caller, connection_limit, body).await?;
    let idempotency_key = IdempotencyKey::from_headers(&headers)?;
    // A disconnect cancels this handler, but neither parsing nor the queued records. A separate task therefore owns
    // `reservation` until both have finished.
    let task = async move {
        let result = publish_body(&gateway, caller, idempotency_key, body_bytes, &reservation).await;
        let response =
            result.map(|publish_response| (StatusCode::ACCEPTED, Json(publish_response))).into_response();
        reservation.attach_to_response(response).await
    };
    Ok(tokio::spawn(task.in_current_span()).await.expect("publishing does not panic"))
}

/// Validates the entries in `body_bytes`, waits for queue capacity, and appends their records to the sink.
async fn publish_body<S: RecordSink>(
    gateway: &Arc<GatewayState<S>>,
    caller: Caller,
    idempotency_key: Option<IdempotencyKey>,
    body_bytes: Vec<u8>,
    reservation: &Reservation,
) -> Result<PublishResponse, Problem> {
    let should_parse_inline = body_bytes.len() <= MAX_INLINE_PARSE_BYTES;
    let parse_body = {
        let gateway = gateway.clone();
        move || {
            prepare_records(
                &caller,
                &body_bytes,
                &gateway.mask,
                gateway.sink.floors(),
                idempotency_key.as_ref(),
            )
        }
    };
    let records = if should_parse_inline {
        parse_body()?
    } else {
        tokio::task::spawn_blocking(parse_body).await.expect("parsing does not panic")?
    };
    let _queue_permit = gateway.queue_quota.acquire_capacity(reservation, &records).await?;
    let ids: Vec<_> = records.iter().map(PreparedRecord::id).collect();
    // The error includes the generated IDs, so that a caller that sent none can retry without creating duplicates.
    let at_least = gateway
        .append_records(Role::Entries, &records)
        .await
        .map_err(|problem| problem.with_member("ids", &ids))?;
    Ok(PublishResponse { ids, at_least })
}

/// Validates the entry at `index`. With an `idempotency_key`, it fails unless every retry derives the same ID.
fn build_record(
    draft: EntryDraft,
    index: usize,
    mask: &Mask,
    idempotency_key: Option<&IdempotencyKey>,
) -> Result<PreparedRecord, ValidationErrors> {
    let Some(key) = idempotency_key else { return PreparedRecord::from_draft(draft, mask) };
    let mut is_time_missing = false;
    let entry = draft.into_entry(now(), |created_at| {
        is_time_missing = created_at.is_none();
        key.derive_id(created_at.unwrap_or_default(), index)
    })?;
    if is_time_missing {
        let error_message = "is required with `Idempotency-Key` unless `id` is specified: an ID starts with the entry's time, \
            so a retry would have a different ID and be stored twice";
        return Err(ValidationError::field("created_at", error_message).into());
    }
    PreparedRecord::from_valid_entry(entry, mask)
}

/// Returns a record for every entry in `body`, or an error if any entry is invalid or not authorized.
fn prepare_records(
    caller: &Caller,
    body: &[u8],
    mask: &Mask,
    floors: &Floors,
    idempotency_key: Option<&IdempotencyKey>,
) -> Result<Vec<PreparedRecord>, Problem> {
    let mut conflict_detector = ConflictDetector::default();
    let mut documents = DocumentReader::new(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
    let mut records = Vec::new();
    let mut errors = Vec::new();
    let mut omitted_error_count = 0;
    for index in 0.. {
        let document = match documents.read_document() {
            Ok(Some(document)) => document,
            Ok(None) if index == 0 => {
                errors.push(IndexedValidationError {
                    index,
                    error: ValidationError::new(
                        Reason::Empty,
                        "",
                        "is missing; send an object, an array or NDJSON",
                    ),
                });
                break;
            }
            Ok(None) => break,
            Err(error) => {
                errors.push(IndexedValidationError {
                    index,
                    error: ValidationError::new(
                        Reason::InvalidJson,
                        "",
                        format_args!("cannot be read: {error}"),
                    ),
                });
                break;
            }
        };
        if index == MAX_REQUEST_ENTRIES {
            return Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the request is over the limit of 10,000 entries; split it into smaller requests",
            ));
        }
        let draft = EntryDraft::parse_masked(document.bytes, mask);
        if let Ok(draft) = &draft
            && check_account(draft.account()).is_ok()
        {
            caller
                .require_access(Scope::Publish, draft.account())
                .map_err(|problem| problem.with_member("index", index))?;
        }
        let record = draft.and_then(|draft| {
            let account = draft.account().to_owned();
            let record = build_record(draft, index, mask, idempotency_key)?;
            record.check_floor(floors)?;
            conflict_detector.check_record(account, &record, index, &records)?;
            Ok(record)
        });
        match record {
            Ok(record) => records.push(record),
            Err(entry_errors) => {
                let entry_errors = entry_errors.into_vec();
                let listed_error_count = MAX_LISTED_ERRORS.saturating_sub(errors.len()).max(1);
                omitted_error_count += entry_errors.len().saturating_sub(listed_error_count);
                errors.extend(
                    entry_errors
                        .into_iter()
                        .take(listed_error_count)
                        .map(|error| IndexedValidationError { index, error }),
                );
            }
        }
    }
    let Some(IndexedValidationError { index, error }) = errors.first() else { return Ok(records) };
    let listed_note = if errors.len() > 1 {
        format!(", and `errors` has {} more", errors.len() - 1)
    } else {
        String::new()
    };
    let omitted_note = if omitted_error_count > 0 {
        format!("; {omitted_error_count} further errors are omitted")
    } else {
        String::new()
    };
    let detail = format!("nothing was published: at index {index}, {error}{listed_note}{omitted_note}");
    Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail).with_member("errors", errors))
}
