//! The process's clock and its single ID generator.

use std::time::SystemTime;

use annal_shared::{Entry, EntryId, IdGenerator, Time};
use parking_lot::Mutex;

static GENERATOR: Mutex<IdGenerator> = Mutex::new(IdGenerator::new());

/// Returns the system clock's current time. The name follows `SystemTime::now`.
pub fn now() -> Time {
    SystemTime::now().into()
}

/// Returns an ID that is greater than any that this function has returned before in this process.
pub fn generate_id() -> EntryId {
    GENERATOR.lock().generate_id(now(), rand::random())
}

/// Returns an ID for an event that occurred at `time`.
pub fn generate_id_at(time: Time) -> EntryId {
    GENERATOR.lock().generate_backdated_id(time, rand::random())
}

/// Returns an ID for an erasure's notice.
pub fn generate_notice_id() -> EntryId {
    EntryId::new_notice(now(), rand::random())
}

/// Creates an entry of type `kind` in `account`, with a newly generated ID. The name is part of the public API.
pub fn entry(account: impl Into<String>, kind: impl Into<String>) -> Entry {
    Entry::new(generate_id(), account, kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generate_id_returns_increasing_ids() {
        let ids: Vec<_> = (0..100).map(|_| generate_id()).collect();
        assert!(ids.windows(2).all(|adjacent_ids| adjacent_ids[0] < adjacent_ids[1]));
    }

    #[test]
    fn generate_id_at_encodes_the_specified_time() {
        let time = Time::from_millis(1_700_000_000_000);
        assert_eq!(generate_id_at(time).time(), time);
    }
}
