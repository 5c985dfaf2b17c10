//! Measures timeline pages from a distant object store, with cold caches.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::benchmark::Benchmark;
use super::bucket::RunBucket;
use super::pages::TimelinePages;
use crate::api::ServerApiClient;
use crate::chaos::proxy::{LinkState, ProxyListeners};
use crate::report::print_report_line;
use crate::schedule::Latencies;
use crate::server::SupervisedServer;

/// The pages that each querier serves after its first, when it may have cached the segments' indexes.
const LATER_PAGES_PER_QUERIER: u32 = 4;

impl Benchmark<'_> {
    /// Starts `--cold-queriers` queriers in turn, each `round_trip_time` away from `bucket`, and times their first
    /// pages. With one querier for all pages, nearly every sample would have warm caches.
    pub async fn measure_cold_reads(&self, bucket: &RunBucket, round_trip_time: Duration) -> Result<()> {
        ensure!(bucket.get_size_bytes().await? > 0, "the stack has written no object under {}", bucket.url);
        let proxy = ProxyListeners::bind(1).await?.forward_to_targets(&[bucket.server_address])?;
        proxy.control.lock().await.set_state(LinkState::Delayed(round_trip_time / 2));
        let programs =
            self.resources.programs.with_setting("AWS_ENDPOINT", format!("http://{}", proxy.addresses));
        let pages = TimelinePages::from_workload(&self.workload, self.args.workload_options.entries);
        let mut first_samples = Vec::new();
        let mut later_samples = Vec::new();
        let started_at = Instant::now();
        for _ in 0..self.args.cold_queriers {
            let querier = SupervisedServer::start(&programs, "annal-querier", "cold-querier")?;
            let api_client = ServerApiClient::new(&querier, &programs)?;
            let read_pages = async {
                api_client.get_status().await?;
                first_samples.push(pages.measure_next_page(&api_client).await?);
                for _ in 0..LATER_PAGES_PER_QUERIER {
                    later_samples.push(pages.measure_next_page(&api_client).await?);
                }
                Ok(())
            };
            querier.run_while_alive(read_pages).await?;
        }
        let first_latencies = Latencies::new(&first_samples, started_at.elapsed())?;
        let later_latencies = Latencies::new(&later_samples, started_at.elapsed())?;
        print_report_line("cold", format!("first page of a new querier: {first_latencies}"));
        print_report_line("", format!("its next {LATER_PAGES_PER_QUERIER} pages: {later_latencies}"));
        Ok(())
    }
}
