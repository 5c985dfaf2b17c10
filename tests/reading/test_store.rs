//! A database that a test writes to with the creator's writer and compactor, without Kafka.

use std::collections::HashMap;

use annal_creator::apply::{BatchWriter, WriteBatch};
use annal_creator::compaction::{Compactor, MergeQueue, MergeUrgency, compact_segments};
use annal_creator::progress::{PartitionProgress, ProgressUpdate};
use annal_shared::{EntryId, LogRecord, Position, PositionedEntry, Role, Time};
use annal_store::{Connection, ConnectionProfile, Database};
use serde_json::{Value, json};

use crate::harness::{COUNT_ENTRIES_SQL, register_partitions, scan_segments};

const MILLIS_PER_DAY: i64 = 86_400_000;
/// The initial value of `clock_millis`: 2027-01-15T08:00:00Z, which is after the times of the sample entries.
const INITIAL_CLOCK_MILLIS: i64 = 1_800_000_000_000;
/// The topic, partition number and role of each partition.
const PARTITIONS: [(&str, i32, Role); 3] =
    [("log", 0, Role::Entries), ("log", 1, Role::Entries), ("log.redactions", 0, Role::Erasures)];
/// The index of the erasure partition in `PARTITIONS`.
pub const ERASURE_PARTITION_INDEX: usize = 2;

/// A migrated database with one writer and one read connection.
pub struct TestStore {
    writer: BatchWriter,
    pub reader: Connection,
    /// The next offset for each index into `PARTITIONS`.
    next_offsets: HashMap<usize, i64>,
    /// The append time of the latest record. It advances by 1 ms for each record.
    clock_millis: i64,
}

impl TestStore {
    pub async fn new(database: &Database) -> Self {
        database.migrate_schema().await.unwrap();
        let mut connection =
            database.connect_and_check_schema(ConnectionProfile::Write, "test").await.unwrap();
        let is_postgres = database.is_postgres();
        let setup_sql = if is_postgres {
            "SET synchronous_commit = off; SELECT ensure_epoch()"
        } else {
            "PRAGMA synchronous = OFF"
        };
        connection.execute_raw(setup_sql).await.unwrap();
        register_partitions(&mut connection, &PARTITIONS).await;
        if is_postgres {
            connection.execute_raw("UPDATE epoch SET erasures_applied = true").await.unwrap();
        }
        let reader = database.connect_and_check_schema(ConnectionProfile::Read, "test").await.unwrap();
        Self {
            writer: BatchWriter::new(connection).await.unwrap(),
            reader,
            next_offsets: HashMap::new(),
            clock_millis: INITIAL_CLOCK_MILLIS,
        }
    }

    pub fn connection(&mut self) -> &mut Connection {
        self.writer.connection()
    }

    /// Applies `record_values` as one batch of `PARTITIONS[partition_index]`. Partition 1's append times are a day
    /// earlier, so its records displace the entries of partition 0 that have the same IDs.
    pub async fn append_batch(&mut self, partition_index: usize, record_values: &[Value]) {
        let (topic, partition, role) = PARTITIONS[partition_index];
        let next_offset = self.next_offsets.entry(partition_index).or_default();
        let mut batch = WriteBatch::default();
        let start_offset = *next_offset;
        let mut end_progress = PartitionProgress::default();
        for value_json in record_values.iter().map(Value::to_string) {
            self.clock_millis += 1;
            let position = Position { topic: topic.into(), partition, offset: *next_offset };
            let received_at = Time::from_millis(self.clock_millis - i64::from(partition) * MILLIS_PER_DAY);
            let record =
                LogRecord { position, received_at, has_append_time: true, value: value_json.as_bytes() };
            batch.push(record.decode_value(role));
            end_progress = PartitionProgress::after_record(&record);
            *next_offset += 1;
        }
        batch.progress_updates.push(ProgressUpdate {
            topic: topic.into(),
            partition,
            expected_offset: start_offset,
            new_progress: end_progress,
        });
        self.writer.apply_batch(&batch).await.unwrap();
    }

    /// Applies the erasure `request` to the account `acme`.
    pub async fn apply_erasure(&mut self, mut request: Value) {
        request["reason"] = "Requested".into();
        let id = EntryId::new_notice(Time::from_millis(self.clock_millis), 0);
        self.append_batch(
            ERASURE_PARTITION_INDEX,
            &[json!({"id": id, "account": "acme", "by": "tester", "erase": request})],
        )
        .await;
    }

    /// Merges all segments that can be merged, and removes the erased entries from them.
    pub async fn compact_segments(&mut self) {
        compact_segments(self.connection()).await.unwrap();
    }

    /// Runs the jobs of both merge queues that `urgency` selects.
    pub async fn run_compaction_jobs(&mut self, urgency: MergeUrgency) {
        for queue in [MergeQueue::Small, MergeQueue::Large] {
            let mut compactor = Compactor::new(queue);
            while compactor.run_step(self.connection(), urgency).await.unwrap() {}
        }
    }

    /// Returns the result of [`COUNT_ENTRIES_SQL`].
    pub async fn count_entries(&mut self) -> i64 {
        self.connection().fetch_all(COUNT_ENTRIES_SQL).await.unwrap()[0].get(0).unwrap()
    }

    /// Returns the result of `SELECT count(*) FROM {from_clause}`.
    pub async fn count_rows(&mut self, from_clause: &str) -> i64 {
        self.connection().fetch_all(format!("SELECT count(*) FROM {from_clause}")).await.unwrap()[0]
            .get(0)
            .unwrap()
    }

    /// Returns `acme`'s entries above its floor, oldest first, from a scan of every segment.
    pub async fn scan_entries(&mut self) -> Vec<PositionedEntry> {
        let mut entries = scan_segments(self.connection()).await;
        entries.retain(|positioned_entry| positioned_entry.entry.account == "acme");
        entries
    }
}
