//! The stack's lag as the monitor last read it, and the task that reports it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use annal_store::read::StackState;
use parking_lot::Mutex;

use crate::telemetry;

const REPORT_INTERVAL: Duration = Duration::from_millis(250);

/// Shares the monitor's latest lag sample with the maintenance tasks and the lag gauge.
pub(crate) struct LagTracker {
    /// The last lag read from the database, and when it was read. The reported lag must continue to increase
    /// while the database is unreachable.
    last_sample: Mutex<(Duration, Instant)>,
    /// The last result of [`has_write_backlog`]. It is `true` until the first sample.
    has_backlog: AtomicBool,
}

impl LagTracker {
    pub fn new() -> Self {
        Self { last_sample: Mutex::new((Duration::ZERO, Instant::now())), has_backlog: AtomicBool::new(true) }
    }

    /// Updates the lag, the backlog flag and the partition metrics from `state`.
    pub fn update_lag(&self, state: &StackState) {
        *self.last_sample.lock() = (state.max_lag(), Instant::now());
        self.has_backlog.store(has_write_backlog(state), Ordering::Relaxed);
        telemetry::record_stack_state(state);
    }

    pub fn has_backlog(&self) -> bool {
        self.has_backlog.load(Ordering::Relaxed)
    }

    /// Sets the lag gauge every `REPORT_INTERVAL`, until the future is dropped.
    pub async fn report_lag(self: Arc<Self>) {
        loop {
            let (lag, read_at) = *self.last_sample.lock();
            telemetry::record_lag(lag + read_at.elapsed());
            tokio::time::sleep(REPORT_INTERVAL).await;
        }
    }
}

/// A partition has a write backlog if it has more unapplied records than this.
const BACKLOG_THRESHOLD_RECORDS: i64 = 100_000;
/// A partition with unapplied records also has a write backlog if its lag exceeds this.
const BACKLOG_THRESHOLD_LAG: Duration = Duration::from_secs(2);

/// Whether large merges should pause so that the partition workers get the CPU. `BACKLOG_THRESHOLD_LAG` covers a
/// backlog of large entries, which are few but slow to write.
fn has_write_backlog(state: &StackState) -> bool {
    let mut running_partitions = state.current_partitions().filter(|partition| partition.halt.is_none());
    running_partitions.any(|partition| match partition.lag_records() {
        0 => false,
        lag_records => {
            lag_records > BACKLOG_THRESHOLD_RECORDS
                || partition.lag > BACKLOG_THRESHOLD_LAG
                || !state.caught_up
        }
    })
}

#[cfg(test)]
mod tests {
    use annal_shared::Role;
    use annal_shared::wire::{Halt, HaltCause};
    use annal_store::read::PartitionState;

    use super::*;

    #[test]
    fn has_write_backlog_detects_lag_in_records_or_seconds() {
        let halt = Halt { cause: HaltCause::Expired, detail: String::new() };
        for (lag_records, lag_seconds, caught_up, halt, expected_has_backlog) in [
            (100, 1, true, None, false),
            (0, 60, false, None, false),
            (200_000, 60, true, Some(halt), false),
            (200_000, 1, true, None, true),
            (100, 3, true, None, true),
            (100, 1, false, None, true),
        ] {
            let partition = PartitionState {
                proof_start_offset: None,
                topic: "log".into(),
                role: Role::Entries,
                is_current: true,
                partition: 0,
                next_offset: 0,
                low_offset: 0,
                high_offset: lag_records,
                lag: Duration::from_secs(lag_seconds),
                owner: None,
                halt,
            };
            let stack_state = StackState { caught_up, partitions: vec![partition], ..Default::default() };
            assert_eq!(has_write_backlog(&stack_state), expected_has_backlog, "{stack_state:?}");
        }
    }
}
