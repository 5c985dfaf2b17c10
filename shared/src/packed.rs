//! The storage format of an entry: its fields in order, encoded with postcard, with `details` as the original JSON
//! text.
//!
//! The format is a quarter smaller than JSON and needs no JSON parser. These types define the format, which depends
//! on the order of their fields, so changing them requires a migration.

use serde::{Deserialize, Serialize};

use crate::{Context, Entry, EntryId, Json, Outcome, Reference, UnknownFields};

/// The buffer capacity that is reserved for all fields other than `details`.
const TYPICAL_BYTES_WITHOUT_DETAILS: usize = 192;

/// The stored fields of an [`Entry`]. Strings are borrowed to avoid copies.
#[derive(Serialize, Deserialize)]
struct PackedEntry<'a> {
    id: [u8; 16],
    account: &'a str,
    kind: &'a str,
    subject: Option<PackedReference<'a>>,
    actor: Option<PackedReference<'a>>,
    impersonator: Option<PackedReference<'a>>,
    related: Option<Vec<PackedReference<'a>>>,
    summary: Option<&'a str>,
    details: Option<&'a str>,
    /// The entry's `outcome`: `true` for success, and `false` for failure.
    is_success: Option<bool>,
    context: Option<PackedContext<'a>>,
    correlation_id: Option<&'a str>,
    source: Option<&'a str>,
    source_id: Option<&'a str>,
    unknown_fields: &'a str,
}

/// The stored fields of a [`Reference`].
#[derive(Serialize, Deserialize)]
struct PackedReference<'a> {
    kind: &'a str,
    id: &'a str,
    name: Option<&'a str>,
    unknown_fields: &'a str,
}

/// The stored fields of a [`Context`].
#[derive(Serialize, Deserialize)]
struct PackedContext<'a> {
    ip: Option<&'a str>,
    user_agent: Option<&'a str>,
    unknown_fields: &'a str,
}

impl Entry {
    /// Encodes the entry in the storage format. Equal entries produce equal bytes.
    pub fn to_packed_bytes(&self) -> Vec<u8> {
        let packed_entry = PackedEntry {
            id: self.id.to_bytes(),
            account: &self.account,
            kind: &self.kind,
            subject: self.subject.as_ref().map(Into::into),
            actor: self.actor.as_ref().map(Into::into),
            impersonator: self.impersonator.as_ref().map(Into::into),
            related: self.related.as_ref().map(|related| related.iter().map(Into::into).collect()),
            summary: self.summary.as_deref(),
            details: self.details.as_ref().map(Json::as_str),
            is_success: self.outcome.map(|outcome| outcome == Outcome::Success),
            context: self.context.as_ref().map(|Context { ip, user_agent, unknown_fields }| PackedContext {
                ip: ip.as_deref(),
                user_agent: user_agent.as_deref(),
                unknown_fields: &unknown_fields.0,
            }),
            correlation_id: self.correlation_id.as_deref(),
            source: self.source.as_deref(),
            source_id: self.source_id.as_deref(),
            unknown_fields: &self.unknown_fields.0,
        };
        let mut packed_bytes =
            Vec::with_capacity(TYPICAL_BYTES_WITHOUT_DETAILS + packed_entry.details.map_or(0, str::len));
        postcard::to_extend(&packed_entry, &mut packed_bytes).expect("writing to a Vec cannot fail");
        packed_bytes
    }

    /// Returns the ID in the output of [`Self::to_packed_bytes`], without decoding the other fields.
    pub fn read_packed_id(bytes: &[u8]) -> Option<EntryId> {
        bytes.first_chunk().copied().map(EntryId::from_bytes)
    }

    /// Like [`Self::read_packed_id`], for the account.
    pub fn read_packed_account(bytes: &[u8]) -> Option<&str> {
        let (account, _) = postcard::take_from_bytes(bytes.get(size_of::<EntryId>()..)?).ok()?;
        Some(account)
    }

    /// Decodes the output of [`Self::to_packed_bytes`]. Returns `None` if `bytes` is invalid or has trailing data.
    pub fn from_packed_bytes(bytes: &[u8]) -> Option<Self> {
        let packed_entry: PackedEntry<'_> = postcard::from_bytes_exact(bytes).ok()?;
        Some(Self {
            id: EntryId::from_bytes(packed_entry.id),
            account: packed_entry.account.into(),
            kind: packed_entry.kind.into(),
            subject: packed_entry.subject.map(Into::into),
            actor: packed_entry.actor.map(Into::into),
            impersonator: packed_entry.impersonator.map(Into::into),
            related: packed_entry.related.map(|related| related.into_iter().map(Into::into).collect()),
            summary: packed_entry.summary.map(Into::into),
            details: packed_entry.details.map(|details| Json(details.into())),
            outcome: packed_entry
                .is_success
                .map(|is_success| if is_success { Outcome::Success } else { Outcome::Failure }),
            context: packed_entry.context.map(|PackedContext { ip, user_agent, unknown_fields }| Context {
                ip: ip.map(Into::into),
                user_agent: user_agent.map(Into::into),
                unknown_fields: UnknownFields(unknown_fields.into()),
            }),
            correlation_id: packed_entry.correlation_id.map(Into::into),
            source: packed_entry.source.map(Into::into),
            source_id: packed_entry.source_id.map(Into::into),
            unknown_fields: UnknownFields(packed_entry.unknown_fields.into()),
        })
    }
}

impl<'a> From<&'a Reference> for PackedReference<'a> {
    fn from(Reference { kind, id, name, unknown_fields }: &'a Reference) -> Self {
        Self { kind, id, name: name.as_deref(), unknown_fields: &unknown_fields.0 }
    }
}

impl From<PackedReference<'_>> for Reference {
    fn from(PackedReference { kind, id, name, unknown_fields }: PackedReference<'_>) -> Self {
        Self {
            kind: kind.into(),
            id: id.into(),
            name: name.map(Into::into),
            unknown_fields: UnknownFields(unknown_fields.into()),
        }
    }
}
