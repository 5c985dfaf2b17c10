//! Measures compaction, disk usage and deletion under a floor.

use std::time::Instant;

use annal_client::Time;
use anyhow::{Context, Result};
use serde::Deserialize;

use super::benchmark::Benchmark;
use super::drain::{format_rate, report_usage};
use crate::findings::{Finding, Findings};
use crate::programs::capture_stdout;
use crate::report::print_report_line;
use crate::server::SupervisedServer;
use crate::workload::{Account, EntrySpec};

/// The output of `annal prune`.
#[derive(Deserialize)]
struct PruneReceipt {
    at_least: String,
}

impl Benchmark<'_> {
    /// Runs `annal compact` if the build has it, and reports its duration and the creator's total usage.
    pub async fn measure_compaction(&self, creator: &SupervisedServer) -> Result<()> {
        match self.creator_programs.run_compact().await? {
            Some(duration) => {
                print_report_line("compact", format!("{:.2} s", duration.as_secs_f64()));
                report_usage("creator", creator.read_usage(), self.args.workload_options.entries);
            }
            None => print_report_line("compact", "skipped: this build has no `annal compact`"),
        }
        Ok(())
    }

    /// Reports the database's growth since it had `initial_size_bytes`, and the size of any objects.
    pub async fn report_disk_usage(&self, initial_size_bytes: i64) -> Result<()> {
        let entry_count = self.args.workload_options.entries as f64;
        let growth_bytes = self.resources.get_database_bytes().await? - initial_size_bytes;
        print_report_line(
            "disk",
            format!("{:.0} bytes an entry in the database, with indexes", growth_bytes as f64 / entry_count),
        );
        if let Some(bucket) = self.bucket {
            let object_bytes = bucket.get_size_bytes().await? as f64;
            print_report_line("", format!("{:.0} bytes an entry in objects", object_bytes / entry_count));
        }
        Ok(())
    }

    /// Publishes a floor for all accounts above `fraction` of the backlog, and reports the deletion rate from the
    /// start of `annal prune` until `annal compact` returns.
    pub async fn measure_deletion(&self, fraction: f64, published_count: u64) -> Result<Findings> {
        let deleted_count = (self.args.workload_options.entries as f64 * fraction) as u64;
        let floor_ms = self.workload.generate_spec(deleted_count).id.timestamp_ms();
        let initial_size_bytes = self.resources.get_database_bytes().await?;
        let started_at = Instant::now();
        // `annal compact` covers only the erasures that the stack has applied.
        self.wait_for_positions(&self.publish_floor(floor_ms).await?).await?;
        let hidden_after = started_at.elapsed();
        let compaction_time = self.creator_programs.run_compact().await?;
        let compaction_time = compaction_time.context("--prune needs a build that has `annal compact`")?;
        print_report_line("prune", format_rate(deleted_count, hidden_after + compaction_time));
        let final_size_bytes = self.resources.get_database_bytes().await?;
        print_report_line(
            "",
            format!(
                "hidden after {:.2} s; database: {initial_size_bytes} bytes before, {final_size_bytes} after",
                hidden_after.as_secs_f64()
            ),
        );
        let entry_specs = (0..published_count).map(|entry_number| self.workload.generate_spec(entry_number));
        self.check_count_above_floor(entry_specs, floor_ms).await
    }

    /// Runs `annal prune` for all accounts. Returns the floor's position, as a value of `at_least`.
    pub async fn publish_floor(&self, floor_ms: u64) -> Result<String> {
        let floor_time = Time::from_millis(floor_ms as i64).to_string();
        let mut command = self.resources.programs.build_command("annal");
        command.args(["prune", "--all-accounts", "--yes", "--before", &floor_time]);
        // Version 0.1.0 has no grace period.
        let mut help_command = self.resources.programs.build_command("annal");
        if capture_stdout(help_command.args(["prune", "--help"])).await?.contains("--grace") {
            command.arg("--grace=0s");
        }
        let receipt: PruneReceipt = serde_json::from_str(&capture_stdout(&mut command).await?)
            .context("cannot parse the output of `annal prune`")?;
        Ok(receipt.at_least)
    }

    /// Checks that the largest account's entry count is that of its `published_specs` from `floor_ms` on.
    pub async fn check_count_above_floor(
        &self,
        published_specs: impl Iterator<Item = EntrySpec>,
        floor_ms: u64,
    ) -> Result<Findings> {
        let account = Account(1);
        let expected_count = published_specs
            .filter(|entry_spec| entry_spec.account == account && entry_spec.id.timestamp_ms() >= floor_ms)
            .count() as u64;
        let stats = self.api_client.get_stats(account, &[("interval", "week"), ("group_by", "type")]).await?;
        let mut counts_by_type = stats.sum_groups();
        // The notices of the floors are not among `published_specs`.
        counts_by_type.retain(|entry_type, _| !entry_type.starts_with("annal."));
        let served_count: u64 = counts_by_type.values().sum();
        let mut findings = Findings::default();
        if served_count != expected_count {
            findings.add_finding(
                Finding::Difference,
                format!("{account} has {served_count} entries, expected {expected_count}"),
            );
        }
        print_report_line("", format!("{served_count} entries of {account} remain: {findings}"));
        Ok(findings)
    }
}
