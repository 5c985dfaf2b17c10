//! The delays between one call's attempts in one region.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// The maximum number of retries after failures without `Retry-After`, such as a connection reset.
const MAX_RETRIES: usize = 2;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(50);

/// An exponential backoff with jitter, which a `Retry-After` header overrides.
pub(crate) struct RetrySchedule(ExponentialBackoff);

impl RetrySchedule {
    pub fn new() -> Self {
        let backoff = ExponentialBuilder::new().with_min_delay(MIN_RETRY_DELAY).with_max_times(MAX_RETRIES);
        Self(backoff.with_jitter().build())
    }

    /// Records a failure, and returns the delay before the next attempt, or `None` for no retry. A failure with
    /// `retry_after` is always retried, but counts towards `MAX_RETRIES`.
    pub fn next_delay(&mut self, retry_after: Option<Duration>) -> Option<Duration> {
        let backoff_delay = self.0.next();
        retry_after.map(|delay| delay.max(MIN_RETRY_DELAY)).or(backoff_delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_delay_increases_until_the_attempt_limit() {
        let mut schedule = RetrySchedule::new();
        let delays = [(); 3].map(|()| schedule.next_delay(None).map(|delay| delay.as_millis()));
        assert!(
            matches!(delays, [Some(50..=100), Some(100..=200), None]),
            "expected 50 to 100 ms, 100 to 200 ms and None, got {delays:?}"
        );
    }

    #[test]
    fn retry_delays_have_jitter() {
        let delays = [(); 20].map(|()| RetrySchedule::new().next_delay(None));
        assert!(delays.iter().any(|delay| *delay != delays[0]), "expected different delays, got {delays:?}");
    }

    #[test]
    fn retry_after_overrides_the_attempt_limit_but_not_the_minimum_delay() {
        let mut schedule = RetrySchedule::new();
        let retry_after = Some(Duration::from_secs(2));
        for _ in 0..=MAX_RETRIES {
            assert_eq!(schedule.next_delay(retry_after), retry_after);
        }
        assert_eq!(schedule.next_delay(None), None);
        assert_eq!(RetrySchedule::new().next_delay(Some(Duration::ZERO)), Some(MIN_RETRY_DELAY));
    }
}
