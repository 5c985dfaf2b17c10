//! Checks that each later copy has an earlier entry (G4). A leaf does not say whether its record is the entry, so moving
//! an entry to `unserved` would otherwise hide it without changing its tree.

use std::collections::HashMap;

use annal_shared::{EntryId, Position, Time};

use super::{Tree, TreeRecord};
use crate::rows::PositionRow;
use crate::storage::{EntryLocation, find_entries, load_rows};
use crate::{Connection, Result};

/// The maximum size of the entries that are in memory at once.
const MAX_LOADED_BYTES: usize = 4 * 1024 * 1024;

/// The later copies of one batch that are not hidden.
#[derive(Default)]
pub(super) struct LaterCopies(Vec<(EntryId, Time, Position)>);

impl LaterCopies {
    /// Adds `record` if it is a visible later copy.
    pub fn add_record(&mut self, record: &TreeRecord) {
        let later_copy = &record.positioned_entry;
        if record.is_later_copy && !record.is_hidden {
            self.0.push((later_copy.entry.id, later_copy.received_at, later_copy.position.clone()));
        }
    }

    /// Returns the positions of the copies' entries. Fails unless each copy has an entry that precedes it.
    pub async fn locate_entries(self, connection: &mut Connection, tree: &Tree) -> Result<Vec<Position>> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        let mut entry_keys: Vec<_> = self.0.iter().map(|(id, ..)| (tree.account.key, *id)).collect();
        entry_keys.sort_unstable();
        entry_keys.dedup();
        let found_entries = find_entries(connection, &entry_keys).await?;
        let locations: Vec<_> = (found_entries.iter())
            .map(|found_entry| EntryLocation { part: &found_entry.part, ordinal: found_entry.ordinal })
            .collect();
        let mut entry_ranks = HashMap::new();
        let mut remaining_locations = &locations[..];
        while !remaining_locations.is_empty() {
            let rows = load_rows(connection, remaining_locations, MAX_LOADED_BYTES).await?;
            remaining_locations = &remaining_locations[rows.len()..];
            for row in rows.into_iter().flatten() {
                let position_row =
                    PositionRow { topic_key: row.topic_key, partition: row.partition, offset: row.offset };
                entry_ranks
                    .insert(row.id, (row.received_at, connection.decode_position(position_row).await?));
            }
        }
        for (id, received_at, position) in self.0 {
            let offset = position.offset;
            if entry_ranks.get(&id).is_none_or(|entry_rank| *entry_rank >= (received_at, position)) {
                let detail =
                    format!("entry {id} is stored as a later copy, and no earlier record has its ID");
                return Err(tree.create_mismatch(offset, detail));
            }
        }
        Ok(entry_ranks.into_values().map(|(_, position)| position).collect())
    }
}
