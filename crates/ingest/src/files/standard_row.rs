//! Parses a row by the rules of RFC 4180, although its file has backslash escapes.
//!
//! Version 0.1.0 read every CSV file that way, so the IDs that it stored are derived from those cells.

use std::io::{Cursor, SeekFrom};

use csv::{ByteRecord, Position, Reader, ReaderBuilder};

use super::quotes::restore_literal_quotes;

/// Parses one raw row at a time without decoding its backslash escapes.
pub(super) struct StandardRowParser {
    /// Reused for each row, because building a reader costs more than parsing a row.
    csv_reader: Reader<Cursor<Vec<u8>>>,
    delimiter: u8,
}

impl StandardRowParser {
    pub fn new(delimiter: u8) -> Self {
        let csv_reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(Cursor::default());
        Self { csv_reader, delimiter }
    }

    /// Returns the first RFC 4180 row of `raw_row`, unless it is malformed or equal to `unescaped_row`.
    pub fn parse_if_different(&mut self, raw_row: &[u8], unescaped_row: &ByteRecord) -> Option<ByteRecord> {
        if !raw_row.contains(&b'\\') && !raw_row.contains(&b'"') {
            return None;
        }
        raw_row.clone_into(self.csv_reader.get_mut().get_mut());
        self.csv_reader.seek_raw(SeekFrom::Start(0), Position::new()).ok()?;
        let mut row = ByteRecord::new();
        self.csv_reader.read_byte_record(&mut row).ok()?;
        restore_literal_quotes(&row, raw_row, self.delimiter).filter(|row| row != unescaped_row)
    }
}
