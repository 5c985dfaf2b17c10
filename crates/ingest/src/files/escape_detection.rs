//! Detects a CSV file that escapes with backslashes, from its rows as RFC 4180 reads them.
//!
//! A backslash is also ordinary data, in Windows paths and in JSON. A row that is valid only with escapes yields
//! `Certain`, while `\\` and `\n` are ambiguous only in a file where no backslash or quote contradicts escaping.

use csv::ByteRecord;
use serde::de::IgnoredAny;

use super::escapes::{EscapedRowParser, decode_escape};
use super::quotes::find_unquoted_suffix;
use crate::mapping::EscapeStyle;

/// The number of the line at which backslash escapes were detected in a CSV file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum EscapeDetection {
    /// The line is malformed unless backslashes are escapes.
    Certain { line_number: usize },
    /// The line is valid with and without escapes, with different content.
    Ambiguous { line_number: usize },
}

/// Determines from the rows of one CSV file whether its backslashes are escapes.
pub(super) struct EscapeDetector {
    delimiter: u8,
    column_count: usize,
    /// The first line that is valid both with and without escapes, with different content.
    first_ambiguous_line_number: Option<usize>,
    /// Whether a row has shown that backslashes are data.
    has_literal_backslash: bool,
    /// The line number of the previous row, if that row ended with a backslash, or with a backslash and a quote.
    continued_line_number: Option<usize>,
}

impl EscapeDetector {
    pub fn new(delimiter: u8, column_count: usize) -> Self {
        Self {
            delimiter,
            column_count,
            first_ambiguous_line_number: None,
            has_literal_backslash: false,
            continued_line_number: None,
        }
    }

    /// Examines `row`, which was parsed from `raw_row`. Returns `Certain` as soon as a row is conclusive.
    pub fn examine_row(
        &mut self,
        line_number: usize,
        row: &ByteRecord,
        raw_row: &[u8],
    ) -> Option<EscapeDetection> {
        if let Some(line_number) = self.continued_line_number.take()
            && row.len() < self.column_count
        {
            return Some(EscapeDetection::Certain { line_number });
        }
        if !raw_row.contains(&b'\\') {
            // A writer that escapes quotes does not double them.
            self.has_literal_backslash |= !self.has_literal_backslash && self.has_doubled_quote(row, raw_row);
            return None;
        }
        let malformed_offset = find_unquoted_suffix(row, raw_row, self.delimiter);
        let is_malformed = malformed_offset.is_some() || row.len() != self.column_count;
        let has_escaped_closing_quote =
            malformed_offset.is_some_and(|end_offset| raw_row[..end_offset].ends_with(b"\\\""));
        if has_escaped_closing_quote || (is_malformed && self.is_valid_when_escaped(row, raw_row)) {
            return Some(EscapeDetection::Certain { line_number });
        }
        let content = raw_row.trim_ascii_end();
        if content.ends_with(b"\\") || content.ends_with(b"\\\"") {
            self.continued_line_number = Some(line_number);
        }
        self.has_literal_backslash |= self.has_doubled_quote(row, raw_row);
        let mut cells = row.iter().filter(|cell| cell.contains(&b'\\') && *cell != b"\\N");
        cells
            .any(|cell| self.examine_cell(line_number, cell))
            .then_some(EscapeDetection::Certain { line_number })
    }

    /// Call this after the last row. Returns `Ambiguous` if a line was ambiguous and no row had a literal backslash.
    pub fn finish_detection(self) -> Option<EscapeDetection> {
        let line_number = self.first_ambiguous_line_number.filter(|_| !self.has_literal_backslash)?;
        Some(EscapeDetection::Ambiguous { line_number })
    }

    fn has_doubled_quote(&self, row: &ByteRecord, raw_row: &[u8]) -> bool {
        let count_doubled_quotes = |text: &[u8]| {
            text.windows(3)
                .filter(|bytes| bytes[1..] == *b"\"\"" && ![self.delimiter, b'\\'].contains(&bytes[0]))
                .count()
        };
        // In unquoted JSON, `""` is an empty string, which the parsed cell still contains.
        let raw_count = count_doubled_quotes(raw_row);
        raw_count > 0 && raw_count > row.iter().map(count_doubled_quotes).sum()
    }

    /// Returns whether `raw_row` starts with a row that has the expected number of cells in some escape style, and
    /// whose structure differs from that of `row`.
    fn is_valid_when_escaped(&self, row: &ByteRecord, raw_row: &[u8]) -> bool {
        let has_escaped_quote = raw_row.windows(2).any(|bytes| bytes == b"\\\"");
        (has_escaped_quote || row.len() != self.column_count)
            && [EscapeStyle::Backslash, EscapeStyle::Spark].into_iter().any(|style| {
                let is_header_quoted = true;
                let mut parser = EscapedRowParser::new(style, self.delimiter, is_header_quoted);
                raw_row
                    .split_inclusive(|byte| matches!(byte, b'\n' | b'\r'))
                    .any(|line| parser.push_line(line))
                    && parser.take_row().is_some_and(|row| row.len() == self.column_count)
            })
    }

    /// Updates `has_literal_backslash` and `first_ambiguous_line_number` from the backslashes in `cell`. Returns whether they are certainly escapes.
    fn examine_cell(&mut self, line_number: usize, cell: &[u8]) -> bool {
        let unescaped_cell = self.unescape_cell(cell);
        if matches!(cell.first(), Some(b'{' | b'[')) {
            let is_json = |text: &[u8]| serde_json::from_slice::<IgnoredAny>(text).is_ok();
            match (is_json(cell), unescaped_cell.as_deref().is_some_and(is_json)) {
                (false, true) => return true,
                (true, false) => self.has_literal_backslash = true,
                (true, true) => _ = self.first_ambiguous_line_number.get_or_insert(line_number),
                (false, false) => {}
            }
            return false;
        }
        let has_double_backslash = cell.windows(2).any(|bytes| bytes == b"\\\\");
        let is_windows_path = match cell {
            [_, b':', b'\\', next_byte, ..] | [b'\\', b'\\', next_byte, ..] => *next_byte != b'\\',
            _ => false,
        };
        if unescaped_cell.is_none() || is_windows_path {
            self.has_literal_backslash = true;
        } else if has_double_backslash
            || self.delimiter == b'\t'
            || cell.windows(2).any(|bytes| bytes == b"\\\"")
        {
            self.first_ambiguous_line_number.get_or_insert(line_number);
        }
        false
    }

    /// Returns `None` if a backslash in `cell` does not start an escape that writers commonly produce.
    fn unescape_cell(&self, cell: &[u8]) -> Option<Vec<u8>> {
        let mut unescaped_cell = Vec::with_capacity(cell.len());
        let mut bytes = cell.iter().copied();
        while let Some(byte) = bytes.next() {
            if byte == b'\\' {
                // `\b`, `\f` and `\v` are rare as escapes, and common in Windows paths.
                let escaped_byte = bytes.next().filter(|escaped_byte| !b"bfv".contains(escaped_byte))?;
                unescaped_cell.push(decode_escape(escaped_byte, self.delimiter)?);
            } else {
                unescaped_cell.push(byte);
            }
        }
        Some(unescaped_cell)
    }
}
