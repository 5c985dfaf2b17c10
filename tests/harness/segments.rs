//! Inspects a database's segments without the read path. A byte search of compressed pages finds nothing, so a test
//! that erased text is gone must use [`read_segment_text`].

use std::collections::BTreeMap;

use annal_shared::PositionedEntry;
use annal_store::segment::decompress_segment;
use annal_store::storage::{SegmentScanner, list_parts_of_segments};
use annal_store::{Connection, ConnectionProfile, Database};

/// Selects the number of entries in the segments. It includes the displaced entries and those below a floor, until
/// compaction removes them.
pub const COUNT_ENTRIES_SQL: &str = "SELECT coalesce(sum(entry_count), 0) FROM segment_parts";
const SCAN_BUFFER_BYTES: usize = 1024 * 1024;

/// Returns the entries, compression dictionaries and terms of every segment that has pages in `database`, including
/// those in `unused_segments`. For a segment in the object store, it returns the pages that remain in `database`.
/// The term of a rare word is `w` and only its first 3 or more bytes.
pub async fn read_segment_text(database: &Database) -> String {
    let mut connection = database.connect(ConnectionProfile::Admin, "test").await.unwrap();
    let select_pages = "SELECT segment, \
            EXISTS (SELECT 1 FROM segment_parts p WHERE p.segment = segment_pages.segment AND is_in_object_store), bytes \
        FROM segment_pages ORDER BY segment, page_index";
    let mut pages_by_segment = BTreeMap::<(i64, bool), Vec<u8>>::new();
    for row in connection.fetch_all(select_pages).await.unwrap() {
        let pages = pages_by_segment.entry((row.get(0).unwrap(), row.get(1).unwrap())).or_default();
        pages.extend_from_slice(row.get(2).unwrap());
    }
    let mut content = Vec::new();
    for ((segment_key, is_in_object_store), pages) in pages_by_segment {
        let segment_content =
            if is_in_object_store { Some(pages) } else { decompress_segment(segment_key, &pages) };
        content.extend(segment_content.unwrap_or_else(|| panic!("segment {segment_key} is malformed")));
    }
    String::from_utf8_lossy(&content).into_owned()
}

/// Returns the entries of all accounts after patches and floors, sorted by ID. No merge may run meanwhile.
pub async fn scan_segments(connection: &mut Connection) -> Vec<PositionedEntry> {
    let mut entries = Vec::new();
    for key_row in connection.fetch_all("SELECT key FROM segments").await.unwrap() {
        let parts = list_parts_of_segments(connection, &[key_row.get(0).unwrap()]).await.unwrap();
        let mut scanner = SegmentScanner::new(parts, SCAN_BUFFER_BYTES);
        while let Some((part, stored_row)) = scanner.read_next_row(connection).await.unwrap() {
            if let Some(row) = part.patches.apply_to_row(stored_row)
                && row.id.time() >= part.floor
            {
                entries.push(connection.unpack_entry(&row).await.unwrap());
            }
        }
    }
    entries.sort_by_key(|positioned_entry| positioned_entry.entry.id);
    entries
}
