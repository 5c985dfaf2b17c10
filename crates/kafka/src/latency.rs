//! Detects fetches that are slow although the round trip to the broker is short, for example because the broker reads
//! from tiered storage.
//!
//! Larger fetches cost memory (G9), so a consumer counts as latency-bound only if it repeatedly waits for old
//! records. Waiting for new records, for the database writer or for the CPU does not count.

use std::time::{Duration, Instant};

/// A record of this age was in the log before the consumer began to wait, even with typical clock skew.
const MIN_BACKLOG_AGE: Duration = Duration::from_secs(5);
/// A wait that is shorter than this duration is ignored.
const MIN_SLOW_WAIT_DURATION: Duration = Duration::from_millis(20);
/// The minimum length of the measurement window from which an estimate is computed.
const MIN_WINDOW_DURATION: Duration = Duration::from_secs(1);
/// The minimum number of slow waits in a window. A single long wait indicates a reconnection or an open transaction.
const MIN_SLOW_WAIT_COUNT: usize = 3;
/// Bounds the fetch size, because a larger fetch itself increases the latency.
const MAX_LATENCY_ESTIMATE: Duration = Duration::from_millis(250);
/// Larger fetches eliminate the slow waits, so an estimate must remain valid after the slow waits end.
const ESTIMATE_LIFETIME: Duration = Duration::from_secs(30);

/// Estimates the fetch latency from the time that a consumer with a backlog spends blocked.
#[derive(Default)]
pub(crate) struct FetchLatency {
    window_start: Option<Instant>,
    slow_waits: Vec<Duration>,
    /// The latency, and when it was measured.
    latency_estimate: Option<(Duration, Instant)>,
}

impl FetchLatency {
    /// Adds a sample, and updates the estimate at the end of a window. `wait_time` is the time for which the consumer
    /// was blocked in `poll` before a record of `record_age` arrived.
    pub fn record_wait(&mut self, wait_time: Duration, record_age: Duration, now: Instant) {
        if wait_time < MIN_SLOW_WAIT_DURATION || record_age < MIN_BACKLOG_AGE + wait_time {
            return;
        }
        // The wait that starts a window precedes the window, so it is not counted.
        let Some(window_start) = self.window_start else {
            self.window_start = Some(now);
            return;
        };
        self.slow_waits.push(wait_time);
        let window_duration = now.duration_since(window_start);
        if window_duration >= MIN_WINDOW_DURATION && self.slow_waits.len() >= MIN_SLOW_WAIT_COUNT {
            // The consumer is latency-bound if it was blocked for at least two thirds of the window.
            let is_latency_bound = self.slow_waits.iter().sum::<Duration>() * 3 >= window_duration * 2;
            if is_latency_bound {
                self.slow_waits.sort();
                let median_wait = self.slow_waits[self.slow_waits.len() / 2];
                self.latency_estimate = Some((median_wait.min(MAX_LATENCY_ESTIMATE), now));
            }
            self.slow_waits.clear();
            self.window_start = Some(now);
        }
    }

    /// Returns the estimated latency, or zero if the consumer was not latency-bound within `ESTIMATE_LIFETIME`.
    pub fn get_estimate(&self) -> Duration {
        self.latency_estimate.map_or(Duration::ZERO, |(latency, _)| latency)
    }

    /// Removes an estimate that is older than `ESTIMATE_LIFETIME`, and returns whether it removed one.
    pub fn expire_estimate(&mut self, now: Instant) -> bool {
        self.latency_estimate
            .take_if(|(_, measured_at)| now.duration_since(*measured_at) > ESTIMATE_LIFETIME)
            .is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sustained_waits_for_old_records_produce_an_estimate() {
        for (wait_millis, period_millis, record_age_seconds, fetch_count, expected_millis) in [
            (100, 110, 3600, 50, 100),
            (900, 910, 3600, 50, 250),
            (100, 110, 0, 50, 0),
            (5, 6, 3600, 1000, 0),
            (100, 400, 3600, 50, 0),
            (9000, 9000, 3600, 2, 0),
        ] {
            let mut latency = FetchLatency::default();
            let mut now = Instant::now();
            for _ in 0..fetch_count {
                now += Duration::from_millis(period_millis);
                latency.record_wait(
                    Duration::from_millis(wait_millis),
                    Duration::from_secs(record_age_seconds),
                    now,
                );
            }
            let case = format!("{wait_millis} ms in every {period_millis} ms");
            assert_eq!(latency.get_estimate(), Duration::from_millis(expected_millis), "{case}");
            assert_eq!(latency.expire_estimate(now + ESTIMATE_LIFETIME * 2), expected_millis > 0, "{case}");
            assert_eq!(latency.get_estimate(), Duration::ZERO, "{case}");
        }
    }
}
