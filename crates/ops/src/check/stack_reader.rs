//! A view of a live stack, in one repeatable-read transaction.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use annal_creator::topics::FollowedTopic;
use annal_shared::retention::{AccountFloors, ErasureEffects, RetentionState};
use annal_shared::{ErasureSet, Position, RejectedRecord, Role};
use annal_store::retention::RetentionStateReader;
use annal_store::rows::{PartitionKeyRow, REJECTED_RECORD_SELECT};
use annal_store::{ConnectionProfile, Database, ParsedColumn, Transaction, TransactionMode, define_row};
use anyhow::{Context, Result};

use super::difference::{Difference, DifferenceKind};
use super::erasures::StoredErasureReader;
use super::record_digest::PositionKey;
use super::unreadable::UnreadableRanges;
use crate::progress::read_next_offsets;

/// The number of rejected records whose bodies are in memory at once.
pub(super) const RECORDS_PER_LOAD: usize = 64;

/// The immutable facts about a stack, which the threads that check its segments share.
pub(super) struct StackInfo {
    /// How messages refer to this stack, such as "the first stack".
    pub name: &'static str,
    pub erasures: ErasureSet,
    /// The floors of each account that an erasure has changed.
    pub floors: BTreeMap<String, AccountFloors>,
    pub retention_state: RetentionState,
    topic_names: HashMap<i32, Arc<str>>,
}

impl StackInfo {
    pub fn get_position(&self, (topic_key, partition, offset): PositionKey) -> Position {
        let topic = self.topic_names.get(&topic_key).cloned().unwrap_or_else(|| "unknown".into());
        Position { topic, partition, offset }
    }

    /// Builds an `Inconsistent` difference that names this stack and no record.
    pub fn build_inconsistency(&self, detail: &str) -> Difference {
        Difference {
            kind: DifferenceKind::Inconsistent,
            position: None,
            account: None,
            id: None,
            detail: format!("in {}, {detail}", self.name),
        }
    }
}

/// A consistent view of one stack.
pub(super) struct StackReader {
    pub info: Arc<StackInfo>,
    /// A read-only transaction that is never committed, and ends when the reader is dropped.
    pub connection: Transaction<'static>,
    pub topics: BTreeMap<i32, FollowedTopic>,
    /// Each partition's next offset, by topic key and partition.
    pub progress: BTreeMap<(i32, i32), i64>,
    /// Partitions of former topics that were truncated or diverged, so their offsets may now contain different
    /// records.
    pub abandoned_partitions: BTreeSet<(i32, i32)>,
    /// Empty until `scan_stack` has read the segments.
    pub unreadable_ranges: UnreadableRanges,
}

define_row! {
    /// The columns of `topics` that identify a topic.
    struct TopicIdentityRow {
        key: i32,
        name: String,
        role: ParsedColumn<Role>,
        cluster_id: String,
        topic_id: String,
    }
}

impl StackReader {
    /// Begins a read-only transaction on `database`, and loads its topics, progress and erasures.
    pub async fn open(database: &Database, name: &'static str) -> Result<Self> {
        let connection =
            database.connect_and_check_schema(ConnectionProfile::Admin, "annal check").await.context(name)?;
        let settings = [
            "SET LOCAL work_mem = '64MB'",
            // The cursors are read to their end, so they are planned for the total time.
            "SET LOCAL cursor_tuple_fraction = 1",
            // The transaction is idle while the other stack is scanned.
            "SET LOCAL idle_in_transaction_session_timeout = 0",
        ];
        let mut connection =
            connection.into_transaction(TransactionMode::ReadOnlySnapshot, &settings).await?;
        let mut topics = BTreeMap::new();
        for row in connection.fetch_all("SELECT key, name, role, cluster_id, topic_id FROM topics").await? {
            let TopicIdentityRow { key, name, role, cluster_id, topic_id } = row.decode()?;
            topics.insert(key, FollowedTopic { name, role: role.0, cluster_id, topic_id });
        }
        let progress = read_next_offsets(&mut connection).await?;
        let mut abandoned_partitions = BTreeSet::new();
        let select_abandoned = "SELECT log_topic, log_partition FROM partitions JOIN topics ON key = log_topic \
            WHERE NOT is_current AND halt_cause IN ('truncated', 'diverged')";
        for row in connection.fetch_all(select_abandoned).await? {
            let PartitionKeyRow { topic_key, partition } = row.decode()?;
            abandoned_partitions.insert((topic_key, partition));
        }
        // This reader fails on a corrupt erasure, which `state_reader` would skip.
        let mut erasure_reader = StoredErasureReader::open(&mut connection).await?;
        while erasure_reader.read_page(&mut connection).await?.is_some() {}
        let mut erasures = ErasureSet::default();
        let mut floors = BTreeMap::new();
        let mut state_reader = RetentionStateReader::default();
        let add_effects = |effects: ErasureEffects| {
            erasures.add_effects(&effects);
            floors.extend(effects.floors);
        };
        state_reader.apply_new_erasures(&mut connection, add_effects).await?;
        let retention_state = state_reader.state().clone();
        let topic_names = topics.iter().map(|(key, topic)| (*key, topic.name.as_str().into())).collect();
        Ok(Self {
            info: Arc::new(StackInfo { name, erasures, floors, retention_state, topic_names }),
            connection,
            topics,
            progress,
            abandoned_partitions,
            unreadable_ranges: UnreadableRanges::default(),
        })
    }

    /// Returns the sum of the next offsets, which is an upper bound on the record count.
    pub fn count_applied_offsets(&self) -> u64 {
        self.progress.values().sum::<i64>() as u64
    }

    /// Whether the stack has applied this position.
    pub fn covers_position(&self, (topic_key, partition, offset): PositionKey) -> bool {
        self.progress
            .get(&(topic_key, partition))
            .is_some_and(|next_offset| (0..*next_offset).contains(&offset))
    }

    /// Loads the rejected records at `positions`, with their bodies. It omits those whose topic is unknown.
    pub async fn load_rejected_records(&mut self, positions: &[PositionKey]) -> Result<Vec<RejectedRecord>> {
        let statement = self.connection.build_lookup(
            "unserved u",
            REJECTED_RECORD_SELECT,
            "u.log_topic = target_topic AND u.log_partition = target_partition AND u.log_offset = target_offset",
        );
        let input_rows = (positions.iter())
            .filter(|(topic_key, ..)| self.topics.contains_key(topic_key))
            .map(|&(topic_key, partition, offset)| [topic_key.into(), partition.into(), offset.into()])
            .collect();
        let input_columns = ["target_topic", "target_partition", "target_offset"];
        let rows = self.connection.fetch_with_rows(input_columns, input_rows, &statement).await?;
        Ok(self.connection.decode_rejected_records(&rows).await?)
    }
}
