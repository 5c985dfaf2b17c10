//! Measures publishing over HTTP, in batches and with one entry per request.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::value_parser;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::drain::{format_rate, report_usage};
use crate::api::ServerApiClient;
use crate::api::raw_http::{RawClient, RequestScript};
use crate::report::print_report_line;
use crate::schedule::{LoadPlan, RequestSchedule};
use crate::server::ResourceUsage;
use crate::workload::{Workload, WorkloadOptions};

const MAX_CONCURRENT_BATCHES: u32 = 4;
const MAX_BATCH_RUN_DURATION: Duration = Duration::from_secs(24 * 60 * 60);
/// Half of the server's request size limit.
const MAX_BATCH_BYTES: u64 = 8 * 1024 * 1024;
/// The IDs of single entries are a millisecond apart, and must be less than a day (86,400,000 ms) ahead.
const MAX_SINGLE_ENTRY_REQUESTS: u64 = 80_000_000;

/// The options that the `gateway` and `dev` commands share.
#[derive(Debug, clap::Args)]
pub struct HttpPublishOptions {
    /// Entries per request, limited to 8 MiB in total
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u64).range(1..=10_000))]
    batch: u64,
    /// Number of connections that each send one entry per request
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(1..=1000))]
    clients: u32,
    /// Duration of the single-entry measurement
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..=3600))]
    seconds: u64,
    #[command(flatten)]
    pub workload_options: WorkloadOptions,
}

impl HttpPublishOptions {
    /// Publishes the backlog in batches, and reports the rate. `read_usage` samples the server's process.
    pub async fn publish_batches(
        &self,
        api_client: &ServerApiClient,
        workload: &Workload,
        read_usage: impl Fn() -> Option<ResourceUsage>,
    ) -> Result<()> {
        let entry_count = self.workload_options.entries;
        let batch_size =
            self.batch.min(MAX_BATCH_BYTES / workload.generate_json(&workload.generate_spec(0)).len() as u64);
        let load_plan = LoadPlan {
            max_requests: entry_count.div_ceil(batch_size),
            ..LoadPlan::new(RequestSchedule::ClosedLoop, MAX_CONCURRENT_BATCHES, MAX_BATCH_RUN_DURATION)
        };
        let script =
            PublishScript { workload: workload.clone(), publish_indexes: 0..entry_count, batch_size };
        let usage_before = read_usage();
        let started_at = Instant::now();
        api_client.create_raw_client()?.run_load(load_plan, script).await?;
        print_report_line(
            "batches",
            format!("{}, {batch_size} entries per request", format_rate(entry_count, started_at.elapsed())),
        );
        report_usage("server", subtract_usage(usage_before, read_usage()), entry_count);
        Ok(())
    }

    /// Publishes further entries with one per request, reports the latencies, and returns the entry count.
    pub async fn publish_single_entries(
        &self,
        api_client: &ServerApiClient,
        workload: &Workload,
        read_usage: impl Fn() -> Option<ResourceUsage>,
    ) -> Result<u64> {
        let load_plan =
            LoadPlan::new(RequestSchedule::ClosedLoop, self.clients, Duration::from_secs(self.seconds));
        let script = PublishScript {
            workload: workload.clone(),
            publish_indexes: self.workload_options.entries..u64::MAX,
            batch_size: 1,
        };
        let usage_before = read_usage();
        let latencies = api_client
            .create_raw_client()?
            .run_load(LoadPlan { max_requests: MAX_SINGLE_ENTRY_REQUESTS, ..load_plan }, script)
            .await?;
        print_report_line("singles", format!("{latencies}, on {} connections", self.clients));
        report_usage("server", subtract_usage(usage_before, read_usage()), latencies.request_count());
        Ok(latencies.request_count())
    }
}

/// Returns the CPU time used between two samples, with the later sample's peak RSS.
fn subtract_usage(
    usage_before: Option<ResourceUsage>,
    usage_after: Option<ResourceUsage>,
) -> Option<ResourceUsage> {
    let (usage_before, usage_after) = usage_before.zip(usage_after)?;
    Some(ResourceUsage { cpu_time: usage_after.cpu_time - usage_before.cpu_time, ..usage_after })
}

/// Requests that publish the entries at `publish_indexes`, `batch_size` per request.
struct PublishScript {
    workload: Workload,
    publish_indexes: Range<u64>,
    batch_size: u64,
}

impl PublishScript {
    fn get_publish_indexes(&self, request_number: u64) -> Range<u64> {
        let first_index = self.publish_indexes.start + request_number * self.batch_size;
        first_index..self.publish_indexes.end.min(first_index + self.batch_size)
    }
}

/// The response body of `POST /v1/entries`.
#[derive(Deserialize)]
struct PublishResponse {
    ids: Vec<IgnoredAny>,
}

impl RequestScript for PublishScript {
    fn build_request(&mut self, client: &RawClient, request_number: u64) -> Vec<u8> {
        let lines = self
            .get_publish_indexes(request_number)
            .map(|index| self.workload.generate_json(&self.workload.generate_spec_at(index)));
        client.format_request("POST", "entries", &lines.collect::<Vec<_>>().join(&b'\n'))
    }

    fn check_response(&mut self, request_number: u64, body: &[u8]) -> Result<()> {
        let sent_count = self.get_publish_indexes(request_number).count();
        let accepted_count = serde_json::from_slice::<PublishResponse>(body)?.ids.len();
        ensure!(sent_count == accepted_count, "the response has {accepted_count} IDs, expected {sent_count}");
        Ok(())
    }
}
