//! Finds entries of one request that have the same account and ID but different content.

use std::collections::HashMap;

use annal_publisher::PreparedRecord;
use annal_shared::{Entry, EntryId, Reason, ValidationError};

/// Maps each `(account, ID)` of one request to its first occurrence.
#[derive(Default)]
pub(crate) struct ConflictDetector(HashMap<(String, EntryId), FirstOccurrence>);

/// The first entry of a request that has a particular account and ID.
struct FirstOccurrence {
    /// The entry's index in the request, which counts invalid entries too.
    request_index: usize,
    /// The entry's index in `accepted_records`.
    record_index: usize,
    /// Computed only once the ID repeats, which is rare.
    content_hash: Option<u64>,
}

impl ConflictDetector {
    /// Fails if an earlier entry has the account and ID of `record`, but different content. `accepted_records` must
    /// contain every record for which this method has returned `Ok`, in order.
    pub fn check_record(
        &mut self,
        account: String,
        record: &PreparedRecord,
        request_index: usize,
        accepted_records: &[PreparedRecord],
    ) -> Result<(), ValidationError> {
        let occurrence =
            FirstOccurrence { request_index, record_index: accepted_records.len(), content_hash: None };
        let first_occurrence = self.0.entry((account, record.id())).or_insert(occurrence);
        if first_occurrence.request_index == request_index {
            return Ok(());
        }
        let first_record = &accepted_records[first_occurrence.record_index];
        let first_hash =
            *first_occurrence.content_hash.get_or_insert_with(|| Entry::hash_json(first_record.value()));
        if first_hash == Entry::hash_json(record.value()) {
            return Ok(());
        }
        Err(ValidationError::new(
            Reason::IdConflict,
            "",
            format_args!(
                "has the same ID, {}, as the entry at index {}, but different content; use a unique `id` or \
                 `source_id` for each entry",
                record.id(),
                first_occurrence.request_index
            ),
        ))
    }
}
