//! Kafka client settings, and admin requests about Annal's topics.
//!
//! This crate does not depend on a database, and does not interpret a record's value.

mod acls;
#[cfg(feature = "clap")]
mod args;
mod backoff;
mod cluster;
mod compacted_topic;
mod creation;
mod describe;
mod durability;
mod error;
mod fetch_size;
mod hedge;
mod latency;
mod native;
mod settings;
mod token;
mod topic_config;
mod topic_id;
mod topics;
mod watermarks;

use std::sync::Arc;

use annal_shared::{LogRecord, Position, Time};
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Timestamp};

#[cfg(feature = "clap")]
pub use args::{KafkaArgs, PROGRAM_SETTING_NAMES};
pub use backoff::{RETRY_BACKOFF, RestartBackoff};
pub use cluster::ClusterClient;
pub use creation::{TopicCreation, TopicPlan};
pub use describe::TopicMetadata;
pub use durability::Durability;
pub use error::{KafkaError, SettingNames};
pub use fetch_size::FetchSizeController;
pub use settings::{DEFAULT_TOPIC, KafkaSettings, LogConsumer, LogConsumerContext};
pub use token::KafkaClient;
pub use topic_id::{are_topic_ids_different, is_topic_id_known};
pub use watermarks::Watermarks;

/// Drops `client` on a dedicated thread, because closing it blocks while its brokers are unreachable.
pub fn drop_in_background(client: impl Send + 'static) {
    std::thread::spawn(move || drop(client));
}

/// Converts `message` without reading its headers, because rdkafka panics on a header key that is not UTF-8.
pub fn to_log_record<'a>(topic: &Arc<str>, message: &'a BorrowedMessage<'_>) -> LogRecord<'a> {
    let timestamp = message.timestamp();
    LogRecord {
        position: Position { topic: topic.clone(), partition: message.partition(), offset: message.offset() },
        received_at: Time::from_millis(timestamp.to_millis().unwrap_or_default()),
        has_append_time: matches!(timestamp, Timestamp::LogAppendTime(_)),
        value: message.payload().unwrap_or_default(),
    }
}

/// Returns whether an error from `poll` only reports a lost connection, which librdkafka re-establishes automatically.
pub fn is_lost_connection(error: &rdkafka::error::KafkaError) -> bool {
    use rdkafka::error::RDKafkaErrorCode::{
        AllBrokersDown, BrokerTransportFailure, OperationTimedOut, Resolve,
    };
    matches!(
        error,
        rdkafka::error::KafkaError::MessageConsumption(
            AllBrokersDown | BrokerTransportFailure | OperationTimedOut | Resolve
        )
    )
}
