//! Compares the leaves of two exports, to name the entries of a tree that was altered and then signed again.

use std::collections::{HashMap, HashSet};
use std::io;

use annal_shared::proof::Leaf;
use annal_shared::{EntryId, Time};
use serde::{Deserialize, Serialize};

use super::finding::{Finding, FindingKind, FindingSink};
use crate::TreeId;
use crate::sorter::ExternalSorter;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Side {
    Previous,
    Current,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct SortedLeaf {
    /// The index of the leaf's tree, and its offset.
    location: (usize, i64),
    side: Side,
    /// Half of a hash of the leaf. It suffices, because the roots decide whether a tree was altered.
    fingerprint: [u8; 16],
    id_bytes: Option<[u8; 16]>,
}

#[derive(Default)]
pub(super) struct LeafDiff {
    sorter: ExternalSorter<SortedLeaf>,
    tree_indexes: HashMap<TreeId, usize>,
    /// The last offset of each tree that either export has in an expired prefix.
    prefix_offsets: HashMap<TreeId, i64>,
}

impl LeafDiff {
    pub fn add_leaf(
        &mut self,
        side: Side,
        tree_id: &TreeId,
        leaf: &Leaf,
        id: Option<EntryId>,
    ) -> io::Result<()> {
        let tree_index = self.tree_indexes.get(tree_id).copied().unwrap_or_else(|| {
            self.tree_indexes.insert(tree_id.clone(), self.tree_indexes.len());
            self.tree_indexes.len() - 1
        });
        // `max_created_at` is excluded, because one altered record can change it in every later leaf.
        let leaf_hash = Leaf { max_created_at: Time::EPOCH, ..*leaf }.compute_hash();
        self.sorter.add_item(SortedLeaf {
            location: (tree_index, leaf.offset),
            side,
            fingerprint: leaf_hash.as_chunks().0[0],
            id_bytes: id.map(EntryId::to_bytes),
        })
    }

    /// Excludes the leaves of `tree_id` up to `last_offset` from the comparison.
    pub fn skip_prefix(&mut self, tree_id: &TreeId, last_offset: i64) {
        let prefix_offset = self.prefix_offsets.entry(tree_id.clone()).or_insert(last_offset);
        *prefix_offset = last_offset.max(*prefix_offset);
    }

    /// Reports each leaf of `altered_trees` that differs between the exports.
    pub fn report_differences(
        self,
        altered_trees: &HashSet<&TreeId>,
        findings: &mut FindingSink<'_>,
    ) -> io::Result<()> {
        let tree_ids: HashMap<_, _> =
            self.tree_indexes.iter().map(|(tree_id, index)| (*index, tree_id)).collect();
        let mut sorted_leaves = self.sorter.into_sorted_items()?;
        let mut next_leaf = sorted_leaves.read_next_item()?;
        while let Some(leaf) = next_leaf {
            next_leaf = sorted_leaves.read_next_item()?;
            let current_leaf = next_leaf.take_if(|next_leaf| next_leaf.location == leaf.location);
            if current_leaf.is_some() {
                next_leaf = sorted_leaves.read_next_item()?;
            }
            let (kind, detail) = match (leaf.side, current_leaf) {
                (_, Some(current_leaf)) if current_leaf.fingerprint == leaf.fingerprint => continue,
                (_, Some(_)) => (FindingKind::Changed, "it differs from the previous export"),
                (Side::Previous, None) => (FindingKind::Removed, "only the previous export has it"),
                (Side::Current, None) => {
                    (FindingKind::Added, "it was inserted among the previous export's records")
                }
            };
            let (tree_index, offset) = leaf.location;
            let tree_id = tree_ids[&tree_index];
            let is_expired =
                self.prefix_offsets.get(tree_id).is_some_and(|prefix_offset| offset <= *prefix_offset);
            if altered_trees.contains(tree_id) && !is_expired {
                let id = leaf.id_bytes.map(EntryId::from_bytes);
                findings
                    .report_finding(Finding::new(kind, detail).with_record(id, tree_id.to_position(offset)));
            }
        }
        Ok(())
    }
}
