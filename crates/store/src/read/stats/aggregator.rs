//! Accumulates the buckets and groups of one stats query, and enforces its limits.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use annal_shared::responses::{Bucket, Stats};
use annal_shared::{Entry, Interval, Time};

use super::group_counts::{BucketIndex, GroupCounts, MAX_GROUP_BYTES};
use super::query::{StatsLimitExceeded, StatsQuery};

/// The maximum number of buckets in one result.
const MAX_BUCKET_COUNT: usize = 10_000;
/// The maximum number of groups in one result, summed over its buckets.
const MAX_GROUP_COUNT: usize = 100_000;

/// The counts of one query. [`Self::into_stats`] selects the largest groups after all entries are counted.
pub(super) struct StatsAggregator<'a> {
    pub(super) query: &'a StatsQuery,
    /// The buckets, without their groups, in the order of their creation.
    buckets: Vec<Bucket>,
    bucket_index_by_start: BTreeMap<Time, BucketIndex>,
    pub(super) group_counts: GroupCounts,
    /// If set, values that fail this predicate are in no group.
    pub(super) value_predicate: Option<ValuePredicate<'a>>,
    deadline: Instant,
    /// The limit that stopped the counting. The counts are then incomplete.
    exceeded_limit: Option<StatsLimitExceeded>,
}

type ValuePredicate<'a> = Box<dyn Fn(&str) -> bool + Send + Sync + 'a>;

impl<'a> StatsAggregator<'a> {
    /// Creates an aggregator without counts, and starts `query.timeout`.
    pub fn new(query: &'a StatsQuery) -> Self {
        Self {
            query,
            buckets: Vec::new(),
            bucket_index_by_start: BTreeMap::new(),
            group_counts: GroupCounts::default(),
            value_predicate: None,
            deadline: Instant::now() + query.timeout,
            exceeded_limit: None,
        }
    }

    /// Whether a limit is exceeded. Call it only if more remains to be counted, because a `true` result makes
    /// [`Self::into_stats`] fail.
    pub fn should_stop(&mut self) -> bool {
        self.exceeded_limit = self.exceeded_limit.or_else(|| self.get_exceeded_size_limit());
        if self.exceeded_limit.is_none() && Instant::now() >= self.deadline {
            self.exceeded_limit = Some(StatsLimitExceeded::Timeout);
        }
        self.exceeded_limit.is_some()
    }

    fn get_exceeded_size_limit(&self) -> Option<StatsLimitExceeded> {
        let returns_all_groups = self.query.top_group_count.is_none();
        if self.buckets.len() > MAX_BUCKET_COUNT {
            Some(StatsLimitExceeded::Buckets)
        } else if returns_all_groups && self.group_counts.iter_counters().len() > MAX_GROUP_COUNT {
            Some(StatsLimitExceeded::Groups)
        } else if self.group_counts.is_over_memory_limit() {
            Some(StatsLimitExceeded::Memory)
        } else {
            None
        }
    }

    /// Counts `entry`, which matches the filter, in its bucket and once in each of its distinct groups.
    pub(super) fn add_matching_entry(&mut self, entry: &Entry) {
        let bucket_index = self.get_or_create_bucket(self.get_bucket_start(entry.id.time()));
        self.buckets[bucket_index as usize].count += 1;
        let Some(group_field) = &self.query.group_by else { return };
        let mut group_indexes = Vec::new();
        group_field.visit_values(entry, |value| {
            if self.is_value_selected(value) {
                group_indexes.extend(self.group_counts.intern_value(value));
            }
        });
        self.group_counts.add_entry(group_indexes, bucket_index);
    }

    pub(super) fn add_to_total(&mut self, bucket_index: BucketIndex, entry_count: u64) {
        self.buckets[bucket_index as usize].count += entry_count;
    }

    /// Adds `bucket_counts`, which are pairs of a bucket and an entry count, to the group `value`.
    pub(super) fn add_to_group(&mut self, value: &str, bucket_counts: &[(BucketIndex, u64)]) {
        if self.is_value_selected(value)
            && let Some(group_index) = self.group_counts.intern_value(value)
        {
            for &(bucket_index, entry_count) in bucket_counts {
                self.group_counts.add_count(group_index, bucket_index, entry_count);
            }
        }
    }

    fn is_value_selected(&self, value: &str) -> bool {
        self.value_predicate.as_ref().is_none_or(|value_predicate| value_predicate(value))
    }

    pub(super) fn get_bucket_start(&self, time: Time) -> Time {
        match (self.query.interval, self.query.filter.since) {
            (Interval::All, Some(since)) => since,
            (interval, _) => interval.get_bucket_start(time, &self.query.time_zone),
        }
    }

    pub(super) fn get_or_create_bucket(&mut self, start: Time) -> BucketIndex {
        *self.bucket_index_by_start.entry(start).or_insert_with(|| {
            let groups = self.query.group_by.as_ref().map(|_| BTreeMap::new());
            self.buckets.push(Bucket { start, count: 0, groups });
            (self.buckets.len() - 1) as BucketIndex
        })
    }

    /// Returns the exact result, or the limit that the query exceeded.
    pub fn into_stats(self) -> Result<Stats, StatsLimitExceeded> {
        if let Some(exceeded_limit) = self.exceeded_limit.or_else(|| self.get_exceeded_size_limit()) {
            return Err(exceeded_limit);
        }
        let Self { query, mut buckets, group_counts, .. } = self;
        let top_groups: Option<HashSet<_>> = query.top_group_count.map(|group_count| {
            group_counts.rank_groups(group_count).into_iter().map(|(group_index, _)| group_index).collect()
        });
        let returned_counters: Vec<_> = group_counts
            .iter_counters()
            .filter(|(group_index, ..)| top_groups.as_ref().is_none_or(|groups| groups.contains(group_index)))
            .take(MAX_GROUP_COUNT + 1)
            .collect();
        if returned_counters.len() > MAX_GROUP_COUNT {
            return Err(StatsLimitExceeded::Groups);
        }
        // The result repeats a value in each bucket that has it.
        let value_bytes: usize = returned_counters
            .iter()
            .map(|(group_index, ..)| group_counts.get_value(*group_index).len())
            .sum();
        if value_bytes > MAX_GROUP_BYTES {
            return Err(StatsLimitExceeded::Memory);
        }
        for (group_index, bucket_index, entry_count) in returned_counters {
            let groups = buckets[bucket_index as usize].groups.get_or_insert_default();
            groups.insert(group_counts.get_value(group_index).to_owned(), entry_count);
        }
        buckets.sort_unstable_by_key(|bucket| bucket.start);
        Ok(Stats {
            interval_seconds: query.interval.get_seconds().map_or(0, u64::from),
            total: buckets.iter().map(|bucket| bucket.count).sum(),
            buckets,
            hints: Vec::new(),
        })
    }
}
