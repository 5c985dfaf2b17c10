//! The backoff policy of the long-running tasks that use Kafka.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Delays that grow from 100–200 ms to 1–2 s, with no limit on attempts. The jitter adds up to 100%, so that the
/// tasks that one outage interrupted do not reconnect simultaneously.
pub const RETRY_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(1))
    .with_jitter()
    .without_max_times();

/// An attempt that ran for longer than this duration resets the delay to its minimum.
const RESET_THRESHOLD: Duration = Duration::from_secs(2);

/// Applies [`RETRY_BACKOFF`] to a task that runs until it fails, and so has no success that resets the delay.
pub struct RestartBackoff {
    delays: ExponentialBackoff,
}

impl Default for RestartBackoff {
    fn default() -> Self {
        Self { delays: RETRY_BACKOFF.build() }
    }
}

impl RestartBackoff {
    /// Returns the delay after an attempt that ran for `attempt_duration` and failed.
    pub fn get_next_delay(&mut self, attempt_duration: Duration) -> Duration {
        if attempt_duration > RESET_THRESHOLD {
            *self = Self::default();
        }
        self.delays.next().expect("`RETRY_BACKOFF` has no limit on attempts")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn get_next_delay_grows_to_the_maximum_and_resets_after_a_long_attempt() {
        let mut backoff = RestartBackoff::default();
        let delays: Vec<_> = (0..50).map(|_| backoff.get_next_delay(Duration::ZERO).as_millis()).collect();
        assert!((100..=200).contains(&delays[0]), "expected a first delay of 100 to 200 ms, got {delays:?}");
        assert!(
            delays[4..].iter().all(|delay| (1000..=2000).contains(delay)),
            "expected delays of 1000 to 2000 ms from index 4, got {delays:?}"
        );
        assert!(
            delays[4..].iter().any(|delay| *delay != delays[4]),
            "expected jitter from index 4, got {delays:?}"
        );
        let long_attempt_duration = Duration::from_secs(3);
        let reset_delay = backoff.get_next_delay(long_attempt_duration);
        assert!(reset_delay.as_millis() <= 200, "expected at most 200 ms, got {reset_delay:?}");
    }
}
