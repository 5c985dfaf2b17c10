//! Inserts new segments: their pages, and the catalogue's rows that make them part of the stack's content.

use std::collections::BTreeMap;

use annal_shared::Time;
use bytes::Bytes;

use crate::segment::layout::Layout;
use crate::segment::pages::{PAGE_BYTES, verify_page};
use crate::segment::{NewPart, NewSegment, SegmentKey};
use crate::{Connection, Result, SqlValue};

/// The total cost from which segments have the levels 1, 2, 3 and 4.
const LEVEL_THRESHOLD_BYTES: [usize; 4] = [64 << 10, 1 << 20, 16 << 20, 256 << 20];

/// Returns the level of segments that were built together, and whose costs sum to `total_cost_bytes`.
pub fn select_level(total_cost_bytes: usize) -> i32 {
    LEVEL_THRESHOLD_BYTES.partition_point(|threshold| *threshold <= total_cost_bytes) as i32
}

/// Stores `segments` in the open transaction.
pub async fn insert_segments(connection: &mut Connection, segments: &[NewSegment]) -> Result<()> {
    for segment in segments {
        insert_pages(connection, segment).await?;
    }
    let level = select_level(segments.iter().map(|segment| segment.cost_bytes).sum());
    insert_catalogue_rows(connection, segments, level).await
}

/// Inserts the pages of `segment`, and caches the resident ones, with which the next batches look up their IDs.
pub async fn insert_pages(connection: &mut Connection, segment: &NewSegment) -> Result<()> {
    let pages: Vec<_> = segment.pages.chunks(PAGE_BYTES).zip(0_u32..).collect();
    let resident_page_count =
        Layout::decode(&segment.pages).map_or(0, |layout| layout.count_resident_pages());
    for &(page, page_index) in &pages[..resident_page_count as usize] {
        if let Some(payload) = verify_page(segment.key, page_index, page) {
            connection.segment_cache.insert_page(segment.key, page_index, Bytes::copy_from_slice(payload));
        }
    }
    let insertion = connection.insert_rows(
        "segment_pages",
        ["segment", "page_index", "bytes"],
        &pages,
        |&(page, index)| [segment.key.into(), (index as i32).into(), page.into()],
    );
    insertion.await
}

/// Adds `segments`, whose pages are stored, to the catalogue. It does not read their `pages`.
pub async fn insert_catalogue_rows(
    connection: &mut Connection,
    segments: &[NewSegment],
    level: i32,
) -> Result<()> {
    let segment_columns = [
        "key",
        "cost_bytes",
        "oldest_at",
        "last_received_at",
        "min_id",
        "max_id",
        "first_account",
        "last_account",
        "page_count",
        "level",
    ];
    connection
        .insert_rows("segments", segment_columns, segments, |segment| encode_segment(segment, level))
        .await?;

    let parts: Vec<_> =
        segments.iter().flat_map(|segment| segment.parts.iter().map(|part| (segment.key, part))).collect();
    let part_columns = [
        "segment",
        "first_ordinal",
        "entry_count",
        "account",
        "log_topic",
        "log_partition",
        "min_id",
        "max_id",
        "min_offset",
        "max_offset",
    ];
    connection
        .insert_rows("segment_parts", part_columns, &parts, |(key, part)| encode_part(*key, part))
        .await?;

    let mut offset_ranges = BTreeMap::new();
    for (segment_key, part) in parts {
        let (min_offset, max_offset) = offset_ranges
            .entry((segment_key, part.topic_key, part.partition))
            .or_insert((i64::MAX, i64::MIN));
        *min_offset = part.min_offset.min(*min_offset);
        *max_offset = part.max_offset.max(*max_offset);
    }
    let offset_ranges = Vec::from_iter(offset_ranges);
    let offset_columns = ["segment", "log_topic", "log_partition", "min_offset", "max_offset"];
    let insertion =
        connection.insert_rows("segment_offsets", offset_columns, &offset_ranges, |offset_range| {
            let ((segment_key, topic_key, partition), (min_offset, max_offset)) = *offset_range;
            [segment_key.into(), topic_key.into(), partition.into(), min_offset.into(), max_offset.into()]
        });
    insertion.await
}

fn encode_segment(segment: &NewSegment, level: i32) -> [SqlValue<'static>; 10] {
    let parts = || segment.parts.iter();
    [
        segment.key.into(),
        (segment.cost_bytes as i64).into(),
        parts().map(|part| part.min_id.retention_time()).min().unwrap_or(Time::MAX).into(),
        segment.last_received_at.into(),
        parts().map(|part| part.min_id).min().into(),
        parts().map(|part| part.max_id).max().into(),
        parts().map(|part| part.account).min().into(),
        parts().map(|part| part.account).max().into(),
        (segment.page_count as i32).into(),
        level.into(),
    ]
}

fn encode_part(segment_key: SegmentKey, part: &NewPart) -> [SqlValue<'static>; 10] {
    [
        segment_key.into(),
        (part.ordinals.start as i32).into(),
        (part.ordinals.len() as i32).into(),
        part.account.into(),
        part.topic_key.into(),
        part.partition.into(),
        part.min_id.into(),
        part.max_id.into(),
        part.min_offset.into(),
        part.max_offset.into(),
    ]
}
