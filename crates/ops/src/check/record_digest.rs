//! A record reduced to the fields that a check compares.

use std::sync::Arc;

use annal_shared::{EntryId, Position, PositionedEntry, Reason, RedactionLevel, RejectedRecord, Time};
use annal_store::rows::{EntryRow, compute_topic_key, decode_redaction, encode_redaction};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::difference::{Difference, DifferenceKind};
use super::stack_reader::StackInfo;

/// `(topic key, partition, offset)`. Both sides of a check are compared in this order.
pub(super) type PositionKey = (i32, i32, i64);

/// Whether a record is an entry, a later copy of one, or a reject.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum RecordKind {
    /// Contains the entry's redaction level. The log reader cannot distinguish an entry from a later
    /// copy, and uses this variant for both.
    Entry(Option<RedactionLevel>),
    Copy,
    Reject(Reason),
}

/// A record's position, identity and content hash.
pub(super) struct RecordDigest {
    pub position_key: PositionKey,
    pub topic: Arc<str>,
    pub received_at: Time,
    pub account: String,
    pub id: Option<EntryId>,
    pub kind: RecordKind,
    /// The SHA-256 of the record's stored bytes, or `None` if they have been erased.
    pub digest: Option<[u8; 32]>,
}

pub(super) fn to_position_key(position: &Position) -> PositionKey {
    (compute_topic_key(&position.topic), position.partition, position.offset)
}

impl From<PositionedEntry> for RecordDigest {
    fn from(PositionedEntry { entry, position, received_at, redaction, .. }: PositionedEntry) -> Self {
        Self {
            position_key: to_position_key(&position),
            topic: position.topic,
            received_at,
            account: entry.account.clone(),
            id: Some(entry.id),
            kind: RecordKind::Entry(redaction),
            digest: Some(Sha256::digest(entry.to_packed_bytes()).into()),
        }
    }
}

impl From<RejectedRecord> for RecordDigest {
    fn from(record: RejectedRecord) -> Self {
        Self {
            position_key: to_position_key(&record.position),
            kind: RecordKind::from_reason(record.reason),
            digest: record.bytes.map(|bytes| Sha256::digest(bytes).into()),
            topic: record.position.topic,
            received_at: record.received_at,
            account: record.account,
            id: record.id,
        }
    }
}

impl RecordKind {
    pub fn from_reason(reason: Reason) -> Self {
        if reason.is_copy() { Self::Copy } else { Self::Reject(reason) }
    }
}

impl RecordDigest {
    pub fn position(&self) -> Position {
        Position { topic: self.topic.clone(), partition: self.position_key.1, offset: self.position_key.2 }
    }

    /// Builds a difference that identifies this record.
    pub fn to_difference(&self, kind: DifferenceKind, detail: String) -> Difference {
        Difference {
            kind,
            position: Some(self.position()),
            account: Some(self.account.clone()),
            id: self.id,
            detail,
        }
    }
}

/// The serializable form of [`RecordKind`].
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum EncodedKind {
    Entry { redaction_code: Option<i32> },
    Copy,
    Reject { reason_name: String },
}

/// A [`RecordDigest`] in the form that a temporary file stores. It sorts by position.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct EncodedDigest {
    position_key: PositionKey,
    received_at_millis: i64,
    account: String,
    id_bytes: Option<[u8; 16]>,
    kind: EncodedKind,
    pub digest: Option<[u8; 32]>,
}

impl From<RecordDigest> for EncodedDigest {
    fn from(record: RecordDigest) -> Self {
        Self {
            position_key: record.position_key,
            received_at_millis: record.received_at.millis(),
            account: record.account,
            id_bytes: record.id.map(EntryId::to_bytes),
            kind: match record.kind {
                RecordKind::Entry(redaction) => {
                    EncodedKind::Entry { redaction_code: redaction.map(encode_redaction) }
                }
                RecordKind::Copy => EncodedKind::Copy,
                RecordKind::Reject(reason) => EncodedKind::Reject { reason_name: reason.as_str().to_owned() },
            },
            digest: record.digest,
        }
    }
}

impl EncodedDigest {
    pub fn from_entry_row(account: &str, row: &EntryRow) -> Self {
        Self {
            position_key: (row.topic_key, row.partition, row.offset),
            received_at_millis: row.received_at.millis(),
            account: account.to_owned(),
            id_bytes: Some(row.id.to_bytes()),
            kind: EncodedKind::Entry { redaction_code: row.redaction.map(encode_redaction) },
            digest: Some(Sha256::digest(&row.body).into()),
        }
    }

    /// Decodes a digest of the stack that `stack_info` describes.
    pub fn into_record(self, stack_info: &StackInfo) -> RecordDigest {
        RecordDigest {
            position_key: self.position_key,
            topic: stack_info.get_position(self.position_key).topic,
            received_at: Time::from_millis(self.received_at_millis),
            account: self.account,
            id: self.id_bytes.map(EntryId::from_bytes),
            kind: match self.kind {
                EncodedKind::Entry { redaction_code } => {
                    RecordKind::Entry(redaction_code.map(decode_redaction))
                }
                EncodedKind::Copy => RecordKind::Copy,
                EncodedKind::Reject { reason_name } => {
                    RecordKind::Reject(reason_name.parse().unwrap_or(Reason::Unknown))
                }
            },
            digest: self.digest,
        }
    }
}
