//! Inserts a snapshot's records in the current schema's format.

use std::collections::HashMap;

use annal_creator::apply::{resolve_account_keys, store_erasures};
use annal_creator::segment_pipeline::SegmentPipeline;
use annal_store::rows::{
    AccountKey, EntryRow, REJECTED_RECORD_COLUMNS, compute_topic_key, encode_rejected_record,
};
use annal_store::storage::insert_segments;
use annal_store::{Connection, Result, Sql};

use super::decode::DecodedBlock;
use super::trees::{insert_trees, store_seeds};

/// Bounds the memory of the account cache, regardless of the number of accounts.
const MAX_CACHED_ACCOUNTS: usize = 200_000;

/// Inserts decoded blocks, and caches account keys by name between them.
#[derive(Default)]
pub(super) struct BlockLoader {
    accounts: HashMap<String, AccountKey>,
    pipeline: SegmentPipeline,
}

impl BlockLoader {
    /// Inserts the items of `block`. Its entries may remain buffered until [`Self::flush_entries`]. Notices are
    /// omitted, because the restore derives them from the erasures.
    pub async fn load_block(&mut self, connection: &mut Connection, block: DecodedBlock) -> Result<()> {
        insert_log_state(connection, &block).await?;
        store_erasures(connection, &block.erasures).await?;
        self.resolve_accounts(connection, &block).await?;
        store_seeds(connection, &block.seeds).await?;
        insert_trees(connection, &block.trees, &self.accounts).await?;

        let insertion =
            connection.insert_rows("unserved", REJECTED_RECORD_COLUMNS, &block.rejected_records, |record| {
                encode_rejected_record(self.accounts[&record.account], record)
            });
        insertion.await?;

        for row in block.entries.into_iter().chain(block.tombstones) {
            if !row.id.is_notice() {
                self.pipeline.add_row(self.accounts[row.get_account_name()], row);
            }
            if self.pipeline.is_batch_full() {
                self.submit_batch(connection).await?;
            }
        }
        Ok(())
    }

    /// Inserts the buffered entries.
    pub async fn flush_entries(mut self, connection: &mut Connection) -> Result<()> {
        self.submit_batch(connection).await?;
        while let Some((segments, ())) = self.pipeline.finish_oldest_build().await {
            insert_segments(connection, &segments).await?;
        }
        Ok(())
    }

    async fn submit_batch(&mut self, connection: &mut Connection) -> Result<()> {
        if let Some((segments, ())) = self.pipeline.submit_batch(()).await {
            insert_segments(connection, &segments).await?;
        }
        Ok(())
    }

    /// Ensures that every account in `block` exists and is cached.
    async fn resolve_accounts(&mut self, connection: &mut Connection, block: &DecodedBlock) -> Result<()> {
        if self.accounts.len() > MAX_CACHED_ACCOUNTS {
            self.accounts.clear();
        }
        let uncached_names: Vec<&str> =
            (block.entries.iter().chain(&block.tombstones).map(EntryRow::get_account_name))
                .chain(block.trees.iter().map(|tree| &*tree.account))
                .chain(block.rejected_records.iter().map(|record| &*record.account))
                .filter(|name| !self.accounts.contains_key(*name))
                .collect();
        self.accounts.extend(resolve_account_keys(connection, uncached_names).await?);
        Ok(())
    }
}

/// Inserts the topics, progress, partition states and gaps, which identify the records that the stack has
/// applied.
async fn insert_log_state(connection: &mut Connection, block: &DecodedBlock) -> Result<()> {
    for topic in &block.topics {
        let sql = "INSERT INTO topics (key, name, role, is_current, cluster_id, topic_id) \
            VALUES ($1, $2, $3, $4::boolean, $5, $6)";
        let sql = (Sql::new(sql).bind(compute_topic_key(&topic.name)).bind(&*topic.name).bind(&*topic.role))
            .bind(i32::from(topic.is_current))
            .bind(&*topic.cluster_id)
            .bind(&*topic.topic_id);
        connection.execute(sql).await?;
    }

    let columns = ["log_topic", "log_partition", "next_offset", "last_offset", "last_record_hash"];
    let insertion = connection.insert_rows("progress", columns, &block.partitions, |partition| {
        let (last_offset, last_record_hash) = partition.last_record.unzip();
        let topic_key = compute_topic_key(&partition.topic);
        [
            topic_key.into(),
            partition.partition.into(),
            partition.next_offset.into(),
            last_offset.into(),
            last_record_hash.into(),
        ]
    });
    insertion.await?;

    let columns =
        ["log_topic", "log_partition", "low_offset", "high_offset", "fresh_at", "halt_cause", "halt_detail"];
    let insertion = connection.insert_rows("partitions", columns, &block.partitions, |partition| {
        let (cause, detail) = partition.halt.as_ref().map(|(cause, detail)| (&**cause, &**detail)).unzip();
        [
            compute_topic_key(&partition.topic).into(),
            partition.partition.into(),
            partition.low_offset.into(),
            partition.high_offset.into(),
            partition.fresh_at.into(),
            cause.into(),
            detail.into(),
        ]
    });
    insertion.await?;

    let columns =
        ["log_topic", "log_partition", "from_offset", "to_offset", "accepted_at", "accepted_by", "reason"];
    let insertion = connection.insert_rows("gaps", columns, &block.gaps, |gap| {
        [
            compute_topic_key(&gap.topic).into(),
            gap.partition.into(),
            gap.from_offset.into(),
            gap.to_offset.into(),
            gap.accepted_at.into(),
            (&*gap.accepted_by).into(),
            (&*gap.reason).into(),
        ]
    });
    insertion.await
}
