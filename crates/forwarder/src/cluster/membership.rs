//! Probes this forwarder's stack, and publishes its heartbeats.

use std::time::{Duration, Instant};

use annal_publisher::now;
use annal_shared::{ALL_ACCOUNTS, EntryId, Positions, Time};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::owners::Owners;
use crate::feed::FeedClient;
use crate::state::StateStore;
use crate::state::records::{Health, Heartbeat};

/// The number of heartbeats and probes in each `takeover_timeout`.
const HEARTBEATS_PER_TIMEOUT: u32 = 10;

/// This forwarder's identity and its position in the takeover order.
pub(crate) struct MembershipSettings {
    pub forwarder_id: EntryId,
    pub stack: String,
    /// The index of `stack` among the delivery stacks. `None` for a shadow, which publishes no heartbeat.
    pub priority: Option<usize>,
    pub takeover_timeout: Duration,
}

/// The times of the last successful probes and heartbeat.
#[derive(Default)]
struct Observations {
    fresh_at: Option<Instant>,
    feed_readable_at: Option<Instant>,
    epoch: Option<String>,
    /// When the last write that was also read back began. The replica was current at that time.
    replica_current_at: Option<Instant>,
}

/// This forwarder as a member of the deployment's forwarders.
pub(crate) struct Membership {
    pub settings: MembershipSettings,
    observations: Mutex<Observations>,
    first_started_at: Mutex<Time>,
}

impl Membership {
    pub fn new(settings: MembershipSettings) -> Self {
        Self { settings, observations: Mutex::default(), first_started_at: Mutex::new(now()) }
    }

    /// Whether the replica was current within `takeover_timeout`. If not, it may lack a pause or a deletion.
    pub fn is_replica_current(&self) -> bool {
        self.is_recent(self.observations.lock().replica_current_at)
    }

    /// Returns the forwarders that deliver, or `None` if there are none or the replica is not current.
    pub fn get_owners(&self, state: &StateStore) -> Option<Owners> {
        let is_current = self.is_replica_current();
        Owners::from_heartbeats(&state.replica.read_view(), self.settings.takeover_timeout)
            .filter(|_| is_current)
    }

    fn is_recent(&self, observed_at: Option<Instant>) -> bool {
        observed_at.is_some_and(|observed_at| observed_at.elapsed() < self.settings.takeover_timeout)
    }

    /// Probes and publishes heartbeats until `stop` is cancelled, and then hands this forwarder's destinations over.
    pub async fn run_heartbeats(&self, state: &StateStore, feed: &FeedClient, stop: &CancellationToken) {
        let interval = self.settings.takeover_timeout / HEARTBEATS_PER_TIMEOUT;
        // The loops are concurrent, so that a probe that hangs does not delay a heartbeat.
        let probe_loop = async {
            let mut was_readable = true;
            loop {
                let probe_result = self.probe_stack(feed).await;
                if let Some(error) = probe_result.as_ref().err().filter(|_| was_readable) {
                    tracing::warn!(
                        error = format!("{error:#}"),
                        "cannot read the feed; check ANNAL_URL and the token"
                    );
                }
                was_readable = probe_result.is_ok();
                tokio::time::sleep(interval).await;
            }
        };
        let heartbeat_loop = async {
            // Without an initial probe, the first heartbeat would always be `Unavailable`.
            let _ = tokio::time::timeout(interval, self.probe_stack(feed)).await;
            loop {
                self.publish_heartbeat(state, self.get_health()).await;
                tokio::time::sleep(interval).await;
            }
        };
        stop.run_until_cancelled(futures_util::future::join(probe_loop, heartbeat_loop)).await;
        self.publish_heartbeat(state, Health::Unavailable).await;
    }

    /// Reads `/freshz`, and then the feed, which also tests the token.
    async fn probe_stack(&self, feed: &FeedClient) -> anyhow::Result<()> {
        let freshness = feed.fetch_freshness().await?;
        feed.fetch_end_cursor(ALL_ACCOUNTS, &Positions::default()).await?;
        let mut observations = self.observations.lock();
        observations.feed_readable_at = Some(Instant::now());
        if freshness.is_fresh {
            observations.fresh_at = Some(Instant::now());
        }
        if freshness.epoch.is_some() {
            observations.epoch = freshness.epoch;
        }
        Ok(())
    }

    fn get_health(&self) -> Health {
        let observations = self.observations.lock();
        if self.is_recent(observations.fresh_at) {
            Health::Fresh
        } else if self.is_recent(observations.feed_readable_at) {
            Health::Lagging
        } else {
            Health::Unavailable
        }
    }

    async fn publish_heartbeat(&self, state: &StateStore, health: Health) {
        let is_eligible = self.settings.priority.is_some() && health != Health::Unavailable;
        metrics::gauge!("annal_forwarder_eligible").set(u8::from(is_eligible));
        let started_at = Instant::now();
        let write_result = match self.settings.priority {
            Some(priority) => {
                let heartbeat = self.build_heartbeat(state, priority, health);
                state.write_record(self.settings.forwarder_id, &heartbeat).await
            }
            None => state.wait_until_current().await,
        };
        match write_result {
            Ok(()) => self.observations.lock().replica_current_at = Some(started_at),
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot publish a heartbeat"),
        }
    }

    /// Builds a heartbeat that inherits `first_started_at` from every forwarder of the same database, so that a
    /// restart does not make a clone the earlier one.
    fn build_heartbeat(&self, state: &StateStore, priority: usize, health: Health) -> Heartbeat {
        let stack = self.settings.stack.clone();
        let epoch = self.observations.lock().epoch.clone();
        let mut first_started_at = self.first_started_at.lock();
        for (peer_heartbeat, _) in state.replica.read_view().heartbeats.values() {
            if peer_heartbeat.stack == stack && epoch.is_some() && peer_heartbeat.epoch == epoch {
                *first_started_at = peer_heartbeat.first_started_at.min(*first_started_at);
            }
        }
        Heartbeat { stack, priority, health, epoch, first_started_at: *first_started_at }
    }
}
