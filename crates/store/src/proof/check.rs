//! Checks all stored records against their trees, one batch at a time. `annal verify` and the creator's background
//! check both use it.

use annal_shared::Role;
use annal_shared::proof::TreeMismatch;
use annal_shared::proof::TreeState;

use super::copies::LaterCopies;
use super::leaf_reader::LeafReader;
use super::notices::{ErasedLeaves, NoticeCache};
use super::records::load_records;
use super::{PartitionCoverage, Tree, TreeAccount, TreeRecord, list_partition_coverage};
use crate::objects::ObjectError;
use crate::rows::PartitionKeyRow;
use crate::storage::CachePolicy;
use crate::trees::{TileSelector, TreeKey, find_tile, list_tiles, load_trees};
use crate::{Connection, Result, Sql, StoreError};

/// Selects the first partition, from `($2, $3)` onwards, in which any table has a row of the account `$1`. A deleted
/// row of `trees` must not exempt the entries from the check.
const SELECT_NEXT_PARTITION: &str = "SELECT log_topic, log_partition FROM ( \
        SELECT log_topic, log_partition FROM trees WHERE account = $1 \
        UNION SELECT log_topic, log_partition FROM tree_tiles WHERE account = $1 \
        UNION SELECT log_topic, log_partition FROM tree_mismatches WHERE account = $1 \
        UNION SELECT log_topic, log_partition FROM segment_parts WHERE account = $1) account_partitions \
    WHERE (log_topic, log_partition) >= ($2, $3) ORDER BY 1, 2 LIMIT 1";

/// Where a check resumes: every tree before `tree_key` is checked, and that tree up to `size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CheckCursor {
    pub tree_key: TreeKey,
    pub size: u64,
}

impl CheckCursor {
    pub const START: Self = Self::at_account(i32::MIN);

    const fn at_account(account: i32) -> Self {
        Self { tree_key: TreeKey { account, topic_key: i32::MIN, partition: i32::MIN }, size: 0 }
    }
}

/// The result of [`TreeCheck::run_step`].
#[derive(Debug)]
#[non_exhaustive]
pub enum CheckStep {
    InProgress,
    Intact(TreeKey),
    /// The first mismatch of a tree. Its later leaves are not checked.
    Altered(TreeKey, TreeMismatch),
    /// A segment or a row of the tree cannot be decoded.
    Corrupt(TreeKey, TreeMismatch),
    /// The tree depends on an unavailable object, or on another tree that is altered.
    Unchecked(StoreError),
    /// Every tree has had a result.
    Complete,
}

/// One pass over all trees of a stack.
pub struct TreeCheck {
    pub cursor: CheckCursor,
    /// The number of leaves that this value has recomputed.
    pub leaf_count: u64,
    current_tree: Option<(Tree, LeafReader)>,
    notice_cache: NoticeCache,
}

impl TreeCheck {
    pub fn new(cursor: CheckCursor) -> Self {
        Self { cursor, leaf_count: 0, current_tree: None, notice_cache: NoticeCache::default() }
    }

    /// Checks the next batch. `connection` must be in a snapshot transaction. An error leaves `cursor` unchanged, so
    /// the step can be repeated.
    pub async fn run_step(&mut self, connection: &mut Connection) -> Result<CheckStep> {
        let (mut tree, reader) = match self.current_tree.take() {
            Some((tree, reader)) => (tree, Some(reader)),
            None => {
                let Some(account) = TreeAccount::find_next(connection, self.cursor.tree_key.account).await?
                else {
                    return Ok(CheckStep::Complete);
                };
                let Some(tree) = self.find_next_tree(connection, account).await? else {
                    return Ok(CheckStep::InProgress);
                };
                (tree, None)
            }
        };
        let tree_key = tree.get_key();
        let step = match self.check_batch(connection, &mut tree, reader).await {
            Ok(reader) if !reader.is_finished() => {
                self.cursor.size = reader.get_resume_size();
                self.current_tree = Some((tree, reader));
                return Ok(CheckStep::InProgress);
            }
            Ok(_) => CheckStep::Intact(tree_key),
            Err(StoreError::TreeMismatch(mismatch))
                if (&*mismatch.account, &*mismatch.topic) == (&*tree.account.name, &*tree.coverage.topic) =>
            {
                CheckStep::Altered(tree_key, *mismatch)
            }
            Err(error @ (StoreError::Corrupt(_) | StoreError::Object(ObjectError::Damaged { .. }))) => {
                CheckStep::Corrupt(tree_key, tree.describe_mismatch(0, error.to_string()))
            }
            Err(error @ (StoreError::TreeMismatch(_) | StoreError::Object(_))) => CheckStep::Unchecked(error),
            Err(error) => return Err(error),
        };
        self.cursor = match tree_key.partition.checked_add(1) {
            Some(partition) => CheckCursor { tree_key: TreeKey { partition, ..tree_key }, size: 0 },
            None => CheckCursor::at_account(tree_key.account.saturating_add(1)),
        };
        Ok(step)
    }

    /// Advances `cursor` to the next tree of `account`, and returns it without its state. Returns `None` after the
    /// account's last tree.
    async fn find_next_tree(
        &mut self,
        connection: &mut Connection,
        account: TreeAccount,
    ) -> Result<Option<Tree>> {
        if account.key > self.cursor.tree_key.account {
            self.cursor = CheckCursor::at_account(account.key);
        }
        let sql =
            self.cursor.tree_key.to_values().into_iter().fold(Sql::new(SELECT_NEXT_PARTITION), Sql::bind);
        let Some(row) = connection.fetch_optional(sql).await? else {
            self.cursor = CheckCursor::at_account(account.key.saturating_add(1));
            return Ok(None);
        };
        let PartitionKeyRow { topic_key, partition } = row.decode()?;
        let mut partitions = list_partition_coverage(connection).await?.into_iter();
        let coverage =
            partitions.find(|coverage| (coverage.topic_key, coverage.partition) == (topic_key, partition));
        // The stack has applied no offset of a partition that it does not follow.
        let coverage = coverage.unwrap_or_else(|| PartitionCoverage {
            topic: "unknown".into(),
            topic_key,
            partition,
            role: Role::Entries,
            next_offset: 0,
            start_offset: Some(0),
            gaps: Vec::new(),
        });
        let tree = Tree { account, coverage, state: None };
        if tree.get_key() != self.cursor.tree_key {
            self.cursor = CheckCursor { tree_key: tree.get_key(), size: 0 };
        }
        Ok(Some(tree))
    }

    /// Loads the state of `tree`, checks that nothing is stored after its end, and returns a reader at `cursor`.
    async fn start_tree(&self, connection: &mut Connection, tree: &mut Tree) -> Result<LeafReader> {
        let tree_key = tree.get_key();
        tree.state = load_trees(connection, &[tree_key]).await?.pop().map(|stored_tree| stored_tree.state);
        let mut unapplied_offsets = tree.coverage.next_offset..i64::MAX;
        while !unapplied_offsets.is_empty() {
            if let Some(record) =
                load_records(connection, tree, &mut unapplied_offsets, CachePolicy::Skip).await?.first()
            {
                let entry = &record.positioned_entry;
                let detail =
                    format!("entry {} is at an offset that the stack has not applied", entry.entry.id);
                return Err(tree.create_mismatch(entry.position.offset, detail));
            }
        }
        if let Some(tile_state) = list_tiles(connection, tree_key, tree.size(), 1).await?.pop() {
            let detail = format!("the tree has {} leaves, and once had {}", tree.size(), tile_state.size());
            return Err(tree.create_mismatch(tile_state.last_leaf.offset, detail));
        }
        let mut reader = LeafReader::for_tree(tree);
        if self.cursor.size > 0
            && let Some(tile_state) =
                find_tile(connection, tree_key, TileSelector::SizeAtMost(self.cursor.size)).await?
        {
            reader.seek_after(tile_state);
        }
        Ok(reader)
    }

    async fn check_batch(
        &mut self,
        connection: &mut Connection,
        tree: &mut Tree,
        reader: Option<LeafReader>,
    ) -> Result<LeafReader> {
        let mut reader = match reader {
            Some(reader) => {
                tree.reload_floors(connection).await?;
                reader
            }
            None => self.start_tree(connection, tree).await?,
        };
        let mut erased_leaves = Vec::new();
        if let Some(prefix) =
            tree.find_expired_prefix(connection).await?.filter(|prefix| prefix.size() > reader.size())
        {
            let last_leaf = prefix.last_leaf;
            erased_leaves.push(ErasedLeaves::ExpiredPrefix {
                last_offset: last_leaf.offset,
                max_created_at: last_leaf.max_created_at,
            });
            reader.skip_prefix(prefix);
        }
        let mut later_copies = LaterCopies::default();
        let visit_record = |record: TreeRecord, state: Option<&TreeState>| {
            if state.is_some() {
                self.leaf_count += 1;
                later_copies.add_record(&record);
                erased_leaves.extend(ErasedLeaves::from_record(record));
            }
        };
        reader.read_batch(connection, tree, visit_record).await?;
        later_copies.locate_entries(connection, tree).await?;
        self.notice_cache.require_notices(connection, tree, &erased_leaves).await?;
        Ok(reader)
    }
}
