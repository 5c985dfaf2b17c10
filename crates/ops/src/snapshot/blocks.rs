//! A snapshot's framing: a header and then blocks, each in its own zstd frame.
//!
//! Each block ends with a hash that is chained to all previous blocks. A reader therefore never uses a block
//! that is corrupt, out of order or from another snapshot, and can still read from a pipe.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};

use anyhow::{Context, Result, anyhow, ensure};
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zstd::bulk::Compressor;
use zstd::stream::read::Decoder;

use super::format::VERSION;

/// The capacity of the channel between the database task and the file thread.
pub(super) const MAX_QUEUED_BLOCKS: usize = 2;
/// A block ends after the item with which it reaches this size.
pub(super) const TARGET_BLOCK_BYTES: usize = 2 * 1024 * 1024;
/// The maximum uncompressed size of a block. Only a block with a reject, which can be as large as Kafka's record size
/// limit, can approach it.
const MAX_BLOCK_BYTES: usize = 128 * 1024 * 1024;
const HEADER_PREFIX: &str = "Annal snapshot, format ";
const MAX_HEADER_BYTES: usize = 64;
const COMPRESSION_LEVEL: i32 = 1;
const READ_BUFFER_BYTES: usize = 256 * 1024;
pub(super) const WRITE_ERROR: &str = "cannot write the snapshot";
const READ_ERROR: &str = "cannot read the snapshot";

/// Writes the header, then hashes and compresses each block.
pub(super) struct BlockWriter<W> {
    snapshot_output: W,
    compressor: Compressor<'static>,
    /// The chained hash of all blocks written so far.
    chained_hash: u64,
}

impl<W: Write> BlockWriter<W> {
    pub fn new(snapshot_output: W) -> Result<Self> {
        let mut writer =
            Self { snapshot_output, compressor: Compressor::new(COMPRESSION_LEVEL)?, chained_hash: 0 };
        // Frame checksums serve `zstd --test`, and protect the header, which has no chained hash.
        writer.compressor.include_checksum(true)?;
        writer.write_frame(format!("{HEADER_PREFIX}{VERSION}\n").as_bytes())?;
        Ok(writer)
    }

    pub fn write_block(&mut self, mut block: Vec<u8>) -> Result<()> {
        self.chained_hash = xxh3_64_with_seed(&block, self.chained_hash);
        block.extend(self.chained_hash.to_le_bytes());
        ensure!(
            block.len() <= MAX_BLOCK_BYTES,
            "the stack stores a reject of about {} bytes, and a snapshot block is limited to 128 MiB; \
             erase it with `annal rejected purge`",
            block.len()
        );
        self.write_frame(&block)
    }

    fn write_frame(&mut self, bytes: &[u8]) -> Result<()> {
        let frame = self.compressor.compress(bytes)?;
        self.snapshot_output
            .write_all(&frame)
            .and_then(|()| self.snapshot_output.flush())
            .context(WRITE_ERROR)
    }
}

/// Whether `snapshot_input` starts with a snapshot header of any format version.
pub fn is_snapshot(snapshot_input: impl Read) -> bool {
    read_version(&mut BufReader::new(snapshot_input)).is_ok()
}

fn read_version(snapshot_input: &mut impl BufRead) -> Result<u32> {
    let header = match read_frame(snapshot_input, MAX_HEADER_BYTES) {
        Err(error) if error.raw_os_error().is_some() => return Err(error).context(READ_ERROR),
        header => header.unwrap_or_default(),
    };
    let parse_version =
        || str::from_utf8(&header).ok()?.strip_prefix(HEADER_PREFIX)?.strip_suffix('\n')?.parse().ok();
    parse_version()
        .context("this is not a snapshot, or its start is truncated or corrupt; `annal snapshot` creates one")
}

/// Decompresses one frame. A frame longer than `max_bytes` is truncated to `max_bytes + 1` bytes.
fn read_frame(snapshot_input: &mut impl BufRead, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max_bytes.min(2 * TARGET_BLOCK_BYTES));
    Decoder::with_buffer(snapshot_input)?
        .single_frame()
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Checks the header, then decompresses and verifies each block.
pub(super) struct BlockReader<R> {
    snapshot_input: BufReader<R>,
    chained_hash: u64,
    block_count: u64,
}

impl<R: Read> BlockReader<R> {
    pub fn new(snapshot_input: R) -> Result<Self> {
        let mut snapshot_input = BufReader::with_capacity(READ_BUFFER_BYTES, snapshot_input);
        let version = read_version(&mut snapshot_input)?;
        ensure!(
            (1..=VERSION).contains(&version),
            "the snapshot is in format {version}, and this build supports only 1 to {VERSION}; upgrade Annal"
        );
        Ok(Self { snapshot_input, chained_hash: 0, block_count: 0 })
    }

    /// Returns the next block's items, without the hash.
    pub fn read_block(&mut self) -> Result<Vec<u8>> {
        self.block_count += 1;
        let mut block =
            read_frame(&mut self.snapshot_input, MAX_BLOCK_BYTES).map_err(|error| match error.kind() {
                _ if error.raw_os_error().is_some() => anyhow!(error).context(READ_ERROR),
                ErrorKind::UnexpectedEof => self.build_error("is truncated"),
                _ => anyhow!(error).context(self.build_error("is corrupt")),
            })?;
        let (item_bytes, stored_hash) =
            block.split_last_chunk().ok_or_else(|| self.build_error("is truncated"))?;
        self.chained_hash = xxh3_64_with_seed(item_bytes, self.chained_hash);
        ensure!(self.chained_hash.to_le_bytes() == *stored_hash, self.build_error("is corrupt"));
        block.truncate(item_bytes.len());
        Ok(block)
    }

    /// Fails if any input follows the last block.
    pub fn ensure_end_of_input(&mut self) -> Result<()> {
        let is_at_end = self.snapshot_input.fill_buf().context(READ_ERROR)?.is_empty();
        ensure!(is_at_end, self.build_error("is corrupt: it has data after its end marker"));
        Ok(())
    }

    /// Builds an error that names the current block. `problem` completes the sentence "the snapshot …".
    pub fn build_error(&self, problem: &str) -> anyhow::Error {
        anyhow!("the snapshot {problem}, at block {}; copy it again, or create another", self.block_count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a snapshot file with two blocks, and the offsets at which the blocks start.
    fn write_two_blocks() -> (Vec<u8>, [usize; 2]) {
        let mut writer = BlockWriter::new(Vec::new()).unwrap();
        let block_offsets = [b"one", b"two"].map(|block| {
            let block_offset = writer.snapshot_output.len();
            writer.write_block(block.to_vec()).unwrap();
            block_offset
        });
        (writer.snapshot_output, block_offsets)
    }

    #[test]
    fn read_block_returns_the_written_blocks() {
        let (file, _) = write_two_blocks();
        let mut reader = BlockReader::new(file.as_slice()).unwrap();
        assert_eq!(reader.read_block().unwrap(), b"one");
        assert_eq!(reader.read_block().unwrap(), b"two");
        reader.ensure_end_of_input().unwrap();
    }

    #[test]
    fn read_block_fails_if_a_block_was_removed() {
        let (mut file, [first_block_offset, second_block_offset]) = write_two_blocks();
        file.drain(first_block_offset..second_block_offset);
        let error = BlockReader::new(file.as_slice()).unwrap().read_block().unwrap_err();
        let expected_substring = "is corrupt, at block 1";
        assert!(
            error.to_string().contains(expected_substring),
            "expected {expected_substring:?} in: {error}"
        );
    }

    #[test]
    fn is_snapshot_requires_the_header() {
        let (file, _) = write_two_blocks();
        assert!(is_snapshot(file.as_slice()));
        assert!(!is_snapshot(b"plain text".as_slice()));
    }
}
