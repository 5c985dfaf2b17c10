//! Reads the rows of a CSV file, each with the number of its first line.

use std::io::{self, BufRead, BufReader, Chain, Read};
use std::sync::Arc;

use annal_shared::limits::MAX_REQUEST_BYTES;
use anyhow::{Result, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder};

use super::chunk::RawEvent;
use super::escape_detection::{EscapeDetection, EscapeDetector};
use super::escapes::EscapedRowParser;
use super::header::CsvHeader;
use super::oversized::truncate_row;
use super::quotes;
use super::standard_row::StandardRowParser;
use crate::mapping::{EscapeStyle, MAX_EVENT_BYTES};

const READ_BUFFER_BYTES: usize = 256 * 1024;
/// The maximum size of a row, which equals the maximum size of a JSON document.
const MAX_ROW_BYTES: usize = MAX_REQUEST_BYTES;

/// Reads the data rows of a CSV file, skipping its title, blank rows and every occurrence of the header.
pub(super) struct RowReader<R> {
    csv_reader: Reader<LineReader<Chain<R, &'static [u8]>>>,
    /// Replaces the parser of `csv_reader` for a file that has backslash escapes.
    escaped_parser: Option<EscapedRowParser>,
    /// Parses each row again as standard CSV, for `standard_cells`. `Some` only if `escaped_parser` is `Some`.
    standard_parser: Option<StandardRowParser>,
    header: Arc<CsvHeader>,
    /// The buffer for the current row, reused to avoid allocations.
    row: ByteRecord,
}

impl<R: Read> RowReader<R> {
    /// `input_stream` must be positioned at the start of the file in which `header` was found.
    pub fn new(input_stream: R, header: CsvHeader, escape_style: Option<EscapeStyle>) -> io::Result<Self> {
        // With a final line break appended, only a row with an unclosed quote can reach the end of the input.
        let mut line_reader = LineReader::new(input_stream.chain(b"\n".as_slice()));
        io::copy(&mut line_reader.by_ref().take(header.offset as u64), &mut io::sink())?;
        let is_header_quoted = line_reader.input_stream.fill_buf()?.starts_with(b"\"");
        let escaped_parser = escape_style
            .filter(|style| *style != EscapeStyle::None)
            .map(|style| EscapedRowParser::new(style, header.delimiter, is_header_quoted));
        let standard_parser = escaped_parser.is_some().then(|| StandardRowParser::new(header.delimiter));
        let csv_reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(header.delimiter)
            .from_reader(line_reader);
        Ok(Self {
            csv_reader,
            escaped_parser,
            standard_parser,
            header: header.into(),
            row: ByteRecord::new(),
        })
    }

    /// Returns the next data row with its first line number, or `None` at the end of the input.
    pub fn read_row(&mut self) -> Result<Option<(usize, RawEvent)>> {
        loop {
            if !self.parse_row()? {
                return Ok(None);
            }
            let line_reader = self.csv_reader.get_ref();
            let line_number = line_reader.get_row_line_number();
            ensure!(
                !line_reader.has_returned_eof,
                "line {line_number}: a quote is never closed, or the row is over 16 MiB; the rest of the file was not read"
            );
            let row = if let Some(parser) = &mut self.escaped_parser {
                let row = parser.take_row();
                if row.as_ref().is_some_and(|row| self.should_skip_row(row)) {
                    continue;
                }
                row
            } else if self.should_skip_row(&self.row) {
                continue;
            } else {
                quotes::restore_literal_quotes(&self.row, &line_reader.raw_row, self.header.delimiter)
            };
            let raw_event = match row {
                Some(row) if row.as_slice().len() > MAX_EVENT_BYTES => {
                    let truncated_row = truncate_row(&row);
                    let is_truncated = truncated_row != row;
                    let raw_event = RawEvent::Row {
                        cells: truncated_row,
                        standard_cells: None,
                        header: self.header.clone(),
                    };
                    if is_truncated { RawEvent::Truncated(raw_event.into()) } else { raw_event }
                }
                Some(cells) => {
                    let standard_cells = self
                        .standard_parser
                        .as_mut()
                        .and_then(|parser| parser.parse_if_different(&line_reader.raw_row, &cells));
                    RawEvent::Row { cells, standard_cells, header: self.header.clone() }
                }
                None => RawEvent::Invalid(format!(
                    "a cell continues after its closing quote; put the entire cell in quotes, and double each \
                     quote in it; everything to the end of line {} was skipped",
                    line_reader.current_line_number - 1
                )),
            };
            return Ok(Some((line_number, raw_event)));
        }
    }

    /// Parses the input as standard CSV, up to its end or to a read error. Returns `None` if it detects no backslash
    /// escapes.
    pub fn detect_escapes(mut self) -> Option<EscapeDetection> {
        let mut detector = EscapeDetector::new(self.header.delimiter, self.header.count_columns());
        while self.parse_row().unwrap_or(false) {
            let line_reader = self.csv_reader.get_ref();
            if !self.should_skip_row(&self.row)
                && let Some(detection) =
                    detector.examine_row(line_reader.get_row_line_number(), &self.row, &line_reader.raw_row)
            {
                return Some(detection);
            }
        }
        detector.finish_detection()
    }

    fn should_skip_row(&self, row: &ByteRecord) -> bool {
        row.as_slice().trim_ascii().is_empty() || self.header.is_repeated_by(row)
    }

    /// Parses the next row into `row`, or into `escaped_parser` if there is one. Returns `false` at the end.
    fn parse_row(&mut self) -> Result<bool> {
        self.csv_reader.get_mut().start_row();
        let Some(parser) = &mut self.escaped_parser else {
            return Ok(self.csv_reader.read_byte_record(&mut self.row)?);
        };
        let line_reader = self.csv_reader.get_mut();
        let mut buffer = [0; 1024];
        loop {
            let byte_count = line_reader.read(&mut buffer)?;
            if byte_count == 0 {
                return Ok(line_reader.row_start_line_number.is_some());
            }
            if parser.push_line(&buffer[..byte_count]) {
                return Ok(true);
            }
        }
    }
}

/// Passes at most one line to the CSV reader per `read` call, in order to count lines and limit the size of a row.
///
/// The CSV reader's own line count is wrong after CRLF and blank lines, and one unclosed quote would make it load
/// the rest of the file into memory.
struct LineReader<R> {
    input_stream: BufReader<R>,
    /// The line number of the next byte, starting at 1.
    current_line_number: usize,
    is_after_carriage_return: bool,
    /// The number of the current row's first line. `None` while only line breaks have been read for the row.
    row_start_line_number: Option<usize>,
    /// The unparsed bytes of the current row.
    raw_row: Vec<u8>,
    /// Set at the end of the input, and when `raw_row` exceeds `MAX_ROW_BYTES`.
    has_returned_eof: bool,
}

impl<R: Read> LineReader<R> {
    fn new(input_stream: R) -> Self {
        Self {
            input_stream: BufReader::with_capacity(READ_BUFFER_BYTES, input_stream),
            current_line_number: 1,
            is_after_carriage_return: false,
            row_start_line_number: None,
            raw_row: Vec::new(),
            has_returned_eof: false,
        }
    }

    fn get_row_line_number(&self) -> usize {
        self.row_start_line_number.unwrap_or(self.current_line_number)
    }

    fn start_row(&mut self) {
        self.row_start_line_number = None;
        self.raw_row.clear();
    }
}

impl<R: Read> Read for LineReader<R> {
    fn read(&mut self, output_buffer: &mut [u8]) -> io::Result<usize> {
        let is_line_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let buffered_bytes = self.input_stream.fill_buf()?;
        if buffered_bytes.is_empty() || self.raw_row.len() > MAX_ROW_BYTES {
            self.has_returned_eof = true;
            return Ok(0);
        }
        let buffered_bytes = &buffered_bytes[..buffered_bytes.len().min(output_buffer.len())];
        let line_fragment = buffered_bytes.split_inclusive(is_line_break).next().unwrap_or_default();
        let byte_count = line_fragment.len();
        output_buffer[..byte_count].copy_from_slice(line_fragment);
        if self.row_start_line_number.is_some() || !line_fragment.iter().all(is_line_break) {
            self.row_start_line_number.get_or_insert(self.current_line_number);
            self.raw_row.extend_from_slice(line_fragment);
        }
        let completes_crlf = self.is_after_carriage_return && line_fragment == b"\n";
        if line_fragment.last().is_some_and(is_line_break) && !completes_crlf {
            self.current_line_number += 1;
        }
        self.is_after_carriage_return = line_fragment.ends_with(b"\r");
        self.input_stream.consume(byte_count);
        Ok(byte_count)
    }
}
