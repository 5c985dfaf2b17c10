//! Appends a batch's leaves to the Merkle trees (G14).

use std::collections::HashMap;

use annal_shared::proof::{Digest, TILE_LEAF_COUNT, TreeState};
use annal_store::Result;
use annal_store::rows::EntryRow;
use annal_store::storage::EntryKey;
use annal_store::trees::{StoredTree, TREE_COLUMNS, TreeKey, load_trees};
use foldhash::fast::RandomState;

use super::BatchTransaction;

impl BatchTransaction<'_> {
    /// Appends a leaf for each of `incoming_rows` that has one of `header_digests`. The rows of each partition must be
    /// in offset order, and the floors must have been loaded.
    pub async fn append_leaves(
        &mut self,
        incoming_rows: &[(EntryKey, &EntryRow)],
        header_digests: &[Option<Digest>],
    ) -> Result<()> {
        let mut rows_by_tree = HashMap::<TreeKey, Vec<(&EntryRow, &Digest)>, RandomState>::default();
        for (&((account, _), row), header_digest) in incoming_rows.iter().zip(header_digests) {
            if let Some(header_digest) = header_digest {
                rows_by_tree.entry(TreeKey::from_row(account, row)).or_default().push((row, header_digest));
            }
        }
        let mut rows_by_tree = Vec::from_iter(rows_by_tree);
        rows_by_tree.sort_unstable_by_key(|(key, _)| *key);
        let tree_keys: Vec<_> = rows_by_tree
            .iter()
            .map(|(key, _)| *key)
            .filter(|key| !self.accounts.by_key[&key.account].is_new)
            .collect();
        let stored_trees = load_trees(self.connection, &tree_keys).await?;
        let mut stored_states: HashMap<_, _, RandomState> =
            stored_trees.into_iter().map(|tree| (tree.key, tree.state)).collect();

        let mut tree_rows = Vec::with_capacity(tree_keys.len());
        let mut new_trees = Vec::new();
        let mut tile_rows = Vec::new();
        for (key, rows) in rows_by_tree {
            let account_name = &self.accounts.by_key[&key.account].name;
            let mut tree = stored_states.remove(&key);
            let is_new_tree = tree.is_none();
            // No floor applies to the notices, which are the leaves of the erasure trees.
            let has_floor = !rows[0].0.id.is_notice();
            let is_below_floor = |time| has_floor && self.erasures.is_below_floor(account_name, time);
            let mut is_expired =
                tree.as_ref().is_none_or(|state| is_below_floor(state.last_leaf.max_created_at));
            let mut add_tile =
                |state: &TreeState| tile_rows.push(StoredTree { key, state: state.clone() }.to_values());
            for (row, header_digest) in rows {
                // The entries of an expired tree may have been deleted, so its last expired state must be retained.
                if is_expired && !is_below_floor(row.id.time()) {
                    is_expired = false;
                    tree.iter().for_each(&mut add_tile);
                }
                let state = TreeState::append_record(
                    &mut tree,
                    row.offset,
                    row.received_at,
                    row.id.time(),
                    *header_digest,
                );
                if !is_expired && state.size().is_multiple_of(TILE_LEAF_COUNT) {
                    add_tile(state);
                }
            }
            let stored_tree = tree.map(|state| StoredTree { key, state });
            if is_new_tree {
                new_trees.extend(stored_tree);
            } else {
                tree_rows.extend(stored_tree.map(|stored_tree| stored_tree.to_values()));
            }
        }

        // The lock on its account's row prevents another writer from inserting the same tree.
        self.connection
            .insert_rows("trees", TREE_COLUMNS, &new_trees, |new_tree| new_tree.to_values())
            .await?;
        // SQLite needs `WHERE true` to parse `ON CONFLICT` after a `SELECT`.
        let insert_clauses =
            format!("({}) SELECT * FROM input_rows WHERE true ON CONFLICT", TREE_COLUMNS.join(", "));
        let upsert_trees = format!(
            "INSERT INTO trees {insert_clauses} (account, log_topic, log_partition) DO UPDATE SET size = excluded.size, \
             state = excluded.state, last_offset = excluded.last_offset, max_created_at = excluded.max_created_at"
        );
        self.connection.execute_with_rows(TREE_COLUMNS, tree_rows, &upsert_trees).await?;
        let insert_tiles = format!("INSERT INTO tree_tiles {insert_clauses} DO NOTHING");
        self.connection.execute_with_rows(TREE_COLUMNS, tile_rows, &insert_tiles).await
    }
}
