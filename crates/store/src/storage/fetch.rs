//! Reads ranges of segments' bytes. One call needs one statement for the pages that are not cached, and one
//! round of concurrent requests for those that are in the object store.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use foldhash::fast::RandomState;

use crate::objects::{ObjectError, ObjectName, PageRequest, fetch_pages};
use crate::segment::SegmentKey;
use crate::segment::pages::{PAGE_BYTES, PAYLOAD_BYTES, verify_page};
use crate::{Connection, DeferredColumns, ParsedColumn, Result, Row, Sql, StoreError, define_row};

/// A segment's key, and the index of one of its pages.
type PageKey = (SegmentKey, u32);
/// The payloads of verified pages.
type Payloads = HashMap<PageKey, Bytes, RandomState>;

/// A range of one segment's bytes, without the pages' checksums.
pub(crate) struct ByteRange {
    pub segment_key: SegmentKey,
    pub offsets: Range<u32>,
}

/// Whether a read adds its pages to the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CachePolicy {
    Insert,
    /// For pages that will not be read again.
    Skip,
}

impl ByteRange {
    fn get_page_indexes(&self) -> Range<u32> {
        if self.offsets.is_empty() {
            return 0..0;
        }
        self.offsets.start / PAYLOAD_BYTES as u32..self.offsets.end.div_ceil(PAYLOAD_BYTES as u32)
    }

    /// Returns the range's bytes, or `None` if `payloads` lacks some.
    fn extract_bytes(&self, payloads: &Payloads) -> Option<Bytes> {
        let page_indexes = self.get_page_indexes();
        let get_slice = |page_index: u32| {
            let page_start = page_index as usize * PAYLOAD_BYTES;
            let start_offset = (self.offsets.start as usize).saturating_sub(page_start);
            let end_offset = (self.offsets.end as usize - page_start).min(PAYLOAD_BYTES);
            let payload = payloads.get(&(self.segment_key, page_index))?;
            (end_offset <= payload.len()).then(|| payload.slice(start_offset..end_offset))
        };
        if page_indexes.len() == 1 {
            return get_slice(page_indexes.start);
        }
        let mut range_bytes = Vec::with_capacity(self.offsets.len());
        for page_index in page_indexes {
            range_bytes.extend_from_slice(&get_slice(page_index)?);
        }
        Some(range_bytes.into())
    }
}

/// Returns the bytes of each of `ranges`.
pub(crate) async fn read_ranges(
    connection: &mut Connection,
    ranges: &[ByteRange],
    cache_policy: CachePolicy,
) -> Result<Vec<Bytes>> {
    let mut page_keys: Vec<PageKey> = Vec::with_capacity(ranges.len());
    for range in ranges {
        page_keys.extend(range.get_page_indexes().map(|page_index| (range.segment_key, page_index)));
    }
    page_keys.sort_unstable();
    page_keys.dedup();
    let mut payloads = Payloads::with_capacity_and_hasher(page_keys.len(), RandomState::default());
    let mut uncached_keys = Vec::new();
    for page_key @ (segment_key, page_index) in page_keys {
        match connection.segment_cache.get_page(segment_key, page_index) {
            Some(payload) => drop(payloads.insert(page_key, payload)),
            None => uncached_keys.push(page_key),
        }
    }
    if !uncached_keys.is_empty() {
        fetch_database_pages(connection, &uncached_keys, &mut payloads).await?;
        let absent_keys: Vec<_> =
            uncached_keys.iter().copied().filter(|key| !payloads.contains_key(key)).collect();
        if !absent_keys.is_empty() {
            // Unboxed, the state of the requests would enlarge the future of every read.
            Box::pin(fetch_object_pages(connection, &absent_keys, &mut payloads)).await?;
        }
        if cache_policy == CachePolicy::Insert {
            for page_key @ (segment_key, page_index) in uncached_keys {
                connection.segment_cache.insert_page(segment_key, page_index, payloads[&page_key].clone());
            }
        }
    }
    let extract_range = |range: &ByteRange| {
        range.extract_bytes(&payloads).ok_or_else(|| StoreError::from_segment(range.segment_key))
    };
    ranges.iter().map(extract_range).collect()
}

define_row! {
    /// A row of `segment_pages`.
    struct PageRow<'r> {
        segment_key: SegmentKey,
        page_index: i32,
        page: &'r [u8],
    }
}

/// Adds those pages of the sorted `page_keys` that the database has to `payloads`.
async fn fetch_database_pages(
    connection: &mut Connection,
    page_keys: &[PageKey],
    payloads: &mut Payloads,
) -> Result<()> {
    let page_runs =
        page_keys.chunk_by(|(segment_key, page_index), next_key| *next_key == (*segment_key, page_index + 1));
    let input_rows = page_runs.map(|page_run| {
        let (segment_key, first_index) = page_run[0];
        [segment_key.into(), (first_index as i32).into(), (first_index as i32 + page_run.len() as i32).into()]
    });
    let statement = connection.build_lookup(
        "segment_pages",
        "segment, page_index, bytes",
        "segment = segment_key AND page_index >= first_index AND page_index < end_index",
    );
    let handle_row = |row: Row| {
        let PageRow { segment_key, page_index, page } = row.decode()?;
        let payload = require_valid_page((segment_key, page_index as u32), page)?;
        payloads.insert((segment_key, page_index as u32), Bytes::copy_from_slice(payload));
        Ok(())
    };
    let input_columns = ["segment_key", "first_index", "end_index"];
    connection.stream_with_rows(input_columns, input_rows.collect(), &statement, handle_row).await
}

fn require_valid_page((segment_key, page_index): PageKey, page: &[u8]) -> Result<&[u8]> {
    verify_page(segment_key, page_index, page)
        .ok_or_else(|| StoreError::Corrupt(format!("page {page_index} of segment {segment_key}")))
}

/// Returns the first `page_count` pages of `segment_key`, verified and with their checksums, from the database.
pub(super) async fn read_database_pages(
    connection: &mut Connection,
    segment_key: SegmentKey,
    page_count: u32,
) -> Result<Vec<u8>> {
    let mut pages = Vec::with_capacity(page_count as usize * PAGE_BYTES);
    let mut next_index = 0;
    let select_pages = Sql::new(
        "SELECT segment, page_index, bytes FROM segment_pages WHERE segment = $1 ORDER BY page_index",
    );
    let handle_row = |row: Row| {
        let PageRow { page, .. } = row.decode()?;
        require_valid_page((segment_key, next_index), page)?;
        pages.extend_from_slice(page);
        next_index += 1;
        Ok(())
    };
    connection.for_each_row(select_pages.bind(segment_key), handle_row).await?;
    if next_index < page_count {
        locate_objects(connection, &[(segment_key, next_index)]).await?;
        return Err(StoreError::SegmentReplaced { segment_key });
    }
    Ok(pages)
}

/// Adds the sorted `page_keys`, which the database does not have, to `payloads`.
async fn fetch_object_pages(
    connection: &mut Connection,
    page_keys: &[PageKey],
    payloads: &mut Payloads,
) -> Result<()> {
    let requests = locate_objects(connection, page_keys).await?;
    let insert_payload =
        |segment_key, page_index, payload| drop(payloads.insert((segment_key, page_index), payload));
    let object_store = connection.get_object_store()?;
    let result = fetch_pages(&object_store, &requests, insert_payload).await;
    if let Err(ObjectError::Missing { .. }) = result {
        // If a rewrite has superseded the object meanwhile, the caller must get `SegmentReplaced` and retry.
        locate_objects(connection, page_keys).await?;
    }
    Ok(result?)
}

define_row! {
    /// A segment's key, and its object if it is in the object store.
    struct SegmentObjectRow<'r> {
        segment_key: SegmentKey,
        is_in_object_store: bool,
        storage_id: &'r str,
        object_name: DeferredColumns<'r, ParsedColumn<ObjectName>>,
    }
}

/// Returns the requests for the sorted `page_keys`, which the database does not have. Fails if the segment of one is
/// not in the object store.
async fn locate_objects(connection: &mut Connection, page_keys: &[PageKey]) -> Result<Vec<PageRequest>> {
    let keys_by_segment: Vec<_> = page_keys.chunk_by(|(key, _), (next_key, _)| key == next_key).collect();
    let statement = connection.build_lookup(
        "segments",
        "key, is_in_object_store, (SELECT max(storage_id) FROM object_storage) AS storage_id, object_name",
        "key = segment_key",
    );
    let mut object_paths = HashMap::new();
    let handle_row = |row: Row| {
        let SegmentObjectRow { segment_key, is_in_object_store, storage_id, object_name } = row.decode()?;
        let object_path =
            if is_in_object_store { Some(object_name.decode()?.0.format_path(storage_id)) } else { None };
        object_paths.insert(segment_key, object_path);
        Ok(())
    };
    let input_rows = keys_by_segment.iter().map(|keys| [keys[0].0.into()]).collect();
    connection.stream_with_rows(["segment_key"], input_rows, &statement, handle_row).await?;
    let build_request = |keys: &[PageKey]| {
        let (segment_key, first_index) = keys[0];
        let object_path =
            object_paths.remove(&segment_key).ok_or(StoreError::SegmentReplaced { segment_key })?;
        let object_path = object_path.ok_or_else(|| {
            StoreError::Corrupt(format!("segment {segment_key}, which lacks page {first_index},"))
        })?;
        let page_indexes = keys.iter().map(|(_, page_index)| *page_index).collect();
        Ok(PageRequest { segment_key, object_path, page_indexes })
    };
    keys_by_segment.into_iter().map(build_request).collect()
}
