//! Writes a consistent snapshot of a live stack.

use std::collections::HashMap;
use std::io::Write;

use annal_shared::{EntryId, Position, Reason, RejectedRecord, Time};
use annal_store::retention::DELETION_FLOOR;
use annal_store::rows::{
    ErasureRow, PendingRedaction, PositionRow, REJECTED_RECORD_SELECT, RejectedRecordRow,
};
use annal_store::trees::build_expired_offset_expression;
use annal_store::{
    Connection, ConnectionProfile, Database, Sql, StoreError, Transaction, TransactionMode, define_row,
};
use anyhow::{Result, ensure};
use tokio::sync::mpsc;

use super::blocks::{BlockWriter, MAX_QUEUED_BLOCKS};
use super::encode::ItemEncoder;
use super::entries::encode_entries;
use super::format::{GapItem, ItemPosition, PartitionItem, SOURCE_TABLES, SnapshotItem, TopicItem};
use super::summary::{SnapshotProgress, SnapshotSummary};
use super::trees::encode_trees;

/// Writes a snapshot of `database` to `snapshot_output`. After an error, `snapshot_output` contains a truncated
/// snapshot, which a restore rejects.
pub async fn create_snapshot(
    database: &Database,
    snapshot_output: impl Write + Send + 'static,
    on_progress: &mut (dyn FnMut(SnapshotProgress) + Send),
) -> Result<SnapshotSummary> {
    let connection = database.connect_and_check_schema(ConnectionProfile::Admin, "annal snapshot").await?;
    let mut transaction = begin_read_transaction(connection).await?;

    let (block_sender, mut block_receiver) = mpsc::channel(MAX_QUEUED_BLOCKS);
    let write_task = tokio::task::spawn_blocking(move || {
        let mut writer = BlockWriter::new(snapshot_output)?;
        std::iter::from_fn(|| block_receiver.blocking_recv()).try_for_each(|block| writer.write_block(block))
    });
    let read_task = async move {
        let select_offset_count = "SELECT CAST(coalesce(sum(next_offset), 0) AS bigint) FROM progress";
        let max_record_count =
            transaction.fetch_all(select_offset_count).await?.remove(0).decode::<i64>()? as u64;
        let mut encoder = ItemEncoder::new(block_sender, max_record_count, on_progress);
        let topics = encode_log_state(&mut transaction, &mut encoder).await?;
        encode_trees(&mut transaction, &mut encoder).await?;
        encode_content(&mut transaction, &topics, &mut encoder).await?;
        Ok(encoder.finish())
    };
    let ((), summary) = tokio::try_join!(async { write_task.await? }, read_task)?;
    Ok(summary)
}

/// Begins the transaction in which every table is read. Fails if the database is being restored.
async fn begin_read_transaction(connection: Connection) -> Result<Transaction<'static>> {
    if !connection.has_epochs() {
        return Ok(connection.into_transaction(TransactionMode::ReadOnlySnapshot, &[]).await?);
    }
    // Lock before the first read: a restore that committed between two reads would be visible to only one of
    // them.
    let lock_tables = format!("LOCK TABLE {SOURCE_TABLES} IN ACCESS SHARE MODE");
    let initial_statements = [
        "SET LOCAL statement_timeout = 0",
        "SET LOCAL idle_in_transaction_session_timeout = 0",
        "SET LOCAL max_parallel_workers_per_gather = 0",
        &lock_tables,
    ];
    let mut transaction =
        connection.into_transaction(TransactionMode::ReadOnlySnapshot, &initial_statements).await?;
    // pg_restore adds each table's primary key after its rows.
    let select_tables_without_key = format!(
        "SELECT name FROM unnest(string_to_array('{SOURCE_TABLES}', ', ')) name \
         WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = name::regclass AND indisprimary)"
    );
    ensure!(
        transaction.fetch_all(select_tables_without_key).await?.is_empty(),
        "the database is in the middle of a restore; create the snapshot after the restore has finished"
    );
    Ok(transaction)
}

/// Topic names by key.
struct TopicNames(HashMap<i32, String>);

impl TopicNames {
    fn get_name(&self, key: i32) -> Result<&str, StoreError> {
        let name = self.0.get(&key).map(String::as_str);
        name.ok_or_else(|| StoreError::Corrupt(format!("the topic with key {key}")))
    }

    /// Replaces the topic key of `row` with its name.
    fn resolve_position(&self, row: PositionRow) -> Result<ItemPosition<'_>, StoreError> {
        Ok(ItemPosition {
            topic: self.get_name(row.topic_key)?,
            partition: row.partition,
            offset: row.offset,
        })
    }
}

define_row! {
    /// A row of `topics`.
    struct TopicRow {
        key: i32,
        name: String,
        role: String,
        is_current: bool,
        cluster_id: String,
        topic_id: String,
    }
}

define_row! {
    /// A partition's rows of `progress` and `partitions`.
    struct PartitionRow {
        topic_key: i32,
        partition: i32,
        next_offset: i64,
        last_offset: Option<i64>,
        last_record_hash: Option<i64>,
        low_offset: i64,
        high_offset: i64,
        fresh_at: i64,
        halt_cause: Option<String>,
        halt_detail: Option<String>,
    }
}

define_row! {
    /// A row of `gaps`.
    struct GapRow {
        topic_key: i32,
        partition: i32,
        from_offset: i64,
        to_offset: Option<i64>,
        accepted_at: i64,
        accepted_by: String,
        reason: String,
    }
}

/// Encodes the topics, partitions and gaps, which identify the records that the stack has applied.
async fn encode_log_state(connection: &mut Connection, encoder: &mut ItemEncoder<'_>) -> Result<TopicNames> {
    let mut topics = TopicNames(HashMap::new());
    for row in
        connection.fetch_all("SELECT key, name, role, is_current, cluster_id, topic_id FROM topics").await?
    {
        let TopicRow { key, name, role, is_current, cluster_id, topic_id } = row.decode()?;
        topics.0.insert(key, name.clone());
        encoder.add_item(&SnapshotItem::Topic(TopicItem { name, role, is_current, cluster_id, topic_id }));
    }
    let select_partitions = "SELECT log_topic, log_partition, next_offset, last_offset, last_record_hash, low_offset, \
        high_offset, fresh_at, halt_cause, halt_detail FROM progress JOIN partitions USING (log_topic, log_partition)";
    for row in connection.fetch_all(select_partitions).await? {
        let row: PartitionRow = row.decode()?;
        encoder.add_item(&SnapshotItem::Partition(PartitionItem {
            topic: topics.get_name(row.topic_key)?.to_owned(),
            partition: row.partition,
            next_offset: row.next_offset,
            last_record: row.last_offset.zip(row.last_record_hash),
            low_offset: row.low_offset,
            high_offset: row.high_offset,
            fresh_at: row.fresh_at,
            halt: row.halt_cause.zip(row.halt_detail),
        }));
    }
    let select_gaps =
        "SELECT log_topic, log_partition, from_offset, to_offset, accepted_at, accepted_by, reason FROM gaps";
    for row in connection.fetch_all(select_gaps).await? {
        let GapRow { topic_key, partition, from_offset, to_offset, accepted_at, accepted_by, reason } =
            row.decode()?;
        encoder.add_item(&SnapshotItem::Gap(GapItem {
            topic: topics.get_name(topic_key)?.to_owned(),
            partition,
            from_offset,
            to_offset,
            accepted_at,
            accepted_by,
            reason,
        }));
    }
    Ok(topics)
}

fn build_corruption_error(position: ItemPosition<'_>) -> StoreError {
    StoreError::Corrupt(format!("the record at {}", Position::from(position)))
}

define_row! {
    /// A rejected record, its account's deletion floor, and the last offset that its tree does not need.
    struct RejectedRecordWithFloorRow<'r> {
        record: RejectedRecordRow<'r>,
        floor: Option<Time>,
        expired_offset: Option<i64>,
    }
}

/// Encodes the erasures, entries and rejected records. One that is below a floor (G5) is omitted, or is a tombstone
/// if its tree needs it (G14).
async fn encode_content(
    connection: &mut Connection,
    topics: &TopicNames,
    encoder: &mut ItemEncoder<'_>,
) -> Result<()> {
    let select_erasures = "SELECT log_topic, log_partition, log_offset, received_at, body FROM erasures";
    let scan = connection.for_each_row(select_erasures, |row| {
        let ErasureRow { position, received_at, body } = row.decode()?;
        encoder.add_item(&SnapshotItem::Erasure {
            position: topics.resolve_position(position)?,
            received_at: received_at.millis(),
            json: body,
        });
        Ok(())
    });
    scan.await?;

    encode_entries(connection, encoder).await?;

    let select_rejected_records = format!(
        "SELECT {REJECTED_RECORD_SELECT}, {DELETION_FLOOR}, CASE WHEN u.blinding IS NOT NULL THEN {} END \
         FROM unserved u LEFT JOIN accounts a ON a.key = u.account",
        build_expired_offset_expression("u", DELETION_FLOOR)
    );
    let scan = connection.for_each_row(select_rejected_records, |row| {
        let RejectedRecordWithFloorRow { record, floor, expired_offset } = row.decode()?;
        let has_pending_redaction = record.pending_redaction_code.is_some();
        let mut record = record.into_record(topics.resolve_position(row.decode()?)?.into());
        if record.retention_time() >= require_floor(floor)? {
            if !has_pending_redaction {
                encode_rejected_record(encoder, record)?;
            }
        } else if expired_offset.is_some_and(|expired_offset| record.position.offset > expired_offset) {
            record.discard_copy_bytes();
            encode_rejected_record(encoder, RejectedRecord { reason: Reason::Duplicate, ..record })?;
        }
        Ok(())
    });
    scan.await?;
    encode_pending_records(connection, encoder).await
}

/// Encodes the rejected records that have a pending redaction, with that redaction applied.
async fn encode_pending_records(connection: &mut Connection, encoder: &mut ItemEncoder<'_>) -> Result<()> {
    for mut redaction in PendingRedaction::list_pending(connection, i64::MAX).await? {
        let select_floor = Sql::new(format!("SELECT {DELETION_FLOOR} FROM accounts a WHERE a.key = $1"))
            .bind(redaction.account);
        let floor: Time = connection.fetch_all(select_floor).await?.remove(0).decode()?;
        while let records = redaction.read_next_records(connection).await?
            && !records.is_empty()
        {
            for record in records.into_iter().filter(|record| record.retention_time() >= floor) {
                encode_rejected_record(encoder, record)?;
            }
        }
    }
    Ok(())
}

fn encode_rejected_record(encoder: &mut ItemEncoder<'_>, record: RejectedRecord) -> Result<(), StoreError> {
    let Position { ref topic, partition, offset } = record.position;
    let position = ItemPosition { topic, partition, offset };
    let to_display_bytes = |bytes| {
        RejectedRecord::to_display_bytes(record.reason, bytes).ok_or_else(|| build_corruption_error(position))
    };
    let bytes = record.bytes.as_deref().map(to_display_bytes).transpose()?;
    let record_item = SnapshotItem::RejectedRecord {
        position,
        received_at: record.received_at.millis(),
        account: record.account,
        id: record.id.map(EntryId::as_u128),
        reason: record.reason.as_str(),
        detail: record.detail,
        bytes: bytes.as_deref(),
    };
    encoder.add_record(&record_item, record.blinding);
    Ok(())
}

/// Fails if `floor` is `NULL`: a row whose account is missing must fail the snapshot, not be omitted silently.
fn require_floor(floor: Option<Time>) -> Result<Time, StoreError> {
    floor.ok_or_else(|| StoreError::Corrupt("the table of accounts".to_owned()))
}
