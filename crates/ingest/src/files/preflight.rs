//! Reads ahead in the files of an import, to detect a misconfiguration before any entry is published.

use std::io::{self, Cursor, Read};

use annal_shared::Entry;

use super::chunk::{Chunk, RawEvent};
use super::escape_detection::EscapeDetection;
use super::format::InputFormat;
use super::header::CsvHeader;
use super::reader::{is_json, read_items, read_prefix};
use super::rows::RowReader;
use super::unwrap::unwrap_item;
use crate::mapping::{KeySearch, Mapping};

/// The size of the prefix that identifies most JSON files, so that the preflight need not decompress more of them.
const SHORT_PREFIX_BYTES: u64 = 256;
/// The remedy that ends both error messages about backslashes.
const ESCAPE_REMEDY: &str = "set `escape` to backslash (MySQL, PostgreSQL's text format), spark, php, or none if \
                              backslashes are data";

/// A reason not to start an import.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PreflightError {
    #[error(
        "line {line_number}: the table escapes characters with a backslash, which standard CSV does not; {ESCAPE_REMEDY}"
    )]
    BackslashEscapes { line_number: usize },
    #[error(
        "line {line_number}: the table's backslashes may be escapes, as in \\\\ and \\n, or data; {ESCAPE_REMEDY}"
    )]
    AmbiguousBackslashes { line_number: usize },
    #[error(
        "no row of the table produces an actor, so the map probably does not match its columns; import the source's \
         JSON, or write a map for this table"
    )]
    NoActor,
    #[error(
        "no event has `{}`, which the map reads; correct the map, or write `{}?` if it may be missing",
        .paths.join("` or `"),
        .paths[0]
    )]
    MissingKeys { paths: Vec<String> },
}

/// The checks of one import. They ignore a file that cannot be read, because the import itself reports it.
pub struct Preflight<'a> {
    format: &'a InputFormat,
    mapping: &'a Mapping,
    key_search: KeySearch<'a>,
    requires_actor: bool,
}

impl<'a> Preflight<'a> {
    /// Returns `None` for a format that has no map. `allows_no_actor` disables [`PreflightError::NoActor`].
    pub fn new(format: &'a InputFormat, allows_no_actor: bool) -> Option<Self> {
        let InputFormat::Mapped { mapping, .. } = format else { return None };
        let key_search = KeySearch::new(mapping);
        let requires_actor = !allows_no_actor && mapping.is_sparse() && mapping.has_template("actor");
        Some(Self { format, mapping, key_search, requires_actor })
    }

    /// Checks one file. Each call of `open_input` must return its UTF-8 text from the start.
    pub fn check_file<R: Read>(
        &mut self,
        open_input: impl Fn() -> io::Result<R>,
    ) -> Result<(), PreflightError> {
        let Ok(mut input_stream) = open_input() else { return Ok(()) };
        let Ok(prefix) = read_format_prefix(&mut input_stream) else { return Ok(()) };
        if is_json(&prefix) {
            self.search_keys(Cursor::new(prefix).chain(input_stream));
            return Ok(());
        }
        let Ok(header) = CsvHeader::from_prefix(&prefix, self.mapping.referenced_keys()) else {
            return Ok(());
        };
        let has_backslash = self.mapping.escape_style().is_none()
            && contains_backslash(prefix.as_slice().chain(input_stream));
        if has_backslash
            && let Ok(row_reader) =
                open_input().and_then(|input_stream| RowReader::new(input_stream, header, None))
        {
            match row_reader.detect_escapes() {
                Some(EscapeDetection::Certain { line_number }) => {
                    return Err(PreflightError::BackslashEscapes { line_number });
                }
                Some(EscapeDetection::Ambiguous { line_number }) => {
                    return Err(PreflightError::AmbiguousBackslashes { line_number });
                }
                None => {}
            }
        }
        if self.requires_actor
            && open_input().is_ok_and(|input_stream| self.has_only_entries_without_actor(input_stream))
        {
            return Err(PreflightError::NoActor);
        }
        Ok(())
    }

    /// Fails if no file had a required key. Call this after the last [`Self::check_file`].
    pub fn finish(self) -> Result<(), PreflightError> {
        let paths = self.key_search.list_missing_paths();
        if paths.is_empty() { Ok(()) } else { Err(PreflightError::MissingKeys { paths }) }
    }

    /// Reads JSON events until each key that the map requires has occurred, which is usually in the first event.
    fn search_keys(&mut self, input_stream: impl Read) {
        if self.key_search.is_complete() {
            return;
        }
        let _ = read_items(input_stream, self.format, |_, raw_event| {
            let wrapper_depth = 0;
            let should_unwrap = |_: &[u8]| true;
            unwrap_item(self.mapping, raw_event, wrapper_depth, should_unwrap, &mut |raw_event| {
                if let RawEvent::Json(json) = raw_event.without_truncation() {
                    self.key_search.examine_json(json);
                }
                !self.key_search.is_complete()
            })
        });
    }

    /// Returns whether `input_stream` converts to at least one entry, and to none that has an actor.
    fn has_only_entries_without_actor(&self, input_stream: impl Read) -> bool {
        let mut has_entry = false;
        let mut has_actor = false;
        let _ = read_items(input_stream, self.format, |line_number, raw_event| {
            let mut chunk = Chunk::default();
            chunk.push_item(line_number, raw_event);
            for record in self.format.convert_chunk(chunk).records {
                has_entry = true;
                has_actor |=
                    Entry::from_stored(record.value().as_bytes()).is_ok_and(|entry| entry.actor.is_some());
            }
            !has_actor
        });
        has_entry && !has_actor
    }
}

/// Reads enough of `input_stream` for [`is_json`], and for finding a CSV header.
fn read_format_prefix(input_stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut prefix = Vec::new();
    input_stream.take(SHORT_PREFIX_BYTES).read_to_end(&mut prefix)?;
    if matches!(prefix.first(), Some(b'{' | b'[')) && is_json(&prefix) {
        return Ok(prefix);
    }
    read_prefix(&mut Cursor::new(prefix).chain(input_stream))
}

fn contains_backslash(mut input_stream: impl Read) -> bool {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(byte_count @ 1..) = input_stream.read(&mut buffer) {
        if buffer[..byte_count].contains(&b'\\') {
            return true;
        }
    }
    false
}
