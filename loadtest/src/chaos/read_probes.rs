//! Publishes entries and erasures during the faults, and immediately reads each back with `at_least`.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{try_join, try_join_all};
use tokio::time::sleep;

use super::check::history::RedactedProbe;
use super::check::reads::{ReadExpectation, check_read};
use super::constants::{ENTRY_TOPIC, STEP_TIMEOUT};
use super::publish_log::Erasure;
use super::run::ChaosRun;
use super::stack::Querier;
use crate::findings::Findings;
use crate::log::LogWriter;
use crate::served::{JsonDigest, RedactionExtent};
use crate::wait::retry_until_success;
use crate::workload::{Account, RecordRoute};

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// Concurrent reads use different pooled connections, and so reach both standbys.
const CONCURRENT_STANDBY_READS: usize = 3;

/// Sends probes through one querier, so that an outage of another querier does not delay them.
struct ReadProber<'a> {
    chaos_run: &'a ChaosRun<'a>,
    querier: &'a Querier,
    concurrency: usize,
    response_count: Cell<u64>,
    findings: RefCell<Findings>,
}

impl ChaosRun<'_> {
    /// Runs a `ReadProber` on each querier until the load ends.
    pub async fn run_read_probes(&self) -> Result<()> {
        let writer = self.environment.cluster.create_writer(ENTRY_TOPIC, &[])?;
        let probe_querier = async |querier, concurrency| {
            let prober = ReadProber {
                chaos_run: self,
                querier,
                concurrency,
                response_count: Cell::new(0),
                findings: RefCell::default(),
            };
            prober.probe_until_load_ends(&writer).await
        };
        let primary_probes =
            try_join_all(self.environment.stacks.iter().map(|stack| probe_querier(&stack.querier, 1)));
        let standby_probes = probe_querier(&self.environment.standby_group.querier, CONCURRENT_STANDBY_READS);
        try_join(primary_probes, standby_probes).await.map(drop)
    }
}

impl ReadProber<'_> {
    async fn probe_until_load_ends(self, writer: &LogWriter) -> Result<()> {
        while self.chaos_run.is_load_running() {
            self.probe_entry(writer.clone_with_shared_producer()).await?;
            self.probe_latest_floor().await?;
            sleep(PROBE_INTERVAL).await;
        }
        let querier_name = &self.querier.server.name;
        let description = format!("{} reads with at_least from {querier_name}", self.response_count.get());
        self.chaos_run.report_findings(description, self.findings.into_inner());
        Ok(())
    }

    /// Publishes an entry and reads it, then redacts it and reads it again.
    async fn probe_entry(&self, mut writer: LogWriter) -> Result<()> {
        let entry_spec = self.chaos_run.create_probe_spec();
        let json = self.chaos_run.workload.generate_json(&entry_spec);
        let path = format!("accounts/{}/entries/{}", entry_spec.account, entry_spec.id);

        self.chaos_run.send_entry(&mut writer, RecordRoute::Account(entry_spec.account), &entry_spec).await?;
        let entry_position = self.chaos_run.flush_writer(&mut writer).await?.format_positions(ENTRY_TOPIC);
        let expectation = ReadExpectation::Published(JsonDigest::from_json(&json)?);
        self.send_and_check_read(&path, &[("at_least", &entry_position)], expectation).await?;

        let redaction =
            Erasure::Redaction { key: (entry_spec.account, entry_spec.id), extent: RedactionExtent::Content };
        let positions = format!("{entry_position},{}", self.chaos_run.publish_erasure(redaction).await?);
        let redacted_digest = JsonDigest::from_json_after_redaction(&json, RedactionExtent::Content)?;
        let redacted_probe =
            RedactedProbe { account: entry_spec.account, id: entry_spec.id, redacted_digest };
        let last_positions = self.chaos_run.publish_log.borrow().format_last_positions();
        self.chaos_run.redacted_probes.borrow_mut().push((redacted_probe, last_positions));
        let expectation = ReadExpectation::Redacted(redacted_digest);
        self.send_and_check_read(&path, &[("at_least", &positions)], expectation).await
    }

    async fn probe_latest_floor(&self) -> Result<()> {
        let (floor, position) = match self.chaos_run.publish_log.borrow().iter_floors().next_back() {
            Some((floor, position)) => (floor, position.to_owned()),
            None => return Ok(()),
        };
        let path = format!("accounts/{}/entries", floor.account.unwrap_or(Account(1)));
        let query = [("order", "asc"), ("limit", "5"), ("at_least", &position)];
        self.send_and_check_read(&path, &query, ReadExpectation::NoEntryBefore(floor.before_ms)).await
    }

    /// Retries each read until it gets a response, so that a querier cannot pass by refusing every read.
    async fn send_and_check_read(
        &self,
        path: &str,
        query: &[(&str, &str)],
        expectation: ReadExpectation,
    ) -> Result<()> {
        let request_label = format!("{} {path} with {query:?}", self.querier.server.name);
        let query = [query, &[("wait", "1")]].concat();
        let send_read =
            || self.chaos_run.environment.http_client.send_get(&self.querier.api_client, path, &query);
        let read_futures = (0..self.concurrency).map(async |_| {
            let response = loop {
                // Consecutive faults may leave a stack unavailable for longer than `STEP_TIMEOUT`.
                let is_last_attempt = self.chaos_run.are_faults_recovered.get();
                match retry_until_success(&request_label, STEP_TIMEOUT, send_read).await {
                    Ok(response) => break response,
                    Err(error) if is_last_attempt => return Err(error),
                    Err(_) => {}
                }
            };
            self.response_count.set(self.response_count.get() + 1);
            check_read(&request_label, expectation, &response, &mut self.findings.borrow_mut());
            Ok(())
        });
        try_join_all(read_futures).await.map(drop)
    }
}
