//! Creates and validates the compacted topic in which forwarders store their state.

use std::time::Duration;

use annal_shared::Role;
use backon::Retryable;
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;

use crate::durability::{MIN_IN_SYNC_KEY, UNCLEAN_ELECTION_KEY, get_required_min_in_sync};
use crate::topic_config::format_alter_command;
use crate::{ClusterClient, Durability, KafkaError, RETRY_BACKOFF};

const CREATION_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a new topic's metadata is requested again while it propagates from the controller.
const MAX_METADATA_RETRIES: usize = 15;

/// Each required setting as `(key, value, violation)`, where `violation` is the effect of any other value.
const REQUIRED_SETTINGS: [(&str, &str, &str); 2] = [
    ("cleanup.policy", "compact", "expires records, which would delete destinations"),
    (
        "message.timestamp.type",
        "LogAppendTime",
        "has producers' timestamps, so clock skew would affect takeover",
    ),
];

/// Only closed segments are compacted. These settings bound the records that a forwarder reads at start-up, and how
/// long a replaced secret remains.
const COMPACTION_SETTINGS: [(&str, &str); 3] =
    [("segment.bytes", "52428800"), ("segment.ms", "14400000"), ("max.compaction.lag.ms", "86400000")];

impl ClusterClient {
    /// Creates `topic` unless it exists, with one partition and the entry topic's replica count. Validates its settings
    /// in both cases.
    pub async fn ensure_compacted_topic(&self, topic: &str) -> Result<(), KafkaError> {
        if self.find_topic(topic).await?.is_none() {
            self.create_compacted_topic(topic).await?;
        }
        let fetch_topic = || async {
            let metadata = self.describe_topic(topic).await?;
            let config = self.fetch_topic_config(topic).await?;
            if config.is_empty() {
                let cause = format!(
                    "the settings of `{topic}` were not returned; check that DescribeConfigs is allowed"
                );
                return Err(self.settings.create_unreachable_error(cause));
            }
            Ok((metadata, config))
        };
        let (metadata, config) =
            fetch_topic.retry(RETRY_BACKOFF.with_max_times(MAX_METADATA_RETRIES)).await?;
        for (key, value, violation) in REQUIRED_SETTINGS {
            if config.get(key).map(String::as_str) != Some(value) {
                let command = format_alter_command(self.settings.brokers(), topic, &format!("{key}={value}"));
                return Err(KafkaError::TopicMisconfigured { topic: topic.to_owned(), violation, command });
            }
        }
        let durability = Durability::new(topic, &self.settings, &metadata, &config);
        for violation in durability.list_violations_for_servers(self.get_broker_count()) {
            tracing::warn!("{violation}");
        }
        Ok(())
    }

    async fn create_compacted_topic(&self, topic: &str) -> Result<(), KafkaError> {
        let replica_count =
            self.describe_topic(&self.settings.get_topic_name(Role::Entries)).await?.replica_count;
        let min_in_sync = get_required_min_in_sync(replica_count).to_string();
        let mut new_topic = NewTopic::new(topic, 1, TopicReplication::Fixed(replica_count as i32))
            .set(MIN_IN_SYNC_KEY, &min_in_sync)
            .set(UNCLEAN_ELECTION_KEY, "false");
        new_topic.config.extend(REQUIRED_SETTINGS.map(|(key, value, _)| (key, value)));
        new_topic.config.extend(COMPACTION_SETTINGS);
        let options = AdminOptions::new().request_timeout(Some(CREATION_TIMEOUT));
        let response = self.clients().admin_client.create_topics([&new_topic], &options).await;
        match response.map_err(|error| self.settings.create_unreachable_error(error))?.pop() {
            Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists)) | Ok(_)) | None => Ok(()),
            Some(Err((topic, RDKafkaErrorCode::TopicAuthorizationFailed))) => {
                Err(KafkaError::Forbidden { names: self.settings.names(), topic })
            }
            Some(Err((topic, error_code))) => Err(KafkaError::Refused { topic, source: error_code.into() }),
        }
    }
}
