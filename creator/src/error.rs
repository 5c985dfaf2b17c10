//! The errors of the creator's start-up and of its tasks.

use annal_kafka::KafkaError;
use annal_store::StoreError;

use crate::apply::ApplyError;

/// Why the creator could not start, or why one of its tasks must be restarted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CreatorError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Kafka(#[from] KafkaError),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error("cannot read the log: {0}")]
    Fetch(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot read the log: partition {partition} has diverged at offset {offset}")]
    Diverged { partition: i32, offset: i64 },
    #[error("the database has no epoch, because a restore is in progress")]
    Restoring,
    #[error("the configured topic is `{configured_topic}`, but this stack follows `{followed_topic}`")]
    TopicMismatch { configured_topic: String, followed_topic: String },
    #[error("the database is a standby or is read-only, and a creator needs the primary")]
    ReadOnly,
}

impl CreatorError {
    /// Whether start-up should retry after this error. After start-up, the creator retries every error.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Store(error) => error.is_transient(),
            Self::Kafka(error) => error.is_transient(),
            Self::Apply(_) | Self::Fetch(_) | Self::Diverged { .. } | Self::Restoring => true,
            Self::TopicMismatch { .. } | Self::ReadOnly => false,
        }
    }
}
