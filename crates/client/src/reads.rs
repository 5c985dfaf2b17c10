//! The calls that read lists, timelines, statistics, rejects and a stack's status.
//!
//! Each method is named after its result. These are public names, which the manual shows.

use std::time::{Duration, Instant};

use annal_shared::limits::MAX_PAGE_ROWS;
use annal_shared::responses::TimelinesRequest;
use async_stream::try_stream;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};

use crate::attempt::read_json_if_found;
use crate::query::Request;
use crate::{
    Answer, Client, Entries, EntryId, PositionSpec, Query, ReferenceKey, Reject, Rejects, Result, Served,
    Stats, Status, Timelines,
};

/// The field by which the count of each statistics bucket is broken down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum GroupBy {
    Type,
    Actor,
    Outcome,
}

impl Client {
    /// Reads the first `entry_count` entries of a list, or all if it has fewer. This method continues after short
    /// pages, within a single deadline.
    pub async fn first(&self, query: &Query, entry_count: usize) -> Result<Answer<Entries<Served>>> {
        let started_at = Instant::now();
        let build_page_query =
            |remaining_count: usize| query.clone().page_size(remaining_count.min(MAX_PAGE_ROWS));
        let mut combined_page = self.page(&build_page_query(entry_count), None).await?;
        while combined_page.entries.len() < entry_count && combined_page.next_cursor.is_some() {
            let client = self.with_deadline(self.deadline.saturating_sub(started_at.elapsed()));
            let page = client
                .page(
                    &build_page_query(entry_count - combined_page.entries.len()),
                    combined_page.next_cursor.as_deref(),
                )
                .await?;
            combined_page.lag = combined_page.lag.max(page.lag);
            combined_page.value.entries.extend(page.value.entries);
            combined_page.value.next_cursor = page.value.next_cursor;
        }
        Ok(combined_page)
    }

    /// Reads one page of a list. The page may be short or empty: the list has ended only if `next_cursor` is `None`.
    pub async fn page(&self, query: &Query, cursor: Option<&str>) -> Result<Answer<Entries<Served>>> {
        self.fetch_json(
            &query
                .build_request("entries")
                .with_parameter("order", query.order)
                .with_parameter("limit", query.page_size)
                .with_parameter("cursor", cursor),
        )
        .await
    }

    /// Returns a stream that fetches each page of a list on demand. The stream ends after an error.
    pub fn pages(&self, query: &Query) -> BoxStream<'static, Result<Answer<Entries<Served>>>> {
        let client = self.clone();
        let query = query.clone().page_size(query.page_size.unwrap_or(MAX_PAGE_ROWS));
        let pages = try_stream! {
            let mut cursor = None;
            loop {
                let page = client.page(&query, cursor.as_deref()).await?;
                cursor = page.next_cursor.clone();
                yield page;
                if cursor.is_none() {
                    break;
                }
            }
        };
        pages.boxed()
    }

    /// Returns a stream of the individual entries of [`Self::pages`].
    pub fn entries(&self, query: &Query) -> BoxStream<'static, Result<Served>> {
        self.pages(query)
            .map_ok(|page| futures_util::stream::iter(page.value.entries).map(Ok))
            .try_flatten()
            .boxed()
    }

    /// Reads one entry. The response's `value` is `None` if `account` has no entry with `id`.
    pub async fn entry(&self, account: &str, id: EntryId) -> Result<Answer<Option<Served>>> {
        let request = Request::new(&["accounts", account, "entries", &id.to_string()]);
        self.send_with_failover(&request, read_json_if_found, |_| true).await
    }

    /// Reads the newest `entries_per_timeline` entries, at most 100, of each of at most 100 timelines.
    pub async fn timelines(
        &self,
        query: &Query,
        references: impl IntoIterator<Item = ReferenceKey>,
        entries_per_timeline: usize,
    ) -> Result<Answer<Timelines<Served>>> {
        let body = Some(serde_json::json!(TimelinesRequest {
            refs: references.into_iter().collect(),
            limit: Some(entries_per_timeline),
        }));
        self.fetch_json(&Request {
            body,
            ..query.build_request("timelines").with_parameter("order", query.order)
        })
        .await
    }

    /// Counts entries in buckets of `interval`, which is truncated to whole seconds.
    pub async fn stats(
        &self,
        query: &Query,
        interval: Duration,
        group_by: Option<GroupBy>,
    ) -> Result<Answer<Stats>> {
        let interval = format!("{}s", interval.as_secs());
        self.fetch_json(
            &query
                .build_request("stats")
                .with_parameter("interval", Some(interval))
                .with_parameter("group_by", group_by),
        )
        .await
    }

    /// Reads one page of the rejects of `account`, or of all accounts if it is `*`. Requires the scope `admin`.
    pub async fn rejects(
        &self,
        account: &str,
        page_size: usize,
        cursor: Option<&str>,
    ) -> Result<Answer<Rejects>> {
        let request = Request::new(&["accounts", account, "rejects"]);
        self.fetch_json(&request.with_parameter("limit", Some(page_size)).with_parameter("cursor", cursor))
            .await
    }

    /// Reads the reject at `position`, if there is one. Requires the scope `admin`.
    pub async fn reject(&self, account: &str, position: &PositionSpec) -> Result<Answer<Option<Reject>>> {
        let request = Request::new(&["accounts", account, "rejects", &position.to_string()]);
        self.send_with_failover(&request, read_json_if_found, |_| true).await
    }

    /// Reads the status of the stack that responds. Requires the scope `admin`.
    pub async fn status(&self) -> Result<Answer<Status>> {
        self.fetch_json(&Request::new(&["status"])).await
    }
}
