//! Time-ordered IDs: a 48-bit timestamp in milliseconds, followed by an 80-bit suffix that makes the ID unique.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};
use ulid::Ulid;

use crate::limits::MAX_ID_AHEAD_MILLIS;
use crate::{InvalidValue, Time};

const SUFFIX_BITS: u32 = 80;
const SUFFIX_MASK: u128 = (1 << SUFFIX_BITS) - 1;
const MAX_TIMESTAMP_MILLIS: i64 = (1 << 48) - 1;

/// `annal.*` in ASCII. A suffix that starts with these bytes is reserved for erasure notices, so that a producer
/// cannot suppress a notice by publishing an entry with its ID first.
const NOTICE_MARKER: u128 = 0x61_6E_6E_61_6C_2E_2A;
/// The number of suffix bits that follow `NOTICE_MARKER`.
const NOTICE_RANDOM_BITS: u32 = 24;

/// The bit offset of a UUID's 4-bit version field, from the least significant bit.
const UUID_VERSION_SHIFT: u32 = 76;

/// The 128-bit ID of an entry. It is parsed from a ULID or a UUID, and formatted as a ULID.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(u128);

impl EntryId {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u128::MAX);

    pub const fn from_u128(bits: u128) -> Self {
        Self(bits)
    }

    pub const fn as_u128(self) -> u128 {
        self.0
    }

    /// Returns the stored form, which is big-endian so that the bytes sort in the order of the IDs.
    pub const fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }

    /// Iterates over the concatenated 16-byte IDs in `bytes`.
    pub fn iter_from_bytes(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks().0.iter().copied().map(Self::from_bytes)
    }

    /// Creates an ID from `time` and the low 80 bits of `suffix`.
    pub fn from_parts(time: Time, suffix: u128) -> Self {
        Self((time.millis().clamp(0, MAX_TIMESTAMP_MILLIS) as u128) << SUFFIX_BITS | suffix & SUFFIX_MASK)
    }

    /// Derives the ID of a row of another system. Every producer computes the same ID: see `docs/entry.md`.
    pub fn derived(created_at: Time, source: &str, source_id: &str) -> Self {
        let Some(integer_id) = parse_integer_source_id(source_id) else {
            return Self::from_content_hash(created_at, source, source_id.as_bytes());
        };
        let source_hash = Sha256::digest(source);
        // The suffix is 16 bits of the hash of `source`, followed by the 64-bit integer.
        let source_prefix = u16::from_be_bytes([source_hash[0], source_hash[1]]);
        Self::from_parts(created_at, u128::from(source_prefix) << u64::BITS | u128::from(integer_id))
    }

    /// Derives the ID of an event that has no integer ID in its source. `content` must identify the event uniquely.
    pub(crate) fn from_content_hash(created_at: Time, source: &str, content: &[u8]) -> Self {
        let source_hash = Sha256::digest(source);
        let digest = Sha256::new().chain_update(source_hash).chain_update(content).finalize();
        // The first 10 bytes of `digest` become the 80-bit suffix.
        let mut suffix = [0; 16];
        suffix[6..].copy_from_slice(&digest[..10]);
        Self::from_parts(created_at, u128::from_be_bytes(suffix))
    }

    /// Creates an ID in the range that is reserved for erasure notices.
    /// Its suffix is `NOTICE_MARKER`, followed by the low `NOTICE_RANDOM_BITS` bits of the random number `entropy`.
    pub fn new_notice(time: Time, entropy: u128) -> Self {
        Self::from_parts(
            time,
            NOTICE_MARKER << NOTICE_RANDOM_BITS | entropy & ((1 << NOTICE_RANDOM_BITS) - 1),
        )
    }

    /// Returns whether the ID is in the range that is reserved for erasure notices.
    pub fn is_notice(self) -> bool {
        (self.0 & SUFFIX_MASK) >> NOTICE_RANDOM_BITS == NOTICE_MARKER
    }

    pub fn time(self) -> Time {
        Time::from_millis((self.0 >> SUFFIX_BITS) as i64)
    }

    /// Returns the time that floors are compared with. No floor covers a notice: otherwise a second floor would
    /// delete the notice of the first.
    pub fn retention_time(self) -> Time {
        if self.is_notice() { Time::MAX } else { self.time() }
    }

    /// Returns whether the ID's time is more than `MAX_ID_AHEAD_MILLIS` after `now`.
    pub fn is_too_far_ahead_of(self, now: Time) -> bool {
        self.time().millis().saturating_sub(now.millis()) > MAX_ID_AHEAD_MILLIS
    }

    /// Parses an ID that a producer generated. Unlike `FromStr`, which is used for lookups, it rejects UUID versions
    /// other than 7, because they do not start with a timestamp.
    pub(crate) fn parse_time_ordered(id_text: &str) -> Result<Self, InvalidValue> {
        let id: Self = id_text.parse()?;
        let is_uuid = id_text.len() != ulid::ULID_LEN;
        let uuid_version = (id.0 >> UUID_VERSION_SHIFT) & 0xF;
        if is_uuid && uuid_version != 7 {
            return Err(InvalidValue(
                "must be a ULID or a UUID of version 7; other UUIDs do not start with the time",
            ));
        }
        Ok(id)
    }
}

/// Parses `source_id` if it is an integer in canonical form. `007` and `+7` are not, so they remain distinct from `7`.
pub(crate) fn parse_integer_source_id(source_id: &str) -> Option<u64> {
    source_id.parse().ok().filter(|integer_id: &u64| integer_id.to_string() == source_id)
}

impl FromStr for EntryId {
    type Err = InvalidValue;

    fn from_str(id_text: &str) -> Result<Self, InvalidValue> {
        const INVALID_FORMAT: InvalidValue = InvalidValue("must be a ULID or a UUIDv7");
        if id_text.len() != ulid::ULID_LEN {
            return uuid::Uuid::try_parse(id_text)
                .map(|uuid| Self(uuid.as_u128()))
                .map_err(|_| INVALID_FORMAT);
        }
        let ulid = Ulid::from_string(id_text).map_err(|_| INVALID_FORMAT)?;
        // The ulid crate drops the excess bits, so `8…` would parse to the same ID as `0…`.
        if id_text.as_bytes()[0] > b'7' {
            return Err(InvalidValue("overflows 128 bits; a ULID starts with a digit from 0 to 7"));
        }
        Ok(Self(ulid.0))
    }
}

impl EntryId {
    /// Returns the text form, which it writes to `text_buffer`. It is faster than `Display`.
    pub(crate) fn format_into(self, text_buffer: &mut [u8; ulid::ULID_LEN]) -> &str {
        Ulid(self.0).array_to_str(text_buffer)
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.format_into(&mut Default::default()))
    }
}

impl fmt::Debug for EntryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

crate::macros::impl_serde_as_text!(EntryId);

/// Generates increasing IDs, even within one millisecond and when the clock moves backwards.
#[derive(Debug, Default)]
pub struct IdGenerator {
    /// The last result of `generate_id`.
    last_id: Option<EntryId>,
    /// The suffix of the last result of `generate_backdated_id`.
    last_backdated_suffix: Option<u128>,
}

impl IdGenerator {
    pub const fn new() -> Self {
        Self { last_id: None, last_backdated_suffix: None }
    }

    /// Generates the next ID. `entropy` must be a new random number.
    pub fn generate_id(&mut self, now: Time, entropy: u128) -> EntryId {
        let id = match self.last_id {
            // If the clock was more than a day ahead, incrementing `last_id` would cause every later entry to be
            // rejected.
            Some(last_id) if last_id.time() >= now && !last_id.is_too_far_ahead_of(now) => {
                EntryId(last_id.0 + 1)
            }
            _ => EntryId::from_parts(now, entropy),
        };
        self.last_id = Some(id);
        id
    }

    /// Generates an ID whose time is exactly `time`. IDs with the same time increase in call order. The first call
    /// seeds the suffix from the random number `entropy`.
    pub fn generate_backdated_id(&mut self, time: Time, entropy: u128) -> EntryId {
        // The top bit of the first suffix is 0, so that incrementing cannot overflow.
        let suffix = self.last_backdated_suffix.map_or(entropy & (SUFFIX_MASK >> 1), |suffix| suffix + 1);
        self.last_backdated_suffix = Some(suffix);
        EntryId::from_parts(time, suffix)
    }
}
