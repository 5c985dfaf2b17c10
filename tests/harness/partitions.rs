//! Prepares a database for tests that call the creator's writer directly, without Kafka.

use annal_creator::topics::{self, FollowedTopic};
use annal_shared::Role;
use annal_store::Connection;

/// Registers each `(topic, partition, role)` in `partitions`, with empty cluster and topic IDs.
pub async fn register_partitions(connection: &mut Connection, partitions: &[(&str, i32, Role)]) {
    for &(name, partition, role) in partitions {
        let topic =
            FollowedTopic { name: name.to_owned(), role, cluster_id: String::new(), topic_id: String::new() };
        topics::register_topics(connection, &[topic]).await.unwrap();
        topics::add_partition(connection, name, partition).await.unwrap();
    }
}
