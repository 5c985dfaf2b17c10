//! Rewrites a database's segments with valid checksums, as a defective or malicious creator could.

use annal_store::rows::{AccountKey, EntryRow};
use annal_store::segment::pages::PAGE_BYTES;
use annal_store::segment::{SegmentBuilder, SegmentKey};
use annal_store::storage::insert_segments;
use annal_store::{Connection, ConnectionProfile, Sql};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::harness::*;

/// Entries, each with the key of the account whose part stores it.
pub type AccountRows = Vec<(AccountKey, EntryRow)>;

async fn open_connection(database: &Database) -> Connection {
    let store_database = annal_store::Database::from_postgres_url(&database.url).unwrap();
    store_database.connect(ConnectionProfile::Admin, "test").await.unwrap()
}

/// Returns the entries that `database` serves, sorted by ID.
pub async fn load_entry_rows(database: &Database) -> AccountRows {
    let mut connection = open_connection(database).await;
    let mut rows = Vec::new();
    for positioned_entry in scan_segments(&mut connection).await {
        let select_key = Sql::new("SELECT key FROM accounts WHERE name = $1");
        let key_rows = connection.fetch_all(select_key.bind(positioned_entry.entry.account.as_bytes())).await;
        rows.push((key_rows.unwrap()[0].decode().unwrap(), EntryRow::new(&positioned_entry)));
    }
    rows
}

/// Replaces all segments with one for each item of `rows_by_segment`, and returns the last one's key.
pub async fn replace_segments(database: &Database, rows_by_segment: Vec<AccountRows>) -> SegmentKey {
    let delete_segments = "DELETE FROM segments; DELETE FROM segment_parts; DELETE FROM segment_offsets; \
        DELETE FROM segment_pages; DELETE FROM unused_segments";
    let mut connection = open_connection(database).await;
    connection.execute_raw(delete_segments).await.unwrap();
    let segments: Vec<_> = rows_by_segment.into_iter().flat_map(SegmentBuilder::build_segments).collect();
    insert_segments(&mut connection, &segments).await.unwrap();
    segments.last().unwrap().key
}

/// Changes the last byte of the section at `section_index` of a single-page segment, and corrects the page's checksum.
pub async fn change_section(database: &Database, segment_key: SegmentKey, section_index: usize) {
    let mut connection = open_connection(database).await;
    let select_page = Sql::new("SELECT bytes FROM segment_pages WHERE segment = $1").bind(segment_key);
    let mut page: Vec<u8> = connection.fetch_all(select_page).await.unwrap()[0].decode().unwrap();
    assert!(page.len() < PAGE_BYTES, "segment {segment_key} has more than one page");
    let (payload, checksum) = page.split_last_chunk_mut().unwrap();
    // The header is a 4-byte magic number, and then the end offset of each section.
    let end_offset = u32::from_le_bytes(payload.as_chunks().0[section_index + 1]);
    payload[end_offset as usize - 1] ^= 1;
    *checksum = xxh3_64_with_seed(payload, segment_key.cast_unsigned()).to_le_bytes();
    let update_page = Sql::new("UPDATE segment_pages SET bytes = $2 WHERE segment = $1");
    connection.execute(update_page.bind(segment_key).bind(&page[..])).await.unwrap();
}
