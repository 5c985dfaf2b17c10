//! The records and errors that result from converting a chunk.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use annal_publisher::PreparedRecord;
use annal_shared::Entry;

/// An event that was rejected: its first line number, and the rule that it violates.
#[derive(Debug)]
pub struct LineError {
    pub line_number: usize,
    pub message: String,
}

impl fmt::Display for LineError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {}: {}", self.line_number, self.message)
    }
}

/// The records of a chunk that match none of the map's `forms`.
pub struct UnknownRecords {
    /// The error for the first of these records.
    pub first_error: LineError,
    pub record_count: usize,
}

/// The result of converting one event.
pub(super) struct ConvertedEvent {
    pub record: PreparedRecord,
    pub was_redacted: bool,
    pub is_reduced: bool,
    /// Whether the ID is known to be a hash of the event, so that no different event can have it.
    pub has_content_id: bool,
}

/// The line number and hashes of one record in [`ConvertedChunk::records`].
pub struct RecordSummary {
    pub line_number: usize,
    /// Identifies the entry across accounts: its ID, XORed with a hash of its account.
    pub(super) entry_key: u128,
    /// `None` if the ID is a hash of the event. The record then cannot conflict, so it is not hashed again.
    pub(super) content_hash: Option<u64>,
    was_redacted: bool,
    /// Whether the event exceeded a limit, so that the record contains a reduced form of it.
    pub is_reduced: bool,
}

/// The result of converting a chunk.
#[derive(Default)]
pub struct ConvertedChunk {
    pub records: Vec<PreparedRecord>,
    /// One for each of `records`, in the same order.
    pub summaries: Vec<RecordSummary>,
    pub errors: Vec<LineError>,
    /// These records are not counted in `errors`.
    pub unknown_records: Option<UnknownRecords>,
    /// The number of erasure notices, and of records that a map's `where` or `forms` exclude.
    pub skipped_count: usize,
    /// The number of records whose entries were already redacted when they were exported.
    pub redacted_count: usize,
}

impl ConvertedChunk {
    pub(super) fn push_event(&mut self, line_number: usize, event: ConvertedEvent) {
        let ConvertedEvent { record, was_redacted, is_reduced, has_content_id } = event;
        let account_hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(record.account());
        let entry_key = record.id().as_u128() ^ u128::from(account_hash);
        let content_hash = if has_content_id { None } else { Some(Entry::hash_json(record.value())) };
        self.summaries.push(RecordSummary { line_number, entry_key, content_hash, was_redacted, is_reduced });
        self.records.push(record);
        self.redacted_count += usize::from(was_redacted);
    }

    /// Calls `find_error` for each record in order, and replaces the record with the error that it returns.
    pub fn remove_invalid_records(
        &mut self,
        mut find_error: impl FnMut(&PreparedRecord, &RecordSummary) -> Option<String>,
    ) {
        let records = std::mem::take(&mut self.records);
        let summaries = std::mem::take(&mut self.summaries);
        for (record, summary) in records.into_iter().zip(summaries) {
            if let Some(message) = find_error(&record, &summary) {
                self.errors.push(LineError { line_number: summary.line_number, message });
                self.redacted_count -= usize::from(summary.was_redacted);
            } else {
                self.records.push(record);
                self.summaries.push(summary);
            }
        }
        self.errors.sort_by_key(|error| error.line_number);
    }
}
