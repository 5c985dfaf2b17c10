//! Measures how fast a creator applies a backlog.

use std::time::{Duration, Instant};

use annal_client::{EntryId, Time};
use anyhow::Result;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish};
use rand::RngExt;
use serde_json::json;

use super::benchmark::Benchmark;
use super::queries::wait_for_search_index;
use crate::log::LastOffsets;
use crate::poison;
use crate::report::print_report_line;
use crate::server::{ResourceUsage, SupervisedServer};
use crate::workload::{Account, EntrySpec, RecordRoute, get_unix_time_ms};

/// The kind of backlog to publish.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BacklogKind {
    /// Entries that the stack has not stored yet.
    New,
    /// The same entries again, all of which the stack has already stored.
    Replay,
}

impl Benchmark<'_> {
    /// Publishes a backlog while no creator runs, then times a creator from its launch until the last
    /// record is readable. Returns that creator, still running, and its launch time.
    pub async fn measure_drain(&self, backlog_kind: BacklogKind) -> Result<(SupervisedServer, Instant)> {
        let resources = self.resources;
        let started_at = Instant::now();
        let (record_count, last_offsets) = self.publish_backlog(backlog_kind).await?;
        print_report_line("publish", format_rate(record_count, started_at.elapsed()));

        let started_at = Instant::now();
        let creator = self.start_creator_and_wait(&last_offsets.format_positions(&resources.name)).await?;
        print_report_line(
            if backlog_kind == BacklogKind::New { "drain" } else { "replay" },
            format_rate(record_count, started_at.elapsed()),
        );
        report_usage("creator", creator.read_usage(), record_count);
        Ok((creator, started_at))
    }

    /// Waits until every entry is searchable, and reports the rate since the creator's launch at `launched_at`.
    pub async fn measure_searchable_rate(&self, launched_at: Instant) -> Result<()> {
        wait_for_search_index(&self.api_client, self.manifest.get_catch_up_timeout()).await?;
        let entry_count = self.args.workload_options.entries;
        print_report_line("index", format_rate(entry_count, launched_at.elapsed()));
        Ok(())
    }

    /// Publishes and applies one erasure for each entry to redact, before any entry is published.
    pub async fn apply_redactions(&self) -> Result<()> {
        let build_erasure = |entry_spec: EntrySpec| {
            let notice_id = EntryId::new_notice(Time::from_millis(get_unix_time_ms() as i64), rand::random());
            let erasure_request = json!({"ids": [entry_spec.id.to_string()], "reason": "load test"});
            let record = json!({"id": notice_id, "account": entry_spec.account.to_string(), "by": "loadtest", "erase": erasure_request});
            (RecordRoute::Account(entry_spec.account), record.to_string().into_bytes())
        };
        let erasures = self.workload.generate_sample(self.args.redactions).map(build_erasure);
        let topic = self.resources.get_erasure_topic();
        let (record_count, last_offsets) = self.resources.cluster.publish_records(&topic, erasures).await?;
        let started_at = Instant::now();
        self.start_creator_and_wait(&last_offsets.format_positions(&topic)).await?;
        print_report_line("erasures", format_rate(record_count, started_at.elapsed()));
        Ok(())
    }

    /// Launches a creator, and returns it once `positions` are readable.
    async fn start_creator_and_wait(&self, positions: &str) -> Result<SupervisedServer> {
        let creator = SupervisedServer::start(&self.creator_programs, "annal-creator", "creator")?;
        creator.run_while_alive(self.wait_for_positions(positions)).await?;
        Ok(creator)
    }

    /// Publishes the backlog, with any poison records and duplicates. Returns the record count and last
    /// offsets.
    async fn publish_backlog(&self, backlog_kind: BacklogKind) -> Result<(u64, LastOffsets)> {
        let is_new = backlog_kind == BacklogKind::New;
        let poison_count = if self.args.poison && is_new { self.args.partitions } else { 0 };
        let mut writer = self.writer.clone_with_shared_producer();
        for partition in 0..poison_count {
            let value = poison::generate_value(partition as u64, Account(1));
            writer.send_record(RecordRoute::Partition(partition), value.as_deref()).await?;
        }
        let mut last_offsets = writer.flush().await?;

        let workload = self.workload.clone();
        let mut rng = self.workload.create_rng("duplicates");
        let duplicate_fraction = if is_new { self.args.duplicates } else { 0.0 };
        let progress_bar =
            ProgressBar::new(self.args.workload_options.entries).with_finish(ProgressFinish::AndClear);
        let entry_records = progress_bar.wrap_iter(workload.generate_backlog());
        let all_records = entry_records.zip(0..).flat_map(move |(record, publish_index)| {
            let duplicate_spec = rng
                .random_bool(duplicate_fraction)
                .then(|| workload.generate_spec_at(rng.random_range(0..=publish_index)));
            let duplicate_record = duplicate_spec.map(|entry_spec| workload.generate_record(&entry_spec));
            [record].into_iter().chain(duplicate_record)
        });
        let (record_count, entry_offsets) =
            self.resources.cluster.publish_records(&self.resources.name, all_records).await?;
        last_offsets.0.extend(entry_offsets.0);
        Ok((poison_count as u64 + record_count, last_offsets))
    }
}

/// Formats a throughput for the report. `scripts/bench` and the tests parse this format.
pub fn format_rate(record_count: u64, elapsed_time: Duration) -> String {
    let elapsed_seconds = elapsed_time.as_secs_f64();
    format!(
        "{:.0} a second ({record_count} records in {elapsed_seconds:.2} s)",
        record_count as f64 / elapsed_seconds
    )
}

/// Prints the peak memory and CPU time of the process `process_name`, if `usage` is available.
pub fn report_usage(process_name: &str, usage: Option<ResourceUsage>, record_count: u64) {
    if let Some(usage) = usage {
        let peak_rss = HumanBytes(usage.peak_rss_bytes);
        let cpu_seconds = usage.cpu_time.as_secs_f64();
        let micros_per_record = cpu_seconds * 1e6 / record_count as f64;
        print_report_line(
            "",
            format!(
                "{process_name}: peak RSS {peak_rss}, CPU {cpu_seconds:.1} s ({micros_per_record:.1} µs a record)"
            ),
        );
    }
}
