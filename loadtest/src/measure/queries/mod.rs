//! Measures the latency of every kind of read on the largest account and a tiny one, and checks each response.

mod account_entries;
mod benchmark;
mod case;
mod export;
mod filters;
mod load_generator;
mod overload;
mod routes;
mod searches;
mod timing;

use std::time::{Duration, Instant};

use annal_client::State;
use anyhow::{Context, Result};

use crate::api::ServerApiClient;
use crate::findings::Findings;
use crate::report::print_report_line;
use crate::wait::retry_until_success;
use account_entries::AccountEntries;
pub use benchmark::QueryBenchmark;

const FILTER_P99_TARGET: Duration = Duration::from_millis(50);
const SEARCH_P99_TARGET: Duration = Duration::from_millis(200);
const STATS_P99_TARGET: Duration = Duration::from_millis(500);

impl QueryBenchmark<'_> {
    /// Runs every measurement. The stack's search index must have caught up.
    pub async fn measure_all_queries(mut self) -> Result<Findings> {
        self.manifest.ensure_supports_queries()?;
        let started_at = Instant::now();
        let accounts = self.select_accounts()?;
        let [largest_account, _] = &accounts;
        let size_descriptions = accounts.each_ref().map(|account_entries| {
            format!("{} has {}", account_entries.size_label, account_entries.specs_newest_first.len())
        });
        print_report_line(
            "queries",
            format!("of {} entries, {}", self.manifest.published_count, size_descriptions.join(" and ")),
        );

        let search_cases = accounts
            .iter()
            .flat_map(|account_entries| searches::build_search_cases(account_entries, &self.workload))
            .collect();
        let feed_cases = accounts
            .iter()
            .flat_map(|account_entries| {
                routes::build_feed_cases(account_entries, &self.workload, self.manifest.published_count)
            })
            .collect();
        let build_account_cases = |build_cases: fn(&AccountEntries) -> Vec<case::QueryCase>| {
            accounts.iter().flat_map(build_cases).collect()
        };
        // Each tuple is a report label, its cases, a multiplier of `base_duration`, and a p99 target.
        for (label, cases, duration_factor, p99_target) in [
            (
                "filters",
                build_account_cases(filters::build_single_filter_cases),
                0.6,
                Some(FILTER_P99_TARGET),
            ),
            ("pairs", build_account_cases(filters::build_filter_pair_cases), 1.6, Some(FILTER_P99_TARGET)),
            (
                "depth",
                routes::build_depth_cases(self.api_client, largest_account).await?,
                0.1,
                Some(FILTER_P99_TARGET),
            ),
            ("search", search_cases, 1.2, Some(SEARCH_P99_TARGET)),
            ("stats", build_account_cases(routes::build_stats_cases), 0.6, Some(STATS_P99_TARGET)),
            ("many", build_account_cases(routes::build_multi_timeline_cases), 0.1, None),
            ("feed", feed_cases, 0.2, None),
        ] {
            self.measure_cases(label, cases, self.base_duration.mul_f64(duration_factor), p99_target).await;
        }
        self.measure_export(largest_account).await?;
        self.measure_overload().await?;
        // `answers` is a public label of the report. Its line counts the incorrect responses.
        print_report_line(
            "answers",
            format!("{}, in {:.0} s", self.findings, started_at.elapsed().as_secs_f64()),
        );
        Ok(self.findings)
    }

    /// Returns the non-empty accounts of the lowest and the highest rank: the largest one and a tiny one.
    fn select_accounts(&self) -> Result<[AccountEntries; 2]> {
        let list_accounts = || self.generate_specs().map(|entry_spec| entry_spec.account);
        let [largest_account, tiny_account] =
            [("largest", list_accounts().min()), ("tiny", list_accounts().max())].map(
                |(size_label, account)| {
                    let account = account.context("the stack has no entries")?;
                    let specs_newest_first =
                        self.generate_specs().filter(|entry_spec| entry_spec.account == account).collect();
                    anyhow::Ok(AccountEntries { size_label, account, specs_newest_first })
                },
            );
        Ok([largest_account?, tiny_account?])
    }
}

/// Waits until the stack serves entries and `search_lag_seconds` is 0. It does not wait for the state `running`,
/// which is not needed for a search.
pub async fn wait_for_search_index(api_client: &ServerApiClient, timeout: Duration) -> Result<()> {
    let check_search_lag = async || {
        let status = api_client.get_status().await?;
        if matches!(status.state, State::CatchingUp | State::Running) && status.search_lag_seconds == 0.0 {
            return Ok(());
        }
        // Polling without a delay would slow the indexing that is being measured.
        tokio::time::sleep(Duration::from_millis(100)).await;
        anyhow::bail!(
            "state is {} and search_lag_seconds is {}, expected catching_up or running, and 0",
            status.state,
            status.search_lag_seconds
        )
    };
    retry_until_success("the search index", timeout, check_search_lag).await
}
