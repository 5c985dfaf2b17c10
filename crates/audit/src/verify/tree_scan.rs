//! Recomputes the root of one tree from its lines.

use annal_shared::proof::{Digest, Frontier, Leaf, TreeState};

use super::finding::{Finding, FindingKind};
use crate::export::{ExpiredPrefix, TreeLine};
use crate::{TreeHead, TreeId};

/// No tree can be larger, because offsets are signed. The bound prevents an overflow of a size.
const MAX_TREE_SIZE: u64 = i64::MAX as u64;

/// What the lines read so far show of one tree.
pub(super) struct TreeScan {
    pub tree_id: TreeId,
    pub expired_prefix: Option<TreeState>,
    pub out_of_range_count: u64,
    /// The tree's root when it had the size of the previous manifest.
    pub root_at_previous_size: Option<Digest>,
    previous_size: Option<u64>,
    frontier: Frontier,
    next_leaf_index: u64,
}

impl TreeScan {
    /// Fails if the tree's expired prefix is malformed.
    pub fn new(tree_line: TreeLine, previous_size: Option<u64>) -> Result<Self, Finding> {
        let tree_id = tree_line.origin;
        let decode_prefix = |ExpiredPrefix { size, last_leaf, hashes }| {
            let hashes = hashes.into_iter().map(|hash: crate::Base64<32>| hash.0).collect();
            let previous_frontier = Frontier::new(u64::checked_sub(size, 1)?, hashes)?;
            let state = TreeState { last_leaf: Leaf::from_bytes(&last_leaf.0)?, previous_frontier };
            // No floor covers a notice.
            (size <= MAX_TREE_SIZE && !tree_id.is_erasure_tree()).then_some(state)
        };
        let create_finding =
            || Finding::new(FindingKind::Invalid, format!("the expired prefix of {tree_id} is invalid"));
        let expired_prefix = tree_line
            .expired_prefix
            .map(|prefix| decode_prefix(prefix).ok_or_else(create_finding))
            .transpose()?;
        let frontier = expired_prefix.clone().map(TreeState::into_frontier).unwrap_or_default();
        let mut tree_scan = Self {
            tree_id,
            expired_prefix,
            out_of_range_count: 0,
            root_at_previous_size: None,
            previous_size,
            next_leaf_index: frontier.size(),
            frontier,
        };
        tree_scan.store_root_at_previous_size();
        Ok(tree_scan)
    }

    /// Appends `leaf`, whose line has `leaf_index`. Returns a finding if that is not the next index.
    pub fn append_leaf(&mut self, leaf: &Leaf, leaf_index: u64) -> Option<Finding> {
        let expected_index = std::mem::replace(&mut self.next_leaf_index, leaf_index.saturating_add(1));
        let tree_id = &self.tree_id;
        if leaf_index < expected_index {
            let detail = format!("its leaf has index {leaf_index} in {tree_id}, expected {expected_index}");
            return Some(Finding::new(FindingKind::Added, detail));
        }
        self.frontier.append_leaf_hash(leaf.compute_hash());
        self.store_root_at_previous_size();
        (leaf_index > expected_index).then(|| self.describe_missing_leaves(expected_index, leaf_index))
    }

    /// Returns a finding unless the leaves have the size and root of `signed_head`.
    pub fn compare_with_head(&self, signed_head: &TreeHead) -> Option<Finding> {
        if self.next_leaf_index < signed_head.size {
            return Some(self.describe_missing_leaves(self.next_leaf_index, signed_head.size));
        }
        let size = self.frontier.size();
        (size != signed_head.size || self.frontier.compute_root() != signed_head.root).then(|| {
            let detail = format!(
                "the {size} leaves of {} do not have the root that was signed for {} leaves, so none of its entries is \
                 verified",
                self.tree_id, signed_head.size
            );
            Finding::new(FindingKind::Invalid, detail)
        })
    }

    fn describe_missing_leaves(&self, start_index: u64, end_index: u64) -> Finding {
        let detail = format!("leaves {start_index} to {} of {} are missing", end_index - 1, self.tree_id);
        Finding::new(FindingKind::Removed, detail)
    }

    fn store_root_at_previous_size(&mut self) {
        if self.previous_size == Some(self.frontier.size()) {
            self.root_at_previous_size = Some(self.frontier.compute_root());
        }
    }
}
