//! Measures timeline read latency and publish-to-visible delay.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep_until};

use super::benchmark::Benchmark;
use super::pages::TimelinePages;
use crate::report::print_report_line;
use crate::schedule::{LoadPlan, RequestSchedule};
use crate::served::{EntrySummary, JsonDigest};
use crate::workload::EntrySpec;

const WARM_UP_DURATION: Duration = Duration::from_secs(1);
/// A higher rate of probe reads would itself be a significant load.
pub const MAX_PROBES_PER_SECOND: u32 = 200;
/// High enough that probes waiting for their entries do not delay later probes.
pub const MAX_CONCURRENT_PROBES: u32 = 256;

impl Benchmark<'_> {
    /// Reports page latencies in a closed loop, and then at a fixed rate.
    pub async fn measure_timeline_reads(&self, duration: Duration) -> Result<()> {
        let pages = TimelinePages::from_workload(&self.workload, self.args.workload_options.entries);
        let client_count = self.args.clients;
        let page_length = pages.page_length;
        let timeline_count = pages.get_page_count();
        print_report_line(
            "reads",
            format!("{page_length}-entry pages of {timeline_count} timelines, {client_count} clients"),
        );
        pages
            .measure_reads(&self.api_client, RequestSchedule::ClosedLoop, client_count, WARM_UP_DURATION)
            .await?;
        let closed_loop_latencies = pages
            .measure_reads(&self.api_client, RequestSchedule::ClosedLoop, client_count, duration)
            .await?;
        print_report_line("", format!("closed loop: {closed_loop_latencies}"));
        let reads_per_second =
            self.args.read_rate.unwrap_or((closed_loop_latencies.requests_per_second() / 2.0).ceil() as u32);
        let fixed_rate_latencies = pages
            .measure_reads(
                &self.api_client,
                RequestSchedule::PerSecond(reads_per_second),
                client_count,
                duration,
            )
            .await?;
        print_report_line("", format!("fixed rate: {fixed_rate_latencies}"));
        Ok(())
    }

    /// Publishes new entries at `entries_per_second`. For a sample of them (the probes), measures the time
    /// from the scheduled publication until a read returns the entry.
    /// `published_count` is also the next entry's number.
    pub async fn measure_visibility_delay(
        &self,
        entries_per_second: u32,
        duration: Duration,
        published_count: &Cell<u64>,
    ) -> Result<()> {
        let initial_count = published_count.get();
        let started_at = Instant::now();
        let probe_rate = entries_per_second.min(MAX_PROBES_PER_SECOND);
        let generate_next_spec =
            || self.workload.generate_spec(published_count.replace(published_count.get() + 1));
        let run_probe = async |_| self.publish_and_read_entry(&generate_next_spec()).await;
        let publish_background_load = async {
            let mut writer = self.writer.clone_with_shared_producer();
            let background_rate = u64::from(entries_per_second - probe_rate);
            for entry_index in 0..background_rate * duration.as_secs() {
                let scheduled_at =
                    started_at + Duration::from_secs_f64(entry_index as f64 / background_rate as f64);
                if scheduled_at > Instant::now() {
                    sleep_until(scheduled_at).await;
                }
                let (route, json) = self.workload.generate_record(&generate_next_spec());
                writer.send_record(route, Some(&json)).await?;
            }
            writer.flush().await
        };
        let run_probes =
            LoadPlan::new(RequestSchedule::PerSecond(probe_rate), MAX_CONCURRENT_PROBES, duration)
                .run_requests(run_probe);
        let (latencies, last_offsets) = tokio::try_join!(run_probes, publish_background_load)?;
        let achieved_rate =
            (published_count.get() - initial_count) as f64 / started_at.elapsed().max(duration).as_secs_f64();
        print_report_line("visible", format!("at {achieved_rate:.0} a second: {latencies} probed"));
        if !last_offsets.0.is_empty() {
            self.wait_for_positions(&last_offsets.format_positions(&self.resources.name)).await?;
        }
        Ok(())
    }

    /// Publishes an entry, waits until a read with `at_least` returns it, and checks its content.
    pub async fn publish_and_read_entry(&self, entry_spec: &EntrySpec) -> Result<()> {
        let mut writer = self.writer.clone_with_shared_producer();
        let (route, json) = self.workload.generate_record(entry_spec);
        writer.send_record(route, Some(&json)).await?;
        let position = writer.flush().await?.format_positions(&self.resources.name);
        let path = format!("accounts/{}/entries/{}", entry_spec.account, entry_spec.id);
        let served_entry: EntrySummary =
            self.api_client.get_json(&path, &[("at_least", &position), ("wait", "60")]).await?;
        ensure!(
            served_entry.content_digest == JsonDigest::from_json(&json)?,
            "{path} does not match the published entry"
        );
        Ok(())
    }
}
