//! Detects merges between two samples of a stack's segments.

use std::collections::HashSet;

use serde::Deserialize;

/// One sample of a stack's segments.
#[derive(Default, Deserialize)]
pub struct SegmentLayout {
    epoch_id: String,
    pub entry_count: u64,
    /// The number of entries whose segments are in the object store.
    pub object_entry_count: u64,
    offset_ranges: Vec<OffsetRange>,
}

/// A row of `segment_offsets`: the offsets that a segment has of one partition.
#[derive(Deserialize)]
struct OffsetRange {
    segment: i64,
    log_topic: i32,
    log_partition: i32,
    min_offset: i64,
    max_offset: i64,
}

impl OffsetRange {
    fn contains_range(&self, other_range: &Self) -> bool {
        (self.log_topic, self.log_partition) == (other_range.log_topic, other_range.log_partition)
            && self.min_offset <= other_range.min_offset
            && other_range.max_offset <= self.max_offset
    }
}

impl SegmentLayout {
    /// Returns the ranges of the segments that `other_layout` does not have.
    fn list_ranges_absent_from(&self, other_layout: &Self) -> Vec<&OffsetRange> {
        let other_segments: HashSet<_> =
            other_layout.offset_ranges.iter().map(|range| range.segment).collect();
        self.offset_ranges.iter().filter(|range| !other_segments.contains(&range.segment)).collect()
    }
}

/// Counts the new segments of `later_layout` that contain the offsets of several removed segments.
pub fn count_merges(earlier_layout: &SegmentLayout, later_layout: &SegmentLayout) -> usize {
    // After a restore, a replay writes the same offsets in larger batches, without merging.
    if earlier_layout.epoch_id != later_layout.epoch_id {
        return 0;
    }
    let removed_ranges = earlier_layout.list_ranges_absent_from(later_layout);
    let mut merged_segments = HashSet::new();
    for new_range in later_layout.list_ranges_absent_from(earlier_layout) {
        if removed_ranges.iter().filter(|range| new_range.contains_range(range)).count() > 1 {
            merged_segments.insert(new_range.segment);
        }
    }
    merged_segments.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each item of `ranges` is a segment's key, partition, lowest offset and highest offset.
    fn create_layout(epoch_id: &str, ranges: &[(i64, i32, i64, i64)]) -> SegmentLayout {
        let offset_ranges = ranges.iter().map(|&(segment, log_partition, min_offset, max_offset)| {
            OffsetRange { segment, log_topic: 1, log_partition, min_offset, max_offset }
        });
        SegmentLayout {
            epoch_id: epoch_id.to_owned(),
            offset_ranges: offset_ranges.collect(),
            ..Default::default()
        }
    }

    #[test]
    fn count_merges_ignores_new_batches_rewrites_and_replays() {
        let earlier_layout = create_layout("a", &[(1, 0, 0, 4), (2, 0, 5, 9), (3, 1, 0, 4)]);
        let count_merges_to =
            |epoch_id, ranges: &[_]| count_merges(&earlier_layout, &create_layout(epoch_id, ranges));
        assert_eq!(count_merges_to("a", &[(4, 0, 0, 9), (4, 1, 0, 4)]), 1);
        assert_eq!(count_merges_to("b", &[(4, 0, 0, 9), (4, 1, 0, 4)]), 0);
        assert_eq!(count_merges_to("a", &[(4, 0, 0, 4), (2, 0, 5, 9), (5, 1, 0, 4)]), 0);
        assert_eq!(count_merges_to("a", &[(1, 0, 0, 4), (2, 0, 5, 9), (3, 1, 0, 4), (4, 0, 10, 20)]), 0);
    }
}
