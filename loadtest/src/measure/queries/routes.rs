//! Builds cases for deep pages, stats, multi-timeline requests and the feed.

use std::collections::BTreeMap;

use annal_client::Time;
use anyhow::{Context, Result};
use serde::de::IgnoredAny;
use serde_json::json;

use super::account_entries::AccountEntries;
use super::case::{BucketCounts, ExpectedResponse, PAGE_ENTRIES, QueryCase};
use crate::api::{PageResponse, ServerApiClient};
use crate::workload::{EntrySpec, Workload};

const DEEP_PAGE_NUMBER: usize = 10_000;
/// The highest `limit` of the requests that skip to `DEEP_PAGE_NUMBER`.
const MAX_PAGE_LIMIT: usize = 1000;
const HOUR_MS: u64 = 60 * 60 * 1000;
/// The maximum number of timelines in a multi-timeline request.
const TIMELINE_COUNT: usize = 100;
const ENTRIES_PER_TIMELINE: usize = 5;
/// The maximum number of entries that a feed case reads.
const FEED_ENTRIES: usize = 100;

/// The query parameters of a stats case.
type Parameters = &'static [(&'static str, &'static str)];
/// Selects the entries that a case's request must match.
type Predicate = fn(&EntrySpec) -> bool;
/// Returns a key that identifies the entry's stats group, or `None` if it is in no group.
type GroupKeyFunction = fn(&EntrySpec) -> Option<(&'static str, Option<u64>)>;

/// Returns cases for the first page, and for page `DEEP_PAGE_NUMBER` or else the last page.
pub async fn build_depth_cases(
    api_client: &ServerApiClient,
    account_entries: &AccountEntries,
) -> Result<Vec<QueryCase>> {
    let page_number = account_entries.specs_newest_first.len().div_ceil(PAGE_ENTRIES).min(DEEP_PAGE_NUMBER);
    let mut entries_to_skip = (page_number - 1) * PAGE_ENTRIES;
    let first_id_on_page = account_entries.specs_newest_first[entries_to_skip].id;
    let mut cursor_query = Vec::<(_, String)>::new();
    while entries_to_skip > 0 {
        let page_limit = entries_to_skip.min(MAX_PAGE_LIMIT).to_string();
        let mut query: Vec<_> = cursor_query.iter().map(|(name, value)| (*name, value.as_str())).collect();
        query.push(("limit", page_limit.as_str()));
        let page: PageResponse<IgnoredAny> =
            api_client.get_json(&account_entries.build_path("entries"), &query).await?;
        entries_to_skip = entries_to_skip.saturating_sub(page.entries.len());
        let cursor = page
            .next_cursor
            .with_context(|| format!("the largest account's list ends before page {page_number}"))?;
        cursor_query = vec![("cursor", cursor)];
    }
    Ok(vec![
        QueryCase::for_entry_list(account_entries, "page 1", Vec::new(), |_| true),
        QueryCase::for_entry_list(
            account_entries,
            &format!("page {page_number}"),
            cursor_query,
            |entry_spec| entry_spec.id <= first_id_on_page,
        ),
    ])
}

/// Returns cases for hourly stats over the 24 hours that end with the account's newest entry.
pub fn build_stats_cases(account_entries: &AccountEntries) -> Vec<QueryCase> {
    let until_ms = account_entries.specs_newest_first[0].id.timestamp_ms() + 1;
    let since_ms = until_ms - 24 * HOUR_MS;
    let cases: [(Parameters, Predicate, GroupKeyFunction); 7] = [
        (&[], |_| true, |_| None),
        (&[("group_by", "type")], |_| true, |entry_spec| Some((entry_spec.get_type(), None))),
        (&[("group_by", "actor")], |_| true, |entry_spec| Some(("", entry_spec.get_user_number()))),
        (&[("group_by", "outcome")], |_| true, |entry_spec| Some((entry_spec.get_outcome()?, None))),
        (&[("type", "trigger")], |entry_spec| entry_spec.get_type() == "trigger", |_| None),
        (&[("actor", "bot:janitor")], EntrySpec::is_rare, |_| None),
        (
            &[("related", "service:service-1"), ("group_by", "type")],
            |entry_spec| entry_spec.service_number == 1,
            |entry_spec| Some((entry_spec.get_type(), None)),
        ),
    ];
    let build_case = |(parameters, predicate, get_group_key): (Parameters, Predicate, GroupKeyFunction)| {
        let mut counts_by_hour = BTreeMap::<u64, (u64, BTreeMap<_, u64>)>::new();
        for entry_spec in account_entries
            .specs_newest_first
            .iter()
            .filter(|entry_spec| entry_spec.id.timestamp_ms() >= since_ms && predicate(entry_spec))
        {
            let (entry_count, counts_by_group) =
                counts_by_hour.entry(entry_spec.id.timestamp_ms() / HOUR_MS).or_default();
            *entry_count += 1;
            if let Some(group) = get_group_key(entry_spec) {
                *counts_by_group.entry(group).or_default() += 1;
            }
        }
        let buckets = counts_by_hour.into_iter().map(|(hour, (entry_count, counts_by_group))| {
            let mut group_counts: Vec<_> = counts_by_group.into_values().collect();
            group_counts.sort_unstable();
            BucketCounts { start_ms: (hour * HOUR_MS) as i64, entry_count, group_counts }
        });
        let format_time = |time_ms| Time::from_millis(time_ms as i64).to_string();
        let mut query = vec![
            ("interval", "hour".to_owned()),
            ("since", format_time(since_ms)),
            ("until", format_time(until_ms)),
        ];
        query.extend(parameters.iter().map(|(name, value)| (*name, (*value).to_owned())));
        let name_suffix: String =
            parameters.iter().map(|(name, value)| format!(", {name}={value}")).collect();
        let name = format!("{}: hourly counts for one day{name_suffix}", account_entries.size_label);
        QueryCase {
            name,
            path: account_entries.build_path("stats"),
            query,
            expected: ExpectedResponse::Stats(buckets.collect()),
        }
    };
    cases.into_iter().map(build_case).collect()
}

/// Returns one case that requests the newest entries of the newest incidents.
pub fn build_multi_timeline_cases(account_entries: &AccountEntries) -> Vec<QueryCase> {
    let mut incidents = BTreeMap::<_, Vec<_>>::new();
    for entry_spec in &account_entries.specs_newest_first {
        if incidents.len() < TIMELINE_COUNT || incidents.contains_key(&entry_spec.incident_number) {
            let ids = incidents.entry(entry_spec.incident_number).or_default();
            if ids.len() < ENTRIES_PER_TIMELINE {
                ids.push(entry_spec.id);
            }
        }
    }
    let references: Vec<_> = incidents.keys().map(|incident| format!("incident:INC-{incident}")).collect();
    vec![QueryCase {
        name: format!(
            "{}: {ENTRIES_PER_TIMELINE} entries each of {} timelines",
            account_entries.size_label,
            references.len()
        ),
        path: account_entries.build_path("timelines"),
        query: Vec::new(),
        expected: ExpectedResponse::Timelines {
            body: json!({"refs": references, "limit": ENTRIES_PER_TIMELINE}),
            ids: incidents.into_values().collect(),
        },
    }]
}

/// Returns cases for the feed. An account's entries share a partition, so the feed is in publishing order.
pub fn build_feed_cases(
    account_entries: &AccountEntries,
    workload: &Workload,
    published_count: u64,
) -> Vec<QueryCase> {
    let build_case = |parameter, value: &str, predicate: Predicate| {
        let matching_specs = workload
            .generate_in_log_order(published_count)
            .filter(|entry_spec| entry_spec.account == account_entries.account && predicate(entry_spec));
        let ids: Vec<_> = matching_specs.take(FEED_ENTRIES).map(|entry_spec| entry_spec.id).collect();
        QueryCase {
            name: format!("{}: {parameter}={value} ({} found)", account_entries.size_label, ids.len()),
            path: account_entries.build_path("feed"),
            query: vec![(parameter, value.to_owned())],
            expected: ExpectedResponse::Entries { max_entries: FEED_ENTRIES, ids },
        }
    };
    vec![
        build_case("wait", "0", |_| true),
        build_case("type", "trigger", |entry_spec| entry_spec.get_type() == "trigger"),
        build_case("cursor", "now", |_| false),
    ]
}
