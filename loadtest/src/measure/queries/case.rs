//! A benchmark case: one read, and the response that the workload predicts for it.

use std::time::{Duration, Instant};

use annal_client::{Stats, Timelines};
use anyhow::{Result, ensure};
use serde_json::Value;
use ulid::Ulid;

use super::account_entries::AccountEntries;
use crate::api::{EntryWithId, PageResponse, ServerApiClient};
use crate::workload::EntrySpec;

pub const PAGE_ENTRIES: usize = 25;
/// Pagination stops after this duration, which is then the latency of a read whose pages stay empty.
const MAX_PAGINATION_DURATION: Duration = Duration::from_secs(10);

/// The counts of one stats bucket.
#[derive(Debug, PartialEq, Eq)]
pub struct BucketCounts {
    pub start_ms: i64,
    pub entry_count: u64,
    /// Sorted in ascending order.
    pub group_counts: Vec<u64>,
}

/// The expected response to a case, by kind of route.
pub enum ExpectedResponse {
    /// The IDs that pagination returns, until `max_entries` entries or the end of the list.
    Entries {
        max_entries: usize,
        ids: Vec<Ulid>,
    },
    Stats(Vec<BucketCounts>),
    /// The IDs of each timeline that a POST of `body` returns.
    Timelines {
        body: Value,
        ids: Vec<Vec<Ulid>>,
    },
}

/// A named request with its expected response.
pub struct QueryCase {
    pub name: String,
    pub path: String,
    pub query: Vec<(&'static str, String)>,
    pub expected: ExpectedResponse,
}

impl QueryCase {
    /// Creates a case for the first page of the entry list. `predicate` must select the same entries as
    /// `query`.
    pub fn for_entry_list(
        account_entries: &AccountEntries,
        name: &str,
        query: Vec<(&'static str, String)>,
        predicate: impl Fn(&EntrySpec) -> bool,
    ) -> Self {
        let matching_specs =
            account_entries.specs_newest_first.iter().filter(|entry_spec| predicate(entry_spec));
        let ids: Vec<_> = matching_specs.take(PAGE_ENTRIES).map(|entry_spec| entry_spec.id).collect();
        Self {
            name: format!("{}: {name} ({} found)", account_entries.size_label, ids.len()),
            path: account_entries.build_path("entries"),
            query,
            expected: ExpectedResponse::Entries { max_entries: PAGE_ENTRIES, ids },
        }
    }

    /// Sends the request, and fails if the response differs from `expected`.
    pub async fn send_and_check_request(&self, api_client: &ServerApiClient) -> Result<()> {
        let query: Vec<_> = self.query.iter().map(|(name, value)| (*name, value.as_str())).collect();
        match &self.expected {
            ExpectedResponse::Entries { max_entries, ids } => {
                self.read_and_check_pages(api_client, &query, *max_entries, ids).await
            }
            ExpectedResponse::Stats(expected_buckets) => {
                let stats: Stats = api_client.get_json(&self.path, &query).await?;
                let expected_total: u64 = expected_buckets.iter().map(|bucket| bucket.entry_count).sum();
                ensure!(
                    stats.total == expected_total,
                    "the total is {}, expected {expected_total}",
                    stats.total
                );
                let served_buckets: Vec<_> = stats
                    .buckets
                    .into_iter()
                    .map(|bucket| {
                        let mut group_counts: Vec<_> =
                            bucket.groups.unwrap_or_default().into_values().collect();
                        group_counts.sort_unstable();
                        BucketCounts {
                            start_ms: bucket.start.millis(),
                            entry_count: bucket.count,
                            group_counts,
                        }
                    })
                    .collect();
                ensure!(
                    served_buckets == *expected_buckets,
                    "a bucket or a group has the wrong count: found {served_buckets:?}, expected {expected_buckets:?}"
                );
                Ok(())
            }
            ExpectedResponse::Timelines { body, ids } => {
                let Timelines::<EntryWithId> { timelines } = api_client.post_json(&self.path, body).await?;
                ensure!(
                    timelines.len() == ids.len(),
                    "found {} timelines, expected {}",
                    timelines.len(),
                    ids.len()
                );
                timelines.iter().zip(ids).try_for_each(|(timeline, ids)| check_ids(&timeline.entries, ids))
            }
        }
    }

    /// Follows cursors until `max_entry_count` entries or the end of the list, and compares the IDs with
    /// `expected_ids`. After `MAX_PAGINATION_DURATION`, only the entries received so far are compared.
    async fn read_and_check_pages(
        &self,
        api_client: &ServerApiClient,
        query: &[(&str, &str)],
        max_entry_count: usize,
        expected_ids: &[Ulid],
    ) -> Result<()> {
        let started_at = Instant::now();
        let mut entries = Vec::new();
        let mut cursor: Option<String> = None;
        while started_at.elapsed() < MAX_PAGINATION_DURATION {
            let remaining_count = (max_entry_count - entries.len()).to_string();
            let mut query = query.to_vec();
            if let Some(cursor) = &cursor {
                query.retain(|(name, _)| *name != "cursor");
                query.push(("cursor", cursor));
            }
            query.push(("limit", &remaining_count));
            let page: PageResponse<EntryWithId> = api_client.get_json(&self.path, &query).await?;
            entries.extend(page.entries);
            if entries.len() >= max_entry_count || page.next_cursor.is_none() || page.caught_up {
                return check_ids(&entries, expected_ids);
            }
            cursor = page.next_cursor;
        }
        check_ids(&entries, &expected_ids[..entries.len().min(expected_ids.len())])
    }
}

fn check_ids(entries: &[EntryWithId], expected_ids: &[Ulid]) -> Result<()> {
    ensure!(
        entries.len() == expected_ids.len(),
        "found {} entries, expected {}",
        entries.len(),
        expected_ids.len()
    );
    for (entry, expected_id) in entries.iter().zip(expected_ids) {
        ensure!(entry.id.parse() == Ok(*expected_id), "found the ID {}, expected {expected_id}", entry.id);
    }
    Ok(())
}
