//! The chain of digests with which a leaf commits to an entry, so that an erasure leaves the leaf's hash unchanged.
//!
//! ```text
//! content_digest   = SHA-256(0x10 || salt             || the entry's JSON)
//! reference_digest = SHA-256(0x11 || content_digest   || its JSON after a redaction)
//! header_digest    = SHA-256(0x12 || reference_digest || its JSON after a redaction of all fields)
//! ```
//!
//! A stack stores only the first value of the chain whose successor it can still compute. An erasure discards the
//! secret that salted the erased fields, so no digest confirms a guess at them.

use std::cell::RefCell;

use super::merkle::{Digest, hash_fields};
use crate::{Entry, RedactionLevel};

const CONTENT_PREFIX: u8 = 0x10;
const REFERENCE_PREFIX: u8 = 0x11;
const HEADER_PREFIX: u8 = 0x12;

/// The secret random value of one record. A notice is never erased, so its salt is all zeros.
pub type Salt = [u8; 16];

/// The value that, with what remains of an entry, yields its header digest.
///
/// The enum is exhaustive, because segments and exports store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blinding {
    /// Proves the whole entry.
    Salt(Salt),
    /// Proves the fields that [`RedactionLevel::Content`] retains.
    ContentDigest(Digest),
    /// Proves the fields that [`RedactionLevel::All`] retains.
    ReferenceDigest(Digest),
    /// Proves no field. It is all that remains of a deleted entry.
    HeaderDigest(Digest),
}

impl Blinding {
    /// The value of every notice.
    pub const NOTICE: Self = Self::Salt([0; 16]);

    /// Returns the stored code of the variant, from 1 to 4, and its bytes.
    pub fn to_parts(&self) -> (u8, &[u8]) {
        match self {
            Self::Salt(salt) => (1, salt),
            Self::ContentDigest(digest) => (2, digest),
            Self::ReferenceDigest(digest) => (3, digest),
            Self::HeaderDigest(digest) => (4, digest),
        }
    }

    /// Removes the bytes of the variant `variant_code` from the start of `input`. The inverse of [`Self::to_parts`].
    pub fn read_parts(variant_code: u8, input: &mut &[u8]) -> Option<Self> {
        let blinding = match variant_code {
            1 => Self::Salt(*input.first_chunk()?),
            2 => Self::ContentDigest(*input.first_chunk()?),
            3 => Self::ReferenceDigest(*input.first_chunk()?),
            4 => Self::HeaderDigest(*input.first_chunk()?),
            _ => return None,
        };
        *input = &input[blinding.to_parts().1.len()..];
        Some(blinding)
    }

    /// Concatenates the results of [`Self::to_parts`].
    pub fn to_bytes(&self) -> Vec<u8> {
        let (variant_code, value_bytes) = self.to_parts();
        [&[variant_code], value_bytes].concat()
    }

    /// The inverse of [`Self::to_bytes`].
    pub fn from_bytes(blinding_bytes: &[u8]) -> Option<Self> {
        let (&variant_code, mut value_bytes) = blinding_bytes.split_first()?;
        Self::read_parts(variant_code, &mut value_bytes).filter(|_| value_bytes.is_empty())
    }

    /// Returns the value that remains after `entry` is deleted.
    #[must_use]
    pub fn apply_deletion(self, entry: &Entry) -> Self {
        Self::HeaderDigest(self.compute_header_digest(entry))
    }

    /// Returns the value that remains after `redaction`. `entry` must be the entry before that redaction.
    #[must_use]
    pub fn apply_redaction(self, entry: &Entry, redaction: RedactionLevel) -> Self {
        match (self, redaction) {
            (Self::Salt(salt), _) => {
                let content_digest = hash_entry(CONTENT_PREFIX, &salt, entry, None);
                Self::ContentDigest(content_digest).apply_redaction(entry, redaction)
            }
            (Self::ContentDigest(content_digest), RedactionLevel::All) => Self::ReferenceDigest(hash_entry(
                REFERENCE_PREFIX,
                &content_digest,
                entry,
                Some(RedactionLevel::Content),
            )),
            _ => self,
        }
    }

    /// Like [`Self::compute_header_digest`], for a caller that already has `entry_json`, the result of
    /// [`Entry::write_json`].
    pub fn compute_header_digest_with_json(self, entry: &Entry, entry_json: &[u8]) -> Digest {
        let blinding = match self {
            Self::Salt(salt) => Self::ContentDigest(hash_fields(CONTENT_PREFIX, [&salt, entry_json])),
            _ => self,
        };
        blinding.compute_header_digest(entry)
    }

    /// Returns the end of the chain. `entry` must have the fields that this value proves.
    pub fn compute_header_digest(self, entry: &Entry) -> Digest {
        match self {
            Self::HeaderDigest(header_digest) => header_digest,
            Self::ReferenceDigest(reference_digest) => {
                hash_entry(HEADER_PREFIX, &reference_digest, entry, Some(RedactionLevel::All))
            }
            _ => self.apply_redaction(entry, RedactionLevel::All).compute_header_digest(entry),
        }
    }
}

fn hash_entry(
    domain_prefix: u8,
    previous_value: &[u8],
    entry: &Entry,
    redaction: Option<RedactionLevel>,
) -> Digest {
    thread_local! {
        static JSON_BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    }
    JSON_BUFFER.with_borrow_mut(|json_buffer| {
        json_buffer.clear();
        entry.write_redacted_json(redaction, json_buffer);
        hash_fields(domain_prefix, [previous_value, json_buffer])
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EntryId, Outcome, Reference};

    #[test]
    fn header_digest_is_unchanged_by_redactions_and_changed_by_an_edit() {
        let entry = Entry::new(EntryId::from_u128(7), "acme", "user.login")
            .actor(Reference::new("user", "U1").named("Name"))
            .related(Reference::new("team", "T1").named("Team"))
            .summary("summary")
            .outcome(Outcome::Success)
            .correlation_id("c1");
        let mut blinding = Blinding::Salt([3; 16]);
        let expected_digest = blinding.compute_header_digest(&entry);
        assert_eq!(
            blinding.compute_header_digest_with_json(&entry, entry.to_json().as_bytes()),
            expected_digest
        );
        assert_ne!(blinding.compute_header_digest(&entry.clone().summary("other")), expected_digest);
        let mut redacted_entry = entry.clone();
        for redaction in [RedactionLevel::Content, RedactionLevel::All] {
            blinding = blinding.apply_redaction(&redacted_entry, redaction);
            redacted_entry.apply_redaction(redaction);
            assert_eq!(blinding.compute_header_digest(&redacted_entry), expected_digest);
            let mut redacted_json = Vec::new();
            entry.write_redacted_json(Some(redaction), &mut redacted_json);
            assert_eq!(redacted_json, redacted_entry.to_json().as_bytes());
        }
    }
}
