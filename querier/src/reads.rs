//! Runs store reads under admission control and a timeout, and converts their results to responses.

use std::time::Duration;

use annal_server::Problem;
use annal_shared::EntryFilter;
use annal_store::StoreError;
use annal_store::objects::ObjectError;
use annal_store::read::{self, EntryPage, PageQuery, ReadRequirement, SerializedEntry};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use tracing::Instrument;

use crate::limits::RequestClass;
use crate::state::Querier;

/// The timeout for all statements of one read together.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

impl RequestClass {
    /// Classifies a filter with a `search_query` as heavy, and any other filter as light.
    pub fn from_filter(filter: &EntryFilter) -> Self {
        if filter.search_query.is_some() { Self::Heavy } else { Self::Light }
    }
}

impl Querier {
    /// Reserves a slot in the read queue, waits for a query permit, and runs `read_future`.
    pub(crate) async fn admit_and_run_read<T>(
        &self,
        account: &str,
        class: RequestClass,
        read_future: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Problem> {
        let _queue_permit = self.limits.admit_request(account, class)?;
        self.run_read_with_permit(account, class, read_future).await
    }

    /// Waits for a query permit, and runs `read_future`. Feeds and exports call it directly, because their own
    /// quotas bound the queue.
    pub(crate) async fn run_read_with_permit<T>(
        &self,
        account: &str,
        class: RequestClass,
        read_future: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Problem> {
        let _query_permit = self.limits.acquire_query_permit(account, class).await?;
        let read_future = read_future.instrument(tracing::trace_span!(target: "otel", "query"));
        tokio::time::timeout(READ_TIMEOUT, read_future)
            .await
            .unwrap_or(Err(StoreError::TimedOut))
            .map_err(convert_store_error)
    }

    /// Runs a read that belongs to no account, such as a probe.
    pub(crate) async fn run_internal_read<T>(
        &self,
        read_future: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let _permit = self.limits.acquire_connection_permit().await;
        tokio::time::timeout(READ_TIMEOUT, read_future).await.unwrap_or(Err(StoreError::TimedOut))
    }

    /// Reads one page, which may have fewer than `query.max_entries` entries.
    pub(crate) async fn read_page(
        &self,
        query: &PageQuery,
        requirement: &ReadRequirement,
    ) -> Result<EntryPage, Problem> {
        let class =
            if query.skip_count > 0 { RequestClass::Heavy } else { RequestClass::from_filter(&query.filter) };
        let start_read = || {
            annal_store::with_pooled_connection!(self.pool, |connection| read::read_page(
                connection,
                query,
                Some(requirement)
            )
            .await)
        };
        // The future is large. Unboxed, every calling future would copy it, although a queued read does not
        // need it yet.
        self.admit_and_run_read(&query.account, class, async { Box::pin(start_read()).await }).await
    }

    /// Responds with `{"entries":[…]` followed by `json_suffix`, which must close the object.
    pub(crate) fn build_entries_response(
        &self,
        account: &str,
        entries: &[SerializedEntry],
        json_suffix: &str,
    ) -> Result<Response, Problem> {
        let mut body = br#"{"entries":"#.to_vec();
        SerializedEntry::write_array(entries, &mut body);
        body.extend_from_slice(json_suffix.as_bytes());
        self.build_json_response(account, body)
    }

    /// Responds with `body`, which counts against the quota of unsent bytes of `account`.
    pub(crate) fn build_json_response(&self, account: &str, body: Vec<u8>) -> Result<Response, Problem> {
        Ok(([(CONTENT_TYPE, "application/json")], self.limits.track_response_body(account, body)?)
            .into_response())
    }
}

/// Logs `error` for the operator, and returns a problem that indicates only whether the client should retry.
pub(crate) fn convert_store_error(error: StoreError) -> Problem {
    if let StoreError::NotServing = error {
        return Problem::service_unavailable(error.to_string());
    }
    if let StoreError::Object(error) = error {
        return convert_object_error(&error);
    }
    tracing::warn!(%error, "cannot read from the database");
    match error {
        // The detail is omitted, because it may name an entry that the token cannot read.
        StoreError::TreeMismatch(mismatch) => Problem::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            format!(
                "this stack's stored entries do not match their tree in {}:{}, so it signs nothing for this account; \
                 try another region",
                mismatch.topic, mismatch.partition
            ),
        ),
        StoreError::Corrupt(_) => Problem::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "this stack's data is corrupt; try another region",
        ),
        _ => Problem::service_unavailable(
            "this stack's database is unavailable; try again, or try another region",
        ),
    }
}

/// Logs `error`, and returns a problem that names the object, but not the object store's URL.
fn convert_object_error(error: &ObjectError) -> Problem {
    tracing::warn!(%error, "cannot read from the object store");
    match error {
        ObjectError::Damaged { .. } => {
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}; try another region"))
        }
        // After a restore, an object is missing until the creator has adopted its successor.
        ObjectError::Missing { .. } => {
            Problem::service_unavailable(format!("{error}; try again, or try another region"))
        }
        ObjectError::NotConfigured => Problem::service_unavailable(
            "some entries are in an object store, but this querier has no ANNAL_OBJECT_STORE_URL; try another region",
        ),
        _ => Problem::service_unavailable(
            "this stack's object store is unavailable; try again, or try another region",
        ),
    }
}
