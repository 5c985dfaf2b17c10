//! What a stack stores of a tree, at its current size and at the end of each tile.

use std::ops::Range;

use super::leaf::Leaf;
use super::merkle::{Digest, Frontier, fold_left_siblings};
use crate::Time;

/// The number of leaves in a tile. A stack recomputes the hashes within a tile from its entries.
pub const TILE_LEAF_COUNT: u64 = 128;

/// A tree of at least one leaf, represented by its last leaf and that leaf's inclusion proof.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeState {
    pub last_leaf: Leaf,
    /// The tree without `last_leaf`.
    pub previous_frontier: Frontier,
}

impl TreeState {
    /// Appends a record's leaf to `tree`, which is `None` while it is empty. Returns the new state.
    pub fn append_record(
        tree: &mut Option<Self>,
        offset: i64,
        received_at: Time,
        created_at: Time,
        header_digest: Digest,
    ) -> &Self {
        let mut last_leaf =
            Leaf { offset, received_at, created_at, max_created_at: created_at, header_digest };
        let mut previous_frontier = Frontier::default();
        if let Some(previous_state) = tree.take() {
            last_leaf.max_created_at = created_at.max(previous_state.last_leaf.max_created_at);
            previous_frontier = previous_state.into_frontier();
        }
        tree.insert(Self { last_leaf, previous_frontier })
    }

    pub fn size(&self) -> u64 {
        self.previous_frontier.size() + 1
    }

    pub fn into_frontier(mut self) -> Frontier {
        self.previous_frontier.append_leaf_hash(self.last_leaf.compute_hash());
        self.previous_frontier
    }

    pub fn compute_root(&self) -> Digest {
        fold_left_siblings(self.previous_frontier.hashes(), self.last_leaf.compute_hash())
    }

    /// Returns the hash of the node over `leaves`, or `None` unless that node ends with the last leaf.
    pub fn compute_node_hash(&self, leaves: Range<u64>) -> Option<Digest> {
        let earlier_leaf_count = leaves.end.checked_sub(leaves.start)?.checked_sub(1)?;
        let is_aligned = leaves.start.is_multiple_of((earlier_leaf_count + 1).checked_next_power_of_two()?);
        (leaves.end == self.size() && is_aligned).then(|| {
            let hashes = self.previous_frontier.hashes();
            let left_hashes = &hashes[hashes.len() - earlier_leaf_count.count_ones() as usize..];
            fold_left_siblings(left_hashes, self.last_leaf.compute_hash())
        })
    }

    /// Encodes the last leaf and the frontier's hashes. The size is not included.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.last_leaf.to_bytes()[..], self.previous_frontier.hashes().as_flattened()].concat()
    }

    /// Decodes the output of [`Self::to_bytes`] for a tree of `size` leaves.
    pub fn from_bytes(size: u64, state_bytes: &[u8]) -> Option<Self> {
        let (leaf_bytes, hash_bytes) = state_bytes.split_at_checked(Leaf::ENCODED_BYTES)?;
        let (hashes, []) = hash_bytes.as_chunks() else { return None };
        let previous_frontier = Frontier::new(size.checked_sub(1)?, hashes.to_vec())?;
        Some(Self { last_leaf: Leaf::from_bytes(leaf_bytes)?, previous_frontier })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::merkle::list_inclusion_nodes;

    #[test]
    fn compute_node_hash_equals_the_root_of_the_nodes_leaves() {
        let mut tree = None;
        let append_record = |index: i64| {
            let created_at = Time::from_millis(index % 5);
            TreeState::append_record(&mut tree, index, Time::EPOCH, created_at, [index as u8; 32]).clone()
        };
        let states: Vec<_> = (0..23).map(append_record).collect();
        assert_eq!(states[22].last_leaf.max_created_at, Time::from_millis(4));
        assert_eq!(TreeState::from_bytes(23, &states[22].to_bytes()).as_ref(), Some(&states[22]));
        for node in (0..23).flat_map(|leaf_index| list_inclusion_nodes(leaf_index, 23).unwrap()) {
            let node_states = &states[node.start as usize..node.end as usize];
            let frontier: Frontier = node_states.iter().map(|state| state.last_leaf.compute_hash()).collect();
            assert_eq!(node_states.last().unwrap().compute_node_hash(node), Some(frontier.compute_root()));
        }
    }
}
