//! Reads a segment in the database for its move to the object store.

use super::fetch::read_database_pages;
use crate::segment::SegmentKey;
use crate::segment::layout::Layout;
use crate::{Connection, Result, StoreError};

/// The content of a segment's object.
pub struct SegmentObject {
    pub pages: Vec<u8>,
    /// The number of leading pages that stay in the database.
    pub resident_page_count: u32,
}

/// Reads and verifies all `page_count` pages of a segment that is in the database.
pub async fn load_segment_object(
    connection: &mut Connection,
    segment_key: SegmentKey,
    page_count: u32,
) -> Result<SegmentObject> {
    let pages = read_database_pages(connection, segment_key, page_count).await?;
    let layout = Layout::decode(&pages).ok_or_else(|| StoreError::from_segment(segment_key))?;
    Ok(SegmentObject { resident_page_count: layout.count_resident_pages(), pages })
}
