//! This crate's errors, and the setting names that their remedies use.

use std::error::Error;
use std::path::PathBuf;

/// The user-facing names of a program's Kafka settings, such as flags or environment variables.
#[derive(Debug, PartialEq, Eq)]
pub struct SettingNames {
    pub brokers: &'static str,
    pub properties: &'static str,
    pub token_file: &'static str,
    pub topic: &'static str,
    pub replicas: &'static str,
}

impl SettingNames {
    /// The names for a program that supplies no names.
    pub const GENERIC: Self = Self {
        brokers: "the broker list",
        properties: "the client properties",
        token_file: "the token file",
        topic: "the topic name",
        replicas: "replica count",
    };
}

/// An invalid setting or a failed request. Each message includes its cause and its remedy, where there is one.
///
/// The publisher exports this type, so its field names are public: `names` has the setting names for the message,
/// and `rule` describes the violated rule.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KafkaError {
    #[error("{} must be host:port, with commas between brokers; credentials belong in {}", names.brokers, names.properties)]
    InvalidBrokers { names: &'static SettingNames },
    #[error("{}: {rule}", names.properties)]
    InvalidProperties { names: &'static SettingNames, rule: String },
    #[error("{}: {source}", names.properties)]
    ClientCreation { names: &'static SettingNames, source: rdkafka::error::KafkaError },
    #[error("{}: {rule}", names.token_file)]
    InvalidTokenFile { names: &'static SettingNames, rule: String },
    #[error("{setting}: {}: {source}", path.display())]
    UnreadableFile { setting: &'static str, path: PathBuf, source: std::io::Error },
    #[error("{} {source}", names.topic)]
    InvalidTopicName { names: &'static SettingNames, source: annal_shared::InvalidValue },
    #[error(
        "Kafka at {brokers} did not respond ({source}); check that it is running, and check {} and {}",
        names.brokers,
        names.properties
    )]
    Unreachable { names: &'static SettingNames, brokers: String, source: Box<dyn Error + Send + Sync> },
    #[error("topic `{topic}` does not exist; run `annal setup`, or correct {}", names.topic)]
    TopicMissing { names: &'static SettingNames, topic: String },
    #[error("topic `{topic}` {violation}; fix it with: {command}")]
    TopicMisconfigured { topic: String, violation: &'static str, command: String },
    #[error(
        "Kafka's ACLs deny this principal access to topic `{topic}`; grant the required permissions, or correct {}",
        names.properties
    )]
    Forbidden { names: &'static SettingNames, topic: String },
    #[error(
        "Kafka cannot create topic `{topic}` with {replicas} replicas while {broker_count} of its brokers are \
         online; start the offline brokers, or, if fewer replicas are intended, pass a lower {}",
        names.replicas
    )]
    TooFewBrokers { names: &'static SettingNames, topic: String, replicas: i32, broker_count: usize },
    #[error("Kafka refused the request for topic `{topic}`: {source}")]
    Refused { topic: String, source: Box<dyn Error + Send + Sync> },
}

impl KafkaError {
    /// Returns whether a later retry may succeed.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. })
    }
}
