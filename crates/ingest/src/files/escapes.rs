//! Splits the rows of a CSV file that escapes special characters with a backslash, which RFC 4180 does not allow.

use csv::ByteRecord;

use crate::mapping::EscapeStyle;

/// The position of the parser within a cell.
#[derive(Clone, Copy, PartialEq)]
enum CellState {
    Start,
    Unquoted,
    Quoted,
    /// After a quote that closes the cell, unless another quote follows.
    AfterQuote,
}

/// An incremental parser for one row at a time.
pub(super) struct EscapedRowParser {
    style: EscapeStyle,
    delimiter: u8,
    /// Whether a quote at the start of a cell opens a quoted cell.
    has_quoted_cells: bool,
    state: CellState,
    is_after_backslash: bool,
    /// Whether the current cell so far is `\N`, which is null.
    is_null: bool,
    cell: Vec<u8>,
    row: ByteRecord,
    is_malformed: bool,
}

impl EscapedRowParser {
    /// `is_header_quoted` specifies whether the header line starts with a quote. The tab-separated formats of MySQL
    /// and PostgreSQL have no quoting, so a quote in them is data.
    pub fn new(style: EscapeStyle, delimiter: u8, is_header_quoted: bool) -> Self {
        Self {
            style,
            delimiter,
            has_quoted_cells: style != EscapeStyle::Backslash || delimiter != b'\t' || is_header_quoted,
            state: CellState::Start,
            is_after_backslash: false,
            is_null: false,
            cell: Vec::new(),
            row: ByteRecord::new(),
            is_malformed: false,
        }
    }

    /// Parses `line`, which has a line break only at its end. Returns whether that line break ends the row.
    pub fn push_line(&mut self, line: &[u8]) -> bool {
        for &byte in line {
            if std::mem::take(&mut self.is_after_backslash) {
                self.push_escaped_byte(byte);
                continue;
            }
            match (self.state, byte) {
                (CellState::Quoted, b'\\') => self.is_after_backslash = true,
                (CellState::Quoted, b'"') => self.state = CellState::AfterQuote,
                (CellState::Quoted, _) => self.cell.push(byte),
                (_, b'\n' | b'\r') => {
                    self.end_cell();
                    return true;
                }
                _ if byte == self.delimiter => self.end_cell(),
                (CellState::Start, b'"') if self.has_quoted_cells => self.state = CellState::Quoted,
                (CellState::AfterQuote, b'"') => {
                    self.cell.push(byte);
                    self.state = CellState::Quoted;
                }
                (CellState::AfterQuote, _) => self.is_malformed |= byte != b' ',
                (CellState::Start | CellState::Unquoted, _) => {
                    self.state = CellState::Unquoted;
                    if byte == b'\\' && self.style == EscapeStyle::Backslash {
                        self.is_after_backslash = true;
                    } else {
                        self.cell.push(byte);
                    }
                }
            }
        }
        false
    }

    /// Returns the row that [`Self::push_line`] completed, or `None` if a cell continues after its closing quote.
    pub fn take_row(&mut self) -> Option<ByteRecord> {
        let row = std::mem::take(&mut self.row);
        (!std::mem::take(&mut self.is_malformed)).then_some(row)
    }

    fn push_escaped_byte(&mut self, byte: u8) {
        self.is_null = byte == b'N' && self.cell.is_empty() && self.state == CellState::Unquoted;
        let unescaped = match self.style {
            EscapeStyle::Backslash => decode_escape(byte, self.delimiter),
            EscapeStyle::Spark => matches!(byte, b'"' | b'\\').then_some(byte),
            // PHP keeps the backslash, and does not double a quote after it.
            EscapeStyle::Php | EscapeStyle::None => None,
        };
        match unescaped {
            Some(unescaped) => self.cell.push(unescaped),
            None => self.cell.extend([b'\\', byte]),
        }
    }

    fn end_cell(&mut self) {
        if std::mem::take(&mut self.is_null) && self.cell == b"\\N" {
            self.cell.clear();
        }
        self.row.push_field(&self.cell);
        self.cell.clear();
        self.state = CellState::Start;
    }
}

/// Returns the byte that a backslash followed by `byte` represents, or `None` if that is not an escape sequence.
pub(super) fn decode_escape(byte: u8, delimiter: u8) -> Option<u8> {
    match byte {
        b'\\' | b'"' | b'\'' | b'\n' | b'\r' => Some(byte),
        _ if byte == delimiter => Some(byte),
        b'0' => Some(0),
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        b'b' => Some(0x08),
        b'v' => Some(0x0B),
        b'f' => Some(0x0C),
        _ => None,
    }
}
