//! Tombstones: what remains of an entry below a deletion floor while its tree still needs its leaf (G14). No read
//! returns one, because it is below the floor.

use annal_shared::proof::{Blinding, Digest};
use annal_shared::{Entry, EntryId};

use super::EntryRow;

impl EntryRow {
    /// Returns the entry that a tombstone's body has. No valid entry has an empty type.
    pub fn create_tombstone_entry(id: EntryId, account: &str) -> Entry {
        Entry::new(id, account, "")
    }

    /// Whether the row is a tombstone.
    pub fn is_tombstone(&self) -> bool {
        matches!(self.blinding, Some(Blinding::HeaderDigest(_)))
            && Entry::from_packed_bytes(&self.body).is_some_and(|entry| entry.kind.is_empty())
    }

    /// Returns the digest that the row's leaf has, or `None` if no tree covers the row or its body is corrupt.
    pub fn compute_header_digest(&self) -> Option<Digest> {
        Some(self.blinding?.compute_header_digest(&Entry::from_packed_bytes(&self.body)?))
    }

    /// Returns the row's tombstone, or `None` if it has no header digest.
    pub fn to_tombstone(&self) -> Option<Self> {
        let blinding = Some(Blinding::HeaderDigest(self.compute_header_digest()?));
        let body = Self::create_tombstone_entry(self.id, self.get_account_name()).to_packed_bytes().into();
        Some(Self { redaction: None, blinding, body, ..*self })
    }
}
