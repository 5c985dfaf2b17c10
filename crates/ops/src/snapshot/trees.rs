//! Writes and loads the seeds and the states of the entry trees (G14). A restore derives the erasure trees from the
//! erasures.

use std::collections::HashMap;

use annal_shared::proof::{PartitionSeed, TreeState};
use annal_store::rows::{AccountKey, compute_topic_key};
use annal_store::trees::{StoredTree, TREE_COLUMNS, TreeKey};
use annal_store::{Connection, Result, Sql, StoreError, UserText, define_row};

use super::encode::ItemEncoder;
use super::format::{SeedItem, SnapshotItem, TreeItem};

define_row! {
    /// A row of `progress`, with its topic's name.
    struct SeedRow {
        topic: String,
        partition: i32,
        seed: Option<PartitionSeed>,
    }
}

define_row! {
    /// A row of `trees` or of `tree_tiles`, with the names of its account and topic.
    struct NamedTreeRow {
        account: UserText,
        topic: String,
        partition: i32,
        state: TreeState,
    }
}

/// Encodes every seed, and every stored state of a tree of an entry topic.
pub(super) async fn encode_trees(connection: &mut Connection, encoder: &mut ItemEncoder<'_>) -> Result<()> {
    let select_seeds =
        "SELECT name, log_partition, seed, proof_start_offset FROM progress JOIN topics ON key = log_topic";
    for row in connection.fetch_all(select_seeds).await? {
        if let SeedRow { topic, partition, seed: Some(PartitionSeed { seed_bytes, start_offset }) } =
            row.decode()?
        {
            encoder.add_item(&SnapshotItem::Seed(SeedItem { topic, partition, seed_bytes, start_offset }));
        }
    }
    for (table, is_tile) in [("trees", false), ("tree_tiles", true)] {
        let select_states = format!(
            "SELECT a.name, topics.name, log_partition, size, state FROM {table} JOIN topics ON topics.key = log_topic \
             LEFT JOIN accounts a ON a.key = account WHERE role = 'entries'"
        );
        let scan = connection.for_each_row(select_states, |row| {
            let NamedTreeRow { account, topic, partition, state } = row.decode()?;
            let account = account.0.ok_or_else(|| StoreError::Corrupt("the table of accounts".to_owned()))?;
            let tree_item =
                TreeItem { account, topic, partition, is_tile, size: state.size(), state: state.to_bytes() };
            encoder.add_item(&SnapshotItem::Tree(tree_item));
            Ok(())
        });
        scan.await?;
    }
    Ok(())
}

/// Stores `seeds` in the rows of `progress`, which must exist.
pub(super) async fn store_seeds(connection: &mut Connection, seeds: &[SeedItem]) -> Result<()> {
    for SeedItem { topic, partition, seed_bytes, start_offset } in seeds {
        let sql = Sql::new(
            "UPDATE progress SET seed = $3, proof_start_offset = $4 WHERE log_topic = $1 AND log_partition = $2",
        );
        let sql =
            sql.bind(compute_topic_key(topic)).bind(*partition).bind(&seed_bytes[..]).bind(*start_offset);
        connection.execute(sql).await?;
    }
    Ok(())
}

/// Inserts `tree_items`. `account_keys` must have their accounts.
pub(super) async fn insert_trees(
    connection: &mut Connection,
    tree_items: &[TreeItem],
    account_keys: &HashMap<String, AccountKey>,
) -> Result<()> {
    let mut current_states = Vec::new();
    let mut tile_states = Vec::new();
    for TreeItem { account, topic, partition, is_tile, size, state } in tree_items {
        let key = TreeKey {
            account: account_keys[account],
            topic_key: compute_topic_key(topic),
            partition: *partition,
        };
        let state = TreeState::from_bytes(*size, state).ok_or_else(|| {
            StoreError::Corrupt(format!("the state of size {size} of a tree of {topic}:{partition}"))
        })?;
        let states = if *is_tile { &mut tile_states } else { &mut current_states };
        states.push(StoredTree { key, state });
    }
    connection.insert_rows("trees", TREE_COLUMNS, &current_states, |tree| tree.to_values()).await?;
    connection.insert_rows("tree_tiles", TREE_COLUMNS, &tile_states, |tree| tree.to_values()).await
}
