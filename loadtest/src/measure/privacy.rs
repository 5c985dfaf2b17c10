//! Measures the cost of the access log, and the erasure of a value.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::benchmark::Benchmark;
use super::pages::TimelinePages;
use crate::api::ServerApiClient;
use crate::programs::{Programs, capture_stdout};
use crate::report::print_report_line;
use crate::schedule::RequestSchedule;
use crate::served::EntrySummary;
use crate::server::SupervisedServer;
use crate::wait::retry_until_success;
use crate::workload::Account;

const WAIT_TIMEOUT: Duration = Duration::from_secs(300);
/// The queriers with and without an access log alternate, so that a drift in the machine's speed favours neither.
const ACCESS_LOG_ROUND_COUNT: usize = 40;
const ACCESS_LOG_ROUND_DURATION: Duration = Duration::from_millis(200);
/// The duration of round 0, which only fills the caches.
const WARM_UP_DURATION: Duration = Duration::from_secs(3);

impl Benchmark<'_> {
    /// Compares the page rates of a querier that has an access log and of one that has none.
    pub async fn measure_access_log(&self) -> Result<()> {
        let secret_path = self.resources.programs.directory.join("access-log.secret");
        std::fs::write(&secret_path, format!("{:032x}", rand::random::<u128>()))?;
        let programs =
            self.resources.programs.with_setting("ANNAL_ACCESS_LOG_SECRET_FILE", secret_path.display());
        let (_gateway, gateway_client) = start_server(&programs, "annal-gateway", "access-gateway").await?;
        let programs = programs
            .with_setting("ANNAL_ACCESS_LOG_URL", format!("http://{}", gateway_client.get_address()?));
        let (_logging_querier, logging_client) =
            start_server(&programs, "annal-querier", "logging-querier").await?;
        // Both queriers start with empty caches.
        let (_plain_querier, plain_client) =
            start_server(&self.resources.programs, "annal-querier", "plain-querier").await?;
        let pages = TimelinePages::from_workload(&self.workload, self.args.workload_options.entries);
        let api_clients = [&plain_client, &logging_client];
        let mut page_rates = [0.0; 2];
        for round_index in 0..=ACCESS_LOG_ROUND_COUNT {
            let duration = if round_index == 0 { WARM_UP_DURATION } else { ACCESS_LOG_ROUND_DURATION };
            for client_index in [round_index % 2, 1 - round_index % 2] {
                let schedule = RequestSchedule::ClosedLoop;
                let latencies = pages
                    .measure_reads(api_clients[client_index], schedule, self.args.clients, duration)
                    .await?;
                if round_index > 0 {
                    page_rates[client_index] +=
                        latencies.requests_per_second() / ACCESS_LOG_ROUND_COUNT as f64;
                }
            }
        }
        let [plain_rate, logging_rate] = page_rates;
        let ratio = logging_rate / plain_rate;
        print_report_line(
            "access",
            format!(
                "{logging_rate:.0} pages a second with the access log, {plain_rate:.0} without: {ratio:.3}x"
            ),
        );
        Ok(())
    }

    /// Erases one incident's ID from all accounts, and times it until a read shows the redaction.
    pub async fn measure_value_redaction(&self) -> Result<()> {
        let entry_spec = self.workload.generate_spec(self.args.workload_options.entries / 2);
        let path = format!("accounts/{}/entries/{}", entry_spec.account, entry_spec.id);
        let entry: Value = self.api_client.get_json(&path, &[]).await?;
        let value = entry["subject"]["id"].as_str().with_context(|| format!("{path} has no subject"))?;
        let mut command = self.resources.programs.build_command("annal");
        command.args(["redact", "--all-accounts", "--reason", "load test", "--yes", "--value", value]);
        let started_at = Instant::now();
        let wait_for_effect = async {
            retry_until_success("the redaction to take effect", WAIT_TIMEOUT, async || {
                let entry: EntrySummary = self.api_client.get_json(&path, &[]).await?;
                ensure!(entry.is_redacted, "{path} is not redacted");
                Ok(started_at.elapsed())
            })
            .await
        };
        let (output_text, effect_time) = tokio::try_join!(capture_stdout(&mut command), wait_for_effect)?;
        let entry_count = &serde_json::from_str::<Value>(&output_text)?["entry_count"];
        print_report_line(
            "value",
            format!(
                "in {entry_count} entries: in effect after {effect_time:.2?}, checked after {:.2?}",
                started_at.elapsed()
            ),
        );
        Ok(())
    }
}

/// Starts `program`, and waits until it listens or, for a querier, until it serves entries.
async fn start_server(
    programs: &Programs,
    program: &str,
    name: &str,
) -> Result<(SupervisedServer, ServerApiClient)> {
    let server = SupervisedServer::start(programs, program, name)?;
    let api_client = ServerApiClient::new(&server, programs)?;
    let startup = retry_until_success(name, WAIT_TIMEOUT, async || {
        if program == "annal-querier" {
            api_client.get_json::<IgnoredAny>(&format!("accounts/{}/entries", Account(1)), &[]).await?;
        }
        api_client.get_address()
    });
    server.run_while_alive(startup).await?;
    Ok((server, api_client))
}
