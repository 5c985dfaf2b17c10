//! Hedged admin requests.
//!
//! librdkafka sends an admin request to the one broker that the metadata names as controller, and does not try
//! another broker. In KRaft that is a random live broker, which this client may have no route to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::error::RDKafkaErrorCode;
use tokio::sync::mpsc;

/// The delay after which the next attempt starts, concurrently with the previous attempts.
const HEDGE_DELAY: Duration = Duration::from_millis(250);
const MAX_ATTEMPTS: usize = 6;
/// The lifetime of `preferred_target`. A broker that is partitioned from the controller continues to return stale
/// metadata, so a preference expires.
const PREFERENCE_LIFETIME: Duration = Duration::from_secs(30);

/// A broker's ID, or `None` for librdkafka's default, the controller.
pub(crate) type TargetBroker = Option<i32>;

/// Sends a request to one broker after another, `HEDGE_DELAY` apart, until one succeeds.
#[derive(Default)]
pub(crate) struct Hedger {
    pub broker_ids: Vec<i32>,
    /// The target that last responded when the first target did not, and the time of that response.
    preferred_target: Mutex<Option<(TargetBroker, Instant)>>,
}

impl Hedger {
    /// Returns the first `Ok` of `request` and its target, or the last `Err` once every attempt has failed.
    /// `request` blocks, must have its own timeout, and must be safe to run several times concurrently.
    pub async fn send_request<T: Send + 'static>(
        &self,
        request: impl Fn(TargetBroker) -> Result<T, RDKafkaErrorCode> + Send + Sync + 'static,
    ) -> Result<(T, TargetBroker), RDKafkaErrorCode> {
        let request = Arc::new(request);
        let targets = self.list_targets();
        let mut remaining_targets = targets.iter().copied();
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let mut sender = Some(sender);
        let mut last_error = RDKafkaErrorCode::OperationTimedOut;
        loop {
            match (remaining_targets.next(), sender.clone()) {
                (Some(target_broker), Some(sender)) => {
                    let request = request.clone();
                    // Not `spawn_blocking`: the runtime's shutdown would wait for abandoned attempts.
                    std::thread::spawn(move || _ = sender.send((request(target_broker), target_broker)));
                }
                _ => sender = None,
            }
            match tokio::time::timeout(HEDGE_DELAY, receiver.recv()).await {
                Ok(Some((Ok(response), target_broker))) => {
                    if target_broker != targets[0] {
                        *self.preferred_target.lock() = Some((target_broker, Instant::now()));
                    }
                    return Ok((response, target_broker));
                }
                Ok(Some((Err(error_code), _))) => last_error = error_code,
                Ok(None) => return Err(last_error),
                Err(_elapsed) => {}
            }
        }
    }

    /// Returns up to `MAX_ATTEMPTS` targets in attempt order: the preferred target, the controller, then each broker.
    fn list_targets(&self) -> Vec<TargetBroker> {
        let preferred_target = *self.preferred_target.lock();
        let first_target =
            preferred_target.filter(|(_, responded_at)| responded_at.elapsed() < PREFERENCE_LIFETIME);
        let first_target = first_target.and_then(|(target_broker, _)| target_broker);
        let all_targets = std::iter::once(None).chain(self.broker_ids.iter().copied().map(Some));
        std::iter::once(first_target)
            .chain(all_targets.filter(|target_broker| *target_broker != first_target))
            .take(MAX_ATTEMPTS)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_hedger() -> Hedger {
        Hedger { broker_ids: vec![1, 2, 3], ..Hedger::default() }
    }

    #[tokio::test]
    async fn send_request_skips_blocked_and_failing_targets_and_prefers_the_target_that_responded() {
        let hedger = build_hedger();
        let handle_request = |target_broker| match target_broker {
            None => {
                std::thread::sleep(Duration::from_secs(600));
                Err(RDKafkaErrorCode::OperationTimedOut)
            }
            Some(2) => Ok("response"),
            Some(_) => Err(RDKafkaErrorCode::BrokerTransportFailure),
        };
        assert_eq!(hedger.send_request(handle_request).await, Ok(("response", Some(2))));
        assert_eq!(hedger.list_targets(), [Some(2), None, Some(1), Some(3)]);
    }

    #[tokio::test]
    async fn send_request_fails_when_every_target_fails() {
        let result = build_hedger().send_request(|_| Err::<(), _>(RDKafkaErrorCode::Resolve)).await;
        assert_eq!(result, Err(RDKafkaErrorCode::Resolve));
    }
}
