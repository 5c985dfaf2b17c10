//! Decodes a Kafka record into an entry, an erasure, a seed or a reject.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::json::ObjectWriter;
use crate::macros::impl_named_enum;
use crate::proof::{Blinding, SeedRecord};
use crate::{
    ALL_ACCOUNTS, Entry, EntryId, Erasure, Position, Reason, RedactionLevel, Time, UnknownFields,
    ValidationError, ValidationErrors,
};

/// The kind of records that a topic contains.
///
/// The enum is exhaustive, because the `topics` table stores it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Entries,
    Erasures,
}

impl_named_enum!(Role);

/// An undecoded Kafka record.
#[derive(Clone, Debug)]
pub struct LogRecord<'a> {
    pub position: Position,
    pub received_at: Time,
    /// Whether `received_at` was set by the broker (`LogAppendTime`) rather than by the producer.
    pub has_append_time: bool,
    /// The record's value. A null value is represented as an empty slice.
    pub value: &'a [u8],
}

/// The result of decoding one record.
///
/// The enum is exhaustive, so that the creator and `verify` cannot ignore a new kind of record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DecodedRecord {
    Entry(PositionedEntry),
    Erasure { erasure: Box<Erasure>, notice: PositionedEntry },
    Reject(RejectedRecord),
    Seed(SeedRecord),
}

impl LogRecord<'_> {
    /// Decodes the record according to the `role` of its topic. Never fails: an invalid record becomes a reject
    /// (G1).
    pub fn decode_value(&self, role: Role) -> DecodedRecord {
        if role == Role::Entries
            && let Some(seed_record) = SeedRecord::from_value(self.value)
        {
            return DecodedRecord::Seed(seed_record);
        }
        self.try_decode(role).unwrap_or_else(|errors| DecodedRecord::Reject(self.to_reject(&errors)))
    }

    fn try_decode(&self, role: Role) -> Result<DecodedRecord, ValidationErrors> {
        let attach_position = |entry, blinding| PositionedEntry {
            entry: Arc::new(entry),
            position: self.position.clone(),
            received_at: self.received_at,
            redaction: None,
            blinding,
        };
        match role {
            // A timestamp that the producer chooses would let a later record replace an existing entry (G4).
            Role::Entries if !self.has_append_time => {
                let violated_rule = "was appended while the topic lacked LogAppendTime";
                Err(ValidationError::new(Reason::NoAppendTime, "", violated_rule).into())
            }
            Role::Entries => {
                let entry = Entry::from_record(self.value, self.received_at)?;
                Ok(DecodedRecord::Entry(attach_position(entry, None)))
            }
            Role::Erasures => {
                let erasure = Erasure::from_record(self.value, self.received_at)?;
                let notice = attach_position(erasure.to_notice(), Some(Blinding::NOTICE));
                Ok(DecodedRecord::Erasure { erasure: Box::new(erasure), notice })
            }
        }
    }

    /// Builds the reject for `errors`, with the record's account and ID if they can be parsed unambiguously.
    fn to_reject(&self, errors: &ValidationErrors) -> RejectedRecord {
        let mut owner_visitor = OwnerVisitor::default();
        let record_text = String::from_utf8_lossy(self.value);
        // The record has already failed validation, so a parse error is ignored and the fields that precede the error
        // are used.
        let _ = serde_json::Deserializer::from_str(record_text.trim_start_matches('\u{feff}'))
            .deserialize_map(&mut owner_visitor);
        RejectedRecord {
            position: self.position.clone(),
            received_at: self.received_at,
            account: get_unique_value(owner_visitor.accounts)
                .filter(|account| crate::check_account(account).is_ok())
                .unwrap_or_else(|| ALL_ACCOUNTS.to_owned()),
            id: get_unique_value(owner_visitor.ids).and_then(|id| id.parse().ok()),
            reason: errors.reason(),
            detail: Some(errors.to_string()),
            bytes: Some(self.value.to_vec()),
            blinding: None,
        }
    }
}

/// Collects the top-level `account` and `id` values of an invalid record, so that its owner can read and erase it.
#[derive(Default)]
struct OwnerVisitor {
    accounts: Vec<String>,
    ids: Vec<String>,
}

/// Returns the value if all `values` are equal. A record that names two accounts is therefore visible to neither.
fn get_unique_value(mut values: Vec<String>) -> Option<String> {
    values.dedup();
    if values.len() == 1 { values.pop() } else { None }
}

impl<'de> Visitor<'de> for &mut OwnerVisitor {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map_access: A) -> Result<(), A::Error> {
        while let Some(key) = map_access.next_key::<String>()? {
            let values = match key.as_str() {
                "account" => &mut self.accounts,
                "id" => &mut self.ids,
                _ => {
                    map_access.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            let raw_value = map_access.next_value::<&serde_json::value::RawValue>()?;
            if let Ok(value) = serde_json::from_str(raw_value.get()) {
                values.push(value);
            }
        }
        Ok(())
    }
}

/// A valid entry with the position and append time of its record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PositionedEntry {
    pub entry: Arc<Entry>,
    pub position: Position,
    pub received_at: Time,
    /// The level of the redaction that has been applied to `entry`, if any.
    pub redaction: Option<RedactionLevel>,
    /// `None` if no tree covers the record (G14). A salt must not be revealed together with an erasure of `entry`.
    pub blinding: Option<Blinding>,
}

impl PositionedEntry {
    /// Returns the account and ID, which together identify an entry uniquely (G4).
    pub fn key(&self) -> (&str, EntryId) {
        (&self.entry.account, self.entry.id)
    }

    /// Returns the sort key for conflicts: among records with the same key, the lowest rank becomes the entry (G4).
    pub fn rank(&self) -> (Time, &Position) {
        (self.received_at, &self.position)
    }

    /// Appends the entry's JSON to `json_buffer`, with the fields that a stack adds in API responses.
    pub fn write_response_json(&self, json_buffer: &mut Vec<u8>) {
        self.entry.write_json(json_buffer);
        self.append_metadata(json_buffer);
    }

    /// Adds the fields that a stack adds to `json_buffer`, which must end with the entry's JSON.
    pub fn append_metadata(&self, json_buffer: &mut Vec<u8>) {
        // The two objects are merged: the entry's `}` is removed, and the `{` of `metadata_writer` is replaced with a
        // comma.
        json_buffer.pop();
        let join_index = json_buffer.len();
        let mut metadata_writer = ObjectWriter::new(json_buffer);
        metadata_writer.write_unescaped("created_at", self.entry.id.time());
        metadata_writer.write_unescaped("received_at", self.received_at);
        metadata_writer.write_unescaped("position", &self.position);
        if self.redaction.is_some() {
            metadata_writer.write_key("redacted").extend_from_slice(b"true");
        }
        metadata_writer.finish(&UnknownFields::default());
        json_buffer[join_index] = b',';
    }
}

/// A record that is stored by position and not served as an entry: a reject, or a later copy of an entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RejectedRecord {
    pub position: Position,
    pub received_at: Time,
    /// The record's account, or `*` if no valid account could be parsed.
    pub account: String,
    pub id: Option<EntryId>,
    pub reason: Reason,
    /// The text of the validation errors. `None` for a later copy, and after an erasure.
    pub detail: Option<String>,
    /// The record's value, or `None` after an erasure. A later copy is stored in the packed format, because it may
    /// previously have been stored as the entry.
    pub bytes: Option<Vec<u8>>,
    /// `None` unless the record is a later copy that a tree covers (G14).
    pub blinding: Option<Blinding>,
}

impl RejectedRecord {
    /// Converts stored `bytes` to the form that is shown to users: JSON for a later copy, and the original bytes for
    /// a reject. Returns `None` if a packed copy is corrupt.
    pub fn to_display_bytes(reason: Reason, bytes: &[u8]) -> Option<Cow<'_, [u8]>> {
        if !reason.is_copy() {
            return Some(bytes.into());
        }
        Some(Entry::from_packed_bytes(bytes)?.to_json().into_bytes().into())
    }

    /// Removes the `bytes` of a later copy, and retains only the header digest of its leaf.
    pub fn discard_copy_bytes(&mut self) {
        if let Some(packed_bytes) = self.bytes.take() {
            // The salt of a corrupt copy is discarded, because it would confirm a guess at the content.
            let entry_copy = Entry::from_packed_bytes(&packed_bytes);
            self.blinding = self
                .blinding
                .zip(entry_copy)
                .map(|(blinding, entry_copy)| blinding.apply_deletion(&entry_copy));
        }
    }

    /// Returns the time that floors are compared with. A copy is deleted together with its entry. The time in a
    /// reject's ID is unreliable, so it is capped at `received_at`.
    pub fn retention_time(&self) -> Time {
        let time = match self.id {
            Some(id) if self.reason.is_copy() => id.retention_time(),
            Some(id) => id.time().min(self.received_at),
            None => self.received_at,
        };
        time.max(Time::EPOCH)
    }
}
