//! Lists earlier probes again during the faults, after merges and moves have replaced their segments.

use std::time::Duration;

use annal_client::Time;
use anyhow::Result;
use futures_util::future::try_join_all;
use rand::seq::IteratorRandom;
use rand::{Rng, RngExt};
use tokio::time::sleep;

use super::check::history::{RedactedProbe, check_history_page};
use super::object_store::is_object_store_failure;
use super::plan::FAULT_KIND_COUNT;
use super::run::ChaosRun;
use super::stack::Querier;
use crate::findings::{Finding, Findings};

const PROBE_INTERVAL: Duration = Duration::from_millis(100);

impl ChaosRun<'_> {
    /// Reads random pages from each querier until the load ends.
    pub async fn run_history_probes(&self) -> Result<()> {
        let queriers = self.environment.get_queriers();
        let page_counts = try_join_all(queriers.map(|querier| self.probe_history(querier))).await?;
        if self.args.fault_count >= FAULT_KIND_COUNT && page_counts.iter().sum::<u64>() == 0 {
            let detail = "the queriers served 0 pages of old entries, expected more than 0";
            self.findings.borrow_mut().add_finding(Finding::Difference, detail);
        }
        Ok(())
    }

    /// Returns the number of pages that it checked.
    async fn probe_history(&self, querier: &Querier) -> Result<u64> {
        let querier_name = &querier.server.name;
        let mut rng = self.workload.create_rng(&format!("history {querier_name}"));
        let mut findings = Findings::default();
        let mut page_count = 0;
        let mut store_failure_count = 0;
        while self.is_load_running() {
            sleep(PROBE_INTERVAL).await;
            let Some((expected_probes, positions)) = self.choose_probes(&mut rng) else { continue };
            let first_probe = expected_probes[0];
            let since = Time::from_millis(first_probe.id.timestamp_ms() as i64).to_string();
            let path = format!("accounts/{}/entries", first_probe.account);
            let query = [
                ("order", "asc"),
                ("since", &since),
                ("limit", "100"),
                ("at_least", &positions),
                ("wait", "1"),
            ];
            let request_label = format!("{querier_name} {path} with {query:?}");
            match self.environment.http_client.send_get(&querier.api_client, &path, &query).await {
                Ok(response) if response.status.is_success() => {
                    page_count += 1;
                    let page = serde_json::from_str(&response.body)?;
                    check_history_page(&request_label, &expected_probes, &page, &mut findings);
                }
                Ok(response) => findings.add_finding(
                    Finding::Difference,
                    format_args!("{request_label} returned {}: {}", response.status, response.body),
                ),
                // A read may fail during a fault.
                Err(error) => store_failure_count += u64::from(is_object_store_failure(&error)),
            }
        }
        let description = format!(
            "{page_count} pages of old entries from {querier_name}, and {store_failure_count} object store errors"
        );
        self.report_findings(description, findings);
        Ok(page_count)
    }

    /// Returns a random probe, then probes of its account with higher IDs, and an `at_least` value that covers them.
    /// The value is random too, because a stack that lags would refuse every read with the latest one.
    fn choose_probes(&self, rng: &mut impl Rng) -> Option<(Vec<RedactedProbe>, String)> {
        let all_probes = self.redacted_probes.borrow();
        let last_index = (0..all_probes.len()).choose(rng)?;
        let (first_probe, _) = all_probes[rng.random_range(0..=last_index)];
        let covered_probes = all_probes[..=last_index].iter().map(|(probe, _)| *probe);
        let later_probes =
            covered_probes.filter(|probe| probe.account == first_probe.account && probe.id > first_probe.id);
        let expected_probes = std::iter::once(first_probe).chain(later_probes).collect();
        Some((expected_probes, all_probes[last_index].1.clone()))
    }
}
