//! Computes a tree's states at any size, and its inclusion and consistency proofs. Each needs one recomputed tile and
//! a logarithmic number of stored states. `connection` must be in a snapshot transaction.

use std::ops::Range;

use annal_shared::PositionedEntry;
use annal_shared::proof::merkle::{
    list_consistency_nodes, list_inclusion_nodes, verify_consistency, verify_inclusion,
};
use annal_shared::proof::{Blinding, Digest, TreeState};

use super::leaf_reader::LeafReader;
use super::{Tree, TreeRecord};
use crate::storage::CachePolicy;
use crate::trees::{TileSelector, find_tile, list_tiles, load_tiles};
use crate::{Connection, Result, StoreError};

/// An entry with its leaf and that leaf's inclusion proof in the tree's current state.
pub struct IncludedRecord {
    pub entry: PositionedEntry,
    pub blinding: Blinding,
    /// The state whose last leaf is the entry's.
    pub leaf_state: TreeState,
    pub hashes: Vec<Digest>,
}

/// The states of one tile: the stored state before it, if there is one, and the state after each of its leaves.
struct RecomputedTile {
    states: Vec<TreeState>,
    /// The record at the requested offset.
    selected_record: Option<TreeRecord>,
}

impl Tree {
    /// Returns the state at `size`, which must be from 1 to the tree's size, after it has checked the tile that has
    /// that state's last leaf. Returns `None` if `size` is inside the expired prefix.
    pub async fn compute_state(&self, connection: &mut Connection, size: u64) -> Result<Option<TreeState>> {
        let tile = self.recompute_tile_at_size(connection, size).await?;
        Ok(tile.states.into_iter().find(|state| state.size() == size))
    }

    /// Returns the proof that the first `old_size` leaves are a prefix of the tree, or `None` if `old_size` is inside the
    /// expired prefix. `old_size` must be at most the tree's size.
    pub async fn prove_consistency(
        &self,
        connection: &mut Connection,
        old_size: u64,
    ) -> Result<Option<Vec<Digest>>> {
        let Some(new_state) = self.state.as_ref().filter(|state| (1..state.size()).contains(&old_size))
        else {
            return Ok(Some(Vec::new()));
        };
        let states = self.recompute_tile_at_size(connection, old_size).await?.states;
        let Some(old_state) = states.iter().find(|state| state.size() == old_size) else { return Ok(None) };
        let nodes = list_consistency_nodes(old_size, new_state.size()).unwrap_or_default();
        let hashes = self.load_node_hashes(connection, &nodes, old_state, &states, new_state).await?;
        let old_root = old_state.compute_root();
        if !verify_consistency(old_size, &old_root, new_state.size(), &new_state.compute_root(), &hashes) {
            return Err(self.create_state_mismatch(old_state, new_state));
        }
        Ok(Some(hashes))
    }

    /// Returns the inclusion proof of `served_entry`, which is at a covered offset of this tree. Returns `None` if a
    /// floor has hidden it, or an earlier record has displaced it, since it was read.
    pub async fn prove_inclusion(
        &self,
        connection: &mut Connection,
        served_entry: &PositionedEntry,
    ) -> Result<Option<IncludedRecord>> {
        let id = served_entry.entry.id;
        let offset = served_entry.position.offset;
        if id.retention_time() < self.account.hiding_floor {
            return Ok(None);
        }
        let create_mismatch =
            || self.create_mismatch(offset, format!("entry {id} is not a leaf of the tree"));
        let current_state = self.state.as_ref().ok_or_else(create_mismatch)?;
        let tile = self.recompute_tile(connection, TileSelector::BeforeOffset(offset), Some(offset)).await?;
        let record = tile.selected_record.filter(|record| record.positioned_entry.entry.id == id);
        let TreeRecord { positioned_entry: entry, is_later_copy, .. } = record.ok_or_else(create_mismatch)?;
        if is_later_copy {
            return Ok(None);
        }
        let blinding = entry.blinding.ok_or_else(create_mismatch)?;
        let leaf_state = tile.states.iter().find(|state| state.last_leaf.offset == offset);
        let leaf_state = leaf_state.ok_or_else(create_mismatch)?;
        let leaf_index = leaf_state.size() - 1;
        let nodes = list_inclusion_nodes(leaf_index, current_state.size()).unwrap_or_default();
        let hashes =
            self.load_node_hashes(connection, &nodes, leaf_state, &tile.states, current_state).await?;
        let leaf_hash = leaf_state.last_leaf.compute_hash();
        if !verify_inclusion(leaf_hash, leaf_index, self.size(), &hashes, &current_state.compute_root()) {
            return Err(self.create_state_mismatch(leaf_state, current_state));
        }
        Ok(Some(IncludedRecord { entry, blinding, leaf_state: leaf_state.clone(), hashes }))
    }

    /// Returns the state after the last leaf before `end_offset`. It is `None` if that state is empty or inside the
    /// expired prefix.
    pub async fn compute_state_before(
        &self,
        connection: &mut Connection,
        end_offset: i64,
    ) -> Result<Option<TreeState>> {
        if self.state.as_ref().is_none_or(|state| state.last_leaf.offset < end_offset) {
            return Ok(self.state.clone());
        }
        let tile = self.recompute_tile(connection, TileSelector::BeforeOffset(end_offset), None).await?;
        Ok(tile.states.into_iter().rfind(|state| state.last_leaf.offset < end_offset))
    }

    async fn recompute_tile_at_size(&self, connection: &mut Connection, size: u64) -> Result<RecomputedTile> {
        self.recompute_tile(connection, TileSelector::SizeAtMost(size.saturating_sub(1)), None).await
    }

    /// Recomputes the tile after the state that `start_selector` selects, or after the expired prefix if that is later.
    async fn recompute_tile(
        &self,
        connection: &mut Connection,
        start_selector: TileSelector,
        selected_offset: Option<i64>,
    ) -> Result<RecomputedTile> {
        let selected_state = find_tile(connection, self.get_key(), start_selector).await?;
        let expired_prefix = self.find_expired_prefix(connection).await?;
        let start_state = selected_state.into_iter().chain(expired_prefix).max_by_key(TreeState::size);
        let start_size = start_state.as_ref().map_or(0, TreeState::size);
        let mut tile = RecomputedTile { states: Vec::from_iter(start_state.clone()), selected_record: None };
        let Some(current_state) = self.state.as_ref().filter(|state| state.size() > start_size) else {
            return Ok(tile);
        };
        let next_tile = list_tiles(connection, self.get_key(), start_size, 1).await?.pop();
        let end_state = next_tile.filter(|state| state.size() < current_state.size());
        // Manifests read the last tile repeatedly. The tile of one entry would only evict the blocks of pages.
        let cache_policy = if selected_offset.is_some() { CachePolicy::Skip } else { CachePolicy::Insert };
        let end_state = end_state.unwrap_or_else(|| current_state.clone());
        let mut reader = LeafReader::for_tile(start_state, end_state, cache_policy);
        if start_size == 0 {
            reader.skip_uncovered_offsets(self);
        }
        loop {
            let visit_record = |record: TreeRecord, state: Option<&TreeState>| {
                tile.states.extend(state.cloned());
                if Some(record.positioned_entry.position.offset) == selected_offset {
                    tile.selected_record = Some(record);
                }
            };
            reader.read_batch(connection, self, visit_record).await?;
            if reader.is_finished() {
                return Ok(tile);
            }
        }
    }

    /// Returns the hashes of `nodes`, which are the siblings on the path from the last leaf of `leaf_state` to the root
    /// of `end_state`. `tile_states` has the states of that leaf's tile.
    async fn load_node_hashes(
        &self,
        connection: &mut Connection,
        nodes: &[Range<u64>],
        leaf_state: &TreeState,
        tile_states: &[TreeState],
        end_state: &TreeState,
    ) -> Result<Vec<Digest>> {
        let tile_end = tile_states.last().map_or(0, TreeState::size);
        let later_sizes: Vec<_> = nodes
            .iter()
            .map(|node| node.end)
            .filter(|size| (tile_end + 1..end_state.size()).contains(size))
            .collect();
        let mut later_states = Vec::new();
        if !later_sizes.is_empty() {
            later_states = load_tiles(connection, self.get_key(), &later_sizes).await?;
        }
        let find_node_hash = |node: &Range<u64>| {
            if node.end < leaf_state.size() {
                // A left sibling is in the frontier, after one subtree for each set bit of its first index.
                return leaf_state.previous_frontier.hashes().get(node.start.count_ones() as usize).copied();
            }
            let mut states = tile_states.iter().chain(&later_states).chain([end_state]);
            states.find(|state| state.size() == node.end)?.compute_node_hash(node.clone())
        };
        let hashes: Option<_> = nodes.iter().map(find_node_hash).collect();
        hashes.ok_or_else(|| self.create_state_mismatch(leaf_state, end_state))
    }

    fn create_state_mismatch(&self, old_state: &TreeState, new_state: &TreeState) -> StoreError {
        let detail = format!(
            "the stored states from size {} to size {} are missing or inconsistent",
            old_state.size(),
            new_state.size()
        );
        self.create_mismatch(old_state.last_leaf.offset, detail)
    }
}
