//! Counts the matching entries of parts into a [`StatsAggregator`]. Where the search index proves a match and has its
//! group, the entry is not loaded.

use std::ops::Range;
use std::sync::Arc;

use annal_shared::{Entry, Order, Time};

use super::aggregator::StatsAggregator;
use super::group_counts::BucketIndex;
use super::query::GroupField;
use crate::read::id_range::IdRange;
use crate::read::index::{SearchPlan, SegmentMatches, for_each_term, search_parts};
use crate::read::listing::list_parts;
use crate::read::{MAX_PAGE_BYTES, ReadRequirement, check_serving};
use crate::segment::column::TimeColumn;
use crate::segment::postings::Postings;
use crate::segment::{Ordinal, SegmentKey};
use crate::storage::{EntryLocation, Part, list_parts_of_segments, load_rows, load_sections};
use crate::{Connection, Result, Sql, StoreError};

/// The number of entries that are loaded at a time.
const BATCH_ROWS: usize = 2048;
/// The number of segments that are searched at a time.
const SEGMENTS_PER_BATCH: usize = 16;
/// With fewer matches in a segment, loading them costs less than reading all of its values of the group's field.
const MIN_MATCHES_FOR_DICTIONARY: usize = 128;
/// The element of [`CountedEntries::buckets`] for an entry that is not counted from the index.
const NO_BUCKET: BucketIndex = BucketIndex::MAX;

/// The entries of one segment that were counted from the index, and whose groups are not counted yet.
struct CountedEntries {
    segment_key: SegmentKey,
    window: Range<Ordinal>,
    /// The bucket of each ordinal in `window`.
    buckets: Vec<BucketIndex>,
}

impl StatsAggregator<'_> {
    /// Adds the matching entries of the query's account, which may be `*`. It stops once a limit is exceeded. The
    /// connection must be in a snapshot transaction.
    pub(super) async fn add_all_parts(
        &mut self,
        connection: &mut Connection,
        requirement: Option<&ReadRequirement>,
    ) -> Result<()> {
        let query = self.query;
        let Some(range) = IdRange::from_filter(&query.filter, Order::NewestFirst) else {
            return check_serving(connection, requirement).await;
        };
        if query.account != annal_shared::ALL_ACCOUNTS {
            let listing =
                list_parts(connection, &query.account, range, i32::MAX as usize, requirement).await?;
            return self.add_parts(connection, listing.parts, range).await;
        }
        check_serving(connection, requirement).await?;
        let sql = Sql::new("SELECT key FROM segments WHERE max_id >= $1 AND min_id <= $2");
        let rows = connection.fetch_all(sql.bind(range.lower_bound).bind(range.upper_bound)).await?;
        let segment_keys = rows.iter().map(|row| row.decode()).collect::<Result<Vec<SegmentKey>>>()?;
        for segment_batch in segment_keys.chunks(SEGMENTS_PER_BATCH) {
            if self.should_stop() {
                break;
            }
            let parts = list_parts_of_segments(connection, segment_batch).await?;
            self.add_parts(connection, parts.into_iter().map(Arc::new).collect(), range).await?;
        }
        Ok(())
    }

    /// Adds the entries of `parts` that are in `range` and match the filter.
    pub(super) async fn add_parts(
        &mut self,
        connection: &mut Connection,
        mut parts: Vec<Arc<Part>>,
        range: IdRange,
    ) -> Result<()> {
        let plan = SearchPlan::new(&self.query.filter);
        parts.retain(|part| range.narrow_to_part(part).is_some());
        parts.sort_unstable_by_key(|part| (part.segment_key, part.ordinals.start));
        let segments: Vec<_> =
            parts.chunk_by(|part, next_part| part.segment_key == next_part.segment_key).collect();
        for segment_batch in segments.chunks(SEGMENTS_PER_BATCH) {
            if self.should_stop() {
                break;
            }
            let batch_parts = segment_batch.iter().copied().flatten().map(|part| &**part).collect();
            let matches_by_segment = search_parts(connection, &plan, batch_parts).await?;
            let matching_keys: Vec<_> = matches_by_segment.keys().copied().collect();
            let time_columns = load_sections::<TimeColumn>(connection, &matching_keys).await?;
            let mut uncounted_locations = Vec::new();
            let mut counted_entries = Vec::new();
            for segment_parts in segment_batch {
                let segment_key = segment_parts[0].segment_key;
                if let Some(matches) = matches_by_segment.get(&segment_key) {
                    let times = &time_columns[&segment_key].0;
                    counted_entries.extend(self.add_segment(
                        segment_parts,
                        matches,
                        times,
                        &mut uncounted_locations,
                    ));
                }
            }
            self.add_groups(connection, &counted_entries).await?;
            self.add_candidates(connection, &uncounted_locations).await?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Counts the certain matches of `parts`, which are of one segment, if their groups are known without loading them.
    /// It appends the other candidates to `uncounted_locations`. `times` is the segment's time column.
    fn add_segment<'p>(
        &mut self,
        parts: &'p [Arc<Part>],
        SegmentMatches { possible_ordinals, certain_ordinals }: &SegmentMatches,
        times: &[i64],
        uncounted_locations: &mut Vec<EntryLocation<'p>>,
    ) -> Option<CountedEntries> {
        let query = self.query;
        let window = possible_ordinals.get_window();
        let uses_dictionary = query.group_by.as_ref().is_some_and(GroupField::is_indexed)
            && certain_ordinals.iter_range(window.clone()).nth(MIN_MATCHES_FOR_DICTIONARY).is_some();
        let can_count = uses_dictionary || matches!(query.group_by, None | Some(GroupField::Account));
        let mut buckets = vec![NO_BUCKET; if uses_dictionary { window.len() } else { 0 }];
        for part in parts {
            let part_times = &times[part.ordinals.start as usize..part.ordinals.end as usize];
            let find_ordinal = |time: Time| {
                part.ordinals.start + part_times.partition_point(|millis| *millis < time.millis()) as Ordinal
            };
            let end_ordinal = find_ordinal(query.filter.until.unwrap_or(Time::MAX));
            let mut ordinals =
                find_ordinal(query.filter.since.unwrap_or_default().max(part.floor))..end_ordinal;
            while let Some(first_ordinal) = possible_ordinals.find_first(ordinals.clone()) {
                let bucket_start = self.get_bucket_start(Time::from_millis(times[first_ordinal as usize]));
                let is_in_bucket =
                    |millis: &i64| self.get_bucket_start(Time::from_millis(*millis)) == bucket_start;
                let later_times = &times[first_ordinal as usize + 1..end_ordinal as usize];
                ordinals.start = first_ordinal + 1 + later_times.partition_point(is_in_bucket) as Ordinal;
                let mut bucket_index = None;
                let mut entry_count = 0;
                for ordinal in possible_ordinals.iter_range(first_ordinal..ordinals.start) {
                    if can_count && certain_ordinals.contains(ordinal) {
                        let bucket_index =
                            *bucket_index.get_or_insert_with(|| self.get_or_create_bucket(bucket_start));
                        if uses_dictionary {
                            buckets[(ordinal - window.start) as usize] = bucket_index;
                        }
                        entry_count += 1;
                    } else {
                        uncounted_locations.push(EntryLocation { part, ordinal });
                    }
                }
                if let Some(bucket_index) = bucket_index {
                    self.add_to_total(bucket_index, entry_count);
                    if let Some(GroupField::Account) = query.group_by {
                        self.add_to_group(&part.account_name, &[(bucket_index, entry_count)]);
                    }
                }
            }
        }
        uses_dictionary.then(|| CountedEntries { segment_key: parts[0].segment_key, window, buckets })
    }

    /// Counts the groups of `counted_entries`, from the postings of the group field's values.
    async fn add_groups(
        &mut self,
        connection: &mut Connection,
        counted_entries: &[CountedEntries],
    ) -> Result<()> {
        let Some(group_field) = &self.query.group_by else { return Ok(()) };
        let term_ranges = group_field.list_term_ranges();
        let mut lookups = Vec::new();
        for entries in counted_entries {
            lookups.extend(term_ranges.iter().map(|term_range| (entries.segment_key, term_range)));
        }
        let mut bucket_counts: Vec<(BucketIndex, u64)> = Vec::new();
        let mut group_value = String::new();
        let add_term = |lookup_index: usize, term: &[u8], postings: Postings<'_>| {
            let CountedEntries { window, buckets, .. } = &counted_entries[lookup_index / term_ranges.len()];
            bucket_counts.clear();
            postings.for_each_in(window.clone(), |ordinal| {
                match (buckets[(ordinal - window.start) as usize], bucket_counts.last_mut()) {
                    (NO_BUCKET, _) => {}
                    (bucket_index, Some((last_index, entry_count))) if bucket_index == *last_index => {
                        *entry_count += 1
                    }
                    (bucket_index, _) => bucket_counts.push((bucket_index, 1)),
                }
            });
            // Without entries, no group may be created: the value may be another account's, or below the floor.
            if !bucket_counts.is_empty() {
                group_field.decode_term(term, &mut group_value);
                self.add_to_group(&group_value, &bucket_counts);
            }
        };
        for_each_term(connection, &lookups, add_term).await
    }

    /// Loads the entries at `locations`, and counts those that match the filter.
    async fn add_candidates(
        &mut self,
        connection: &mut Connection,
        mut locations: &[EntryLocation<'_>],
    ) -> Result<()> {
        while !locations.is_empty() && !self.should_stop() {
            let rows =
                load_rows(connection, &locations[..locations.len().min(BATCH_ROWS)], MAX_PAGE_BYTES).await?;
            for (row, location) in rows.iter().zip(locations) {
                let Some(row) = row else { continue };
                let entry = Entry::from_packed_bytes(&row.body)
                    .ok_or_else(|| StoreError::from_segment(location.part.segment_key))?;
                if self.query.filter.matches(&entry) {
                    self.add_matching_entry(&entry);
                }
            }
            locations = &locations[rows.len()..];
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
