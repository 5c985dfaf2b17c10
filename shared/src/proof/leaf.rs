//! A tree's leaf: the facts about a record that remain after every erasure.

use super::merkle::{Digest, hash_leaf};
use crate::Time;

const LEAF_VERSION: u8 = 1;

/// The encoding is the version byte, and then the fields in order. Integers are big-endian, and times are milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    pub offset: i64,
    pub received_at: Time,
    /// The time in the entry's ID.
    pub created_at: Time,
    /// The maximum `created_at` of this and all earlier leaves. One leaf therefore proves that a floor covers a prefix.
    pub max_created_at: Time,
    pub header_digest: Digest,
}

impl Leaf {
    pub const ENCODED_BYTES: usize = 65;

    pub fn to_bytes(&self) -> [u8; Self::ENCODED_BYTES] {
        let integers =
            [self.offset, self.received_at.millis(), self.created_at.millis(), self.max_created_at.millis()];
        let mut leaf_bytes = [LEAF_VERSION; Self::ENCODED_BYTES];
        leaf_bytes[1..33].copy_from_slice(integers.map(i64::to_be_bytes).as_flattened());
        leaf_bytes[33..].copy_from_slice(&self.header_digest);
        leaf_bytes
    }

    /// Returns `None` if `leaf_bytes` has another length or version.
    pub fn from_bytes(leaf_bytes: &[u8]) -> Option<Self> {
        let (integer_bytes, header_digest) = leaf_bytes.strip_prefix(&[LEAF_VERSION])?.split_last_chunk()?;
        let (&[offset, received_at, created_at, max_created_at], []) = integer_bytes.as_chunks() else {
            return None;
        };
        let decode_time = |time_bytes| Time::from_millis(i64::from_be_bytes(time_bytes));
        Some(Self {
            offset: i64::from_be_bytes(offset),
            received_at: decode_time(received_at),
            created_at: decode_time(created_at),
            max_created_at: decode_time(max_created_at),
            header_digest: *header_digest,
        })
    }

    pub fn compute_hash(&self) -> Digest {
        hash_leaf(&self.to_bytes())
    }
}
