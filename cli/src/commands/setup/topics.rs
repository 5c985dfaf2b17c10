//! Creates and validates the Kafka topics for `annal setup`.

use annal_kafka::{ClusterClient, KafkaSettings, TopicCreation, TopicPlan};
use annal_shared::Role;
use anyhow::{Result, ensure};

use crate::output::{self, format_count};

/// Creates each topic that is missing, and prints its state. Fails if a topic's settings violate a requirement.
/// If `should_start_proofs` is set, it then seeds an entry topic that has never had a record.
pub(super) async fn set_up_topics(
    kafka_settings: &KafkaSettings,
    topic_plan: TopicPlan,
    should_start_proofs: bool,
) -> Result<()> {
    let cluster = ClusterClient::connect_without_group(kafka_settings).await?;
    let mut violations = Vec::new();
    for &role in Role::ALL {
        let topic = kafka_settings.get_topic_name(role);
        let creation = cluster.create_topic(role, topic_plan).await?;
        output::write_line(format_args!("topic {topic}: {}", describe_creation(&creation)))?;
        violations.extend(creation.violations);
        if cluster.count_acls(&topic).await == Some(0) {
            let permitted_action =
                if role == Role::Erasures { "erase entries" } else { "read and publish entries" };
            output::write_line(format_args!(
                "warning: topic {topic} has no ACL; if the brokers have allow.everyone.if.no.acl.found=true, as \
                 Amazon MSK's do by default, every Kafka login can {permitted_action}; add the ACLs in docs/security.md"
            ))?;
        }
    }
    ensure!(violations.is_empty(), "{}", violations.join("\n"));
    if should_start_proofs {
        let proof_status = match annal_ops::is_entry_topic_unused(&cluster, kafka_settings).await? {
            Some(true) => annal_ops::start_proofs(&cluster, kafka_settings).await.map(|_| "started")?,
            Some(false) => {
                "not changed, as the entry topic has records; `annal status` shows what they cover"
            }
            None => "not changed, as a partition is unavailable; `annal status` shows what they cover",
        };
        output::write_line(format_args!("proofs: {proof_status}"))?;
    }
    Ok(())
}

/// Describes a topic's partitions and replication, and the risk of a weak durability setting.
fn describe_creation(creation: &TopicCreation) -> String {
    let creation_status = if creation.is_new { "created" } else { "exists, and was not changed," };
    let partition_count_text = format_count(creation.partition_count, "partition", "partitions");
    let replica_count = creation.durability.replica_count;
    let mut description = format!(
        "{creation_status} with {partition_count_text}, {}",
        format_count(replica_count, "replica", "replicas")
    );
    if let Some(min_in_sync) = creation.durability.min_in_sync {
        description += &format!(", min.insync.replicas={min_in_sync}");
    }
    if replica_count == 1 {
        description += " (its records are lost with the broker's disk)";
    } else if creation.durability.min_in_sync == Some(replica_count) {
        description += " (publishing stops while any replica is down)";
    }
    description
}
