//! Loads one segment's rows of the catalogue, and compares them with the segment's content.

use std::collections::BTreeMap;

use annal_shared::{EntryId, Time};
use annal_store::rows::{AccountKey, PartitionKeyRow};
use annal_store::segment::{NewSegment, SegmentKey};
use annal_store::storage::{Part, list_parts_of_segments};
use annal_store::{Connection, Result, Sql, define_row};

/// Selects every segment that any table of the catalogue mentions. Reads find a segment by its parts alone.
pub(super) const SELECT_SEGMENT_KEYS: &str = "SELECT key FROM segments UNION SELECT segment FROM segment_parts \
    UNION SELECT segment FROM segment_offsets ORDER BY 1";

define_row! {
    /// The columns of `segments` that describe the content, and `change_count`.
    struct SegmentRow {
        oldest_at: Time,
        last_received_at: Time,
        min_id: EntryId,
        max_id: EntryId,
        first_account: AccountKey,
        last_account: AccountKey,
        page_count: i32,
        change_count: i32,
        has_lineage: bool,
        is_in_object_store: bool,
    }
}

define_row! {
    /// A row of `segment_offsets`.
    struct OffsetRangeRow {
        partition_key: PartitionKeyRow,
        min_offset: i64,
        max_offset: i64,
    }
}

/// The lowest and highest offset, by topic key and partition.
type OffsetRanges = BTreeMap<(i32, i32), (i64, i64)>;

/// One segment's rows of `segments`, `segment_parts` and `segment_offsets`.
pub(super) struct CatalogueRows {
    pub segment_key: SegmentKey,
    pub parts: Vec<Part>,
    segment_row: Option<SegmentRow>,
    offset_ranges: OffsetRanges,
}

impl CatalogueRows {
    pub async fn load(connection: &mut Connection, segment_key: SegmentKey) -> Result<Self> {
        let select_segment = "SELECT oldest_at, last_received_at, min_id, max_id, first_account, last_account, \
            page_count, change_count, object_name IS NOT NULL, is_in_object_store FROM segments WHERE key = $1";
        let segment_row = connection.fetch_optional(Sql::new(select_segment).bind(segment_key)).await?;
        let segment_row = segment_row.map(|row| row.decode()).transpose()?;
        let select_offsets =
            "SELECT log_topic, log_partition, min_offset, max_offset FROM segment_offsets WHERE segment = $1";
        let mut offset_ranges = OffsetRanges::new();
        for row in connection.fetch_all(Sql::new(select_offsets).bind(segment_key)).await? {
            let OffsetRangeRow { partition_key, min_offset, max_offset } = row.decode()?;
            offset_ranges
                .insert((partition_key.topic_key, partition_key.partition), (min_offset, max_offset));
        }
        let parts = list_parts_of_segments(connection, &[segment_key]).await?;
        Ok(Self { segment_key, parts, segment_row, offset_ranges })
    }

    /// Whether compaction will rewrite the segment, and so remove its erased content.
    pub fn is_rewrite_requested(&self) -> bool {
        self.segment_row.as_ref().is_some_and(|segment_row| segment_row.change_count > 0)
    }

    /// Whether the segment, or one that it was rewritten from, has moved to the object store.
    pub fn has_lineage(&self) -> bool {
        self.segment_row.as_ref().is_some_and(|segment_row| segment_row.has_lineage)
    }

    /// Returns the first table whose rows are missing or contradict `rebuilt_segment`. The stored segment has
    /// `page_count` pages.
    pub fn find_incorrect_table(
        &self,
        rebuilt_segment: &NewSegment,
        page_count: usize,
    ) -> Option<&'static str> {
        if !self.has_parts_of(rebuilt_segment) {
            Some("segment_parts")
        } else if self.offset_ranges != self.compute_offset_ranges() {
            Some("segment_offsets")
        } else if !self.has_segment_row_of(rebuilt_segment, page_count) {
            Some("segments")
        } else {
            None
        }
    }

    fn has_parts_of(&self, rebuilt_segment: &NewSegment) -> bool {
        self.parts.len() == rebuilt_segment.parts.len()
            && self.parts.iter().zip(&rebuilt_segment.parts).all(|(part, expected_part)| {
                part.ordinals == expected_part.ordinals
                    && part.topic_key == expected_part.topic_key
                    && part.partition == expected_part.partition
                    && part.min_id == expected_part.min_id
                    && part.max_id == expected_part.max_id
                    && part.min_offset == expected_part.min_offset
                    && part.max_offset == expected_part.max_offset
            })
    }

    fn compute_offset_ranges(&self) -> OffsetRanges {
        let mut offset_ranges = OffsetRanges::new();
        for part in &self.parts {
            let (min_offset, max_offset) =
                offset_ranges.entry((part.topic_key, part.partition)).or_insert((i64::MAX, i64::MIN));
            *min_offset = part.min_offset.min(*min_offset);
            *max_offset = part.max_offset.max(*max_offset);
        }
        offset_ranges
    }

    fn has_segment_row_of(&self, rebuilt_segment: &NewSegment, page_count: usize) -> bool {
        let iter_parts = || self.parts.iter();
        self.segment_row.as_ref().is_some_and(|segment_row| {
            Some(segment_row.oldest_at) == iter_parts().map(|part| part.min_id.retention_time()).min()
                && segment_row.last_received_at == rebuilt_segment.last_received_at
                && Some(segment_row.min_id) == iter_parts().map(|part| part.min_id).min()
                && Some(segment_row.max_id) == iter_parts().map(|part| part.max_id).max()
                && Some(segment_row.first_account) == iter_parts().map(|part| part.account).min()
                && Some(segment_row.last_account) == iter_parts().map(|part| part.account).max()
                && segment_row.page_count as usize == page_count
                && iter_parts().all(|part| part.is_in_object_store == segment_row.is_in_object_store)
        })
    }
}
