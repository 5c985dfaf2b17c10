//! Retains the rows below a deletion floor as tombstones while their trees need them (G14).

use std::collections::HashMap;

use annal_shared::Time;
use annal_store::rows::EntryRow;
use annal_store::segment::NewSegment;
use annal_store::storage::Part;
use annal_store::trees::{ExpiredOffsets, TreeKey, build_expiry_time_expression};
use annal_store::{Connection, Result};

/// The rows of one tree that a job retains.
struct RetainedRows {
    /// The time of the oldest entry, or [`Time::MAX`].
    oldest_entry_time: Time,
    first_tombstone_offset: Option<i64>,
}

/// The trees in which one job has rows below a deletion floor.
#[derive(Default)]
pub(super) struct ExpiringTrees {
    expired_offsets: ExpiredOffsets,
    retained_rows: HashMap<TreeKey, RetainedRows>,
}

impl ExpiringTrees {
    /// Loads the trees of `parts`, which are the job's inputs.
    pub async fn load(connection: &mut Connection, parts: &[Part]) -> Result<Self> {
        let expired_offsets = ExpiredOffsets::load_for_parts(connection, parts).await?;
        let create_summary =
            |key| (key, RetainedRows { oldest_entry_time: Time::MAX, first_tombstone_offset: None });
        let retained_rows = expired_offsets.iter_keys().map(create_summary).collect();
        Ok(Self { expired_offsets, retained_rows })
    }

    /// Whether a tree may need a row of `part`, which is entirely below its floor.
    pub fn needs_part(&self, part: &Part) -> bool {
        self.expired_offsets.needs_tombstone(TreeKey::from_part(part), part.max_offset)
    }

    /// Returns the tombstone of `row`, which is below the floor of `part`, if its tree needs it.
    pub fn retain_tombstone(&mut self, part: &Part, row: &EntryRow) -> Option<EntryRow> {
        let key = TreeKey::from_part(part);
        if !self.expired_offsets.needs_tombstone(key, row.offset) {
            return None;
        }
        let first_offset = self.retained_rows.get_mut(&key)?.first_tombstone_offset.get_or_insert(row.offset);
        *first_offset = row.offset.min(*first_offset);
        row.to_tombstone()
    }

    /// Records that the job retains `row` of `part` as an entry.
    pub fn add_entry(&mut self, part: &Part, row: &EntryRow) {
        if let Some(retained_rows) = self.retained_rows.get_mut(&TreeKey::from_part(part)) {
            retained_rows.oldest_entry_time = retained_rows.oldest_entry_time.min(row.id.time());
        }
    }

    /// Deletes the tiles that precede the expired prefixes. It also sets `next_expiry_at` in the parts of `outputs`,
    /// which must be in the catalogue, so that a floor that would change none of their rows requests no rewrite.
    pub async fn update_catalogue(&self, connection: &mut Connection, outputs: &[NewSegment]) -> Result<()> {
        let delete_tiles = connection.build_delete(
            "tree_tiles",
            "account = account_key AND log_topic = topic_key AND log_partition = partition_id \
             AND last_offset >= 0 AND last_offset < expired_offset",
            None,
        );
        let tile_columns = ["account_key", "topic_key", "partition_id", "expired_offset"];
        connection.execute_with_rows(tile_columns, self.expired_offsets.to_values(), &delete_tiles).await?;

        let mut part_rows = Vec::new();
        for output in outputs {
            for part in &output.parts {
                let key =
                    TreeKey { account: part.account, topic_key: part.topic_key, partition: part.partition };
                if let Some(&RetainedRows { oldest_entry_time, first_tombstone_offset: Some(offset) }) =
                    self.retained_rows.get(&key)
                {
                    let first_ordinal = part.ordinals.start.cast_signed();
                    part_rows.push([
                        output.key.into(),
                        first_ordinal.into(),
                        oldest_entry_time.into(),
                        offset.into(),
                    ]);
                }
            }
        }
        let expiry_time = build_expiry_time_expression("segment_parts", "tombstone_offset");
        let assignment = format!(
            "next_expiry_at = (SELECT min(time) FROM (SELECT entry_time AS time UNION ALL SELECT {expiry_time}) times)"
        );
        let update_parts =
            connection.build_update("segment_parts", &["segment", "first_ordinal"], &assignment);
        let part_columns = ["segment", "first_ordinal", "entry_time", "tombstone_offset"];
        connection.execute_with_rows(part_columns, part_rows, &update_parts).await
    }
}
