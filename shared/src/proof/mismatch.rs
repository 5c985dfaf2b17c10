//! The report of a tree that a stack's stored entries do not match.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Stored entries that do not match their Merkle tree (G14).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TreeMismatch {
    pub account: String,
    pub topic: String,
    pub partition: i32,
    /// The first offset that may be altered.
    pub offset: i64,
    /// What does not match. It contains no entry's content.
    pub detail: String,
}
