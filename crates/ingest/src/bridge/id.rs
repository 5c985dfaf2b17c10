//! Derives the ID of a change's entry. After any change to this derivation, redelivered changes would be stored twice.

use sha2::{Digest, Sha256};

use super::change::{Change, to_json};
use super::record::ChangeOperation;

/// The 80 bits after the timestamp in a change's ID are: the low `LSN_BITS` of its LSN, one bit that sorts a delete
/// first, and `HASH_BITS` of a hash.
const LSN_BITS: u32 = 36;
const HASH_BITS: u32 = 80 - LSN_BITS - 1;

/// Returns the bits of the entry's ID that follow the timestamp. `masked_rows` is `change.identity.rows` as JSON. It
/// is masked, because a hash would allow guessing a masked value.
///
/// The changes of a transaction share a timestamp, so the LSN orders them. The hash distinguishes changes that also
/// share an LSN: the rows of a `COPY`, and the tables of a `TRUNCATE`.
pub(super) fn compute_id_suffix(change: &Change, masked_rows: Option<&str>) -> u128 {
    let lsn = change.commit.map(|commit| commit.lsn);
    let op = change.identity.op;
    let digest =
        Sha256::digest(to_json(&(&change.schema, &change.table, op, lsn, &change.identity.key, masked_rows)));
    let hash = u128::from_be_bytes(digest[..16].try_into().expect("a SHA-256 digest has 32 bytes"));
    let Some(lsn) = lsn else { return hash };
    // An update of the primary key arrives as a delete and an insert with one LSN. The delete must sort first.
    let sort_key = (u128::from(lsn) << 1) | u128::from(op != ChangeOperation::Delete);
    (sort_key << HASH_BITS) | (hash & ((1 << HASH_BITS) - 1))
}
