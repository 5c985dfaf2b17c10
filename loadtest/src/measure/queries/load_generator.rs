//! A load generator that can exceed a querier's capacity. To minimize its CPU use, it formats requests in
//! advance, and counts responses without parsing their bodies.

use std::cell::Cell;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep_until};

use crate::api::raw_http::{RawClient, RawConnection, RawResponse, run_on_dedicated_thread};
use crate::server::ResourceUsage;

/// Longer than a querier's queue timeout plus its execution timeout.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Sends a fixed list of GET requests cyclically.
pub struct LoadGenerator {
    address: SocketAddr,
    requests: Vec<Vec<u8>>,
}

/// The request rates of one run, and the generator's CPU use.
pub struct LoadRates {
    pub offered_per_second: f64,
    pub served_per_second: f64,
    pub refused_per_second: f64,
    /// The mean number of CPU cores that this process used.
    pub generator_core_count: f64,
}

impl LoadGenerator {
    pub fn new(client: &RawClient, paths: impl Iterator<Item = String>) -> Self {
        Self {
            address: client.address,
            requests: paths.map(|path| client.format_request("GET", &path, &[])).collect(),
        }
    }

    /// Sends requests for `duration`, at `requests_per_second` or, if that is `None`, in a closed loop. A
    /// response other than a 200, or a 429 or 503 with `Retry-After`, fails the run.
    pub async fn generate_load(
        self: Arc<Self>,
        connection_count: usize,
        requests_per_second: Option<f64>,
        duration: Duration,
    ) -> Result<LoadRates> {
        run_on_dedicated_thread(async move || {
            self.send_requests(connection_count, requests_per_second, duration).await
        })
        .await
    }

    async fn send_requests(
        &self,
        connection_count: usize,
        requests_per_second: Option<f64>,
        duration: Duration,
    ) -> Result<LoadRates> {
        let connections = RawConnection::open_connections(self.address, connection_count).await?;
        let read_cpu_seconds = || {
            ResourceUsage::read_for_process(std::process::id())
                .map_or(f64::NAN, |usage| usage.cpu_time.as_secs_f64())
        };
        let cpu_seconds_before = read_cpu_seconds();
        let started_at = Instant::now();
        let ends_at = started_at + duration;
        let offered_count = Cell::new(0usize);
        let served_count = Cell::new(0usize);
        let refused_count = Cell::new(0usize);
        let run_client = async |(mut connection, connection_index): (RawConnection, usize)| {
            for request_number in (connection_index..).step_by(connection_count) {
                let scheduled_at = requests_per_second.map_or(started_at, |requests_per_second| {
                    started_at + Duration::from_secs_f64(request_number as f64 / requests_per_second)
                });
                let now = Instant::now();
                if scheduled_at.max(now) >= ends_at {
                    break;
                }
                if scheduled_at > now {
                    sleep_until(scheduled_at).await;
                }
                let request = &self.requests[offered_count.get() % self.requests.len()];
                offered_count.set(offered_count.get() + 1);
                let exchange = connection.send_request(request, |response| match response {
                    RawResponse { status: 200, .. } => Ok(&served_count),
                    RawResponse { status: 429 | 503, has_retry_after: true, .. } => Ok(&refused_count),
                    RawResponse { status, body, .. } => {
                        bail!(
                            "under load, the querier returned status {status}: {}",
                            String::from_utf8_lossy(body)
                        )
                    }
                });
                let counter = exchange.await?;
                // Counting responses that arrive after `ends_at` would overstate the rate.
                if Instant::now() < ends_at {
                    counter.set(counter.get() + 1);
                }
            }
            anyhow::Ok(())
        };
        let clients = try_join_all(connections.into_iter().zip(0..).map(&run_client));
        tokio::time::timeout_at(ends_at + RESPONSE_TIMEOUT, clients).await.with_context(|| {
            format!("a request had no response {RESPONSE_TIMEOUT:?} after the run ended")
        })??;

        let duration_seconds = duration.as_secs_f64();
        let [offered_per_second, served_per_second, refused_per_second] =
            [offered_count, served_count, refused_count]
                .map(|counter| counter.get() as f64 / duration_seconds);
        let generator_core_count = (read_cpu_seconds() - cpu_seconds_before) / duration_seconds;
        Ok(LoadRates { offered_per_second, served_per_second, refused_per_second, generator_core_count })
    }
}
