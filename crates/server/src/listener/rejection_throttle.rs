//! Delays 429 and 503 responses under overload. Clients that retry as soon as they are rejected would otherwise
//! use all the CPU.
//!
//! A response waits in the listener instead of in its handler, so that it retains little memory. Delayed responses are
//! released together every `release_interval`, because batched writes use much less CPU.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::ListenerLimits;

/// The maximum number of delayed responses for which the delay is one `release_interval`. Above it, each response is
/// delayed by `INTERVALS_PER_WINDOW` intervals, which matches its `Retry-After`.
const MAX_SHORT_DELAY_RESPONSES: usize = 512;
/// Rejections are counted in windows of this many release intervals.
const INTERVALS_PER_WINDOW: u32 = 10;

/// Decides when each of one listener's overload responses is sent.
pub(super) struct RejectionThrottle {
    max_immediate_rejections: u32,
    release_interval: Duration,
    started_at: Instant,
    current_window: Mutex<RejectionWindow>,
    /// Each delayed response owns a clone, so the strong count tracks the number of delayed responses.
    delayed_responses: Arc<()>,
}

/// The number of rejections in one window of `INTERVALS_PER_WINDOW` release intervals.
#[derive(Default)]
struct RejectionWindow {
    /// The number of complete windows between `started_at` and this one.
    index: u32,
    rejection_count: u32,
}

impl RejectionThrottle {
    pub fn new(limits: ListenerLimits) -> Self {
        Self {
            max_immediate_rejections: limits.max_immediate_rejections,
            release_interval: limits.release_interval,
            started_at: Instant::now(),
            current_window: Mutex::default(),
            delayed_responses: Arc::default(),
        }
    }

    /// Waits until the overload response may be sent.
    pub async fn delay_rejection(&self) {
        let _delayed_response = self.delayed_responses.clone();
        if let Some(release_time) = self.schedule_release(Instant::now()) {
            sleep_until(release_time).await;
        }
    }

    /// Counts a rejection that is ready at `now`, and returns when to send it. `None` means immediately.
    fn schedule_release(&self, now: Instant) -> Option<Instant> {
        let elapsed_time = now - self.started_at;
        let window_index = elapsed_time.div_duration_f64(self.release_interval * INTERVALS_PER_WINDOW) as u32;
        let mut window = self.current_window.lock();
        if window.index != window_index {
            *window = RejectionWindow { index: window_index, rejection_count: 0 };
        }
        window.rejection_count += 1;
        if window.rejection_count <= self.max_immediate_rejections {
            return None;
        }
        let exceeds_short_delay_limit =
            Arc::strong_count(&self.delayed_responses) > MAX_SHORT_DELAY_RESPONSES;
        let interval_count = if exceeds_short_delay_limit { INTERVALS_PER_WINDOW } else { 1 };
        let time_into_interval =
            Duration::from_nanos_u128(elapsed_time.as_nanos() % self.release_interval.as_nanos());
        Some(now - time_into_interval + self.release_interval * interval_count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedule_release_delays_excess_rejections_by_an_interval_or_by_a_window_above_the_short_delay_limit() {
        let throttle = RejectionThrottle::new(ListenerLimits {
            max_immediate_rejections: 2,
            ..ListenerLimits::default()
        });
        let get_release_millis = |elapsed_millis| {
            let release_time =
                throttle.schedule_release(throttle.started_at + Duration::from_millis(elapsed_millis));
            release_time.map(|release_time| (release_time - throttle.started_at).as_millis())
        };
        assert_eq!(
            [0, 10, 20, 99, 950].map(get_release_millis),
            [None, None, Some(100), Some(100), Some(1000)]
        );

        let delayed_responses = vec![throttle.delayed_responses.clone(); MAX_SHORT_DELAY_RESPONSES];
        assert_eq!([1000, 1010, 1020, 1250].map(get_release_millis), [None, None, Some(2000), Some(2200)]);
        drop(delayed_responses);
        assert_eq!(get_release_millis(1260), Some(1300));
    }
}
