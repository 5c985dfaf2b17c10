//! A publishing process's cache of the floors. Every stack discards an entry that is older than its floor,
//! so such an entry would be acknowledged and then lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use annal_shared::retention::RetentionState;
use annal_shared::{ALL_ACCOUNTS, EntryId, Erasure, Time, ValidationError};
use parking_lot::RwLock;

/// The floors, holds and rules of the erasure topic. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Floors {
    state: Arc<RwLock<RetentionState>>,
    is_complete: Arc<AtomicBool>,
}

impl Floors {
    /// Replaces the cached state with `state`, which must result from the entire erasure topic.
    pub fn replace_state(&self, state: RetentionState) {
        *self.state.write() = state;
        self.set_complete(true);
    }

    /// Whether the cache receives every record of the erasure topic. Otherwise it has only this process's own.
    pub fn is_complete(&self) -> bool {
        self.is_complete.load(Ordering::Acquire)
    }

    pub(crate) fn set_complete(&self, is_complete: bool) {
        self.is_complete.store(is_complete, Ordering::Release);
    }

    /// Calls `read` with the current state.
    pub fn read_state<T>(&self, read: impl FnOnce(&RetentionState) -> T) -> T {
        read(&self.state.read())
    }

    /// Returns the holds that defer the published `erasure`, or `None` if they are unknown.
    pub fn list_deferring_holds(&self, erasure: &Erasure) -> Option<Vec<EntryId>> {
        self.is_complete().then(|| self.state.read().list_deferring_holds(erasure))
    }

    /// Applies the next record of the erasure topic, which was appended at `received_at`. An invalid or repeated
    /// record has no effect.
    pub fn apply_erasure_record(&self, value: &[u8], received_at: Time) {
        if let Ok(erasure) = Erasure::from_record(value, received_at) {
            self.state.write().apply_erasure(&erasure, received_at);
        }
    }

    /// Fails if the time in `id` is before the hiding floor of `account`, which the error names.
    pub fn check_entry(&self, account: &str, id: EntryId) -> Result<(), ValidationError> {
        let state = self.state.read();
        let floor = state.get_floors(account).hiding_floor;
        let created_at = id.time();
        if created_at >= floor {
            return Ok(());
        }
        let is_inherited = floor == state.get_floors(ALL_ACCOUNTS).hiding_floor;
        let scope = if is_inherited { "all accounts".to_owned() } else { format!("account `{account}`") };
        let violated_rule = format_args!(
            "is {created_at}, which is before the floor {floor} of {scope}; every stack would discard the \
             entry, so omit it or correct its time"
        );
        Err(ValidationError::field("created_at", violated_rule))
    }
}

#[cfg(test)]
mod tests {
    use annal_shared::ErasureRequest;

    use super::*;

    const FLOOR_MILLIS: i64 = 1_700_000_000_000;

    fn apply_floor(floors: &Floors, account: &str, floor: Time) {
        let request = ErasureRequest {
            before: Some(floor.to_string()),
            reason: Some("test".into()),
            ..Default::default()
        };
        let erasure = Erasure::new(crate::generate_notice_id(), account, "ada", request, None).unwrap();
        floors.apply_erasure_record(erasure.to_json().as_bytes(), crate::now());
    }

    fn is_accepted(floors: &Floors, account: &str, created_at_millis: i64) -> bool {
        floors.check_entry(account, EntryId::from_parts(Time::from_millis(created_at_millis), 1)).is_ok()
    }

    #[test]
    fn check_entry_rejects_only_older_entries_of_the_account() {
        let floors = Floors::default();
        apply_floor(&floors, "acme", Time::from_millis(FLOOR_MILLIS));
        assert!(!is_accepted(&floors, "acme", FLOOR_MILLIS - 1));
        assert!(is_accepted(&floors, "acme", FLOOR_MILLIS));
        assert!(is_accepted(&floors, "globex", FLOOR_MILLIS - 1));
    }

    #[test]
    fn check_entry_applies_the_global_floor_to_every_account() {
        let floors = Floors::default();
        apply_floor(&floors, ALL_ACCOUNTS, Time::from_millis(FLOOR_MILLIS));
        assert!(!is_accepted(&floors, "globex", FLOOR_MILLIS - 1));
    }

    #[test]
    fn apply_erasure_record_ignores_a_lower_floor() {
        let floors = Floors::default();
        apply_floor(&floors, "acme", Time::from_millis(FLOOR_MILLIS));
        apply_floor(&floors, "acme", Time::from_millis(FLOOR_MILLIS - 10));
        assert!(!is_accepted(&floors, "acme", FLOOR_MILLIS - 1));
    }
}
