//! Opens an input file, decompresses it and decodes it to UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];

/// Opens the file at `path`, or standard input if `path` is `-`.
pub fn open_input(path: &Path) -> Result<Box<dyn Read>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    ensure!(!path.is_dir(), "{} is a directory; specify the files in it", path.display());
    Ok(Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?))
}

/// Decompresses `input_stream` if it is gzip, and transcodes it to UTF-8. A byte order mark overrides `encoding`.
pub fn decode_input<'a>(
    input_stream: impl Read + 'a,
    encoding: Option<&'static Encoding>,
) -> io::Result<impl Read + 'a> {
    // Firehose may compress a file of CloudWatch Logs records, each of which is compressed already.
    let input_stream = decompress_gzip(decompress_gzip(input_stream)?)?;
    // Invalid UTF-8 is passed through and rejected later, because replacement characters would alter the entry.
    let encoding = encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input_stream))
}

/// Returns `input_stream` unchanged unless it is gzip.
fn decompress_gzip<'a>(mut input_stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    input_stream.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
    let is_gzip = magic == GZIP_MAGIC;
    let input_stream = Cursor::new(magic).chain(input_stream);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(input_stream)) } else { Box::new(input_stream) })
}
