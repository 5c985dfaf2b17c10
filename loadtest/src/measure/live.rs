//! Measures sustained live traffic, while floors are published periodically.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::HumanBytes;

use super::benchmark::Benchmark;
use super::drain::report_usage;
use super::queries::wait_for_search_index;
use super::reads::{MAX_CONCURRENT_PROBES, MAX_PROBES_PER_SECOND};
use crate::findings::Findings;
use crate::report::print_report_line;
use crate::schedule::{LoadPlan, RequestSchedule};
use crate::server::SupervisedServer;
use crate::workload::{EntrySpec, Workload, get_unix_time_ms};

/// The time for the producers to connect before the first entry is due.
const START_DELAY: Duration = Duration::from_secs(1);

/// Entries at a fixed rate. The time in each ID is the entry's scheduled publication time.
#[derive(Clone)]
struct LiveStream {
    workload: Workload,
    first_entry_number: u64,
    entry_count: u64,
    entries_per_second: u32,
    start_ms: u64,
}

impl LiveStream {
    fn generate_spec(&self, entry_index: u64) -> EntrySpec {
        let time_ms = self.start_ms + entry_index * 1000 / u64::from(self.entries_per_second);
        self.workload.generate_spec(self.first_entry_number + entry_index).with_id_time(time_ms)
    }

    fn generate_specs(self) -> impl Iterator<Item = EntrySpec> + Send {
        (0..self.entry_count).map(move |entry_index| self.generate_spec(entry_index))
    }
}

/// Returns the time until the Unix time `time_ms`, or zero if it has passed.
fn get_time_until(time_ms: u64) -> Duration {
    Duration::from_millis(time_ms.saturating_sub(get_unix_time_ms()))
}

impl Benchmark<'_> {
    /// Publishes at `entries_per_second` for `--live-duration`, and times a sample of the entries (the probes) from
    /// their scheduled publication until a read returns them.
    pub async fn measure_live_traffic(
        &self,
        entries_per_second: u32,
        creator: &SupervisedServer,
    ) -> Result<Findings> {
        let duration = Duration::from_secs(self.args.live_duration.as_secs().max(1));
        let backlog_count = self.manifest.published_count;
        // This entry opens the probe producer's connections, which would otherwise delay the first probes.
        self.publish_and_read_entry(&self.workload.generate_spec(backlog_count)).await?;
        let start_ms = get_unix_time_ms() + START_DELAY.as_millis() as u64;
        let build_stream = |first_entry_number, entries_per_second| LiveStream {
            workload: self.workload.clone(),
            first_entry_number,
            entry_count: u64::from(entries_per_second) * duration.as_secs(),
            entries_per_second,
            start_ms,
        };
        let probe_rate = entries_per_second.min(MAX_PROBES_PER_SECOND);
        let probes = build_stream(backlog_count + 1, probe_rate);
        let background =
            build_stream(probes.first_entry_number + probes.entry_count, entries_per_second - probe_rate);
        let live_count = probes.entry_count + background.entry_count;

        let workload = self.workload.clone();
        // `publish_records` consumes the iterator on a blocking thread, which may sleep.
        let paced_records = background.clone().generate_specs().map(move |entry_spec| {
            std::thread::sleep(get_time_until(entry_spec.id.timestamp_ms()));
            workload.generate_record(&entry_spec)
        });
        let publish_background = async {
            let (_, last_offsets) =
                self.resources.cluster.publish_records(&self.resources.name, paced_records).await?;
            let publishing_time = Duration::from_millis(get_unix_time_ms().saturating_sub(start_ms));
            anyhow::Ok((last_offsets, publishing_time.max(duration), self.api_client.get_status().await?))
        };
        let run_probes = async {
            tokio::time::sleep(get_time_until(start_ms)).await;
            let run_probe = async |index| self.publish_and_read_entry(&probes.generate_spec(index)).await;
            let schedule = RequestSchedule::PerSecond(probe_rate);
            LoadPlan::new(schedule, MAX_CONCURRENT_PROBES, duration).run_requests(run_probe).await
        };
        let floor_ms = Cell::new(0);
        let ((last_offsets, publishing_time, status), latencies, peak_size_bytes) = tokio::try_join!(
            publish_background,
            run_probes,
            self.publish_floors(start_ms, duration, &floor_ms)
        )?;

        let ended_at = Instant::now();
        if !last_offsets.0.is_empty() {
            self.wait_for_positions(&last_offsets.format_positions(&self.resources.name)).await?;
        }
        wait_for_search_index(&self.api_client, self.manifest.get_catch_up_timeout()).await?;
        let catch_up_seconds = ended_at.elapsed().as_secs_f64();
        let lag_records: i64 = status.partitions.iter().map(|partition| partition.lag_records).sum();
        let achieved_rate = live_count as f64 / publishing_time.as_secs_f64();
        print_report_line("live", format!("{achieved_rate:.0} a second for {duration:?}"));
        print_report_line("", format!("publish to readable: {latencies} probed"));
        print_report_line(
            "",
            format!(
                "at the end: lag {lag_records} records and {:.2} s, search lag {:.2} s; all searchable {catch_up_seconds:.2} s later",
                status.lag_seconds, status.search_lag_seconds
            ),
        );
        let final_size_bytes = self.resources.get_database_bytes().await?;
        print_report_line(
            "",
            format!(
                "database: {} at the end, {} at most",
                HumanBytes(final_size_bytes as u64),
                HumanBytes(peak_size_bytes.max(final_size_bytes) as u64)
            ),
        );
        report_usage("creator", creator.read_usage(), backlog_count + live_count);
        report_usage("querier", self.querier.read_usage(), latencies.request_count());

        let earlier_specs = (0..=backlog_count).map(|entry_number| self.workload.generate_spec(entry_number));
        let published_specs = earlier_specs.chain(probes.generate_specs()).chain(background.generate_specs());
        self.check_count_above_floor(published_specs, floor_ms.get()).await
    }

    /// Publishes a floor every `--floor-interval`, and stores the latest in `floor_ms`. Returns the largest
    /// database size that it sampled before a floor, in bytes.
    async fn publish_floors(&self, start_ms: u64, duration: Duration, floor_ms: &Cell<u64>) -> Result<i64> {
        let interval_ms = self.args.floor_interval.as_millis().max(1) as u64;
        let end_ms = start_ms + duration.as_millis() as u64;
        let mut peak_size_bytes = 0;
        for due_ms in (start_ms + interval_ms..end_ms).step_by(interval_ms as usize) {
            tokio::time::sleep(get_time_until(due_ms)).await;
            peak_size_bytes = peak_size_bytes.max(self.resources.get_database_bytes().await?);
            floor_ms.set(due_ms - self.args.floor_age.as_millis() as u64);
            self.wait_for_positions(&self.publish_floor(floor_ms.get()).await?).await?;
        }
        Ok(peak_size_bytes)
    }
}
