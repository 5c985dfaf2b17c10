//! Limits of the entry format and of requests. They are not configurable, because every region must accept the same
//! records.

/// The maximum size of an entry's JSON.
pub const MAX_ENTRY_BYTES: usize = 256 * 1024;
/// The maximum nesting depth of an entry. The entry object itself is level 1.
pub const MAX_JSON_DEPTH: usize = 64;
/// The maximum length of an entry's `related` array.
pub const MAX_RELATED_REFERENCES: usize = 32;
/// The maximum length of an account, an entry's type or a reference's type.
pub const MAX_NAME_BYTES: usize = 128;
/// The maximum length of a reference's ID, `correlation_id`, `source` or `source_id`.
pub const MAX_IDENTIFIER_BYTES: usize = 1024;
/// The maximum interval by which the time in an ID may be ahead of the broker's clock: 24 hours.
pub const MAX_ID_AHEAD_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// The maximum number of entries in one publish request.
pub const MAX_REQUEST_ENTRIES: usize = 10_000;
/// The maximum body size of one publish request.
pub const MAX_REQUEST_BYTES: usize = 16 * 1024 * 1024;

/// The maximum number of entry IDs in one redaction.
pub const MAX_REDACTION_IDS: usize = 1000;
/// The maximum length of an erasure's `reason`.
pub const MAX_ERASURE_REASON_BYTES: usize = 4096;

/// The maximum total number of values in the filters of one read.
pub const MAX_FILTER_VALUES: usize = 100;
/// The page size of a read that has no `limit` parameter.
pub const DEFAULT_PAGE_ROWS: usize = 25;
/// The maximum value of the `limit` parameter.
pub const MAX_PAGE_ROWS: usize = 1000;
