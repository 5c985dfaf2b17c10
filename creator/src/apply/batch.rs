//! Decoded records that are ready to be written.

use std::sync::Arc;

use annal_shared::proof::Digest;
use annal_shared::{DecodedRecord, Erasure, PositionedEntry, RejectedRecord};
use annal_store::rows::EntryRow;
use tokio::sync::Notify;

use crate::progress::ProgressUpdate;

/// The records and progress updates of one transaction.
#[derive(Default)]
pub struct WriteBatch {
    /// The entries, including notices. A packed row uses half the memory of a parsed entry, and most rows are
    /// never parsed again.
    pub(crate) entries: Vec<EntryRow>,
    /// The header digest of each of `entries` that proofs cover.
    pub(crate) header_digests: Vec<Option<Digest>>,
    pub(crate) rejects: Vec<RejectedRecord>,
    /// Each erasure with its notice.
    pub(crate) erasures: Vec<(Erasure, PositionedEntry)>,
    pub progress_updates: Vec<ProgressUpdate>,
    /// Notified once the segments are encoded. The writer then mostly waits for the database.
    pub(crate) segments_encoded: Arc<Notify>,
}

impl WriteBatch {
    /// Adds `record`. An erasure also adds its notice to `entries`.
    pub fn push(&mut self, record: DecodedRecord) {
        match record {
            DecodedRecord::Entry(entry) => self.push_entry(&entry),
            DecodedRecord::Seed(_) => {}
            DecodedRecord::Reject(reject) => self.rejects.push(reject),
            DecodedRecord::Erasure { erasure, notice } => {
                self.push_entry(&notice);
                self.erasures.push((*erasure, notice));
            }
        }
    }

    /// Hashes and packs `positioned_entry`. The fetcher's thread calls this while the previous batch is written.
    pub(super) fn push_entry(&mut self, positioned_entry: &PositionedEntry) {
        let PositionedEntry { entry, blinding, .. } = positioned_entry;
        self.header_digests.push(blinding.map(|blinding| blinding.compute_header_digest(entry)));
        self.entries.push(EntryRow::new(positioned_entry));
    }

    /// Appends the records of `other_batch`, but not its progress updates.
    pub(crate) fn append(&mut self, other_batch: Self) {
        self.entries.extend(other_batch.entries);
        self.header_digests.extend(other_batch.header_digests);
        self.rejects.extend(other_batch.rejects);
        self.erasures.extend(other_batch.erasures);
    }

    /// The number of log records, apart from seeds. Each erasure is counted once, through its notice.
    pub fn record_count(&self) -> usize {
        self.entries.len() + self.rejects.len()
    }
}
