//! The two recoveries from a halt: accepting a gap, and switching to a new log. Each recovery only advances progress,
//! and is recorded in `gaps` (G6).

use annal_creator::locks::{LockMode, begin_locked_transaction};
use annal_creator::topics::{self, FollowedTopic};
use annal_kafka::{ClusterClient, KafkaSettings};
use annal_publisher::{PreparedRecord, Publisher};
use annal_shared::Role;
use annal_shared::wire::HaltCause;
use annal_store::read::{PartitionState, read_stack_state};
use annal_store::retention::{ErasureReader, StoredErasure, list_erasure_partitions};
use annal_store::rows::compute_topic_key;
use annal_store::{Connection, Sql};
use anyhow::{Result, ensure};

use crate::OpsError;

/// The operator who approved a recovery, and their reason. Both are stored in `gaps`.
pub struct OperatorDecision {
    pub operator: String,
    pub reason: String,
}

/// Returns the partitions that are halted because their next record has expired from the log.
pub async fn list_expired_partitions(connection: &mut Connection) -> Result<Vec<PartitionState>> {
    let is_expired = |state: &&PartitionState| {
        state.halt.as_ref().is_some_and(|halt| halt.cause == HaltCause::Expired)
            && state.low_offset > state.next_offset
    };
    Ok(read_stack_state(connection).await?.current_partitions().filter(is_expired).cloned().collect())
}

/// Advances each of `partitions` to its `low_offset`, records the gap, and clears the halt. Fails without
/// changing anything if a partition's progress has changed since `partitions` was read.
pub async fn accept_gaps(
    connection: &mut Connection,
    partitions: &[PartitionState],
    decision: &OperatorDecision,
) -> Result<()> {
    const PARTITION_CONDITION: &str = "log_topic = $1 AND log_partition = $2";
    let mut transaction = begin_locked_transaction(connection, LockMode::Exclusive).await?;
    for state in partitions {
        let bind_partition =
            |sql: String| Sql::new(sql).bind(compute_topic_key(&state.topic)).bind(state.partition);
        let bind_gap = |sql| bind_partition(sql).bind(state.next_offset).bind(state.low_offset);
        let update_progress = format!(
            "UPDATE progress SET next_offset = $4, last_offset = NULL, last_record_hash = NULL WHERE {PARTITION_CONDITION} AND next_offset = $3"
        );
        ensure!(
            transaction.execute(bind_gap(update_progress)).await? == 1,
            "the progress of {}:{} is no longer at offset {}, so nothing was done; see `annal status`",
            state.topic,
            state.partition,
            state.next_offset
        );
        let insert_gap = "INSERT INTO gaps (log_topic, log_partition, from_offset, to_offset, accepted_by, reason) VALUES ($1, $2, $3, $4, $5, $6)";
        transaction
            .execute(bind_gap(insert_gap.to_owned()).bind(&*decision.operator).bind(&*decision.reason))
            .await?;
        let clear_halt = format!(
            "UPDATE partitions SET halt_cause = NULL, halt_detail = NULL WHERE {PARTITION_CONDITION} AND halt_cause = 'expired'"
        );
        transaction.execute(bind_partition(clear_halt)).await?;
    }
    Ok(transaction.commit().await?)
}

/// A switch to new topics that has been validated but not yet executed.
pub struct LogSwitch {
    kafka_settings: KafkaSettings,
    /// Each new topic with its partitions.
    topics: Vec<(FollowedTopic, Vec<i32>)>,
}

impl LogSwitch {
    /// Checks that the topics of `kafka_settings` are valid and new to the stack, and that no erasure on the old log
    /// is unapplied.
    pub async fn prepare_switch(connection: &mut Connection, kafka_settings: &KafkaSettings) -> Result<Self> {
        for &role in Role::ALL {
            let name = kafka_settings.get_topic_name(role);
            ensure!(
                !topics::is_topic_known(connection, &name).await?,
                OpsError::TopicAlreadyFollowed { topic: name }
            );
        }
        let cluster = ClusterClient::connect(kafka_settings, "annal").await?;
        ensure_erasures_applied(connection, &cluster).await?;
        let mut topics = Vec::new();
        for topic in topics::describe_topics(&cluster, kafka_settings).await? {
            let partitions = cluster.describe_topic(&topic.name).await?.partitions;
            topics.push((topic, partitions));
        }
        Ok(Self { kafka_settings: kafka_settings.clone(), topics })
    }

    /// Republishes the stored erasures to the new log, records a gap for each old partition, and marks the new topics
    /// as current.
    pub async fn execute_switch(
        self,
        connection: &mut Connection,
        decision: &OperatorDecision,
    ) -> Result<()> {
        let mut transaction = begin_locked_transaction(connection, LockMode::Exclusive).await?;
        // A backup from before the switch, or a new stack, can get these erasures only from the new log (G5).
        let publisher = Publisher::new(&self.kafka_settings)?;
        // Their order and their first append times are retained, because holds and grace periods depend on both (G15).
        for topic_partition in list_erasure_partitions(&mut transaction).await? {
            let mut erasure_reader = ErasureReader::new(topic_partition);
            while let Some(page) = erasure_reader.read_page(&mut transaction).await? {
                let mut records = Vec::new();
                for StoredErasure { position, received_at, erasure } in page {
                    // The validation error is discarded because it may quote the record.
                    let Ok(erasure) = erasure else {
                        anyhow::bail!("the erasure at {position} is corrupt; restore a backup")
                    };
                    records.push(PreparedRecord::from_erasure(&erasure.into_republished(received_at)));
                }
                publisher.append_records(Role::Erasures, &records).await?;
            }
        }
        let insert_gap = "INSERT INTO gaps (log_topic, log_partition, from_offset, accepted_by, reason) \
            SELECT log_topic, log_partition, next_offset, $1, $2 FROM progress JOIN topics ON key = log_topic WHERE is_current";
        let reason =
            format!("switched to {}: {}", self.kafka_settings.get_topic_name(Role::Entries), decision.reason);
        transaction.execute(Sql::new(insert_gap).bind(&*decision.operator).bind(&*reason)).await?;
        transaction.execute("UPDATE topics SET is_current = false WHERE is_current").await?;
        for (topic, partitions) in self.topics {
            topics::register_topics(&mut transaction, std::slice::from_ref(&topic)).await?;
            for partition in partitions {
                topics::add_partition(&mut transaction, &topic.name, partition).await?;
            }
        }
        Ok(transaction.commit().await?)
    }
}

/// Fails if the current erasure topic has unapplied records, which would never take effect after the switch
/// (G5). A lost topic, or a partition that its log has halted, cannot be checked, and passes.
async fn ensure_erasures_applied(connection: &mut Connection, cluster: &ClusterClient) -> Result<()> {
    // The erasure topic is the last of the current topics.
    let Some(topic) = topics::load_current_topics(connection).await?.pop() else { return Ok(()) };
    let Some(metadata) = cluster
        .find_topic(&topic.name)
        .await?
        .filter(|metadata| topic.has_identity(cluster.id(), &metadata.id))
    else {
        return Ok(());
    };
    let watermarks = cluster.fetch_watermarks(&topic.name, &metadata.available_partitions).await?;
    let state = read_stack_state(connection).await?;
    let is_behind = |state: &PartitionState| {
        state.role == Role::Erasures
            && state.halt.as_ref().is_none_or(|halt| halt.cause == HaltCause::DiskFull)
            && watermarks.get(&state.partition).is_some_and(|watermarks| watermarks.high > state.next_offset)
    };
    ensure!(
        !state.current_partitions().any(is_behind),
        "`{}` contains erasures that this stack has not applied; run its creator until it has, then switch",
        topic.name
    );
    Ok(())
}
