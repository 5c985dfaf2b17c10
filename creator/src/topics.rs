//! The `topics` table: the topics that a stack follows or has followed.
//!
//! Each insert names its conflict target, so it fails during a restore, before the primary key exists. A row
//! inserted then would collide with a row of the backup, and break the restore.

use annal_kafka::{ClusterClient, KafkaError, KafkaSettings, is_topic_id_known};
use annal_shared::Role;
use annal_store::rows::compute_topic_key;
use annal_store::{Connection, ParsedColumn, Result, Sql, define_row};

/// A topic, with the IDs that distinguish it from a re-created topic of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FollowedTopic {
    pub name: String,
    pub role: Role,
    pub cluster_id: String,
    pub topic_id: String,
}

impl FollowedTopic {
    /// Whether `cluster_id` and `topic_id` identify this topic. If either topic ID is unknown, only the
    /// cluster IDs are compared.
    pub fn has_identity(&self, cluster_id: &str, topic_id: &str) -> bool {
        if is_topic_id_known(&self.topic_id) && is_topic_id_known(topic_id) {
            self.topic_id == topic_id
        } else {
            self.cluster_id == cluster_id
        }
    }
}

/// Stores the ID that a broker upgrade has assigned to `topic`, so that a later re-creation is detected.
pub(crate) async fn backfill_topic_id(
    connection: &mut Connection,
    topic: &FollowedTopic,
    topic_id: &str,
) -> Result<()> {
    if is_topic_id_known(&topic.topic_id) || !is_topic_id_known(topic_id) {
        return Ok(());
    }
    let sql = Sql::new("UPDATE topics SET topic_id = $1 WHERE key = $2 AND topic_id = $3");
    connection
        .execute(sql.bind(topic_id).bind(compute_topic_key(&topic.name)).bind(&*topic.topic_id))
        .await?;
    tracing::info!(
        topic = topic.name,
        topic_id,
        "stored the topic's ID, which the brokers did not report before"
    );
    Ok(())
}

/// Returns the entry and erasure topics that `kafka_settings` names. Fails if either is missing or
/// misconfigured.
pub async fn describe_topics(
    cluster_client: &ClusterClient,
    kafka_settings: &KafkaSettings,
) -> Result<Vec<FollowedTopic>, KafkaError> {
    let mut topics = Vec::new();
    for &role in Role::ALL {
        let topic_name = kafka_settings.get_topic_name(role);
        cluster_client.check_topic(&topic_name, role).await?;
        let topic_id = cluster_client.describe_topic(&topic_name).await?.id;
        topics.push(FollowedTopic {
            name: topic_name,
            role,
            cluster_id: cluster_client.id().to_owned(),
            topic_id,
        });
    }
    Ok(topics)
}

define_row! {
    /// The columns of `topics` that identify a followed topic.
    struct CurrentTopicRow {
        name: String,
        role: ParsedColumn<Role>,
        cluster_id: String,
        topic_id: String,
    }
}

/// Returns the entry topic and then the erasure topic, or an empty list if none is registered yet.
pub async fn load_current_topics(connection: &mut Connection) -> Result<Vec<FollowedTopic>> {
    let rows = connection
        .fetch_all("SELECT name, role, cluster_id, topic_id FROM topics WHERE is_current ORDER BY role")
        .await?;
    let topics = rows.iter().map(|row| {
        let CurrentTopicRow { name, role, cluster_id, topic_id } = row.decode()?;
        Ok(FollowedTopic { name, role: role.0, cluster_id, topic_id })
    });
    topics.collect()
}

/// Whether the stack follows the topic `topic_name`, or has followed it.
pub async fn is_topic_known(connection: &mut Connection, topic_name: &str) -> Result<bool> {
    let sql = Sql::new("SELECT name FROM topics WHERE key = $1").bind(compute_topic_key(topic_name));
    Ok(connection.fetch_optional(sql).await?.is_some())
}

/// Inserts `topics` as the current topics. The stack must have no other current topics.
pub async fn register_topics(connection: &mut Connection, topics: &[FollowedTopic]) -> Result<()> {
    let rows = topics
        .iter()
        .map(|topic| {
            let [name, role, cluster_id, topic_id] =
                [&topic.name, topic.role.as_str(), &topic.cluster_id, &topic.topic_id].map(Into::into);
            [compute_topic_key(&topic.name).into(), name, role, cluster_id, topic_id]
        })
        .collect();
    // SQLite needs `WHERE true` to parse `ON CONFLICT` after a `SELECT`.
    let statement = "INSERT INTO topics (key, name, role, cluster_id, topic_id, is_current) \
        SELECT *, true FROM input_rows WHERE true ON CONFLICT (key) DO NOTHING";
    connection.execute_with_rows(["key", "name", "role", "cluster_id", "topic_id"], rows, statement).await
}

/// Starts a partition at offset 0, never at "earliest", so that records that have already expired are
/// detected as a gap (G6).
pub async fn add_partition(connection: &mut Connection, topic: &str, partition: i32) -> Result<()> {
    // The new partition inherits the topic's oldest `fresh_at`, the time from which lag is measured: the poll
    // at that time did not find the partition.
    let insert_partition = "INSERT INTO partitions (log_topic, log_partition, fresh_at) \
        SELECT $1, $2, coalesce(min(fresh_at), now_millis()) FROM partitions WHERE log_topic = $1";
    let insert_progress = "INSERT INTO progress (log_topic, log_partition) VALUES ($1, $2)";
    let statements = if connection.has_partitions_table() {
        vec![insert_partition, insert_progress]
    } else {
        vec![insert_progress]
    };
    for statement in statements {
        let sql = Sql::new(format!("{statement} ON CONFLICT (log_topic, log_partition) DO NOTHING"));
        connection.execute(sql.bind(compute_topic_key(topic)).bind(partition)).await?;
    }
    Ok(())
}
