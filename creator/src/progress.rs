//! Each partition's progress, and the compare-and-set that rejects stale writers (G2, G7, G8).

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_shared::proof::{Blinding, PartitionSeed};
use annal_shared::{DecodedRecord, LogRecord, Role};
use annal_store::rows::compute_topic_key;
use annal_store::{Connection, Result, Sql, define_row};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// How far a stack has applied one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PartitionProgress {
    /// The next offset to apply. It also skips any transaction markers after the last record.
    pub next_offset: i64,
    /// The last record that was applied, if there is one.
    pub last_record: Option<RecordFingerprint>,
    /// `None` in the erasure topic, and in an entry partition that proofs do not cover yet (G14).
    pub seed: Option<PartitionSeed>,
}

/// Identifies a record, so that reading its offset again shows whether the log has diverged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordFingerprint {
    pub offset: i64,
    pub hash: i64,
}

impl PartitionProgress {
    /// The progress after `record` has been applied, in a partition without a seed.
    pub fn after_record(record: &LogRecord<'_>) -> Self {
        let offset = record.position.offset;
        let hash = xxh3_64_with_seed(record.value, record.received_at.millis() as u64) as i64;
        Self { next_offset: offset + 1, last_record: Some(RecordFingerprint { offset, hash }), seed: None }
    }

    /// Advances the progress past `record`, which is in a topic of `role`. Returns it decoded, and with its salt if it
    /// is an entry that proofs cover.
    pub fn consume_record(&mut self, record: &LogRecord<'_>, role: Role) -> DecodedRecord {
        let offset = record.position.offset;
        *self = Self { seed: self.seed, ..Self::after_record(record) };
        let mut decoded_record = record.decode_value(role);
        if let DecodedRecord::Seed(seed_record) = &decoded_record {
            self.seed = PartitionSeed::apply_seed_record(self.seed, seed_record, offset);
        } else if let Some(salt) = self.seed.as_mut().map(|seed| seed.derive_salt(offset))
            && let DecodedRecord::Entry(entry) = &mut decoded_record
        {
            entry.blinding = Some(Blinding::Salt(salt));
        }
        decoded_record
    }
}

/// Sets a partition's progress to `new_progress`, provided that its next offset is still `expected_offset`.
#[derive(Clone, Debug)]
pub struct ProgressUpdate {
    pub topic: Arc<str>,
    pub partition: i32,
    pub expected_offset: i64,
    pub new_progress: PartitionProgress,
}

define_row! {
    /// A row of `progress`, in a known topic.
    struct ProgressRow {
        partition: i32,
        next_offset: i64,
        last_offset: Option<i64>,
        last_record_hash: Option<i64>,
        seed: Option<PartitionSeed>,
    }
}

/// Returns the progress of `topic`, by partition.
pub async fn load_progress(
    connection: &mut Connection,
    topic: &str,
) -> Result<BTreeMap<i32, PartitionProgress>> {
    let sql = "SELECT log_partition, next_offset, last_offset, last_record_hash, seed, proof_start_offset FROM progress WHERE log_topic = $1";
    let rows = connection.fetch_all(Sql::new(sql).bind(compute_topic_key(topic))).await?;
    let partitions = rows.iter().map(|row| {
        let ProgressRow { partition, next_offset, last_offset, last_record_hash, seed } = row.decode()?;
        let last_record =
            last_offset.zip(last_record_hash).map(|(offset, hash)| RecordFingerprint { offset, hash });
        Ok((partition, PartitionProgress { next_offset, last_record, seed }))
    });
    partitions.collect()
}

/// Returns the database's epoch, or `None` if the database is new, restored or being restored.
pub async fn load_epoch(connection: &mut Connection) -> Result<Option<String>> {
    connection.fetch_optional("SELECT id FROM current_epoch").await?.map(|row| row.decode()).transpose()
}

/// Applies `updates`. Returns false if a partition is not at its expected offset, its topic is no longer
/// current, or the database is no longer in `epoch`. The caller must then roll back.
pub(crate) async fn compare_and_set(
    connection: &mut Connection,
    epoch: &str,
    updates: &[ProgressUpdate],
) -> Result<bool> {
    let rows = updates
        .iter()
        .map(|progress_update| {
            let PartitionProgress { next_offset, last_record, seed } = progress_update.new_progress;
            [
                compute_topic_key(&progress_update.topic).into(),
                progress_update.partition.into(),
                progress_update.expected_offset.into(),
                next_offset.into(),
                last_record.map(|record| record.offset).into(),
                last_record.map(|record| record.hash).into(),
                seed.map(|seed| seed.seed_bytes.to_vec()).into(),
                seed.map(|seed| seed.start_offset).into(),
                epoch.into(),
            ]
        })
        .collect();
    let statement = "UPDATE progress SET next_offset = new_offset, last_offset = record_offset, \
            last_record_hash = record_hash, seed = new_seed, proof_start_offset = start_offset FROM input_rows \
        WHERE log_topic = topic_key AND log_partition = partition_id AND next_offset = expected_offset \
            AND epoch = (SELECT id FROM current_epoch) AND topic_key IN (SELECT key FROM topics WHERE is_current) \
        RETURNING log_partition";
    let columns = [
        "topic_key",
        "partition_id",
        "expected_offset",
        "new_offset",
        "record_offset",
        "record_hash",
        "new_seed",
        "start_offset",
        "epoch",
    ];
    Ok(connection.fetch_with_rows(columns, rows, statement).await?.len() == updates.len())
}
