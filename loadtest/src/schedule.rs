//! Sends requests on a schedule, and records their latencies.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use hdrhistogram::Histogram;
use tokio::time::{Instant, sleep_until};

const HISTOGRAM_SIGNIFICANT_DIGITS: u8 = 3;

/// Determines when each request is sent.
#[derive(Clone, Copy)]
pub enum RequestSchedule {
    /// A fixed arrival rate. Latency is measured from a request's scheduled time, so that a stall counts
    /// against every request that it delays.
    PerSecond(u32),
    /// Each client sends its next request as soon as it has a response.
    ClosedLoop,
}

/// The latency histogram and the duration of one load run.
pub struct Latencies {
    histogram_micros: Histogram<u64>,
    run_duration: Duration,
}

impl Latencies {
    pub fn new(samples: &[Duration], run_duration: Duration) -> Result<Self> {
        let mut histogram_micros = Histogram::new(HISTOGRAM_SIGNIFICANT_DIGITS)?;
        for latency in samples {
            histogram_micros.record(latency.as_micros() as u64)?;
        }
        Ok(Self { histogram_micros, run_duration })
    }

    pub fn request_count(&self) -> u64 {
        self.histogram_micros.len()
    }

    pub fn requests_per_second(&self) -> f64 {
        self.request_count() as f64 / self.run_duration.as_secs_f64()
    }

    pub fn get_quantile(&self, quantile: f64) -> Duration {
        Duration::from_micros(self.histogram_micros.value_at_quantile(quantile))
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, quantile) in [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("max", 1.0)] {
            write!(formatter, "{label} {:.1} ms, ", self.get_quantile(quantile).as_secs_f64() * 1000.0)?;
        }
        write!(formatter, "{:.0} a second ({} in all)", self.requests_per_second(), self.request_count())
    }
}

/// The parameters of a load run. The run ends after `duration` or `max_requests`, whichever comes first.
#[derive(Clone, Copy)]
pub struct LoadPlan {
    pub schedule: RequestSchedule,
    pub client_count: u32,
    pub duration: Duration,
    pub max_requests: u64,
}

impl LoadPlan {
    pub fn new(schedule: RequestSchedule, client_count: u32, duration: Duration) -> Self {
        Self { schedule, client_count, duration, max_requests: u64::MAX }
    }

    /// Calls `send_request` with 0, 1, 2 and so on, with at most `client_count` calls in progress. The first
    /// error ends the run.
    pub async fn run_requests(self, send_request: impl AsyncFn(u64) -> Result<()>) -> Result<Latencies> {
        let Self { schedule, client_count, duration, max_requests } = self;
        let histogram_micros = RefCell::new(Histogram::new(HISTOGRAM_SIGNIFICANT_DIGITS)?);
        let started_at = Instant::now();
        let next_request_number = Cell::new(0);
        let run_client = async || -> Result<()> {
            loop {
                let request_number = next_request_number.get();
                let scheduled_at = match schedule {
                    RequestSchedule::PerSecond(requests_per_second) => {
                        started_at
                            + Duration::from_secs_f64(request_number as f64 / f64::from(requests_per_second))
                    }
                    RequestSchedule::ClosedLoop => Instant::now(),
                };
                if scheduled_at >= started_at + duration || request_number == max_requests {
                    return Ok(());
                }
                next_request_number.set(request_number + 1);
                // Tokio's timer rounds up to a millisecond, even for a deadline that has just passed.
                if scheduled_at > Instant::now() {
                    sleep_until(scheduled_at).await;
                }
                send_request(request_number).await?;
                histogram_micros.borrow_mut().record(scheduled_at.elapsed().as_micros() as u64)?;
            }
        };
        (0..client_count).map(|_| run_client()).collect::<FuturesUnordered<_>>().try_collect::<()>().await?;
        Ok(Latencies { histogram_micros: histogram_micros.into_inner(), run_duration: started_at.elapsed() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn stall_increases_latency_of_all_requests_scheduled_during_it() {
        let stall_first_request = async |request_number| {
            if request_number == 0 {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            Ok(())
        };
        let load_plan = LoadPlan::new(RequestSchedule::PerSecond(100), 1, Duration::from_millis(100));
        let latencies = load_plan.run_requests(stall_first_request).await.unwrap();
        assert_eq!(latencies.request_count(), 10);
        let min_micros = latencies.histogram_micros.min();
        assert!(
            min_micros >= 100_000,
            "the lowest latency is {min_micros} µs, expected at least 100000: {latencies}"
        );
    }
}
