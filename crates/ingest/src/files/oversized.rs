//! Truncates an event that is too large to parse, before it is queued for conversion.

use csv::ByteRecord;

use crate::mapping::{REDUCED_EVENT_DEPTH, TRUNCATION_MARKER, shrink_json};

/// The error message for an event that exceeds `MAX_EVENT_BYTES` and cannot be truncated.
pub(super) const TOO_LARGE_MESSAGE: &str =
    "the entry is over 4 MiB; if it contains many events, add their key to a map's `unwrap`";

/// The size to which an event is truncated. It exceeds the limit for entries, because a map may omit parts.
const TRUNCATED_EVENT_BYTES: usize = 1024 * 1024;

/// Truncates `json` to `TRUNCATED_EVENT_BYTES`. Returns `None` if `json` is malformed.
pub(super) fn truncate_json(json: &[u8]) -> Option<Vec<u8>> {
    shrink_json(json, TRUNCATED_EVENT_BYTES, REDUCED_EVENT_DEPTH).ok()
}

/// Truncates the long cells of `row`. A cell that is JSON stays JSON.
pub(super) fn truncate_row(row: &ByteRecord) -> ByteRecord {
    let truncate_cell = |cell: &[u8]| {
        if cell.len() <= TRUNCATED_EVENT_BYTES {
            return cell.to_vec();
        }
        truncate_json(cell).unwrap_or_else(|| {
            // A UTF-8 continuation byte has the high bits `10`, and a cut before it would split a character.
            let is_continuation_byte = |index: &usize| cell[*index] & 0xC0 == 0x80;
            let end_offset =
                (0..=TRUNCATED_EVENT_BYTES).rfind(|index| !is_continuation_byte(index)).unwrap_or(0);
            [&cell[..end_offset], TRUNCATION_MARKER.as_bytes()].concat()
        })
    };
    row.iter().map(truncate_cell).collect()
}
