//! Applies generated records to a database with the creator's writer, without Kafka.

use annal_creator::apply::{BatchWriter, WriteBatch};
use annal_creator::compaction::{Compactor, MergeQueue, MergeUrgency, compact_segments};
use annal_creator::progress::{PartitionProgress, ProgressUpdate};
use annal_creator::run_retention_step;
use annal_shared::{EntryFilter, LogRecord, Order, RedactionLevel, RejectedRecord};
use annal_store::read::{PageQuery, read_page};
use annal_store::rows::REJECTED_RECORD_SELECT;
use annal_store::{Connection, ConnectionProfile, Database};
use serde_json::{Value, json};

use super::model::{StackContent, StoredRecord};
use super::records::{ACCOUNTS, GeneratedLog, PARTITIONS};
use crate::harness::{COUNT_ENTRIES_SQL, register_partitions, scan_segments};

/// Every reference that a generated entry can have.
const TIMELINES: [&str; 6] = [
    "team:0",
    "team:1",
    "team:2",
    "team:9",
    "team:redacted-0000000000000001",
    "team:redacted-0000000000000002",
];

/// A database and two writers that apply `log`. The writers alternate, so that each encounters the other's rows.
pub struct WriterStack<'a> {
    writers: [BatchWriter; 2],
    log: &'a GeneratedLog,
    /// The number of applied records for each of `PARTITIONS`.
    applied_counts: [usize; PARTITIONS.len()],
    /// The progress of each of `PARTITIONS`. It has a seed only if a test sets one.
    pub progress: [PartitionProgress; PARTITIONS.len()],
}

impl<'a> WriterStack<'a> {
    /// Deletes every row of `database`, which is much faster than creating another database.
    pub async fn with_empty_database(database: &Database, log: &'a GeneratedLog) -> Self {
        let mut connection = open_connection(database).await;
        let tables = [
            "segments",
            "segment_parts",
            "segment_offsets",
            "segment_pages",
            "unused_segments",
            "unserved",
            "trees",
            "tree_tiles",
            "erasures",
            "redactions",
            "value_redactions",
            "purges",
            "floors",
            "progress",
            "accounts",
        ];
        let delete_sql = tables.map(|table| format!("DELETE FROM {table};")).concat();
        connection.execute_raw(&delete_sql).await.unwrap();
        let insert_wildcard_account =
            annal_store::Sql::new("INSERT INTO accounts (key, name) VALUES (0, $1)");
        connection.execute(insert_wildcard_account.bind(&b"*"[..])).await.unwrap();
        if connection.has_epochs() {
            connection
                .execute_raw("SELECT ensure_epoch(); UPDATE epoch SET erasures_applied = true")
                .await
                .unwrap();
        }
        register_partitions(&mut connection, &PARTITIONS).await;
        let writers = [
            BatchWriter::new(connection).await.unwrap(),
            BatchWriter::new(open_connection(database).await).await.unwrap(),
        ];
        Self { writers, log, applied_counts: Default::default(), progress: Default::default() }
    }

    pub fn is_caught_up(&self) -> bool {
        self.log.0.iter().map(Vec::len).eq(self.applied_counts)
    }

    /// Applies one batch. For each `(partition_index, max_record_count)` of `record_counts`, the batch has up to
    /// `max_record_count` records of `PARTITIONS[partition_index]`.
    pub async fn apply_batch(&mut self, record_counts: &[(usize, usize)]) {
        let mut batch = WriteBatch::default();
        for &(partition_index, max_record_count) in record_counts {
            let (topic, partition, role) = PARTITIONS[partition_index];
            let start_offset = self.applied_counts[partition_index];
            let mut end_progress = None;
            for generated_record in self.log.0[partition_index][start_offset..].iter().take(max_record_count)
            {
                let position = generated_record.position.clone();
                let received_at = generated_record.received_at;
                let record = LogRecord {
                    position,
                    received_at,
                    has_append_time: true,
                    value: generated_record.value.as_bytes(),
                };
                batch.push(self.progress[partition_index].consume_record(&record, role));
                end_progress = Some(self.progress[partition_index]);
                self.applied_counts[partition_index] += 1;
            }
            if let Some(end_progress) = end_progress {
                batch.progress_updates.push(ProgressUpdate {
                    topic: topic.into(),
                    partition,
                    expected_offset: start_offset as i64,
                    new_progress: end_progress,
                });
            }
        }
        if batch.record_count() > 0 {
            self.writers.reverse();
            self.writers[0].apply_batch(&batch).await.unwrap();
        }
    }

    /// Runs retention deletion until nothing is pending.
    pub async fn delete_expired_records(&mut self) {
        while run_retention_step(self.writers[0].connection()).await.unwrap() {}
    }

    /// Runs one compaction job of the small segments, if `urgency` selects one.
    pub async fn run_compaction_job(&mut self, urgency: MergeUrgency) {
        Compactor::new(MergeQueue::Small).run_step(self.writers[0].connection(), urgency).await.unwrap();
    }

    /// Completes compaction, and returns the number of entries that remain in the segments.
    pub async fn compact_segments(&mut self) -> usize {
        let connection = self.writers[0].connection();
        compact_segments(connection).await.unwrap();
        connection.fetch_all(COUNT_ENTRIES_SQL).await.unwrap()[0].get::<i64>(0).unwrap() as usize
    }

    /// Reads every entry, rejected record and timeline from the database.
    pub async fn read_content(&mut self) -> StackContent {
        let connection = self.writers[0].connection();
        let mut content = StackContent::default();
        for stored_entry in scan_segments(connection).await {
            let state = match stored_entry.redaction {
                None => "unredacted",
                Some(RedactionLevel::Values) => "values",
                Some(RedactionLevel::Content) => "content",
                Some(RedactionLevel::All) => "all",
            };
            let account = stored_entry.entry.account.clone();
            let id = Some(stored_entry.entry.id);
            let body = Some(parse_json(stored_entry.entry.to_json().as_bytes()));
            let stored_record = StoredRecord {
                account,
                id,
                received_at: stored_entry.received_at,
                state: state.to_owned(),
                body,
            };
            assert_eq!(content.records.insert(stored_entry.position, stored_record), None);
        }
        for row in
            connection.fetch_all(format!("SELECT {REJECTED_RECORD_SELECT} FROM unserved u")).await.unwrap()
        {
            let record = connection.decode_rejected_record(&row).await.unwrap();
            let is_copy = record.reason.is_copy();
            assert_eq!(record.detail.is_some(), !is_copy && record.bytes.is_some(), "{}", record.position);
            let body = record.bytes.map(|bytes| {
                if is_copy {
                    parse_json(&RejectedRecord::to_display_bytes(record.reason, &bytes).unwrap())
                } else {
                    json!(str::from_utf8(&bytes).unwrap())
                }
            });
            let stored_record = StoredRecord {
                account: record.account,
                id: record.id,
                received_at: record.received_at,
                state: record.reason.to_string(),
                body,
            };
            assert_eq!(content.records.insert(record.position, stored_record), None);
        }
        for (account, reference) in
            ACCOUNTS.into_iter().flat_map(|account| TIMELINES.map(|key| (account, key)))
        {
            let mut filter = EntryFilter::default();
            filter.restrict_to_timeline(&reference.parse().unwrap());
            let mut query = PageQuery {
                account: account.to_owned(),
                filter,
                order: Order::NewestFirst,
                max_entries: 4,
                after_id: None,
                skip_count: 0,
            };
            loop {
                let page = read_page(connection, &query, None).await.unwrap();
                for id in page.entries.iter().map(|served_entry| served_entry.positioned_entry.entry.id) {
                    let is_new =
                        content.timeline_entries.insert((account.to_owned(), reference.to_owned(), id));
                    assert!(is_new, "{id} occurs twice in the timeline {reference} of {account}");
                }
                query.after_id = page.next_cursor;
                if query.after_id.is_none() {
                    break;
                }
            }
        }
        content
    }
}

async fn open_connection(database: &Database) -> Connection {
    let mut connection =
        database.connect_and_check_schema(ConnectionProfile::Write, "convergence test").await.unwrap();
    let disable_sync_sql =
        if database.is_postgres() { "SET synchronous_commit = off" } else { "PRAGMA synchronous = OFF" };
    connection.execute_raw(disable_sync_sql).await.unwrap();
    connection
}

fn parse_json(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}
