//! The body of an NDJSON or CSV export.

use annal_store::read::SerializedEntry;
use bytes::Bytes;
use futures_util::TryStreamExt;

use super::pages::{ChunkStream, PageStream};

/// Each body chunk ends `PARTIAL_ROW_BYTES` into its last row, and the remainder is sent with the next chunk. A
/// truncated download therefore always ends in an incomplete row, even after a crash.
const PARTIAL_ROW_BYTES: usize = 8;

/// Appends one row for each entry to a buffer.
type RowWriter = fn(&[SerializedEntry], &mut Vec<u8>);

/// Returns `header`, followed by the rows that `write_rows` produces from `pages`.
pub(super) fn encode_pages(mut pages: PageStream, header: Vec<u8>, write_rows: RowWriter) -> ChunkStream {
    Box::pin(async_stream::try_stream! {
        let mut chunk = header;
        while let Some(entries) = pages.try_next().await? {
            if let Some(last_row_offset) = write_page(entries, write_rows, &mut chunk) {
                let chunk_remainder = chunk.split_off(last_row_offset + PARTIAL_ROW_BYTES);
                yield Bytes::from(std::mem::replace(&mut chunk, chunk_remainder));
            }
        }
        yield Bytes::from(chunk);
    })
}

/// Appends `entries` to `chunk`. Returns the offset of the last row in `chunk`, or `None` without entries.
fn write_page(entries: Vec<SerializedEntry>, write_rows: RowWriter, chunk: &mut Vec<u8>) -> Option<usize> {
    chunk.reserve(entries.iter().map(|serialized_entry| serialized_entry.json.len() + 1).sum());
    let (earlier_entries, last_entry) = entries.split_at(entries.len().checked_sub(1)?);
    write_rows(earlier_entries, chunk);
    let last_row_offset = chunk.len();
    write_rows(last_entry, chunk);
    Some(last_row_offset)
}

pub(super) fn write_ndjson_rows(entries: &[SerializedEntry], ndjson_bytes: &mut Vec<u8>) {
    for serialized_entry in entries {
        ndjson_bytes.extend_from_slice(&serialized_entry.json);
        ndjson_bytes.push(b'\n');
    }
}
