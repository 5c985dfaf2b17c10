//! Splits a segment into pages, which are the unit of storage, transfer and caching. A page is its payload followed
//! by a checksum that also covers the segment's key and the page's index, so a misplaced page is detected too.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::SegmentKey;

/// The size of every page but the last. Two rows of this size fill one 8 KiB page of PostgreSQL.
pub const PAGE_BYTES: usize = 4040;
const CHECKSUM_BYTES: usize = 8;
/// The number of a segment's bytes in a full page.
pub(crate) const PAYLOAD_BYTES: usize = PAGE_BYTES - CHECKSUM_BYTES;

fn compute_checksum(segment_key: SegmentKey, page_index: u32, payload: &[u8]) -> [u8; CHECKSUM_BYTES] {
    xxh3_64_with_seed(payload, segment_key.cast_unsigned() ^ u64::from(page_index)).to_le_bytes()
}

/// Returns the concatenated pages of `segment_bytes`.
pub(super) fn encode_pages(segment_key: SegmentKey, segment_bytes: &[u8]) -> Vec<u8> {
    let mut pages = Vec::with_capacity(segment_bytes.len().div_ceil(PAYLOAD_BYTES) * PAGE_BYTES);
    for (payload, page_index) in segment_bytes.chunks(PAYLOAD_BYTES).zip(0..) {
        pages.extend_from_slice(payload);
        pages.extend(compute_checksum(segment_key, page_index, payload));
    }
    pages
}

/// Returns the payload of `page`, or `None` if its checksum is wrong.
pub fn verify_page(segment_key: SegmentKey, page_index: u32, page: &[u8]) -> Option<&[u8]> {
    let (payload, checksum) = page.split_last_chunk()?;
    (*checksum == compute_checksum(segment_key, page_index, payload)).then_some(payload)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verify_page_rejects_a_changed_truncated_or_misplaced_page() {
        let mut pages = encode_pages(64, &[7; PAYLOAD_BYTES + 3]);
        let last_page = &mut pages[PAGE_BYTES..];
        assert_eq!(verify_page(64, 1, last_page), Some(&[7; 3][..]));
        assert_eq!(verify_page(64, 0, last_page), None);
        assert_eq!(verify_page(128, 1, last_page), None);
        assert_eq!(verify_page(64, 1, &last_page[1..]), None);
        last_page[0] ^= 1;
        assert_eq!(verify_page(64, 1, last_page), None);
    }
}
