//! Times the monitor's polls. A stack serves only after a poll has found it caught up, so one poll is scheduled for the
//! estimated end of the backlog.

use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(40);

#[derive(Default)]
pub(super) struct PollSchedule {
    /// The last size of the backlog that differed from the one before it, and when it was observed.
    previous_sample: Option<(i64, Instant)>,
    /// When the backlog is estimated to end.
    estimated_end: Option<Instant>,
}

impl PollSchedule {
    /// Returns the delay until the next poll. `backlog_records` is `None` once the stack has caught up.
    pub fn compute_delay(&mut self, backlog_records: Option<i64>, now: Instant) -> Duration {
        let Some(backlog_records) = backlog_records else {
            *self = Self::default();
            return POLL_INTERVAL;
        };
        if self.previous_sample.is_none_or(|(previous_records, _)| previous_records != backlog_records) {
            let previous_sample = self.previous_sample.replace((backlog_records, now));
            self.estimated_end = previous_sample.and_then(|(previous_records, sampled_at)| {
                let remaining_ratio = backlog_records as f64 / (previous_records - backlog_records) as f64;
                let remaining_seconds = (now - sampled_at).as_secs_f64() * remaining_ratio;
                // The conversion fails if the backlog has grown.
                now.checked_add(Duration::try_from_secs_f64(remaining_seconds).ok()?)
            });
        }
        // After the estimated end, the delay grows again.
        self.estimated_end.map_or(POLL_INTERVAL, |estimated_end| {
            (estimated_end.max(now) - estimated_end.min(now)).clamp(MIN_POLL_INTERVAL, POLL_INTERVAL)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compute_delay_is_short_only_near_the_estimated_end_of_a_backlog() {
        let started_at = Instant::now();
        let mut schedule = PollSchedule::default();
        for (elapsed_millis, backlog_records, expected_delay_millis) in [
            (0, Some(9000), 500),
            (500, Some(9500), 500),
            (1000, Some(5000), 500),
            (1500, Some(1000), 125),
            (1625, Some(1000), 40),
            (1725, Some(1000), 100),
            (3000, Some(1000), 500),
            (3500, None, 500),
        ] {
            let now = started_at + Duration::from_millis(elapsed_millis);
            let delay = schedule.compute_delay(backlog_records, now);
            assert_eq!(delay, Duration::from_millis(expected_delay_millis), "after {elapsed_millis} ms");
        }
    }
}
