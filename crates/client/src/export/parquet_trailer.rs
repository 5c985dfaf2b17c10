//! Detects whether a streamed Parquet export is complete, without a Parquet library.

use annal_shared::wire::PARQUET_ENTRY_COUNT_KEY;

/// The last bytes of every Parquet file.
const PARQUET_MAGIC: &[u8] = b"PAR1";
/// How many trailing bytes are retained. Only the writer's name and 3 bytes for each column follow the footer's
/// key-value metadata.
const MAX_TRAILER_BYTES: usize = 1024;

/// The last `MAX_TRAILER_BYTES` of the bytes received so far.
#[derive(Debug, Default)]
pub(super) struct ParquetTrailer(Vec<u8>);

impl ParquetTrailer {
    pub fn append_chunk(&mut self, chunk: &[u8]) {
        self.0.extend_from_slice(&chunk[chunk.len().saturating_sub(MAX_TRAILER_BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(MAX_TRAILER_BYTES));
    }

    /// Returns the value of `PARQUET_ENTRY_COUNT_KEY`, or `None` unless the bytes end with a complete footer.
    pub fn parse_entry_count(&self) -> Option<u64> {
        let footer_bytes = self.0.strip_suffix(PARQUET_MAGIC)?;
        let key_bytes = PARQUET_ENTRY_COUNT_KEY.as_bytes();
        let key_offset = footer_bytes.windows(key_bytes.len()).rposition(|window| window == key_bytes)?;
        // In Thrift's compact protocol, the value has a one-byte field header and, being short, a one-byte length.
        let [_field_header, value_length, remaining_bytes @ ..] =
            &footer_bytes[key_offset + key_bytes.len()..]
        else {
            return None;
        };
        str::from_utf8(remaining_bytes.get(..usize::from(*value_length))?).ok()?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_entry_count_returns_none_until_the_last_byte_for_any_chunk_size() {
        let file_bytes = [b"PAR1", &[0; 3000][..], b"annal.entry_count\x18\x03120\0\x20\0\0\0PAR1"].concat();
        for chunk_size in [1, 4, 1500, 5000] {
            let mut trailer = ParquetTrailer::default();
            for chunk in file_bytes.chunks(chunk_size) {
                assert_eq!(trailer.parse_entry_count(), None, "chunk_size is {chunk_size}");
                trailer.append_chunk(chunk);
            }
            assert_eq!(trailer.parse_entry_count(), Some(120), "chunk_size is {chunk_size}");
        }
    }
}
