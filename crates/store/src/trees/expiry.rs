//! Determines which records below a deletion floor a tree still needs as tombstones.
//!
//! A tree needs every leaf after its expired prefix. The prefix only grows, and it passes an existing leaf only when a
//! floor rises.

use std::collections::HashMap;

use annal_shared::Time;

use super::TreeKey;
use crate::storage::Part;
use crate::{Connection, Result, SqlValue, define_row};

/// Builds the condition that the tables `left_alias` and `right_alias` have the same [`TreeKey`].
fn build_key_condition(left_alias: &str, right_alias: &str) -> String {
    let build_equality = |column| format!("{left_alias}.{column} = {right_alias}.{column}");
    super::TREE_KEY_COLUMNS.map(build_equality).join(" AND ")
}

/// Builds an SQL expression for the last offset that a tree does not need, at the deletion floor `floor_expression`:
/// the end of its expired prefix, or else the offset before its coverage. The table `alias` has the tree's key. The
/// value is `NULL` if the tree has no leaf.
pub fn build_expired_offset_expression(alias: &str, floor_expression: &str) -> String {
    // `max_created_at >= 0` selects the index `tree_tiles_by_time`.
    format!(
        "(SELECT CASE WHEN tree.max_created_at < {floor_expression} THEN tree.last_offset ELSE coalesce( \
            (SELECT tile.last_offset FROM tree_tiles tile WHERE {} AND tile.max_created_at >= 0 \
                AND tile.max_created_at < {floor_expression} ORDER BY tile.max_created_at DESC, tile.size DESC LIMIT 1), \
            (SELECT progress.proof_start_offset - 1 FROM progress \
                WHERE progress.log_topic = tree.log_topic AND progress.log_partition = tree.log_partition)) END \
         FROM trees tree WHERE {})",
        build_key_condition("tile", "tree"),
        build_key_condition("tree", alias)
    )
}

/// Builds an SQL expression for the time that the deletion floor must exceed before the leaf at `offset_expression`
/// can be in the expired prefix. The table `alias` has the tree's key.
pub fn build_expiry_time_expression(alias: &str, offset_expression: &str) -> String {
    // `last_offset >= 0` selects the index `tree_tiles_by_offset`.
    format!(
        "coalesce((SELECT tile.max_created_at FROM tree_tiles tile WHERE {} AND tile.last_offset >= 0 \
                AND tile.last_offset >= {offset_expression} ORDER BY tile.last_offset LIMIT 1), \
            (SELECT tree.max_created_at FROM trees tree WHERE {}))",
        build_key_condition("tile", alias),
        build_key_condition("tree", alias)
    )
}

define_row! {
    /// A tree, and the value of [`build_expired_offset_expression`].
    struct ExpiredOffsetRow {
        key: TreeKey,
        expired_offset: Option<i64>,
    }
}

/// The last offset that each of some trees does not need.
#[derive(Debug, Default)]
pub struct ExpiredOffsets(HashMap<TreeKey, i64>);

impl ExpiredOffsets {
    /// Loads the offset of each tree in `deletion_floors`, at that floor.
    pub async fn load(connection: &mut Connection, deletion_floors: HashMap<TreeKey, Time>) -> Result<Self> {
        let expression = build_expired_offset_expression("input_rows", "input_rows.floor_time");
        let statement = format!("SELECT account, log_topic, log_partition, {expression} FROM input_rows");
        let input_rows = deletion_floors.into_iter().map(|(key, floor)| key.to_values_with(floor)).collect();
        let mut offsets = HashMap::new();
        let input_columns = ["account", "log_topic", "log_partition", "floor_time"];
        let lookup_future = connection.stream_with_rows(input_columns, input_rows, &statement, |row| {
            let ExpiredOffsetRow { key, expired_offset } = row.decode()?;
            if let Some(expired_offset) = expired_offset {
                offsets.insert(key, expired_offset);
            }
            Ok(())
        });
        lookup_future.await?;
        Ok(Self(offsets))
    }

    /// Loads the offsets of the trees in which `parts` have a row below the deletion floor.
    pub async fn load_for_parts(connection: &mut Connection, parts: &[Part]) -> Result<Self> {
        let expiring_parts = parts.iter().filter(|part| part.min_id.time() < part.deletion_floor);
        Self::load(
            connection,
            expiring_parts.map(|part| (TreeKey::from_part(part), part.deletion_floor)).collect(),
        )
        .await
    }

    pub fn iter_keys(&self) -> impl Iterator<Item = TreeKey> {
        self.0.keys().copied()
    }

    /// Whether the record at `offset`, which is below the floor that was loaded for `key`, must remain as a tombstone.
    pub fn needs_tombstone(&self, key: TreeKey, offset: i64) -> bool {
        self.0.get(&key).is_some_and(|expired_offset| offset > *expired_offset)
    }

    /// Returns each tree's key and offset, in the order of the keys.
    pub fn to_values(&self) -> Vec<[SqlValue<'static>; 4]> {
        let mut offsets = Vec::from_iter(&self.0);
        offsets.sort_unstable();
        offsets.into_iter().map(|(key, offset)| key.to_values_with(*offset)).collect()
    }
}
