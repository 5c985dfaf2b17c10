//! Builds an account's manifest, at its trees' current sizes or at given ones.

use annal_audit::api::{ConsistencyProof, MAX_OMITTED_LEAF_AGE};
use annal_audit::{Base64, Manifest, TreeHead, TreeId, TreeSizes, UncoveredRange};
use annal_shared::proof::TreeState;
use annal_shared::{ALL_ACCOUNTS, Position, Role, Time};

use super::{PartitionCoverage, Tree, TreeAccount, list_mismatches, list_partition_coverage};
use crate::rows::ALL_ACCOUNTS_KEY;
use crate::{Connection, Result, StoreError};

/// The reason why a stack cannot sign a manifest at the requested sizes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SizesError {
    #[error(
        "the tree {tree_id} has {current_size} leaves in this stack, and {requested_size} were requested"
    )]
    NotReached { tree_id: TreeId, current_size: u64, requested_size: u64 },
    #[error("a floor has deleted the leaves of the tree {tree_id} at size {size}")]
    Expired { tree_id: TreeId, size: u64 },
    #[error(
        "the size {size} omits a leaf of the tree {tree_id} that is more than {} minutes old",
        MAX_OMITTED_LEAF_AGE.as_secs() / 60
    )]
    Outdated { tree_id: TreeId, size: u64 },
}

/// The trees that an account's manifest lists, from one snapshot.
#[derive(Clone, Debug)]
pub struct AccountTrees {
    account_name: String,
    pub(super) partitions: Vec<PartitionCoverage>,
    /// The account's tree in every partition, and the erasure trees of `*`. They may be empty.
    pub trees: Vec<Tree>,
}

impl AccountTrees {
    /// Loads the trees. Fails if the background check has recorded a mismatch in one, so that it is not signed.
    pub async fn load(connection: &mut Connection, account_name: &str) -> Result<Self> {
        let partitions = list_partition_coverage(connection).await?;
        let account = TreeAccount::find_by_name(connection, account_name).await?;
        let account_key = account.as_ref().map_or(ALL_ACCOUNTS_KEY, |account| account.key);
        if let Some(mismatch) = list_mismatches(connection, Some(account_key)).await?.pop() {
            return Err(StoreError::TreeMismatch(Box::new(mismatch)));
        }
        let mut trees =
            TreeAccount::load_wildcard(connection).await?.load_trees(connection, &partitions).await?;
        // The entry trees of `*` have the access log of the reads across accounts.
        trees.retain(|tree| tree.coverage.role == Role::Erasures || account_name == ALL_ACCOUNTS);
        if let Some(account) = account.filter(|account| account.key != ALL_ACCOUNTS_KEY) {
            trees.extend(account.load_trees(connection, &partitions).await?);
        }
        Ok(Self { account_name: account_name.to_owned(), partitions, trees })
    }

    pub fn find_tree(&self, tree_id: &TreeId) -> Option<&Tree> {
        self.trees.iter().find(|tree| tree.get_id() == *tree_id)
    }

    /// Returns the last position that the stack has applied in each partition.
    pub fn list_last_positions(&self) -> impl Iterator<Item = Position> {
        self.partitions.iter().filter(|coverage| coverage.next_offset > 0).map(|coverage| Position {
            topic: coverage.topic.clone(),
            partition: coverage.partition,
            offset: coverage.next_offset - 1,
        })
    }

    /// Returns the current manifest, after it has checked the last tile of each tree.
    pub async fn build_current_manifest(&self, connection: &mut Connection) -> Result<Manifest> {
        let mut tree_heads = Vec::new();
        for tree in &self.trees {
            if let Some(state) = &tree.state {
                tree.compute_state(connection, state.size()).await?;
                tree_heads.push(TreeHead::from_state(tree.get_id(), state));
            }
        }
        Ok(self.build_manifest(tree_heads))
    }

    /// Returns the manifest in which the trees have `sizes`. `now` is compared with the omitted leaves' append times.
    pub async fn build_manifest_at_sizes(
        &self,
        connection: &mut Connection,
        sizes: &TreeSizes,
        now: Time,
    ) -> Result<Result<Manifest, SizesError>> {
        for (tree_id, &requested_size) in &sizes.0 {
            let current_size = self.find_tree(tree_id).map_or(0, Tree::size);
            if current_size < requested_size {
                return Ok(Err(SizesError::NotReached {
                    tree_id: tree_id.clone(),
                    current_size,
                    requested_size,
                }));
            }
        }
        let mut tree_heads = Vec::new();
        for tree in &self.trees {
            let tree_id = tree.get_id();
            let size = sizes.0.get(&tree_id).copied().unwrap_or(0);
            if size > 0 {
                let Some(state) = tree.compute_state(connection, size).await? else {
                    return Ok(Err(SizesError::Expired { tree_id, size }));
                };
                tree_heads.push(TreeHead::from_state(tree_id.clone(), &state));
            }
            let is_recent =
                |state: TreeState| now.duration_since(state.last_leaf.received_at) <= MAX_OMITTED_LEAF_AGE;
            if size < tree.size() && !tree.compute_state(connection, size + 1).await?.is_some_and(is_recent) {
                return Ok(Err(SizesError::Outdated { tree_id, size }));
            }
        }
        Ok(Ok(self.build_manifest(tree_heads)))
    }

    /// Returns a proof for each tree of `old_sizes` that has at least that size now.
    pub async fn prove_consistency(
        &self,
        connection: &mut Connection,
        old_sizes: &TreeSizes,
    ) -> Result<Vec<ConsistencyProof>> {
        let mut proofs = Vec::new();
        for (tree_id, &old_size) in &old_sizes.0 {
            let Some(tree) = self.find_tree(tree_id).filter(|tree| old_size <= tree.size()) else { continue };
            let hashes = tree.prove_consistency(connection, old_size).await?;
            proofs.push(ConsistencyProof {
                origin: tree_id.clone(),
                old_size,
                new_size: tree.size(),
                hashes: hashes.map(|hashes| hashes.into_iter().map(Base64).collect()),
            });
        }
        Ok(proofs)
    }

    pub(super) fn build_manifest(&self, tree_heads: Vec<TreeHead>) -> Manifest {
        let mut uncovered_ranges = Vec::new();
        for coverage in &self.partitions {
            let leading_range = 0..coverage.start_offset.unwrap_or(i64::MAX);
            for offsets in coverage.gaps.iter().chain([&leading_range]) {
                uncovered_ranges.push(UncoveredRange {
                    topic: coverage.topic.to_string(),
                    partition: coverage.partition,
                    from_offset: offsets.start,
                    to_offset: (offsets.end < i64::MAX).then_some(offsets.end),
                });
            }
        }
        Manifest::new(&self.account_name, tree_heads, uncovered_ranges)
    }
}

impl Tree {
    pub fn get_id(&self) -> TreeId {
        let PartitionCoverage { topic, partition, .. } = &self.coverage;
        TreeId { account: self.account.name.to_string(), topic: topic.clone(), partition: *partition }
    }
}
