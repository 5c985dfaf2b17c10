//! Reads the entries for a parsed PagerDuty request, and builds its response.

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_server::Problem;
use annal_shared::{Entry, EntryId, Order};
use annal_store::read::{PageQuery, ReadRequirement, StatsQuery};
use axum::http::HeaderValue;
use serde::Serialize;
use url::Url;
use url::form_urlencoded::byte_serialize;

use super::error::PagerDutyResult;
use super::request::PagerDutyRequest;
use crate::query::FreshnessParams;
use crate::state::Querier;

/// The response header that lists the request's parameters that had no effect.
pub(crate) const IGNORED_PARAMETERS_HEADER: &str = "annal-ignored-parameters";

/// `read_matching_entries` starts no further batch once `PAGE_TIMEOUT` has elapsed.
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// Limits the number of names in `IGNORED_PARAMETERS_HEADER`, because proxies reject responses with large headers.
const MAX_IGNORED_NAMES: usize = 16;
const MAX_IGNORED_NAME_BYTES: usize = 64;

/// An authorized query, and its position between batches.
pub(super) struct PagerDutyReader {
    querier: Arc<Querier>,
    pub query: PageQuery,
    requirement: ReadRequirement,
    base_url: Option<Url>,
    /// The URL-encoded names of the parameters that had no effect.
    ignored_parameters: Vec<String>,
}

impl PagerDutyRequest {
    /// Restricts the filter to the token, waits for `at_least`, and collects the unconsumed parameters.
    pub async fn into_reader(mut self) -> Result<PagerDutyReader, Problem> {
        let account = self.access.restrict_filter(&mut self.filter);
        let requirement = self
            .querier
            .wait_for_positions(&account, &FreshnessParams::from_params(&mut self.params)?)
            .await?;
        let escape_name = |name: &String| {
            byte_serialize(&name.as_bytes()[..name.len().min(MAX_IGNORED_NAME_BYTES)]).collect::<String>()
        };
        let ignored_includes =
            self.unknown_includes.iter().map(|value| format!("include[]={}", escape_name(value)));
        let mut ignored_parameters: Vec<_> =
            self.params.into_unused_names().iter().map(escape_name).chain(ignored_includes).collect();
        ignored_parameters.dedup();
        ignored_parameters.truncate(MAX_IGNORED_NAMES);
        let query = PageQuery {
            account,
            filter: self.filter,
            order: Order::NewestFirst,
            max_entries: 1,
            after_id: None,
            skip_count: 0,
        };
        Ok(PagerDutyReader {
            querier: self.querier,
            query,
            requirement,
            base_url: self.base_url,
            ignored_parameters,
        })
    }
}

impl PagerDutyReader {
    /// Returns up to `max_entries` entries, and the cursor of the next batch, which is `None` at the end of the
    /// list.
    pub async fn read_next_batch(
        &mut self,
        max_entries: usize,
    ) -> Result<(Vec<Arc<Entry>>, Option<EntryId>), Problem> {
        self.query.max_entries = max_entries;
        let page = self.querier.read_page(&self.query, &self.requirement).await?;
        self.query.after_id = page.next_cursor;
        self.query.skip_count -= page.skipped_count;
        Ok((
            page.entries
                .into_iter()
                .map(|serialized_entry| serialized_entry.positioned_entry.entry)
                .collect(),
            page.next_cursor,
        ))
    }

    /// Returns the first `entry_count` entries that satisfy `predicate`, or fewer at the end of the list. Offset
    /// pagination cannot return a short page, because clients add the limit to the offset.
    pub async fn read_matching_entries(
        &mut self,
        entry_count: usize,
        predicate: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<Arc<Entry>>, Problem> {
        let mut entries = Vec::new();
        let started_at = Instant::now();
        self.query.after_id = None;
        while started_at.elapsed() < PAGE_TIMEOUT {
            let (batch, next_cursor) = self.read_next_batch(entry_count - entries.len()).await?;
            entries.extend(batch.into_iter().filter(|entry| predicate(entry)));
            if entries.len() == entry_count || next_cursor.is_none() {
                return Ok(entries);
            }
        }
        Err(Problem::service_unavailable(
            "reading this page timed out after 30 seconds; specify `since` and `until`",
        ))
    }

    /// Counts all entries that match the filter, regardless of the cursor and the offset.
    pub async fn count_entries(&self) -> Result<u64, Problem> {
        let account = self.query.account.clone();
        let filter = self.query.filter.clone();
        let query = StatsQuery::new(account, filter);
        Ok(self.querier.read_stats(&query, &self.requirement).await?.total)
    }

    /// The URL of a log entry, or only its path if the base URL is unknown.
    pub fn build_entry_url(&self, id: &str) -> String {
        let path =
            format!("log_entries/{}", byte_serialize(id.as_bytes()).collect::<String>().replace('+', "%20"));
        format!("{}/{path}", self.base_url.as_ref().map_or("", Url::as_str).trim_end_matches('/'))
    }

    /// Responds with `body` as JSON, and with `IGNORED_PARAMETERS_HEADER` if any parameter was ignored.
    pub fn build_response(&self, body: &impl Serialize) -> PagerDutyResult {
        let body = serde_json::to_vec(body).expect("a response body serializes to JSON");
        let mut response = self.querier.build_json_response(&self.query.account, body)?;
        if !self.ignored_parameters.is_empty() {
            let header_value =
                HeaderValue::try_from(self.ignored_parameters.join(", ")).expect("the names are escaped");
            response.headers_mut().insert(IGNORED_PARAMETERS_HEADER, header_value);
        }
        Ok(response)
    }
}

/// Yields to the runtime if `entry` is large. Converting a large entry uses milliseconds of CPU, so a page of them
/// would otherwise block other requests.
pub(super) async fn yield_after_large_entry(entry: &annal_shared::Entry) {
    const LARGE_DETAILS_BYTES: usize = 16 * 1024;
    if entry.details.as_ref().is_some_and(|details| details.as_str().len() > LARGE_DETAILS_BYTES) {
        tokio::task::yield_now().await;
    }
}
