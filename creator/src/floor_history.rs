//! Records when each floor was appended to the log.
//!
//! A floor is intended to remove the entries that precede it in the log. An older entry that is appended
//! after the floor is acknowledged by Kafka but never served, so it must be reported to operators. Comparing
//! append times produces the same count in a replay as in live operation.

use std::collections::HashMap;

use annal_shared::{ALL_ACCOUNTS, EntryId, ErasureTarget, Time};
use annal_store::retention::{ErasureReader, StoredErasure, TopicPartition, list_erasure_partitions};
use annal_store::{Connection, Result};

/// An entry that was dropped or deleted because it is older than a floor.
pub(crate) struct DiscardedEntry {
    pub account: String,
    pub id: EntryId,
    pub received_at: Time,
}

/// A floor, and the append time of the erasure that set it.
struct AppendedFloor {
    floor: Time,
    received_at: Time,
}

/// A cache of the table `erasures`, loaded on first use. Drop it with its connection: a restore invalidates
/// it.
#[derive(Default)]
pub(crate) struct FloorHistory {
    floors_by_account: HashMap<String, Vec<AppendedFloor>>,
    readers: HashMap<TopicPartition, ErasureReader>,
}

impl FloorHistory {
    /// Counts those of `entries` that were appended after a floor that covers them.
    pub async fn count_late_entries(
        &mut self,
        connection: &mut Connection,
        entries: &[DiscardedEntry],
    ) -> Result<usize> {
        if entries.is_empty() {
            return Ok(0);
        }
        self.load_new_floors(connection).await?;
        Ok(entries.iter().filter(|entry| self.is_late(&entry.account, entry.id, entry.received_at)).count())
    }

    /// Whether a loaded floor covers the entry `id` of `account`, and was appended no later than `received_at`.
    pub fn is_late(&self, account: &str, id: EntryId, received_at: Time) -> bool {
        [account, ALL_ACCOUNTS]
            .into_iter()
            .filter_map(|account| self.floors_by_account.get(account))
            .flatten()
            .any(|appended_floor| {
                id.time() < appended_floor.floor && appended_floor.received_at <= received_at
            })
    }

    /// Adds the floors that were stored since the previous call.
    pub async fn load_new_floors(&mut self, connection: &mut Connection) -> Result<()> {
        for topic_partition in list_erasure_partitions(connection).await? {
            let reader =
                self.readers.entry(topic_partition).or_insert_with(|| ErasureReader::new(topic_partition));
            while let Some(page) = reader.read_page(connection).await? {
                for StoredErasure { erasure, received_at, .. } in page {
                    if let Ok(erasure) = erasure
                        && let ErasureTarget::Before(floor) = erasure.target
                    {
                        let floors = self.floors_by_account.entry(erasure.account).or_default();
                        floors.push(AppendedFloor { floor, received_at });
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_late_requires_an_older_id_and_a_later_append_time() {
        let floor = AppendedFloor { floor: Time::from_millis(1000), received_at: Time::from_millis(5000) };
        let mut history = FloorHistory::default();
        history.floors_by_account.insert("acme".to_owned(), vec![floor]);
        for (account, id_millis, received_millis, expected_is_late) in [
            ("acme", 999, 5000, true),
            ("acme", 999, 4999, false),
            ("acme", 1000, 5000, false),
            ("other", 999, 5000, false),
        ] {
            let id = EntryId::from_parts(Time::from_millis(id_millis), 0);
            let actual_is_late = history.is_late(account, id, Time::from_millis(received_millis));
            assert_eq!(
                actual_is_late, expected_is_late,
                "{account}: ID time {id_millis}, appended at {received_millis}"
            );
        }
    }
}
