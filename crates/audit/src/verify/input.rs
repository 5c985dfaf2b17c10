//! Reads the lines of a file, regardless of gzip, a byte order mark and CRLF line ends.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// Far above an entry's limit, because the line of the manifest grows with the number of trees.
pub(super) const MAX_LINE_BYTES: usize = 16 * 1024 * 1024;
const READ_BUFFER_BYTES: usize = 256 * 1024;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct LineReader<'r> {
    reader: BufReader<Box<dyn Read + 'r>>,
    /// The number of the line that was read last, from 1.
    pub line_number: u64,
}

impl<'r> LineReader<'r> {
    pub fn new(mut input: impl Read + 'r) -> io::Result<Self> {
        let mut first_bytes = Vec::new();
        input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut first_bytes)?;
        let is_compressed = first_bytes == GZIP_MAGIC;
        let input = Cursor::new(first_bytes).chain(input);
        let input: Box<dyn Read> =
            if is_compressed { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Ok(Self { reader: BufReader::with_capacity(READ_BUFFER_BYTES, Box::new(decoder)), line_number: 0 })
    }

    /// Appends the next line to `line_buffer`, with its line end. Returns false at the end of the input.
    pub fn append_line(&mut self, line_buffer: &mut Vec<u8>) -> io::Result<bool> {
        let byte_count =
            self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', line_buffer)?;
        self.line_number += 1;
        if byte_count > MAX_LINE_BYTES {
            let message = format!("line {} is longer than {MAX_LINE_BYTES} bytes", self.line_number);
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
        Ok(byte_count > 0)
    }
}
