//! Validates a topic's settings against those that the guarantees require.

use std::collections::BTreeMap;

use annal_shared::Role;
use rdkafka::admin::{AdminOptions, ResourceSpecifier};
use tokio::runtime::Handle;

use crate::cluster::{REQUEST_TIMEOUT, get_error_code};
use crate::describe::RequiredPermission;
use crate::topic_config::{TopicConfig, format_alter_command};
use crate::{ClusterClient, Durability, KafkaError, KafkaSettings};

/// A setting that a topic must have.
pub(crate) struct RequiredSetting {
    pub key: &'static str,
    pub value: &'static str,
    /// The effect of any other value. It follows the topic's name in the error message.
    violation: &'static str,
}

const REQUIRED_FOR_ALL_TOPICS: &[RequiredSetting] = &[
    RequiredSetting {
        key: "message.timestamp.type",
        value: "LogAppendTime",
        violation: "allows producers to set a record's timestamp, so a late record could displace an entry",
    },
    RequiredSetting {
        key: "cleanup.policy",
        value: "delete",
        violation: "is compacted, which would delete all records of an account except the last",
    },
];

const ERASURE_EXPIRY_VIOLATION: &str = "expires erasures, which must be retained indefinitely";
const REQUIRED_FOR_ERASURES: &[RequiredSetting] = &[
    RequiredSetting { key: "retention.ms", value: "-1", violation: ERASURE_EXPIRY_VIOLATION },
    RequiredSetting { key: "retention.bytes", value: "-1", violation: ERASURE_EXPIRY_VIOLATION },
];

/// Returns the settings that a topic with this `role` must have.
pub(crate) fn get_required_settings(role: Role) -> impl Iterator<Item = &'static RequiredSetting> {
    let role_settings = if role == Role::Erasures { REQUIRED_FOR_ERASURES } else { &[] };
    REQUIRED_FOR_ALL_TOPICS.iter().chain(role_settings)
}

impl ClusterClient {
    /// Checks that the topic for `role` exists, is writable and has the required settings. Without this
    /// check, a producer would only time out, or lose entries.
    pub async fn require_topic(settings: &KafkaSettings, role: Role) -> Result<(), KafkaError> {
        let cluster = Self::connect_without_group(settings).await?;
        let topic = settings.get_topic_name(role);
        // Kafka denies a producer ID to a principal without write access to any topic, and the delivery
        // errors omit that cause.
        cluster.describe_topic_with_permission(&topic, RequiredPermission::Write).await?;
        match cluster.check_topic(&topic, role).await {
            Err(error @ KafkaError::TopicMisconfigured { .. }) => Err(error),
            // Insufficient durability is only a warning: it risks losing entries, but refusing to publish would
            // certainly lose them.
            Ok(durability) => {
                for violation in durability.list_violations_for_servers(cluster.get_broker_count()) {
                    tracing::warn!("{violation}");
                }
                Ok(())
            }
            // A producer need not be allowed to read a topic's settings.
            Err(_) => Ok(()),
        }
    }

    /// Fetches the settings of `topic`. The result is empty if the principal may not read the settings, because
    /// rdkafka discards per-resource errors.
    pub async fn fetch_topic_config(&self, topic: &str) -> Result<BTreeMap<String, String>, KafkaError> {
        let topic = topic.to_owned();
        let runtime = Handle::current();
        let response = self.send_hedged_request(move |clients, target_broker| {
            let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT)).broker_id(target_broker);
            let resource = ResourceSpecifier::Topic(&topic);
            let results = runtime.block_on(clients.admin_client.describe_configs([&resource], &options));
            let configs = results.map_err(|error| get_error_code(&error))?.into_iter().flatten();
            let entries = configs.flat_map(|config| config.entries);
            Ok(entries.filter_map(|entry| Some((entry.name, entry.value?))).collect::<TopicConfig>())
        });
        Ok(response.await?.0)
    }

    /// Checks that `topic` exists and has the settings that the guarantees require. The caller evaluates the
    /// returned replication settings.
    pub async fn check_topic(&self, topic: &str, role: Role) -> Result<Durability, KafkaError> {
        let metadata = self.describe_topic(topic).await?;
        let config = self.fetch_topic_config(topic).await?;
        if config.is_empty() {
            return Err(self.settings.create_unreachable_error(format!(
                "the settings of `{topic}` were not returned; check that DescribeConfigs is allowed"
            )));
        }
        let unmet_settings: Vec<_> = get_required_settings(role)
            .filter(|setting| config.get(setting.key).map(String::as_str) != Some(setting.value))
            .collect();
        let Some(first_unmet_setting) = unmet_settings.first() else {
            return Ok(Durability::new(topic, &self.settings, &metadata, &config));
        };
        let setting_assignments: Vec<_> =
            unmet_settings.iter().map(|setting| format!("{}={}", setting.key, setting.value)).collect();
        let command = format_alter_command(self.settings.brokers(), topic, &setting_assignments.join(","));
        Err(KafkaError::TopicMisconfigured {
            topic: topic.to_owned(),
            violation: first_unmet_setting.violation,
            command,
        })
    }
}
