//! Ticks: the records that end grace periods. Stacks delete only by the brokers' append times, so after the end of a
//! grace period some program must append a record. Its own clock determines only when it tries.

use std::time::{Duration, Instant};

use annal_shared::retention::Directive;
use annal_shared::{ALL_ACCOUNTS, Erasure, Time};

use crate::{PreparedRecord, generate_notice_id, now};

const MIN_TICK_INTERVAL: Duration = Duration::from_secs(1);
/// Bounds the ticks of a program whose clock is ahead of the brokers', or that cannot publish.
const MAX_TICK_INTERVAL: Duration = Duration::from_secs(3600);

/// Decides when a program publishes a tick.
#[derive(Debug)]
pub struct TickSchedule {
    /// How long after the end of a grace period the first tick is due.
    initial_delay: Duration,
    /// The grace end that the last tick was for, and when it was created.
    last_tick: Option<(Time, Instant)>,
    retry_interval: Duration,
}

impl TickSchedule {
    pub fn new(initial_delay: Duration) -> Self {
        Self { initial_delay, last_tick: None, retry_interval: MIN_TICK_INTERVAL }
    }

    /// Returns a tick to publish if `next_grace_end` has passed. The interval between ticks doubles while
    /// `next_grace_end` remains the same.
    pub fn create_due_tick(&mut self, next_grace_end: Option<Time>) -> Option<PreparedRecord> {
        let grace_end =
            next_grace_end.filter(|grace_end| now().duration_since(*grace_end) > self.initial_delay)?;
        if let Some((last_grace_end, created_at)) = self.last_tick {
            let is_retry = last_grace_end == grace_end;
            if created_at.elapsed() < if is_retry { self.retry_interval } else { MIN_TICK_INTERVAL } {
                return None;
            }
            self.retry_interval =
                if is_retry { MAX_TICK_INTERVAL.min(self.retry_interval * 2) } else { MIN_TICK_INTERVAL };
        }
        self.last_tick = Some((grace_end, Instant::now()));
        let request = Directive::Tick {}.into_request("A grace period has ended".to_owned());
        let tick = Erasure::new(generate_notice_id(), ALL_ACCOUNTS, "annal", request, None);
        Some(PreparedRecord::from_erasure(&tick.expect("the tick's request is valid")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn create_due_tick_returns_one_tick_after_the_grace_end() {
        let mut schedule = TickSchedule::new(Duration::ZERO);
        assert!(schedule.create_due_tick(None).is_none());
        assert!(schedule.create_due_tick(Some(Time::MAX)).is_none());
        assert!(schedule.create_due_tick(Some(Time::EPOCH)).is_some());
        assert!(schedule.create_due_tick(Some(Time::EPOCH)).is_none());
    }
}
