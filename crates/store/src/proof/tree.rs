//! Loads the trees of an account, with everything that determines which stored records they cover.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use annal_shared::proof::TreeMismatch;
use annal_shared::proof::TreeState;
use annal_shared::{Role, Time};

use crate::retention::{DELETION_FLOOR, HIDING_FLOOR};
use crate::rows::{ALL_ACCOUNTS_KEY, AccountKey};
use crate::trees::{StoredTree, TreeKey, find_expired_prefix, list_trees};
use crate::{Connection, ParsedColumn, Result, Sql, StoreError, UserText, define_row};

/// The stack's progress in one partition, and the offsets that its trees cover.
#[derive(Clone, Debug)]
pub struct PartitionCoverage {
    pub topic: Arc<str>,
    pub topic_key: i32,
    pub partition: i32,
    pub role: Role,
    pub next_offset: i64,
    /// The first covered offset, or `None` until an entry partition has a seed.
    pub start_offset: Option<i64>,
    /// The accepted gaps, in ascending order. An open gap ends at `i64::MAX`.
    pub gaps: Vec<Range<i64>>,
}

impl PartitionCoverage {
    /// Whether `offset` precedes the start of coverage.
    pub fn is_uncovered(&self, offset: i64) -> bool {
        (0..self.start_offset.unwrap_or(i64::MAX)).contains(&offset)
    }
}

define_row! {
    /// A row of `progress` with its topic, and one of its gaps if it has any.
    struct CoverageRow<'r> {
        topic: &'r str,
        topic_key: i32,
        partition: i32,
        role: ParsedColumn<Role>,
        next_offset: i64,
        start_offset: Option<i64>,
        gap_start: Option<i64>,
        gap_end: Option<i64>,
    }
}

/// Returns the coverage of every partition that the stack has followed, sorted by topic name and partition.
pub async fn list_partition_coverage(connection: &mut Connection) -> Result<Vec<PartitionCoverage>> {
    let sql = "SELECT t.name, t.key, p.log_partition, t.role, p.next_offset, p.proof_start_offset, \
            g.from_offset, g.to_offset \
        FROM topics t JOIN progress p ON p.log_topic = t.key \
        LEFT JOIN gaps g ON g.log_topic = p.log_topic AND g.log_partition = p.log_partition ORDER BY g.from_offset";
    let mut partitions = BTreeMap::new();
    for row in connection.fetch_all(sql).await? {
        let row: CoverageRow<'_> = row.decode()?;
        let topic = Arc::<str>::from(row.topic);
        let coverage = partitions.entry((topic.clone(), row.partition)).or_insert(PartitionCoverage {
            topic,
            topic_key: row.topic_key,
            partition: row.partition,
            role: row.role.0,
            next_offset: row.next_offset,
            start_offset: if row.role.0 == Role::Erasures { Some(0) } else { row.start_offset },
            gaps: Vec::new(),
        });
        if let Some(gap_start) = row.gap_start {
            coverage.gaps.push(gap_start..row.gap_end.unwrap_or(i64::MAX));
        }
    }
    Ok(partitions.into_values().collect())
}

/// An account's row, with the floors that apply to its entries.
#[derive(Clone, Debug)]
pub struct TreeAccount {
    pub key: AccountKey,
    pub name: Arc<str>,
    pub hiding_floor: Time,
    pub deletion_floor: Time,
}

define_row! {
    /// The columns of [`TreeAccount`].
    struct AccountRow {
        key: AccountKey,
        name: UserText,
        hiding_floor: Time,
        deletion_floor: Time,
    }
}

impl TreeAccount {
    pub async fn find_by_name(connection: &mut Connection, name: &str) -> Result<Option<Self>> {
        Self::select_account(connection, Sql::default().bind(name.as_bytes()), "a.name = $1").await
    }

    /// Returns the account with the lowest key that is at least `min_key`.
    pub async fn find_next(connection: &mut Connection, min_key: AccountKey) -> Result<Option<Self>> {
        let clauses = "a.key >= $1 ORDER BY a.key LIMIT 1";
        Self::select_account(connection, Sql::default().bind(min_key), clauses).await
    }

    /// Returns the account `*`, whose trees have the erasures that apply to every account.
    pub async fn load_wildcard(connection: &mut Connection) -> Result<Self> {
        let account = Self::find_next(connection, ALL_ACCOUNTS_KEY).await?;
        account
            .filter(|account| account.key == ALL_ACCOUNTS_KEY)
            .ok_or_else(|| StoreError::Corrupt("the account `*`".to_owned()))
    }

    async fn select_account(
        connection: &mut Connection,
        mut sql: Sql<'_>,
        clauses: &str,
    ) -> Result<Option<Self>> {
        sql.statement_text =
            format!("SELECT a.key, a.name, {HIDING_FLOOR}, {DELETION_FLOOR} FROM accounts a WHERE {clauses}");
        let Some(row) = connection.fetch_optional(sql).await? else { return Ok(None) };
        let AccountRow { key, name, hiding_floor, deletion_floor } = row.decode()?;
        Ok(Some(Self { key, name: name.into_string().into(), hiding_floor, deletion_floor }))
    }

    /// Returns the account's tree in each of `partitions`, in the same order, including the empty trees.
    pub async fn load_trees(
        &self,
        connection: &mut Connection,
        partitions: &[PartitionCoverage],
    ) -> Result<Vec<Tree>> {
        let stored_trees = list_trees(connection, self.key).await?;
        let mut states: BTreeMap<_, _> =
            stored_trees.into_iter().map(|tree| (tree.key, tree.state)).collect();
        let mut trees = Vec::with_capacity(partitions.len());
        for coverage in partitions {
            let mut tree = Tree { account: self.clone(), coverage: coverage.clone(), state: None };
            tree.state = states.remove(&tree.get_key());
            trees.push(tree);
        }
        if !states.is_empty() {
            return Err(StoreError::Corrupt("a tree whose partition has no progress".to_owned()));
        }
        Ok(trees)
    }
}

/// One account's tree in one partition.
#[derive(Clone, Debug)]
pub struct Tree {
    pub account: TreeAccount,
    pub coverage: PartitionCoverage,
    /// `None` if the tree is empty.
    pub state: Option<TreeState>,
}

impl Tree {
    pub fn get_key(&self) -> TreeKey {
        let PartitionCoverage { topic_key, partition, .. } = self.coverage;
        TreeKey { account: self.account.key, topic_key, partition }
    }

    pub fn size(&self) -> u64 {
        self.state.as_ref().map_or(0, TreeState::size)
    }

    /// Replaces the account's floors with those of the connection's current snapshot.
    pub(super) async fn reload_floors(&mut self, connection: &mut Connection) -> Result<()> {
        let account = TreeAccount::find_by_name(connection, &self.account.name).await?;
        // A restore from a snapshot assigns other keys.
        self.account =
            account.filter(|account| account.key == self.account.key).ok_or(StoreError::NotServing)?;
        Ok(())
    }

    /// Returns the state at the end of the expired prefix, before which the stack need not have any leaf.
    pub async fn find_expired_prefix(&self, connection: &mut Connection) -> Result<Option<TreeState>> {
        let Some(state) = self.state.clone().filter(|_| self.coverage.role == Role::Entries) else {
            return Ok(None);
        };
        let floor = self.account.deletion_floor;
        match find_expired_prefix(connection, &StoredTree { key: self.get_key(), state }, floor).await? {
            Some(prefix) if prefix.last_leaf.max_created_at >= floor => {
                let detail =
                    format!("the stored state of size {} has a wrong `max_created_at`", prefix.size());
                Err(self.create_mismatch(prefix.last_leaf.offset, detail))
            }
            prefix => Ok(prefix),
        }
    }

    /// Returns the error for a mismatch at `offset` or after it.
    pub(super) fn create_mismatch(&self, offset: i64, detail: String) -> StoreError {
        StoreError::TreeMismatch(Box::new(self.describe_mismatch(offset, detail)))
    }

    pub(super) fn describe_mismatch(&self, offset: i64, detail: String) -> TreeMismatch {
        TreeMismatch {
            account: self.account.name.to_string(),
            topic: self.coverage.topic.to_string(),
            partition: self.coverage.partition,
            offset,
            detail,
        }
    }
}
