//! Parses the entries that a stack has written. The publication rules are not checked again.

use super::EntryDraft;
use super::fields::StackFields;
use crate::{Entry, Position, Time, ValidationError, ValidationErrors};

/// What a stack adds to an entry when it serves it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackMetadata {
    pub position: Position,
    pub received_at: Time,
    pub is_redacted: bool,
}

impl EntryDraft {
    fn parse_response(bytes: &[u8]) -> Result<Self, ValidationErrors> {
        let mut draft = Self::parse_bytes(bytes, true, None)?;
        draft.errors.retain(|error| error.field != "outcome");
        Ok(draft.require_id())
    }
}

impl Entry {
    /// Parses an entry in a querier's response. An `outcome` that only a newer server defines becomes `None`.
    pub fn from_response(bytes: &[u8]) -> Result<Self, ValidationErrors> {
        EntryDraft::parse_response(bytes)?.into_result()
    }

    /// Like [`Self::from_response`], and also requires the stack's metadata.
    pub fn from_response_with_metadata(bytes: &[u8]) -> Result<(Self, StackMetadata), ValidationErrors> {
        let mut draft = EntryDraft::parse_response(bytes)?;
        let StackFields { position, received_at, is_redacted } = std::mem::take(&mut draft.stack_fields);
        let create_error = |field| ValidationError::field(field, "is missing or invalid");
        let metadata = StackMetadata {
            position: position.ok_or_else(|| create_error("position"))?,
            received_at: received_at.ok_or_else(|| create_error("received_at"))?,
            is_redacted,
        };
        Ok((draft.into_result()?, metadata))
    }

    /// Parses an entry that a stack served or that a snapshot contains.
    pub fn from_stored(bytes: &[u8]) -> Result<Self, ValidationErrors> {
        EntryDraft::parse_bytes(bytes, true, None)?.require_id().into_result()
    }
}
