//! Publishes a tick when a grace period ends, so that the stacks delete even if no other erasure follows.

use std::sync::Weak;
use std::time::Duration;

use annal_publisher::TickSchedule;
use annal_shared::Role;
use annal_shared::retention::RetentionState;

use crate::sink::RecordSink;
use crate::state::GatewayState;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Runs until `gateway` is dropped.
pub(crate) async fn publish_due_ticks<S: RecordSink>(gateway: Weak<GatewayState<S>>) {
    let mut schedule = TickSchedule::new(Duration::ZERO);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let Some(gateway) = gateway.upgrade() else { return };
        let next_grace_end = gateway.sink.floors().read_state(RetentionState::get_next_grace_end);
        if let Some(tick) = schedule.create_due_tick(next_grace_end) {
            // `append_records` logs a failure, and `schedule` retries.
            let _ = gateway.append_records(Role::Erasures, &[tick]).await;
        }
    }
}
