//! The errors that interrupt or stop the bridge.

use std::sync::Arc;

use annal_kafka::KafkaError;
use annal_publisher::PublishErrorKind;
use annal_shared::Position;

/// The reason why a worker stopped consuming its change topic.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BridgeError {
    #[error("topic `{0}` does not exist; Debezium creates it at the table's first change")]
    TopicNotFound(Arc<str>),
    #[error("topic `{topic}` no longer contains the next change to publish, so changes are lost")]
    Gap {
        topic: Arc<str>,
        /// The first available position of each affected partition.
        first_available: Vec<Position>,
    },
    #[error(
        "the change at {0} has no schema, and its converter wrote each NULL as the column's default, so any of its \
         values may be false; set `value.converter.replace.null.with.default=false` in the connector"
    )]
    NullsReplaced(Position),
    /// A transient condition that requires reopening the topic.
    #[error("{0}")]
    Interrupted(String),
    #[error("cannot read the change topic or its offsets: {0}")]
    Consumer(#[from] rdkafka::error::KafkaError),
    #[error(transparent)]
    Kafka(#[from] KafkaError),
    #[error(transparent)]
    Publish(#[from] PublishErrorKind),
}

impl BridgeError {
    /// Returns whether a retry may succeed.
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::TopicNotFound(_) | Self::Interrupted(_) | Self::Consumer(_) | Self::Publish(_) => true,
            Self::Gap { .. } | Self::NullsReplaced(_) => false,
            Self::Kafka(error) => error.is_transient(),
        }
    }
}
