//! A counter for each pair of a group and a bucket, in bounded memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;

/// The limit on [`GroupCounts::estimate_bytes`], and on the total length of the values in a result.
pub(super) const MAX_GROUP_BYTES: usize = 128 * 1024 * 1024;
/// The estimated size of a group apart from its value: its items in `value_ends` and `group_by_hash`, and in
/// the ranking of [`GroupCounts::rank_groups`].
const GROUP_OVERHEAD_BYTES: usize = 32;
/// The estimated size of an item of `entry_counts`, including the map's unused capacity.
const COUNTER_BYTES: usize = 40;

/// A group's index in `value_ends`.
pub(super) type GroupIndex = u32;
/// A bucket's number, in the order in which the buckets were created.
pub(super) type BucketIndex = u32;

/// The entry counts of the groups. All values share one buffer, because an allocation for each would need
/// more memory than a typical value does.
#[derive(Default)]
pub(super) struct GroupCounts {
    concatenated_values: String,
    /// The end offset of each group's value in `concatenated_values`.
    value_ends: Vec<u32>,
    /// Finds a group by the hash of its value. A value whose hash is in use has the next unused key.
    group_by_hash: HashMap<u32, GroupIndex, RandomState>,
    entry_counts: HashMap<(GroupIndex, BucketIndex), u64, RandomState>,
}

impl GroupCounts {
    /// Returns the index of the group for `value`, and creates the group if it is new. Returns `None` once
    /// the memory limit is exceeded.
    pub fn intern_value(&mut self, value: &str) -> Option<GroupIndex> {
        if self.is_over_memory_limit() {
            return None;
        }
        let mut hash_key = self.group_by_hash.hasher().hash_one(value) as u32;
        loop {
            let group_index = match self.group_by_hash.entry(hash_key) {
                Entry::Occupied(map_entry) => *map_entry.get(),
                Entry::Vacant(map_entry) => {
                    let group_index = *map_entry.insert(self.value_ends.len() as GroupIndex);
                    self.concatenated_values.push_str(value);
                    self.value_ends.push(self.concatenated_values.len() as u32);
                    return Some(group_index);
                }
            };
            if self.get_value(group_index) == value {
                return Some(group_index);
            }
            hash_key = hash_key.wrapping_add(1);
        }
    }

    pub fn get_value(&self, group_index: GroupIndex) -> &str {
        let group_index = group_index as usize;
        let start_offset = group_index.checked_sub(1).map_or(0, |index| self.value_ends[index]);
        &self.concatenated_values[start_offset as usize..self.value_ends[group_index] as usize]
    }

    pub fn add_count(&mut self, group_index: GroupIndex, bucket_index: BucketIndex, entry_count: u64) {
        *self.entry_counts.entry((group_index, bucket_index)).or_default() += entry_count;
    }

    /// Counts one entry in each distinct group of `group_indexes`.
    pub fn add_entry(&mut self, mut group_indexes: Vec<GroupIndex>, bucket_index: BucketIndex) {
        group_indexes.sort_unstable();
        group_indexes.dedup();
        for group_index in group_indexes {
            self.add_count(group_index, bucket_index, 1);
        }
    }

    /// Returns each counter as `(group_index, bucket_index, entry_count)`, in no particular order.
    pub fn iter_counters(&self) -> impl ExactSizeIterator<Item = (GroupIndex, BucketIndex, u64)> {
        self.entry_counts
            .iter()
            .map(|(&(group_index, bucket_index), &entry_count)| (group_index, bucket_index, entry_count))
    }

    pub fn is_over_memory_limit(&self) -> bool {
        self.estimate_bytes() > MAX_GROUP_BYTES
    }

    fn estimate_bytes(&self) -> usize {
        self.concatenated_values.len()
            + self.value_ends.len() * GROUP_OVERHEAD_BYTES
            + self.entry_counts.len() * COUNTER_BYTES
    }

    /// Returns the `max_count` largest groups over all buckets, with their totals, largest first. Groups of
    /// equal size are ordered by value, so that every region returns the same groups.
    pub fn rank_groups(&self, max_count: usize) -> Vec<(GroupIndex, u64)> {
        let mut group_totals: Vec<_> =
            (0..self.value_ends.len() as GroupIndex).map(|index| (index, 0)).collect();
        for (group_index, _, entry_count) in self.iter_counters() {
            group_totals[group_index as usize].1 += entry_count;
        }
        let get_sort_key = |&(group_index, entry_count): &(GroupIndex, u64)| {
            (Reverse(entry_count), self.get_value(group_index))
        };
        if group_totals.len() > max_count {
            group_totals.select_nth_unstable_by_key(max_count, get_sort_key);
            group_totals.truncate(max_count);
        }
        group_totals.sort_unstable_by_key(get_sort_key);
        group_totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A million 32-bit hashes have about 116 collisions, so this also tests their resolution.
    #[test]
    fn intern_value_accepts_a_million_uuids_and_stops_at_the_memory_limit() {
        let mut group_counts = GroupCounts::default();
        let mut value_count = 0;
        while let Some(group_index) = group_counts.intern_value(&format!("{value_count:036}")) {
            assert_eq!(group_index, value_count);
            group_counts.add_count(group_index, 0, 1);
            value_count += 1;
        }
        assert!(
            (1_000_000..1_300_000).contains(&value_count),
            "expected 1.0 to 1.3 million values, got {value_count}"
        );
    }

    #[test]
    fn rank_groups_sums_buckets_and_orders_equal_totals_by_value() {
        let mut group_counts = GroupCounts::default();
        for (value, bucket_index, entry_count) in [("c", 0, 3), ("", 0, 2), ("b", 1, 3), ("", 1, 2)] {
            let group_index = group_counts.intern_value(value).unwrap();
            group_counts.add_count(group_index, bucket_index, entry_count);
        }
        let ranked_groups = group_counts.rank_groups(2).into_iter();
        let ranked_values: Vec<_> =
            ranked_groups.map(|(index, entry_count)| (group_counts.get_value(index), entry_count)).collect();
        assert_eq!(ranked_values, [("", 4), ("b", 3)]);
    }
}
