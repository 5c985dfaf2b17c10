//! Reads the first pages of timelines under load, and checks each against the workload.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::seq::SliceRandom;
use ulid::Ulid;
use xxhash_rust::xxh3::xxh3_64;

use crate::api::raw_http::{RawClient, RequestScript};
use crate::api::{EntryWithId, PageResponse, ServerApiClient};
use crate::schedule::{Latencies, LoadPlan, RequestSchedule};
use crate::workload::{Account, Timeline, Workload};

const PAGE_ENTRIES: usize = 25;
/// The time within which `measure_next_page` must send its request.
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// A timeline, and the IDs that its first page must contain.
struct FirstPage {
    account: Account,
    /// The `type/id` part of the URL path.
    timeline: String,
    ids_newest_first: Vec<Ulid>,
    /// The hash of the last validated response. An identical response is not parsed again, because parsing
    /// costs a significant fraction of the CPU that serving it does.
    validated_hash: AtomicU64,
}

/// The set of timeline pages that a read benchmark cycles through.
pub struct TimelinePages {
    pages: Arc<[FirstPage]>,
    /// The number of entries in each page.
    pub page_length: usize,
    /// Each run continues after the previous run's last page, so that it does not read recently cached pages.
    request_count: Cell<u64>,
}

impl TimelinePages {
    /// Selects every timeline that fills a page, or else the longest timelines, in a seeded random order.
    pub fn from_workload(workload: &Workload, entry_count: u64) -> Self {
        let mut newest_ids = HashMap::<_, Vec<Ulid>>::new();
        let related_count = workload.options.get_related_count() as usize;
        for entry_spec in (0..entry_count).rev().map(|entry_number| workload.generate_spec(entry_number)) {
            let fills_page = entry_spec.incident_entry_count >= PAGE_ENTRIES as u64;
            let incident_timeline = fills_page.then_some(Timeline::Incident(entry_spec.incident_number));
            let related_timelines =
                [Timeline::Service(entry_spec.service_number), Timeline::Team(entry_spec.team_number)];
            for timeline in related_timelines.into_iter().take(related_count).chain(incident_timeline) {
                let ids = newest_ids.entry((entry_spec.account, timeline)).or_default();
                if ids.len() < PAGE_ENTRIES {
                    ids.push(entry_spec.id);
                }
            }
        }
        let page_length = newest_ids.values().map(Vec::len).max().unwrap_or(0);
        let mut pages: Vec<_> = newest_ids
            .into_iter()
            .filter(|(_, ids)| ids.len() == page_length)
            .map(|((account, timeline), ids_newest_first)| FirstPage {
                account,
                timeline: workload.format_timeline(timeline),
                ids_newest_first,
                validated_hash: 0.into(),
            })
            .collect();
        pages.sort_by_cached_key(|page| (page.account, page.timeline.clone()));
        pages.shuffle(&mut workload.create_rng("reads"));
        Self { pages: pages.into(), page_length, request_count: Cell::new(0) }
    }

    pub fn get_page_count(&self) -> usize {
        self.pages.len()
    }

    /// Reads pages for `duration`, and fails if any page has the wrong entries.
    pub async fn measure_reads(
        &self,
        api_client: &ServerApiClient,
        schedule: RequestSchedule,
        client_count: u32,
        duration: Duration,
    ) -> Result<Latencies> {
        self.run_plan(api_client, LoadPlan::new(schedule, client_count, duration)).await
    }

    /// Reads and checks one page, and returns its latency.
    pub async fn measure_next_page(&self, api_client: &ServerApiClient) -> Result<Duration> {
        let plan =
            LoadPlan { max_requests: 1, ..LoadPlan::new(RequestSchedule::ClosedLoop, 1, START_TIMEOUT) };
        Ok(self.run_plan(api_client, plan).await?.get_quantile(1.0))
    }

    async fn run_plan(&self, api_client: &ServerApiClient, plan: LoadPlan) -> Result<Latencies> {
        ensure!(
            self.page_length > 0,
            "the workload has no timeline to read; increase --entries, or pass --skip reads"
        );
        let script = PageReadScript { pages: self.pages.clone(), start_index: self.request_count.get() };
        let latencies = api_client.create_raw_client()?.run_load(plan, script).await?;
        self.request_count.set(self.request_count.get() + latencies.request_count());
        Ok(latencies)
    }
}

/// The requests of one run, which cycle through `pages` from `start_index`.
struct PageReadScript {
    pages: Arc<[FirstPage]>,
    start_index: u64,
}

impl PageReadScript {
    fn get_page(&self, request_number: u64) -> &FirstPage {
        &self.pages[(self.start_index + request_number) as usize % self.pages.len()]
    }
}

impl RequestScript for PageReadScript {
    fn build_request(&mut self, client: &RawClient, request_number: u64) -> Vec<u8> {
        let FirstPage { account, timeline, .. } = self.get_page(request_number);
        client.format_request(
            "GET",
            &format!("accounts/{account}/timelines/{timeline}?limit={PAGE_ENTRIES}"),
            &[],
        )
    }

    fn check_response(&mut self, request_number: u64, body: &[u8]) -> Result<()> {
        let FirstPage { account, timeline, ids_newest_first, validated_hash } = self.get_page(request_number);
        let body_hash = xxh3_64(body);
        if validated_hash.swap(body_hash, Ordering::Relaxed) != body_hash {
            let page: PageResponse<EntryWithId> = serde_json::from_str(str::from_utf8(body)?)?;
            let ids = page.entries.iter().map(|entry| entry.id.parse().ok());
            let has_expected_ids = ids.eq(ids_newest_first.iter().copied().map(Some));
            ensure!(
                has_expected_ids,
                "the first page of {timeline} in {account} does not have the expected IDs {ids_newest_first:?}"
            );
        }
        Ok(())
    }
}
