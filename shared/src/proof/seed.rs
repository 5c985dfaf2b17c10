//! The seeds from which a partition's salts are derived, and the records that carry their randomness.
//!
//! ```text
//! at a seed record:    seed         = first 16 bytes of SHA-256(0x21 || seed, or nothing at the start || random bytes)
//! at any other record: seed || salt = SHA-256(0x20 || seed || offset)
//! ```
//!
//! Every stack derives the same salts from the log. It stores only the current seed, which reveals no earlier salt.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::blinding::Salt;
use super::merkle::{Digest, hash_fields};

const RATCHET_PREFIX: u8 = 0x20;
const MIX_PREFIX: u8 = 0x21;

/// What a seed record does in a partition that has no seed yet. In any other partition, both kinds refresh the seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SeedKind {
    /// Starts the coverage by proofs.
    Start,
    /// Does nothing.
    Refresh,
}

impl SeedKind {
    /// Returns the start of the record's value. A valid entry has no member `annal_seed`.
    fn get_value_prefix(self) -> &'static str {
        match self {
            Self::Start => r#"{"annal_seed":"start","random":""#,
            Self::Refresh => r#"{"annal_seed":"refresh","random":""#,
        }
    }
}

/// A record of the entry topic that is neither an entry nor a reject.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SeedRecord {
    pub kind: SeedKind,
    pub random_bytes: [u8; 32],
}

impl SeedRecord {
    const VALUE_SUFFIX: &str = r#""}"#;

    /// Returns `None` unless `record_value` has exactly the form that [`Self::to_json`] returns.
    pub fn from_value(record_value: &[u8]) -> Option<Self> {
        [SeedKind::Start, SeedKind::Refresh].into_iter().find_map(|kind| {
            let encoded_bytes = record_value
                .strip_prefix(kind.get_value_prefix().as_bytes())?
                .strip_suffix(Self::VALUE_SUFFIX.as_bytes())?;
            Some(Self { kind, random_bytes: STANDARD.decode(encoded_bytes).ok()?.try_into().ok()? })
        })
    }

    pub fn to_json(&self) -> String {
        [self.kind.get_value_prefix(), &STANDARD.encode(self.random_bytes), Self::VALUE_SUFFIX].concat()
    }
}

impl fmt::Debug for SeedRecord {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SeedRecord").field("kind", &self.kind).finish_non_exhaustive()
    }
}

/// The secret state of an entry partition that proofs cover.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PartitionSeed {
    pub seed_bytes: [u8; 16],
    /// The trees have a leaf for each entry from this offset onwards.
    pub start_offset: i64,
}

impl PartitionSeed {
    /// Returns the seed that follows `current_seed` after `record`, which is at `offset`.
    pub fn apply_seed_record(current_seed: Option<Self>, record: &SeedRecord, offset: i64) -> Option<Self> {
        let (previous_bytes, start_offset) = match (&current_seed, record.kind) {
            (Some(seed), _) => (&seed.seed_bytes[..], seed.start_offset),
            (None, SeedKind::Start) => (&[][..], offset),
            (None, SeedKind::Refresh) => return None,
        };
        let [seed_bytes, _] = split_digest(hash_fields(MIX_PREFIX, [previous_bytes, &record.random_bytes]));
        Some(Self { seed_bytes, start_offset })
    }

    /// Returns the salt of the record at `offset`, and advances the seed irreversibly.
    pub fn derive_salt(&mut self, offset: i64) -> Salt {
        let [seed_bytes, salt] =
            split_digest(hash_fields(RATCHET_PREFIX, [&self.seed_bytes, &offset.to_be_bytes()]));
        self.seed_bytes = seed_bytes;
        salt
    }
}

impl fmt::Debug for PartitionSeed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("PartitionSeed")
            .field("start_offset", &self.start_offset)
            .finish_non_exhaustive()
    }
}

fn split_digest(digest: Digest) -> [[u8; 16]; 2] {
    let (halves, _) = digest.as_chunks();
    [halves[0], halves[1]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_start_record_creates_a_seed_and_both_kinds_change_it() {
        let [start_record, refresh_record] =
            [SeedKind::Start, SeedKind::Refresh].map(|kind| SeedRecord { kind, random_bytes: [7; 32] });
        assert_eq!(PartitionSeed::apply_seed_record(None, &refresh_record, 3), None);
        let first_seed = PartitionSeed::apply_seed_record(None, &start_record, 3).unwrap();
        for record in [start_record, refresh_record] {
            assert_eq!(SeedRecord::from_value(record.to_json().as_bytes()), Some(record));
            assert_eq!(SeedRecord::from_value(record.to_json().replace("BwcH", "").as_bytes()), None);
            let second_seed = PartitionSeed::apply_seed_record(Some(first_seed), &record, 9).unwrap();
            assert_eq!(second_seed.start_offset, 3);
            assert_ne!(second_seed.seed_bytes, first_seed.seed_bytes);
        }
    }
}
