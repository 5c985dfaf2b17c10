//! Selects the forwarder that delivers to each destination, as a pure function of the heartbeats.

use std::time::Duration;

use annal_shared::EntryId;
use xxhash_rust::xxh3::xxh3_64;

use crate::state::StateView;
use crate::state::records::{Health, Heartbeat};

/// The forwarders that share the destinations. All belong to `stack`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Owners {
    pub stack: String,
    pub forwarder_ids: Vec<EntryId>,
}

impl Owners {
    /// Selects the healthiest stack, and among equals the one with the highest priority. A heartbeat that is older
    /// than `takeover_timeout` is ignored. Returns `None` if no forwarder can deliver.
    pub fn from_heartbeats(view: &StateView, takeover_timeout: Duration) -> Option<Self> {
        let recent_heartbeats: Vec<_> = view
            .heartbeats
            .iter()
            .filter(|(_, (_, written_at))| view.log_time.duration_since(*written_at) < takeover_timeout)
            .map(|(forwarder_id, (heartbeat, _))| (*forwarder_id, heartbeat))
            .collect();
        let candidates: Vec<_> = recent_heartbeats
            .iter()
            .filter(|(_, heartbeat)| heartbeat.health != Health::Unavailable)
            .filter(|(_, heartbeat)| !is_clone(heartbeat, &recent_heartbeats))
            .collect();
        let get_rank =
            |heartbeat: &Heartbeat| (heartbeat.health, heartbeat.priority, heartbeat.stack.clone());
        let (best_health, _, stack) = candidates.iter().map(|(_, heartbeat)| get_rank(heartbeat)).min()?;
        let forwarder_ids = candidates
            .iter()
            .filter(|(_, heartbeat)| heartbeat.stack == stack && heartbeat.health == best_health)
            .map(|(forwarder_id, _)| *forwarder_id)
            .collect();
        Some(Self { stack, forwarder_ids })
    }

    /// Selects the owner of `destination_id` by rendezvous hashing, so that a forwarder that joins or leaves moves only
    /// its own share.
    pub fn select_owner(&self, destination_id: EntryId) -> Option<EntryId> {
        let compute_weight = |forwarder_id: &EntryId| {
            xxh3_64([forwarder_id.to_bytes(), destination_id.to_bytes()].as_flattened())
        };
        self.forwarder_ids.iter().copied().max_by_key(compute_weight)
    }
}

/// Whether the earliest database with the stack name of `heartbeat` has another epoch.
fn is_clone(heartbeat: &Heartbeat, recent_heartbeats: &[(EntryId, &Heartbeat)]) -> bool {
    recent_heartbeats
        .iter()
        .map(|(_, peer_heartbeat)| peer_heartbeat)
        .filter(|peer_heartbeat| peer_heartbeat.stack == heartbeat.stack && peer_heartbeat.epoch.is_some())
        .min_by_key(|peer_heartbeat| peer_heartbeat.first_started_at)
        .is_some_and(|earliest_heartbeat| earliest_heartbeat.epoch != heartbeat.epoch)
}

#[cfg(test)]
mod tests {
    use annal_shared::Time;

    use super::*;

    const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(30);

    /// Returns the indexes of the owners among `heartbeats`, each of which is `(stack, health, epoch, age_seconds)`.
    /// `east` has the highest priority, and a lower index has an earlier start time.
    fn select_owner_indexes(heartbeats: &[(&str, Health, &str, i64)]) -> Vec<u128> {
        let mut view = StateView::default();
        for (index, (stack, health, epoch, age_seconds)) in heartbeats.iter().enumerate() {
            let heartbeat = Heartbeat {
                stack: (*stack).to_owned(),
                priority: usize::from(*stack != "east"),
                health: *health,
                epoch: Some((*epoch).to_owned()),
                first_started_at: Time::from_millis(index as i64),
            };
            let written_at = Time::from_millis(100_000 - age_seconds * 1000);
            view.heartbeats.insert(EntryId::from_u128(index as u128), (heartbeat, written_at));
        }
        view.log_time = Time::from_millis(100_000);
        let forwarder_ids =
            Owners::from_heartbeats(&view, TAKEOVER_TIMEOUT).map(|owners| owners.forwarder_ids);
        forwarder_ids.unwrap_or_default().into_iter().map(EntryId::as_u128).collect()
    }

    #[test]
    fn from_heartbeats_prefers_health_and_then_priority() {
        let west = ("west", Health::Fresh, "w", 0);
        assert_eq!(select_owner_indexes(&[west, ("east", Health::Fresh, "e", 29)]), [1]);
        assert_eq!(select_owner_indexes(&[west, ("east", Health::Fresh, "e", 30)]), [0]);
        assert_eq!(select_owner_indexes(&[west, ("east", Health::Lagging, "e", 0)]), [0]);
        assert_eq!(select_owner_indexes(&[("east", Health::Lagging, "e", 0)]), [0]);
        assert!(select_owner_indexes(&[("east", Health::Unavailable, "e", 0)]).is_empty());
    }

    #[test]
    fn from_heartbeats_excludes_a_clone_while_the_original_has_heartbeats() {
        let original = ("east", Health::Fresh, "original", 0);
        let clone = ("east", Health::Fresh, "clone", 0);
        assert_eq!(select_owner_indexes(&[original, clone, original]), [0, 2]);
        assert!(select_owner_indexes(&[("east", Health::Unavailable, "original", 0), clone]).is_empty());
        assert_eq!(select_owner_indexes(&[("east", Health::Fresh, "original", 30), clone]), [1]);
    }

    #[test]
    fn select_owner_moves_only_the_share_of_a_removed_forwarder() {
        let create_owners = |forwarder_count| Owners {
            stack: "east".to_owned(),
            forwarder_ids: (0..forwarder_count).map(EntryId::from_u128).collect(),
        };
        let mut moved_count = 0;
        for destination_id in (1000..1300).map(EntryId::from_u128) {
            let previous_owner = create_owners(3).select_owner(destination_id);
            if previous_owner != create_owners(2).select_owner(destination_id) {
                assert_eq!(previous_owner, Some(EntryId::from_u128(2)));
                moved_count += 1;
            }
        }
        assert!((60..140).contains(&moved_count), "expected about 100 moved destinations, got {moved_count}");
    }
}
