//! The offsets of a stack's damaged segments. A damaged segment is one difference, so the other side's records at
//! these offsets are not reported as well.

use std::collections::{BTreeMap, HashMap};

use annal_store::storage::Part;

use super::record_digest::PositionKey;

/// Each account's disjoint ranges of positions, as a map from the first position to the last.
#[derive(Default)]
pub(super) struct UnreadableRanges(HashMap<String, BTreeMap<PositionKey, PositionKey>>);

impl UnreadableRanges {
    pub fn add_part(&mut self, part: &Part) {
        let first_position = (part.topic_key, part.partition, part.min_offset);
        self.add_range(&part.account_name, first_position, (part.topic_key, part.partition, part.max_offset));
    }

    fn add_range(&mut self, account: &str, mut first_position: PositionKey, mut last_position: PositionKey) {
        let ranges = self.0.entry(account.to_owned()).or_default();
        while let Some((&range_start, &range_end)) = ranges.range(..=last_position).next_back()
            && range_end >= first_position
        {
            ranges.remove(&range_start);
            first_position = first_position.min(range_start);
            last_position = last_position.max(range_end);
        }
        ranges.insert(first_position, last_position);
    }

    pub fn contains_account(&self, account: &str) -> bool {
        self.0.contains_key(account)
    }

    pub fn contains_position(&self, account: &str, position_key: PositionKey) -> bool {
        let preceding_range =
            self.0.get(account).and_then(|ranges| ranges.range(..=position_key).next_back());
        preceding_range.is_some_and(|(_, range_end)| position_key <= *range_end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contains_position_covers_nested_and_overlapping_ranges_but_no_gap() {
        let mut ranges = UnreadableRanges::default();
        for (min_offset, max_offset) in [(1, 4), (2, 3), (8, 8), (4, 5)] {
            ranges.add_range("acme", (1, 0, min_offset), (1, 0, max_offset));
        }
        let covered_offsets: Vec<_> =
            (0..10).filter(|offset| ranges.contains_position("acme", (1, 0, *offset))).collect();
        assert_eq!(covered_offsets, [1, 2, 3, 4, 5, 8]);
        assert!(!ranges.contains_position("acme", (1, 1, 2)));
        assert!(!ranges.contains_position("other", (1, 0, 2)));
    }
}
