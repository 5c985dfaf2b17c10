//! The JSON response bodies of the servers, other than those that contain entries.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::macros::impl_named_enum;
use crate::{ALL_ACCOUNTS, EntryId, Position, Positions, Reason, RejectedRecord, Time, ValidationError};

/// The header in which every querier response reports how many seconds its stack is behind the log.
pub const LAG_HEADER: &str = "annal-lag-seconds";

/// The text that ends the deliberately malformed last row of an incomplete export. The wording is part of the public
/// API.
pub const TRUNCATION_MARKER: &str = " THIS EXPORT WAS CUT SHORT";

/// The key in a Parquet export's footer metadata whose value is the number of entries, in decimal.
pub const PARQUET_ENTRY_COUNT_KEY: &str = "annal.entry_count";

/// The gateway's response after the entries have been written to the log.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Published)]
pub struct PublishResponse {
    pub ids: Vec<EntryId>,
    pub at_least: Positions,
}

/// The gateway's response after an erasure has been written to the log.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Erased)]
pub struct ErasureResponse {
    /// The ID of the erasure's notice.
    pub id: EntryId,
    pub at_least: Positions,
    /// The legal holds that defer all or a part of the erasure. Null if the publisher cannot read the erasure topic.
    #[serde(default)]
    pub deferred_by: Option<Vec<EntryId>>,
}

/// A validation error of the entry at `index` in a request.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
// `IndexedFault` is the public name of the schema.
#[schema(as = IndexedFault)]
pub struct IndexedValidationError {
    pub index: usize,
    #[serde(flatten)]
    pub error: ValidationError,
}

/// A record that is stored but not served as an entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reject {
    pub position: Position,
    pub received_at: Time,
    #[schema(required)]
    pub account: Option<String>,
    #[schema(required)]
    pub id: Option<EntryId>,
    pub reason: Reason,
    #[schema(required)]
    pub detail: Option<String>,
    /// The record's value in Base64. Null after it has been erased.
    #[schema(required)]
    pub bytes_base64: Option<String>,
}

impl Reject {
    /// Decodes `bytes_base64`. Returns `None` if the bytes have been erased.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        STANDARD.decode(self.bytes_base64.as_ref()?).ok()
    }
}

impl From<RejectedRecord> for Reject {
    fn from(record: RejectedRecord) -> Self {
        let mut detail = record.detail;
        if detail.is_none() && record.reason == Reason::IdConflict {
            detail = Some("an earlier record has this account and ID, with different content".to_owned());
        }
        let display_bytes =
            record.bytes.as_deref().and_then(|bytes| RejectedRecord::to_display_bytes(record.reason, bytes));
        Self {
            position: record.position,
            received_at: record.received_at,
            account: Some(record.account).filter(|account| account != ALL_ACCOUNTS),
            id: record.id,
            reason: record.reason,
            detail,
            bytes_base64: display_bytes.map(|bytes| STANDARD.encode(bytes)),
        }
    }
}

/// One page of a list of rejects.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rejects {
    pub rejects: Vec<Reject>,
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// The state of a stack.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// The stack is new or restored, and has not applied every erasure yet. It serves no entries.
    Starting,
    /// The stack serves entries, but has not reached the end of the log yet.
    CatchingUp,
    Running,
    /// A partition cannot continue without losing or corrupting data. Reads are still served.
    Halted,
    /// A value that was added after this version was built.
    Unknown,
}

impl_named_enum!(State, Unknown);

/// The reason why a partition is halted (G6).
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum HaltCause {
    /// Kafka's retention deleted records before the stack applied them.
    Expired,
    /// The log ends before the stack's next offset.
    Truncated,
    /// The record at the last applied offset differs from the record that the stack applied.
    Diverged,
    /// The topic has a different topic ID.
    Recreated,
    /// The topic or the partition no longer exists.
    Deleted,
    /// The Kafka cluster has a different cluster ID.
    WrongCluster,
    /// The database predates a `switch-log`.
    Superseded,
    /// The topic lacks a setting that the guarantees require.
    Misconfigured,
    /// The database's disk is full. The creator keeps retrying, and resumes once a write succeeds.
    DiskFull,
    /// A value that was added after this version was built.
    Unknown,
}

impl_named_enum!(HaltCause, Unknown);

/// The reason why a partition is halted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Halt {
    pub cause: HaltCause,
    /// A description of the missing data, and the remedy.
    pub detail: String,
}

impl Halt {
    /// Returns the halt of a partition whose last write failed on a full disk.
    pub fn from_full_disk() -> Self {
        let detail = "the database's disk is full; add space, or delete old entries with `annal prune --grace 0s` and then run \
            `annal compact`";
        Self { cause: HaltCause::DiskFull, detail: detail.to_owned() }
    }
}

/// An offset range of a partition that the stack skipped after an operator accepted its loss.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub from_offset: i64,
    /// The exclusive end offset. Null if the stack switched to another topic, so that the end is unknown.
    #[schema(required)]
    pub to_offset: Option<i64>,
    pub accepted_at: Time,
    pub accepted_by: String,
    pub reason: String,
}

/// A stack's progress in one partition.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PartitionStatus {
    pub topic: String,
    pub partition: i32,
    /// False once `switch-log` has moved the stack to another topic.
    pub current: bool,
    pub next_offset: i64,
    /// The position of the last applied record.
    #[schema(required)]
    pub position: Option<Position>,
    pub lag_records: i64,
    pub lag_seconds: f64,
    /// The creator that owns the lease.
    #[schema(required)]
    pub owner: Option<String>,
    #[schema(required)]
    pub halted: Option<Halt>,
    /// The offset from which proofs cover the records. It is null until `annal audit start` has seeded the partition.
    #[serde(default)]
    pub proof_start_offset: Option<i64>,
    pub gaps: Vec<Gap>,
}

/// The state and progress of a stack.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub stack: String,
    pub state: State,
    pub lag_seconds: f64,
    /// Always 0, because an entry is searchable as soon as it is readable.
    pub search_lag_seconds: f64,
    pub partitions: Vec<PartitionStatus>,
    /// The altered trees that the stack has found, for whose accounts it signs nothing. A long list is truncated.
    #[serde(default)]
    pub tree_mismatches: Vec<crate::proof::TreeMismatch>,
    /// Absent from a status that was read from the database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_log: Option<crate::access_log::AccessLogStatus>,
}
