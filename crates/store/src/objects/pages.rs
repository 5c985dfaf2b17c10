//! Fetches pages of objects with concurrent range requests, and verifies them.

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};

use super::client::count_error;
use super::{ObjectError, ObjectStore};
use crate::segment::SegmentKey;
use crate::segment::pages::{PAGE_BYTES, verify_page};

/// Two pages share a request if their indexes differ by at most this, because a request costs more than the transfer
/// of the pages between them.
const MAX_PAGE_DISTANCE: u32 = 32;
/// The maximum number of pages in one request.
const MAX_REQUEST_PAGE_COUNT: u32 = 256;
/// The maximum number of concurrent requests of one read.
const MAX_CONCURRENT_REQUESTS: usize = 64;

/// Some pages of one segment's object.
pub(crate) struct PageRequest {
    pub segment_key: SegmentKey,
    pub object_path: String,
    /// Sorted and distinct.
    pub page_indexes: Vec<u32>,
}

/// Calls `visit(segment_key, page_index, payload)` for each page of `requests`, in any order.
pub(crate) async fn fetch_pages(
    object_store: &ObjectStore,
    requests: &[PageRequest],
    mut visit: impl FnMut(SegmentKey, u32, Bytes),
) -> Result<(), ObjectError> {
    let mut range_futures = Vec::new();
    for request in requests {
        for page_indexes in coalesce_pages(&request.page_indexes) {
            range_futures.push(fetch_range(object_store, request, page_indexes));
        }
    }
    let read_future = async {
        let mut results = stream::iter(range_futures).buffer_unordered(MAX_CONCURRENT_REQUESTS);
        while let Some(result) = results.next().await {
            for (segment_key, page_index, payload) in result? {
                visit(segment_key, page_index, payload);
            }
        }
        Ok(())
    };
    object_store.run_read(read_future).await
}

/// Splits the sorted `page_indexes` into the groups that each share a request.
fn coalesce_pages(page_indexes: &[u32]) -> Vec<&[u32]> {
    let mut groups = Vec::new();
    for mut nearby_indexes in
        page_indexes.chunk_by(|index, next_index| next_index - index <= MAX_PAGE_DISTANCE)
    {
        while let Some(first_index) = nearby_indexes.first() {
            let page_count =
                nearby_indexes.partition_point(|index| index - first_index < MAX_REQUEST_PAGE_COUNT);
            groups.extend(nearby_indexes.split_off(..page_count));
        }
    }
    groups
}

/// Returns the segment key, index and payload of each of `page_indexes`, from one range request.
async fn fetch_range(
    object_store: &ObjectStore,
    PageRequest { segment_key, object_path, .. }: &PageRequest,
    page_indexes: &[u32],
) -> Result<Vec<(SegmentKey, u32, Bytes)>, ObjectError> {
    let first_index = page_indexes[0];
    let end_index = page_indexes[page_indexes.len() - 1] + 1;
    let byte_range = u64::from(first_index) * PAGE_BYTES as u64..u64::from(end_index) * PAGE_BYTES as u64;
    let range_bytes = object_store.get_range(object_path, byte_range).await?;
    let extract_page = |&page_index: &u32| {
        let page = range_bytes.chunks(PAGE_BYTES).nth((page_index - first_index) as usize)?;
        // A slice would retain the whole response in the cache.
        let payload = Bytes::copy_from_slice(verify_page(*segment_key, page_index, page)?);
        Some((*segment_key, page_index, payload))
    };
    let pages: Option<_> = page_indexes.iter().map(extract_page).collect();
    pages.ok_or_else(|| count_error(ObjectError::Damaged { path: object_path.clone() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coalesce_pages_splits_at_a_large_gap_and_at_the_request_limit() {
        assert_eq!(coalesce_pages(&[1, 2, 34, 67]), [&[1, 2, 34][..], &[67]]);
        let page_indexes = Vec::from_iter(5..MAX_REQUEST_PAGE_COUNT + 7);
        let group_lengths: Vec<_> = coalesce_pages(&page_indexes).into_iter().map(<[_]>::len).collect();
        assert_eq!(group_lengths, [MAX_REQUEST_PAGE_COUNT as usize, 2]);
    }
}
