//! Sends one request to several regions, with hedging and retries, to get one response within a deadline.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::header::AUTHORIZATION;
use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};

use crate::attempt::{AttemptError, read_json, send_attempt};
use crate::query::Request;
use crate::region::{Health, Region};
use crate::retry_schedule::RetrySchedule;
use crate::{Answer, Client, Result, Unavailable};

/// The longest wait for a region's response before the request is also sent to the next region.
const MAX_HEDGE_DELAY: Duration = Duration::from_secs(1);

/// The state of one call's attempts in one region.
struct RegionAttempt<'a> {
    region: &'a Region,
    retry_schedule: RetrySchedule,
    /// The most recent error, or `None` if no attempt has failed.
    cause: Option<String>,
    has_responded: bool,
}

impl Client {
    /// Sends `request` with failover, and deserializes the response body. Every response counts as complete.
    pub(crate) async fn fetch_json<T: DeserializeOwned>(&self, request: &Request) -> Result<Answer<T>> {
        self.send_with_failover(request, read_json, |_| true).await
    }

    /// Sends `request` to the healthiest region, and to the next one as soon as a region fails, exceeds the hedge
    /// delay, or returns a response that is stale or fails `is_complete`. Such a response is returned if no better one
    /// arrives.
    pub(crate) async fn send_with_failover<T, F: Future<Output = Result<T, AttemptError>>>(
        &self,
        request: &Request,
        read_response: fn(Response) -> F,
        is_complete: fn(&T) -> bool,
    ) -> Result<Answer<T>> {
        let region_count = self.regions.len() as u32;
        let deadline = Instant::now() + self.deadline + request.long_poll_duration * region_count;
        let hedge_delay = (self.deadline / region_count).min(MAX_HEDGE_DELAY) + request.long_poll_duration;
        // A lower rank is better: health is compared first, and then completeness.
        let rank_response = |response: &Answer<T>| {
            (Health::from_lag(response.lag, self.lag_threshold), !is_complete(response))
        };

        let mut untried_regions = self.rank_regions().into_iter();
        let mut attempts = Vec::<RegionAttempt<'_>>::new();
        let mut in_flight_attempts = FuturesUnordered::new();
        let mut best_response = None::<Answer<T>>;
        let mut next_region_at = Some(Instant::now());
        let create_attempt = |attempt_index: usize, region: &Region, delay: Duration| {
            let builder = self.build_http_request(request, region)?;
            let url = region.url.clone();
            Result::<_>::Ok(
                async move { (attempt_index, send_attempt(builder, url, delay, read_response).await) },
            )
        };
        loop {
            if next_region_at.is_some_and(|start_at| start_at <= Instant::now()) {
                // `false` is the best possible second element of a rank: a complete response.
                let may_improve_response = |region: &Arc<Region>| {
                    best_response.as_ref().is_none_or(|best_response| {
                        (region.get_health(self.lag_threshold), false) < rank_response(best_response)
                    })
                };
                next_region_at = None;
                if let Some(region) = untried_regions.find(|region| may_improve_response(region)) {
                    in_flight_attempts.push(create_attempt(attempts.len(), region, Duration::ZERO)?);
                    attempts.push(RegionAttempt {
                        region,
                        retry_schedule: RetrySchedule::new(),
                        cause: None,
                        has_responded: false,
                    });
                    next_region_at = Some(Instant::now() + hedge_delay);
                } else if best_response.is_some() {
                    break;
                }
            }
            let (attempt_index, outcome) = tokio::select! {
                biased;
                finished_attempt = in_flight_attempts.next() => match finished_attempt { Some(finished_attempt) => finished_attempt, None => break },
                () = sleep_until(deadline) => break,
                () = sleep_until(next_region_at.unwrap_or(deadline)) => continue,
            };
            let attempt = &mut attempts[attempt_index];
            match outcome {
                Ok(response) => {
                    attempt.has_responded = true;
                    attempt.region.record_lag(response.lag);
                    if rank_response(&response) == (Health::Fresh, false) {
                        mark_unresponsive_as_failing(&attempts[..attempt_index]);
                        return Ok(response);
                    }
                    if best_response
                        .as_ref()
                        .is_none_or(|best_response| rank_response(&response) < rank_response(best_response))
                    {
                        best_response = Some(response);
                    }
                    next_region_at = Some(Instant::now());
                }
                Err(AttemptError::Refused(refusal)) => return Err(refusal.into()),
                Err(AttemptError::Failed { cause, retry_after }) => {
                    attempt.region.record_failure();
                    let is_first_failure = attempt.cause.replace(cause).is_none();
                    if is_first_failure {
                        next_region_at = Some(Instant::now());
                    }
                    if let Some(delay) = attempt.retry_schedule.next_delay(retry_after)
                        && Instant::now() + delay < deadline
                    {
                        in_flight_attempts.push(create_attempt(attempt_index, attempt.region, delay)?);
                    }
                }
            }
        }
        mark_unresponsive_as_failing(&attempts);
        let describe_failure = |RegionAttempt { region, cause, .. }| {
            (region.url.clone(), cause.unwrap_or_else(|| "no response within the deadline".to_owned()))
        };
        best_response.ok_or_else(|| {
            Unavailable { causes: attempts.into_iter().map(describe_failure).collect() }.into()
        })
    }

    /// Returns the regions sorted by health, and then in configured order. Also starts any due probes of unhealthy
    /// regions other than the first.
    fn rank_regions(&self) -> Vec<&Arc<Region>> {
        let mut regions: Vec<_> = self.regions.iter().collect();
        // The keys are cached because a concurrent call may change a region's health during the sort.
        regions.sort_by_cached_key(|region| region.get_health(self.lag_threshold));
        for region in
            regions.iter().skip(1).filter(|region| region.get_health(self.lag_threshold) != Health::Fresh)
        {
            region.probe_if_due(&self.http_client);
        }
        regions
    }

    fn build_http_request(&self, request: &Request, region: &Region) -> Result<RequestBuilder> {
        let url = region.url.join(["v1"].into_iter().chain(request.path.iter().map(String::as_str)))?;
        let mut builder = match &request.body {
            Some(body) => self.http_client.post(url).json(body),
            None => self.http_client.get(url),
        };
        if !self.at_least.is_empty() {
            let positions: Vec<_> = self.at_least.iter().map(ToString::to_string).collect();
            builder = builder.query(&[("at_least", positions.join(","))]);
        }
        Ok(builder.query(&request.parameters).header(AUTHORIZATION, self.authorization.clone()))
    }
}

/// Marks the regions that did not respond before another region or the deadline, so that they do not delay the next
/// call.
fn mark_unresponsive_as_failing(attempts: &[RegionAttempt<'_>]) {
    for attempt in attempts.iter().filter(|attempt| !attempt.has_responded) {
        attempt.region.record_failure();
    }
}
