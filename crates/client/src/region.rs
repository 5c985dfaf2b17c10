//! Tracks the health of a region from its responses and from background probes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_shared::wire::LAG_HEADER;
use parking_lot::Mutex;
use reqwest::Response;

use crate::BaseUrl;

/// The minimum time between probes. It is also a probe's timeout, so at most one probe per region is in flight.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

/// The health of a region, ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    Fresh,
    /// The region's lag, which is at least the threshold.
    Stale(Duration),
    Failing,
}

impl Health {
    pub fn from_lag(lag: Duration, lag_threshold: Duration) -> Self {
        if lag < lag_threshold { Self::Fresh } else { Self::Stale(lag) }
    }
}

/// The most recent observation of a region.
#[derive(Debug)]
struct HealthSample {
    /// The lag that the region reported, or `None` if the request failed.
    lag: Option<Duration>,
    /// The time of the observation, or the start of the latest probe if that is later.
    sampled_at: Instant,
}

/// One region's URL and health, shared by all clones of a client.
#[derive(Debug)]
pub(crate) struct Region {
    pub url: BaseUrl,
    health_sample: Mutex<HealthSample>,
}

impl Region {
    /// Creates a region, which is considered fresh until a request shows otherwise.
    pub fn new(url: BaseUrl) -> Self {
        Self {
            url,
            health_sample: Mutex::new(HealthSample { lag: Some(Duration::ZERO), sampled_at: Instant::now() }),
        }
    }

    pub fn get_health(&self, lag_threshold: Duration) -> Health {
        self.health_sample.lock().lag.map_or(Health::Failing, |lag| Health::from_lag(lag, lag_threshold))
    }

    /// Records a successful response that reported `lag`.
    pub fn record_lag(&self, lag: Duration) {
        self.store_sample(Some(lag));
    }

    pub fn record_failure(&self) {
        self.store_sample(None);
    }

    fn store_sample(&self, lag: Option<Duration>) {
        *self.health_sample.lock() = HealthSample { lag, sampled_at: Instant::now() };
    }

    /// Requests `/readyz` in a background task if the sample is at least `PROBE_INTERVAL` old, so that no call has
    /// to wait to detect that the region has recovered.
    pub fn probe_if_due(self: &Arc<Self>, http_client: &reqwest::Client) {
        let mut health_sample = self.health_sample.lock();
        if health_sample.sampled_at.elapsed() < PROBE_INTERVAL {
            return;
        }
        health_sample.sampled_at = Instant::now();
        let Ok(url) = self.url.join(["readyz"]) else { return };
        let region = self.clone();
        let request = http_client.get(url).timeout(PROBE_INTERVAL);
        tokio::spawn(async move {
            let ready_response = request.send().await.ok().filter(|response| response.status().is_success());
            region.store_sample(ready_response.as_ref().and_then(parse_lag_header));
        });
    }
}

/// Returns the lag that `response` reports. Every route of a querier sets the header. Other responses lack it,
/// including a querier's 404 for an unknown route.
pub(crate) fn parse_lag_header(response: &Response) -> Option<Duration> {
    parse_seconds_header(response, LAG_HEADER)
}

/// Parses `header` as an integer number of seconds. Returns `None` if it is missing or invalid.
pub(crate) fn parse_seconds_header(response: &Response, header: &str) -> Option<Duration> {
    let seconds: u32 = response.headers().get(header)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAG_THRESHOLD: Duration = Duration::from_secs(10);

    #[test]
    fn health_reflects_the_latest_sample() {
        let region = Region::new("https://annal.example".parse().unwrap());
        assert_eq!(region.get_health(LAG_THRESHOLD), Health::Fresh);

        region.record_lag(LAG_THRESHOLD);
        assert_eq!(region.get_health(LAG_THRESHOLD), Health::Stale(LAG_THRESHOLD));

        region.record_failure();
        assert_eq!(region.get_health(LAG_THRESHOLD), Health::Failing);

        region.record_lag(Duration::from_secs(9));
        assert_eq!(region.get_health(LAG_THRESHOLD), Health::Fresh);
    }

    #[test]
    fn health_sorts_from_fresh_through_increasing_lag_to_failing() {
        assert!(
            [Health::Fresh, Health::Stale(LAG_THRESHOLD), Health::Stale(LAG_THRESHOLD * 2), Health::Failing]
                .is_sorted()
        );
    }
}
