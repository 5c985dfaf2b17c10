//! Recomputes a database's Merkle trees from its rows, without the code that serves proofs.

use std::collections::BTreeMap;

use annal_shared::proof::{Digest, TreeState};
use annal_shared::{Entry, EntryId, Time};
use annal_store::retention::DELETION_FLOOR;
use annal_store::rows::{REJECTED_RECORD_SELECT, RejectedRecordRow};
use annal_store::storage::{SegmentScanner, list_parts_of_segments};
use annal_store::trees::{StoredTree, TREE_SELECT, TreeKey, find_expired_prefix};
use annal_store::{Connection, ConnectionProfile, Database, TransactionMode, UserText, define_row};

const SCAN_BUFFER_BYTES: usize = 1024 * 1024;

/// The state of each tree, by account name, topic name and partition.
pub type TreeStates = BTreeMap<(String, String, i32), TreeState>;

/// The result of [`recompute_trees`].
#[derive(Debug, Default)]
pub struct RecomputedTrees {
    pub states: TreeStates,
    /// The number of rows below a deletion floor that have no content.
    pub tombstone_count: usize,
    /// The number of rows that are in an expired prefix, or that are below a deletion floor and have content.
    pub deletable_row_count: usize,
}

/// What a row of a segment or of `unserved` has of its leaf.
struct StoredLeaf {
    id: EntryId,
    received_at: Time,
    header_digest: Digest,
    has_content: bool,
}

define_row! {
    /// A row of `trees`, with its account's deletion floor.
    struct TreeRow {
        tree: StoredTree,
        account_name: UserText,
        topic: String,
        deletion_floor: Time,
    }
}

/// Asserts that each tree's expired prefix and later rows yield its stored state.
pub async fn recompute_trees(database: &Database) -> RecomputedTrees {
    let connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    let mut transaction = connection.into_transaction(TransactionMode::ReadOnlySnapshot, &[]).await.unwrap();
    let mut leaves_by_tree = load_leaves(&mut transaction).await;
    let select_trees = format!(
        "SELECT {TREE_SELECT}, a.name, topics.name, CASE WHEN topics.role = 'entries' THEN {DELETION_FLOOR} ELSE 0 END \
         FROM trees t JOIN accounts a ON a.key = t.account JOIN topics ON topics.key = t.log_topic"
    );
    let mut recomputed_trees = RecomputedTrees::default();
    for row in transaction.fetch_all(select_trees).await.unwrap() {
        let TreeRow { tree, account_name, topic, deletion_floor } = row.decode().unwrap();
        let mut state = find_expired_prefix(&mut transaction, &tree, deletion_floor).await.unwrap();
        let expired_offset = state.as_ref().map_or(-1, |prefix| prefix.last_leaf.offset);
        for (offset, leaf) in leaves_by_tree.remove(&tree.key).unwrap_or_default() {
            let is_below_floor = leaf.id.time() < deletion_floor;
            if offset <= expired_offset || (is_below_floor && leaf.has_content) {
                recomputed_trees.deletable_row_count += 1;
            } else if is_below_floor {
                recomputed_trees.tombstone_count += 1;
            }
            if offset > expired_offset {
                TreeState::append_record(
                    &mut state,
                    offset,
                    leaf.received_at,
                    leaf.id.time(),
                    leaf.header_digest,
                );
            }
        }
        let tree_name = (account_name.into_string(), topic, tree.key.partition);
        assert_eq!(state.as_ref(), Some(&tree.state), "the rows of the tree {tree_name:?}");
        recomputed_trees.states.insert(tree_name, tree.state);
    }
    assert!(leaves_by_tree.is_empty(), "no tree has the covered rows of {:?}", leaves_by_tree.keys());
    recomputed_trees
}

/// Returns the covered rows of each tree, by offset.
async fn load_leaves(connection: &mut Connection) -> BTreeMap<TreeKey, BTreeMap<i64, StoredLeaf>> {
    let mut leaves_by_tree = BTreeMap::<_, BTreeMap<_, _>>::new();
    let mut add_leaf = |key: TreeKey, offset: i64, leaf| {
        let previous_leaf = leaves_by_tree.entry(key).or_default().insert(offset, leaf);
        assert!(previous_leaf.is_none(), "two rows of {key:?} have the offset {offset}");
    };
    for key_row in connection.fetch_all("SELECT key FROM segments").await.unwrap() {
        let parts = list_parts_of_segments(connection, &[key_row.get(0).unwrap()]).await.unwrap();
        let mut scanner = SegmentScanner::new(parts, SCAN_BUFFER_BYTES);
        while let Some((part, stored_row)) = scanner.read_next_row(connection).await.unwrap() {
            let Some(row) = part.patches.apply_to_row(stored_row) else { continue };
            let Some(header_digest) = row.compute_header_digest() else { continue };
            let leaf = StoredLeaf {
                id: row.id,
                received_at: row.received_at,
                header_digest,
                has_content: !row.is_tombstone(),
            };
            add_leaf(TreeKey::from_part(part), row.offset, leaf);
        }
    }
    for row in connection.fetch_all(format!("SELECT {REJECTED_RECORD_SELECT} FROM unserved u")).await.unwrap()
    {
        let RejectedRecordRow { position, received_at, id, body, account_key, blinding, .. } =
            row.decode().unwrap();
        let Some((id, blinding)) = id.zip(blinding) else { continue };
        let entry = body.map_or(Entry::new(id, "", ""), |body| Entry::from_packed_bytes(body).unwrap());
        let leaf = StoredLeaf {
            id,
            received_at,
            header_digest: blinding.compute_header_digest(&entry),
            has_content: body.is_some(),
        };
        let key =
            TreeKey { account: account_key, topic_key: position.topic_key, partition: position.partition };
        add_leaf(key, position.offset, leaf);
    }
    leaves_by_tree
}

impl super::Database {
    /// Calls [`recompute_trees`] on this database.
    pub async fn recompute_trees(&self) -> RecomputedTrees {
        recompute_trees(&Database::from_postgres_url(&self.url).unwrap()).await
    }
}
