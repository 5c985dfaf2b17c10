//! An account's manifest: the text that lists all of its trees, so that an export cannot omit one.
//!
//! It has no region and no current time, so regions that have the same trees sign the same bytes.

use std::fmt;
use std::str::FromStr;

use annal_shared::proof::{Digest, TreeState};
use annal_shared::{ALL_ACCOUNTS, Position, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::encoding::{decode_account, encode_account};
use crate::{Base64, Checkpoint, FormatError, SignedNote, SignerKey, TreeId, TreeSizes};

const FIRST_LINE: &str = "annal-manifest/v1";

/// What a manifest states about one tree, which has at least one leaf.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeHead {
    pub tree_id: TreeId,
    pub size: u64,
    pub root: Digest,
    /// The offset of the last leaf.
    pub last_offset: i64,
    /// Shows which floor covers the whole tree, even after its leaves have been deleted.
    pub max_created_at: Time,
}

impl TreeHead {
    pub fn from_state(tree_id: TreeId, state: &TreeState) -> Self {
        Self {
            tree_id,
            size: state.size(),
            root: state.compute_root(),
            last_offset: state.last_leaf.offset,
            max_created_at: state.last_leaf.max_created_at,
        }
    }

    pub fn to_checkpoint(&self) -> Checkpoint {
        Checkpoint { tree_id: self.tree_id.clone(), size: self.size, root: self.root }
    }
}

/// Offsets of a partition that no tree covers: those before proofs started, or an accepted gap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct UncoveredRange {
    pub topic: String,
    pub partition: i32,
    pub from_offset: i64,
    /// The exclusive end offset. Null if the range has no end.
    #[schema(required)]
    pub to_offset: Option<i64>,
}

impl UncoveredRange {
    pub fn contains(&self, position: &Position) -> bool {
        self.partition == position.partition
            && (self.from_offset..self.to_offset.unwrap_or(i64::MAX)).contains(&position.offset)
            && self.topic == *position.topic
    }
}

/// The text of a manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    account: String,
    trees: Vec<TreeHead>,
    uncovered_ranges: Vec<UncoveredRange>,
}

impl Manifest {
    /// `trees` are those of `account` and the erasure trees of `*`. Sorts both lists, and omits empty ranges.
    pub fn new(account: &str, mut trees: Vec<TreeHead>, mut uncovered_ranges: Vec<UncoveredRange>) -> Self {
        trees.sort_by(|left, right| left.tree_id.cmp(&right.tree_id));
        uncovered_ranges
            .retain(|range| range.to_offset.is_none_or(|to_offset| to_offset > range.from_offset));
        uncovered_ranges.sort();
        uncovered_ranges.dedup();
        Self { account: account.to_owned(), trees, uncovered_ranges }
    }

    pub fn account(&self) -> &str {
        &self.account
    }

    pub fn trees(&self) -> &[TreeHead] {
        &self.trees
    }

    pub fn uncovered_ranges(&self) -> &[UncoveredRange] {
        &self.uncovered_ranges
    }

    pub fn find_tree(&self, tree_id: &TreeId) -> Option<&TreeHead> {
        self.trees.binary_search_by(|tree| tree.tree_id.cmp(tree_id)).ok().map(|index| &self.trees[index])
    }

    pub fn count_leaves(&self) -> u64 {
        self.trees.iter().fold(0, |leaf_count, tree| tree.size.saturating_add(leaf_count))
    }

    pub fn to_tree_sizes(&self) -> TreeSizes {
        TreeSizes(self.trees.iter().map(|tree| (tree.tree_id.clone(), tree.size)).collect())
    }

    pub fn sign(&self, signer_key: &SignerKey) -> SignedNote {
        SignedNote::sign_text(self.to_string(), signer_key)
    }

    fn parse_lines(manifest_text: &str) -> Option<Self> {
        let mut lines = manifest_text.lines().skip(1);
        let account = decode_account(lines.next()?.strip_prefix("account ")?)?;
        let mut trees = Vec::new();
        let mut uncovered_ranges = Vec::new();
        for line in lines {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["tree", origin, size, root, last_offset, max_created_at] => trees.push(TreeHead {
                    tree_id: origin.parse().ok()?,
                    size: size.parse().ok().filter(|size| *size > 0)?,
                    root: root.parse::<Base64<_>>().ok()?.0,
                    last_offset: last_offset.parse().ok()?,
                    max_created_at: Time::from_millis(max_created_at.parse().ok()?),
                }),
                ["uncovered", topic, partition, from_offset, to_offset] => {
                    uncovered_ranges.push(UncoveredRange {
                        topic: topic.to_owned(),
                        partition: partition.parse().ok()?,
                        from_offset: from_offset.parse().ok()?,
                        to_offset: to_offset.parse().ok(),
                    })
                }
                _ => return None,
            }
        }
        let manifest = Self::new(&account, trees, uncovered_ranges);
        let is_own_tree = |TreeHead { tree_id, .. }: &TreeHead| {
            tree_id.account == account || (tree_id.account == ALL_ACCOUNTS && tree_id.is_erasure_tree())
        };
        let has_unique_trees = manifest.trees.is_sorted_by(|left, right| left.tree_id < right.tree_id);
        (has_unique_trees && manifest.trees.iter().all(is_own_tree)).then_some(manifest)
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{FIRST_LINE}\naccount {}", encode_account(&self.account))?;
        for TreeHead { tree_id, size, root, last_offset, max_created_at } in &self.trees {
            let max_millis = max_created_at.millis();
            writeln!(formatter, "tree {tree_id} {size} {} {last_offset} {max_millis}", Base64(*root))?;
        }
        for UncoveredRange { topic, partition, from_offset, to_offset } in &self.uncovered_ranges {
            let to_offset = to_offset.map_or_else(|| "-".to_owned(), |to_offset| to_offset.to_string());
            writeln!(formatter, "uncovered {topic} {partition} {from_offset} {to_offset}")?;
        }
        Ok(())
    }
}

impl FromStr for Manifest {
    type Err = FormatError;

    /// Accepts only the text that `Display` writes, so that one manifest has one encoding.
    fn from_str(manifest_text: &str) -> Result<Self, FormatError> {
        Self::parse_lines(manifest_text)
            .filter(|manifest| manifest.to_string() == manifest_text)
            .ok_or_else(|| FormatError::new("manifest", format!("expected the format {FIRST_LINE}")))
    }
}
