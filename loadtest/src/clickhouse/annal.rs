//! Measures Annal: a backlog through Kafka, compaction, and the queries over HTTP.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::de::IgnoredAny;

use super::Args;
use super::cases::{PAGE_ENTRIES, QUERIED_ACCOUNT, Query, QueryCase, TOP_ADDRESS_COUNT};
use super::results::SystemResults;
use crate::api::{EntryWithId, PageResponse, ServerApiClient};
use crate::machine::read_machine_cpu_time;
use crate::measure::{RunManifest, RunResources, wait_for_search_index};
use crate::server::SupervisedServer;
use crate::workload::Workload;

const MIB: f64 = 1024.0 * 1024.0;
/// The minimum number of timed passes over a case's queries. measure.py uses the same value.
const MIN_PASS_COUNT: usize = 3;

pub async fn measure_annal(
    args: &Args,
    resources: &RunResources,
    workload: &Workload,
    cases: &[QueryCase],
) -> Result<SystemResults> {
    let programs = &resources.programs;
    let entry_count = workload.options.entries as f64;
    let timeout = RunManifest::new(&resources.name, workload, 0).get_catch_up_timeout();
    resources.create_on_servers(args.partitions).await?;
    let (_, last_offsets) =
        resources.cluster.publish_records(&resources.name, workload.generate_backlog()).await?;
    let querier = SupervisedServer::start(programs, "annal-querier", "querier")?;
    let api_client = ServerApiClient::new(&querier, programs)?;
    querier.run_while_alive(api_client.get_status()).await?;
    let initial_size_bytes = resources.get_database_bytes().await?;
    let mut results = SystemResults::new(format!("Annal in {}", programs.executable_directory.display()));

    let initial_machine_cpu_time = read_machine_cpu_time()?;
    let started_at = Instant::now();
    let creator = SupervisedServer::start(programs, "annal-creator", "creator")?;
    let read_creator_usage = || creator.read_usage().context("the creator has exited");
    let get_micros_per_entry = |cpu_time: Duration| cpu_time.as_secs_f64() * 1e6 / entry_count;
    let measurement = async {
        api_client.wait_for_positions(&last_offsets.format_positions(&resources.name), timeout).await?;
        results.set_metric("readable_per_second", entry_count / started_at.elapsed().as_secs_f64());
        wait_for_search_index(&api_client, timeout).await?;
        results.set_metric("searchable_per_second", entry_count / started_at.elapsed().as_secs_f64());
        let machine_cpu_time = read_machine_cpu_time()? - initial_machine_cpu_time;
        results.set_metric("machine_cpu_micros", get_micros_per_entry(machine_cpu_time));
        results.set_metric("process_cpu_micros", get_micros_per_entry(read_creator_usage()?.cpu_time));

        if let Some(compaction_time) = programs.run_compact().await? {
            results.set_metric("compaction_seconds", compaction_time.as_secs_f64());
        }
        results.set_metric("peak_mib", read_creator_usage()?.peak_rss_bytes as f64 / MIB);
        let growth_bytes = resources.get_database_bytes().await? - initial_size_bytes;
        results.set_metric("disk_bytes", growth_bytes as f64 / entry_count);

        let query_client = QueryClient::new(&api_client).await;
        for case in
            cases.iter().filter(|case| case.queries.iter().all(|query| query_client.supports_query(query)))
        {
            query_client.measure_case(case, args.query_time, &mut results).await?;
        }
        let querier_usage = querier.read_usage().context("the querier has exited")?;
        results.set_metric("querier_peak_mib", querier_usage.peak_rss_bytes as f64 / MIB);
        Ok(())
    };
    creator.run_while_alive(querier.run_while_alive(measurement)).await?;
    Ok(results)
}

/// Sends queries to a querier, one at a time.
struct QueryClient<'a> {
    api_client: &'a ServerApiClient,
    /// False for version 0.1.0, which refuses `interval=all` and `top`, and searches for a field condition as text.
    has_field_queries: bool,
}

impl<'a> QueryClient<'a> {
    async fn new(api_client: &'a ServerApiClient) -> Self {
        let probe = api_client.get_json::<IgnoredAny>("accounts/absent/stats", &[("interval", "all")]).await;
        Self { api_client, has_field_queries: probe.is_ok() }
    }

    fn supports_query(&self, query: &Query) -> bool {
        self.has_field_queries
            || matches!(query, Query::CountByActor | Query::TimelinePage { .. } | Query::SearchPage { .. })
    }

    /// Adds the answers of the first pass over the queries of `case`, and the median latency of the later passes.
    async fn measure_case(
        &self,
        case: &QueryCase,
        duration: Duration,
        results: &mut SystemResults,
    ) -> Result<()> {
        let mut answers = Vec::new();
        for query in &case.queries {
            answers.push(self.run_query(query).await?.join(","));
        }
        results.answers.insert(case.name.to_owned(), answers);
        let mut samples = Vec::new();
        let started_at = Instant::now();
        while samples.len() < MIN_PASS_COUNT * case.queries.len() || started_at.elapsed() < duration {
            for query in &case.queries {
                let sent_at = Instant::now();
                self.run_query(query).await?;
                samples.push(sent_at.elapsed());
            }
        }
        samples.sort_unstable();
        results.set_metric(case.name, samples[samples.len() / 2].as_secs_f64() * 1000.0);
        Ok(())
    }

    async fn run_query(&self, query: &Query) -> Result<Vec<String>> {
        match query {
            Query::CountByActor => {
                let interval = if self.has_field_queries { "all" } else { "week" };
                self.fetch_groups(&[("interval", interval), ("group_by", "actor")]).await
            }
            Query::TopAddresses => {
                let top_count = TOP_ADDRESS_COUNT.to_string();
                self.fetch_groups(&[("interval", "all"), ("group_by", "ip"), ("top", &top_count)]).await
            }
            Query::PathCount { path, value } => {
                let parameters = [("interval", "all"), ("q", &format!("details.{path}:{value}"))];
                Ok(vec![self.api_client.get_stats(QUERIED_ACCOUNT, &parameters).await?.total.to_string()])
            }
            Query::PathPage { path, value } => {
                self.fetch_page_ids("entries", Some(&format!("details.{path}:{value}"))).await
            }
            Query::TimelinePage { reference_type, reference_id } => {
                self.fetch_page_ids(&format!("timelines/{reference_type}/{reference_id}"), None).await
            }
            Query::SearchPage { word } => self.fetch_page_ids("entries", Some(word)).await,
        }
    }

    /// Returns `value count` for each group, sorted by value.
    async fn fetch_groups(&self, parameters: &[(&str, &str)]) -> Result<Vec<String>> {
        let counts_by_value = self.api_client.get_stats(QUERIED_ACCOUNT, parameters).await?.sum_groups();
        Ok(counts_by_value.iter().map(|(value, count)| format!("{value} {count}")).collect())
    }

    /// Follows cursors until it has `PAGE_ENTRIES` IDs or the list ends, because a page can be short.
    async fn fetch_page_ids(&self, route: &str, search_text: Option<&str>) -> Result<Vec<String>> {
        let path = format!("accounts/{QUERIED_ACCOUNT}/{route}");
        let mut ids = Vec::new();
        let mut cursor: Option<String> = None;
        loop {
            let limit = (PAGE_ENTRIES - ids.len()).to_string();
            let parameters =
                [("limit", Some(limit.as_str())), ("q", search_text), ("cursor", cursor.as_deref())];
            let parameters: Vec<_> =
                parameters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
            let page: PageResponse<EntryWithId> = self.api_client.get_json(&path, &parameters).await?;
            ids.extend(page.entries.into_iter().map(|entry| entry.id));
            cursor = page.next_cursor;
            if cursor.is_none() || ids.len() >= PAGE_ENTRIES {
                return Ok(ids);
            }
        }
    }
}
