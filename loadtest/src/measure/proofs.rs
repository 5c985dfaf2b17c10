//! Measures the latency of inclusion proofs, and the rates of `annal audit export` and `annal audit verify`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::benchmark::Benchmark;
use crate::programs::capture_stdout;
use crate::report::print_report_line;
use crate::schedule::{LoadPlan, RequestSchedule};

const EXPORT_FILE: &str = "audit.ndjson";

impl Benchmark<'_> {
    /// Requests proofs of random entries from one client for `duration`, and then audits the largest account.
    pub async fn measure_proofs(&self, duration: Duration) -> Result<()> {
        let entry_count = self.args.workload_options.entries;
        ensure!(entry_count > 0, "--proofs needs at least one entry; increase --entries");
        let request_proof = async |request_number: u64| {
            let entry_spec =
                self.workload.generate_spec(xxh3_64(&request_number.to_le_bytes()) % entry_count);
            let path = format!("accounts/{}/entries/{}/proof", entry_spec.account, entry_spec.id);
            let entry_proof: Value = self.api_client.get_json(&path, &[]).await?;
            ensure!(entry_proof["inclusion"].is_object(), "{path} has no inclusion proof");
            Ok(())
        };
        let latencies =
            LoadPlan::new(RequestSchedule::ClosedLoop, 1, duration).run_requests(request_proof).await?;
        print_report_line("proofs", format!("of random entries, 1 client: {latencies}"));

        let mut counts_by_account = HashMap::<_, u64>::new();
        for entry_number in 0..entry_count {
            *counts_by_account.entry(self.workload.generate_spec(entry_number).account).or_default() += 1;
        }
        let (account, account_entry_count) = counts_by_account
            .into_iter()
            .max_by_key(|(_, count)| *count)
            .context("the workload has no account")?;
        let account = account.to_string();
        let programs = (self.resources.programs)
            .with_setting("ANNAL_URL", format!("http://{}", self.api_client.get_address()?))
            .with_setting("ANNAL_TOKEN", &self.api_client.token);
        let export_args = ["audit", "export", "--account", &account, "--output", EXPORT_FILE];
        let verify_args = ["audit", "verify", EXPORT_FILE, "--key", "checkpoint.pub"];
        for command_args in [&export_args[..], &verify_args[..]] {
            let started_at = Instant::now();
            capture_stdout(programs.build_command("annal").args(command_args)).await?;
            let entries_per_second = account_entry_count as f64 / started_at.elapsed().as_secs_f64();
            let subcommand = command_args[1];
            print_report_line(
                "",
                format!(
                    "audit {subcommand} of {account_entry_count} entries: {entries_per_second:.0} a second"
                ),
            );
        }
        Ok(std::fs::remove_file(programs.directory.join(EXPORT_FILE))?)
    }
}
