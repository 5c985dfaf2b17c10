//! Decompresses the blocks of entries, with their segment's compression dictionary.

use std::cell::RefCell;

use zstd::zstd_safe::{DCtx, WriteBuf, find_frame_compressed_size};

use super::blocks::{BlockInfo, BlockReader, MAX_DICTIONARY_BYTES};
use super::layout::{Layout, Section, SectionId};

/// The content of a segment's compression dictionary, which may be empty.
pub(crate) struct CompressionDictionary(Box<[u8]>);

impl CompressionDictionary {
    /// Decompresses one block.
    pub fn decompress_block(&self, block_info: &BlockInfo, compressed_block: &[u8]) -> Option<OwnedBlock> {
        let mut row_bytes = Vec::with_capacity(block_info.uncompressed_bytes as usize);
        let (_, blinding_input) = decompress_frame(compressed_block, &self.0, &mut row_bytes)?;
        Some(OwnedBlock { row_bytes, blinding_bytes: blinding_input.into() })
    }

    /// Creates a decoder for many blocks. It copies the dictionary.
    pub fn create_decoder(&self) -> BlockDecoder {
        BlockDecoder { buffer: self.0.to_vec(), dictionary_bytes: self.0.len() }
    }
}

impl Section for CompressionDictionary {
    const ID: SectionId = SectionId::CompressionDictionary;

    fn decode(section_bytes: &[u8], _: &Layout) -> Option<Self> {
        Some(Self(zstd::bulk::decompress(section_bytes, MAX_DICTIONARY_BYTES * 64).ok()?.into()))
    }

    fn estimate_memory_bytes(&self) -> usize {
        self.0.len()
    }
}

/// Decompresses each block directly after the dictionary, where zstd copies matches from it on its fast path.
pub(crate) struct BlockDecoder {
    /// The dictionary, and then the latest block.
    buffer: Vec<u8>,
    dictionary_bytes: usize,
}

impl BlockDecoder {
    /// Decompresses `compressed_block`, and returns a reader of its entries.
    pub fn decompress_block<'a>(
        &'a mut self,
        block_info: &BlockInfo,
        compressed_block: &'a [u8],
    ) -> Option<BlockReader<'a>> {
        let required_bytes = self.dictionary_bytes + block_info.uncompressed_bytes as usize;
        self.buffer.resize(required_bytes.max(self.buffer.len()), 0);
        let (dictionary, block) = self.buffer.split_at_mut(self.dictionary_bytes);
        let (block_bytes, blinding_input) = decompress_frame(compressed_block, dictionary, block)?;
        Some(BlockReader { row_input: &block[..block_bytes], blinding_input })
    }
}

/// A decompressed block, as the cache stores it.
pub(crate) struct OwnedBlock {
    row_bytes: Vec<u8>,
    blinding_bytes: Box<[u8]>,
}

impl OwnedBlock {
    pub fn create_reader(&self) -> BlockReader<'_> {
        BlockReader { row_input: &self.row_bytes, blinding_input: &self.blinding_bytes }
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        self.row_bytes.capacity() + self.blinding_bytes.len()
    }
}

/// Decompresses the frame at the start of `compressed_block` into `output`. Returns the decompressed size, and the
/// bytes after the frame.
fn decompress_frame<'a>(
    compressed_block: &'a [u8],
    dictionary: &[u8],
    output: &mut (impl WriteBuf + ?Sized),
) -> Option<(usize, &'a [u8])> {
    thread_local! {
        static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    }
    let frame_bytes = find_frame_compressed_size(compressed_block).ok()?;
    let (frame, later_bytes) = compressed_block.split_at_checked(frame_bytes)?;
    let result = CONTEXT.with_borrow_mut(|context| context.decompress_using_dict(output, frame, dictionary));
    Some((result.ok()?, later_bytes))
}
