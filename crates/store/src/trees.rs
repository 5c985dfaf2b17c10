//! The stored states of the Merkle trees (G14). `trees` has each tree's current state, and `tree_tiles` its earlier
//! ones. Use one snapshot transaction for calls whose results must be consistent.

mod expiry;

use annal_shared::Time;
use annal_shared::proof::{PartitionSeed, TreeState};
pub use expiry::{ExpiredOffsets, build_expired_offset_expression, build_expiry_time_expression};

use crate::rows::{AccountKey, EntryRow};
use crate::storage::Part;
use crate::{Connection, FromColumns, Result, Row, Sql, SqlValue, StoreError, define_row};

/// The columns of [`TreeKey`].
pub const TREE_KEY_COLUMNS: [&str; 3] = ["account", "log_topic", "log_partition"];
/// The columns of `trees` and of `tree_tiles`, in the order of [`StoredTree::to_values`].
pub const TREE_COLUMNS: [&str; 7] =
    ["account", "log_topic", "log_partition", "size", "state", "last_offset", "max_created_at"];
/// The select list of [`StoredTree`], from `trees t` or `tree_tiles t`.
pub const TREE_SELECT: &str = "t.account, t.log_topic, t.log_partition, t.size, t.state";

/// The input columns of a lookup by [`TreeKey`], and its condition.
const KEY_PARAMETERS: [&str; 3] = ["account_key", "topic_key", "partition_id"];
const KEY_CONDITION: &str =
    "t.account = account_key AND t.log_topic = topic_key AND t.log_partition = partition_id";

define_row! {
    /// Identifies a tree in one database.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub struct TreeKey {
        account: AccountKey,
        topic_key: i32,
        partition: i32,
    }
}

impl TreeKey {
    /// Returns the key of the tree for the rows of `part`.
    pub fn from_part(part: &Part) -> Self {
        Self { account: part.account, topic_key: part.topic_key, partition: part.partition }
    }

    /// Returns the key of the tree for `row`, which belongs to `account`.
    pub fn from_row(account: AccountKey, row: &EntryRow) -> Self {
        Self { account, topic_key: row.topic_key, partition: row.partition }
    }

    /// Returns the values in the order of [`TREE_KEY_COLUMNS`].
    pub fn to_values(self) -> [SqlValue<'static>; 3] {
        [self.account.into(), self.topic_key.into(), self.partition.into()]
    }

    /// Like [`Self::to_values`], followed by `last_value`.
    pub fn to_values_with<'a>(self, last_value: impl Into<SqlValue<'a>>) -> [SqlValue<'a>; 4] {
        let [account, topic_key, partition] = self.to_values();
        [account, topic_key, partition, last_value.into()]
    }
}

/// The columns `seed, proof_start_offset` of `progress`.
impl FromColumns<'_> for Option<PartitionSeed> {
    const COLUMN_COUNT: usize = 2;

    fn from_columns(row: &Row, first_column: usize) -> Result<Self> {
        let Some(stored_bytes) = row.get::<Option<&[u8]>>(first_column)? else { return Ok(None) };
        let create_error = |_| StoreError::Corrupt(format!("a seed of {} bytes", stored_bytes.len()));
        let seed_bytes = stored_bytes.try_into().map_err(create_error)?;
        Ok(Some(PartitionSeed { seed_bytes, start_offset: row.get(first_column + 1)? }))
    }
}

/// The columns `size, state`.
impl FromColumns<'_> for TreeState {
    const COLUMN_COUNT: usize = 2;

    fn from_columns(row: &Row, first_column: usize) -> Result<Self> {
        let size: i64 = row.get(first_column)?;
        Self::from_bytes(size.cast_unsigned(), row.get(first_column + 1)?)
            .ok_or_else(|| StoreError::Corrupt(format!("the state of a tree of size {size}")))
    }
}

define_row! {
    /// A row of `trees` or of `tree_tiles`.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct StoredTree {
        key: TreeKey,
        state: TreeState,
    }
}

impl StoredTree {
    /// Returns the values in the order of [`TREE_COLUMNS`].
    pub fn to_values(&self) -> [SqlValue<'static>; 7] {
        let [account, topic_key, partition] = self.key.to_values();
        let size = self.state.size().cast_signed().into();
        let last_leaf = &self.state.last_leaf;
        let state = self.state.to_bytes().into();
        [account, topic_key, partition, size, state, last_leaf.offset.into(), last_leaf.max_created_at.into()]
    }
}

/// Selects one of a tree's rows in `tree_tiles`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum TileSelector {
    /// The largest state with at most this many leaves.
    SizeAtMost(u64),
    /// The smallest state with at least this many leaves.
    SizeAtLeast(u64),
    /// The largest state whose leaves all precede this offset.
    BeforeOffset(i64),
    /// The largest state whose leaves were all created before this time.
    CreatedBefore(Time),
}

/// Returns the current state of each tree of `account`, ordered by topic key and partition.
pub async fn list_trees(connection: &mut Connection, account: AccountKey) -> Result<Vec<StoredTree>> {
    let sql =
        format!("SELECT {TREE_SELECT} FROM trees t WHERE account = $1 ORDER BY log_topic, log_partition");
    connection.fetch_all(Sql::new(sql).bind(account)).await?.iter().map(Row::decode).collect()
}

/// Returns the current state of each tree of `keys` that has a leaf, in any order.
pub async fn load_trees(connection: &mut Connection, keys: &[TreeKey]) -> Result<Vec<StoredTree>> {
    let statement = connection.build_lookup("trees t", TREE_SELECT, KEY_CONDITION);
    let key_rows = keys.iter().map(|key| key.to_values()).collect();
    connection.fetch_with_rows(KEY_PARAMETERS, key_rows, &statement).await?.iter().map(Row::decode).collect()
}

/// Returns the states that `tree_tiles` has for those of `sizes`, in any order.
pub async fn load_tiles(connection: &mut Connection, key: TreeKey, sizes: &[u64]) -> Result<Vec<TreeState>> {
    let condition = format!("{KEY_CONDITION} AND t.size = tree_size");
    let statement = connection.build_lookup("tree_tiles t", "t.size, t.state", &condition);
    let encode_size = |size: &u64| key.to_values_with(size.cast_signed());
    let columns = ["account_key", "topic_key", "partition_id", "tree_size"];
    let rows =
        connection.fetch_with_rows(columns, sizes.iter().map(encode_size).collect(), &statement).await?;
    rows.iter().map(Row::decode).collect()
}

/// Returns up to `max_count` states of `tree_tiles` with more than `previous_size` leaves, in ascending order.
pub async fn list_tiles(
    connection: &mut Connection,
    key: TreeKey,
    previous_size: u64,
    max_count: usize,
) -> Result<Vec<TreeState>> {
    select_tiles(connection, key, "size > $4 ORDER BY size", previous_size.cast_signed(), max_count).await
}

/// Returns the state of `tree_tiles` that `selector` selects. The current state is not a candidate.
pub async fn find_tile(
    connection: &mut Connection,
    key: TreeKey,
    selector: TileSelector,
) -> Result<Option<TreeState>> {
    // A comparison with 0 selects the column's index.
    let (clauses, bound) = match selector {
        TileSelector::SizeAtMost(size) => ("size <= $4 ORDER BY size DESC", size.cast_signed()),
        TileSelector::SizeAtLeast(size) => ("size >= $4 ORDER BY size", size.cast_signed()),
        TileSelector::BeforeOffset(offset) => {
            ("last_offset >= 0 AND last_offset < $4 ORDER BY last_offset DESC", offset)
        }
        TileSelector::CreatedBefore(time) => (
            "max_created_at >= 0 AND max_created_at < $4 ORDER BY max_created_at DESC, size DESC",
            time.millis(),
        ),
    };
    Ok(select_tiles(connection, key, clauses, bound, 1).await?.pop())
}

/// Returns the expired prefix of `tree`: its largest stored state whose leaves were all created before `floor`, the
/// floor below which the stack deletes. The stack may have no row for a leaf of that prefix. No floor applies to a
/// tree of the erasure topic.
pub async fn find_expired_prefix(
    connection: &mut Connection,
    tree: &StoredTree,
    floor: Time,
) -> Result<Option<TreeState>> {
    if tree.state.last_leaf.max_created_at < floor {
        return Ok(Some(tree.state.clone()));
    }
    if floor <= Time::EPOCH {
        return Ok(None);
    }
    find_tile(connection, tree.key, TileSelector::CreatedBefore(floor)).await
}

/// `clauses` has a condition on `bound`, which is `$4`, and the sort order.
async fn select_tiles(
    connection: &mut Connection,
    key: TreeKey,
    clauses: &str,
    bound: i64,
    max_count: usize,
) -> Result<Vec<TreeState>> {
    let sql = Sql::new(format!(
        "SELECT size, state FROM tree_tiles WHERE account = $1 AND log_topic = $2 AND log_partition = $3 \
         AND {clauses} LIMIT {max_count}"
    ));
    let sql = sql.bind(key.account).bind(key.topic_key).bind(key.partition).bind(bound);
    connection.fetch_all(sql).await?.iter().map(Row::decode).collect()
}
