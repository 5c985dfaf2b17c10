//! The errors whose remedy depends on the calling program's settings.

use annal_shared::{Position, ValidationErrors};

/// A failure to which the caller can add a remedy. Functions that return `anyhow::Error` expose it through
/// `downcast_ref`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpsError {
    #[error("this stack has followed `{topic}` already, and positions are never reused")]
    TopicAlreadyFollowed { topic: String },
    #[error("this cluster has none of the stack's topics")]
    TopicsNotFound,
    #[error("the database is a standby or is read-only")]
    ReadOnlyDatabase,
    /// The entry that should replace the reject at `position` is invalid.
    #[error("the entry is invalid")]
    InvalidRetry { position: Position, source: ValidationErrors },
    /// The entry has the ID with which its reject lost an ID conflict.
    #[error("another entry has that ID")]
    RetryIdConflict,
}
