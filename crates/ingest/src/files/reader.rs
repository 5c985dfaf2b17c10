//! Detects a file's format, and splits the file into events.

use std::io::{self, Cursor, Read};

use anyhow::{Result, bail, ensure};

use super::chunk::{Chunk, MAX_CHUNK_BYTES, RawEvent};
use super::format::InputFormat;
use super::header::CsvHeader;
use super::json::read_json_items;
use super::rows::RowReader;
use super::unwrap::{has_compressed_payload, unwrap_item};

/// The size of the prefix that is used to detect the file's format and to find a CSV header.
const PREFIX_BYTES: u64 = 64 * 1024;

/// Reads the UTF-8 `input_stream` and passes its chunks to `on_chunk` in order, until `on_chunk` returns `false`.
///
/// If reading fails, `on_chunk` still receives every event that precedes the error.
pub fn read_chunks(
    input_stream: impl Read,
    format: &InputFormat,
    mut on_chunk: impl FnMut(Chunk) -> bool,
) -> Result<()> {
    let mut chunk = Chunk::default();
    let result = read_items(input_stream, format, |line_number, raw_event| {
        chunk.push_item(line_number, raw_event);
        if chunk.get_cost_bytes() < MAX_CHUNK_BYTES {
            return true;
        }
        on_chunk(std::mem::take(&mut chunk))
    });
    if !chunk.raw_events.is_empty() {
        on_chunk(chunk);
    }
    result
}

/// Detects whether `input_stream` is JSON or CSV, and passes each event with its line number to `on_item`, until
/// `on_item` returns `false`.
pub(super) fn read_items(
    mut input_stream: impl Read,
    format: &InputFormat,
    mut on_item: impl FnMut(usize, RawEvent) -> bool,
) -> Result<()> {
    let prefix = read_prefix(&mut input_stream)?;
    // UTF-16 text contains the byte 0. The signature of a zip archive or an Excel workbook contains the byte 3.
    ensure!(
        !prefix.iter().take(4).any(|byte| *byte == 0 || *byte == 3),
        "is not UTF-8 text; save a workbook as CSV, extract a zip archive, or name the file's encoding, such as utf-16le"
    );
    let csv_dialect = if is_json(&prefix) {
        None
    } else if let InputFormat::Mapped { mapping, .. } = format {
        Some((CsvHeader::from_prefix(&prefix, mapping.referenced_keys())?, mapping.escape_style()))
    } else {
        bail!("is not JSON; export as NDJSON, or import a table, such as CSV, with a map");
    };
    let input_stream = Cursor::new(prefix).chain(input_stream);
    if let Some((header, escape_style)) = csv_dialect {
        let mut row_reader = RowReader::new(input_stream, header, escape_style)?;
        while let Some((line_number, raw_event)) = row_reader.read_row()? {
            if !on_item(line_number, raw_event) {
                break;
            }
        }
    } else {
        read_json_items(input_stream, format.get_wrapper_keys(), |line_number, raw_event| match format {
            InputFormat::Mapped { mapping, .. } => {
                let wrapper_depth = 0;
                unwrap_item(mapping, raw_event, wrapper_depth, has_compressed_payload, &mut |raw_event| {
                    on_item(line_number, raw_event)
                })
            }
            _ => on_item(line_number, raw_event),
        })?;
    }
    Ok(())
}

/// Reads up to `PREFIX_BYTES` from `input_stream`.
pub(super) fn read_prefix(input_stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut prefix = Vec::new();
    input_stream.take(PREFIX_BYTES).read_to_end(&mut prefix)?;
    Ok(prefix)
}

/// Returns whether a file that starts with `prefix` is JSON.
///
/// The first five non-blank lines are examined, so that a few invalid lines before the JSON are reported as errors
/// instead of being parsed as CSV.
pub(super) fn is_json(prefix: &[u8]) -> bool {
    let starts_json_container = |line: &[u8]| {
        let after_bracket = line.get(1..).unwrap_or_default().trim_ascii_start();
        matches!(line.first(), Some(b'{' | b'['))
            && matches!(after_bracket.first(), None | Some(b'"' | b'{' | b'[' | b']' | b'}'))
    };
    let mut lines =
        prefix.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).take(5);
    if lines.next().is_none_or(starts_json_container) {
        return true;
    }
    // A quoted CSV cell may contain multi-line JSON, but its quotes are then doubled.
    let has_doubled_quotes =
        || prefix.windows(3).any(|window| window[..2] == *b"\"\"" && window[2].is_ascii_alphabetic());
    lines.any(starts_json_container) && !has_doubled_quotes()
}
