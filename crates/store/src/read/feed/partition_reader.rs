//! Finds the entries of one partition in offset order, from the segments' offset columns.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use annal_shared::{ALL_ACCOUNTS, Time};

use super::cursor::PartitionKey;
use crate::read::listing::build_parts_select;
use crate::rows::AccountKey;
use crate::segment::Ordinal;
use crate::segment::column::OffsetColumn;
use crate::storage::{
    ACCOUNT_SELECT, EntryLocation, PART_SELECT, Part, SegmentMap, decode_joined_parts, load_sections,
};
use crate::trees::TreeKey;
use crate::{Connection, Result, Sql, StoreError};

/// The initial size of a listing: in parts for some accounts, and in segments for all accounts.
const INITIAL_LISTING_SIZE: usize = 32;
/// The number of segments whose offset columns are loaded together.
const SEGMENTS_PER_BATCH: usize = 8;

/// An entry that is not loaded yet. It may be removed, or below its floor.
pub struct LocatedOffset {
    pub offset: i64,
    pub part: Arc<Part>,
    pub ordinal: Ordinal,
}

impl LocatedOffset {
    pub fn get_location(&self) -> EntryLocation<'_> {
        EntryLocation { part: &self.part, ordinal: self.ordinal }
    }
}

/// Selects the parts that a [`PartitionReader`] reads.
enum PartSelector {
    AllAccounts,
    /// The entries of the account with this name, and the notices of `*`.
    Account(String),
    /// Every row of the account with this key, including those below its floor.
    Tree(AccountKey),
}

/// Reads the locations of a range of offsets in one partition.
pub struct PartitionReader {
    partition_key: PartitionKey,
    selector: PartSelector,
    /// The offsets that are not returned yet.
    offsets: Range<i64>,
    /// The listed parts that may have some of `offsets`, sorted by `min_offset`.
    parts: VecDeque<Arc<Part>>,
    /// `parts` has every entry below this offset.
    listed_end_offset: i64,
    listing_size: usize,
}

impl PartitionReader {
    /// `partition_key` is a topic key and a partition number. The account `*` selects all accounts.
    pub fn new(account_name: &str, partition_key: (i32, i32), offsets: Range<i64>) -> Self {
        let selector = match account_name {
            ALL_ACCOUNTS => PartSelector::AllAccounts,
            _ => PartSelector::Account(account_name.to_owned()),
        };
        Self::with_selector(selector, partition_key, offsets)
    }

    /// Creates a reader of the rows that are leaves of one tree, or precede it. No floor hides them.
    pub(crate) fn for_tree(tree_key: TreeKey, offsets: Range<i64>) -> Self {
        Self::with_selector(
            PartSelector::Tree(tree_key.account),
            (tree_key.topic_key, tree_key.partition),
            offsets,
        )
    }

    fn with_selector(selector: PartSelector, partition_key: (i32, i32), offsets: Range<i64>) -> Self {
        Self {
            partition_key,
            selector,
            listed_end_offset: offsets.start,
            offsets,
            parts: VecDeque::new(),
            listing_size: INITIAL_LISTING_SIZE,
        }
    }

    /// Every location below this offset has been returned.
    pub(crate) fn next_offset(&self) -> i64 {
        self.offsets.start
    }

    pub fn is_exhausted(&self) -> bool {
        self.offsets.is_empty()
    }

    /// Returns up to `max_count` of the next locations, in offset order. The result may be empty even if more follow.
    pub async fn read_locations(
        &mut self,
        connection: &mut Connection,
        max_count: usize,
    ) -> Result<Vec<LocatedOffset>> {
        while !self.is_exhausted() && self.listed_end_offset <= self.offsets.start {
            self.list_parts(connection).await?;
        }
        let start_offset = self.offsets.start;
        let mut end_offset = self.listed_end_offset;
        // Each element is an offset, an index into `self.parts` and an ordinal.
        let mut locations = Vec::new();
        let mut columns = SegmentMap::default();
        let mut part_indexes = Vec::from_iter(0..self.parts.len());
        let mut segment_starts = SegmentMap::default();
        for part in &self.parts {
            segment_starts.entry(part.segment_key).or_insert(part.min_offset);
        }
        let mut segment_keys: Vec<_> = segment_starts.keys().copied().collect();
        segment_keys.sort_unstable_by_key(|segment_key| (segment_starts[segment_key], *segment_key));
        part_indexes.sort_by_cached_key(|index| {
            let segment_key = self.parts[*index].segment_key;
            (segment_starts[&segment_key], segment_key)
        });
        let mut unloaded_keys = &segment_keys[..];
        for part_index in part_indexes {
            let part = &self.parts[part_index];
            if segment_starts[&part.segment_key] >= end_offset {
                break;
            }
            if !columns.contains_key(&part.segment_key) {
                let (batch_keys, later_keys) =
                    unloaded_keys.split_at(unloaded_keys.len().min(SEGMENTS_PER_BATCH));
                columns = load_sections::<OffsetColumn>(connection, batch_keys).await?;
                unloaded_keys = later_keys;
            }
            if part.min_offset >= end_offset {
                continue;
            }
            let part_offsets = (columns[&part.segment_key].0)
                .get(part.ordinals.start as usize..part.ordinals.end as usize)
                .ok_or_else(|| StoreError::from_segment(part.segment_key))?;
            for (offset, ordinal) in part_offsets.iter().zip(part.ordinals.clone()) {
                if (start_offset..end_offset).contains(offset) {
                    locations.push((*offset, part_index, ordinal));
                    if locations.len() > 2 * max_count {
                        end_offset = retain_lowest_offsets(&mut locations, max_count);
                    }
                }
            }
        }
        if locations.len() > max_count {
            end_offset = retain_lowest_offsets(&mut locations, max_count);
        }
        locations.sort_unstable();
        let locations = (locations.into_iter())
            .map(|(offset, part_index, ordinal)| LocatedOffset {
                offset,
                part: self.parts[part_index].clone(),
                ordinal,
            })
            .collect();
        self.offsets.start = end_offset.max(start_offset);
        self.parts.retain(|part| part.max_offset >= end_offset);
        Ok(locations)
    }

    /// Replaces `parts` with those that have the first of `offsets`. It enlarges the next listing if this one is too
    /// small to advance.
    async fn list_parts(&mut self, connection: &mut Connection) -> Result<()> {
        let (topic_key, partition) = self.partition_key;
        let mut sql =
            Sql::default().bind(topic_key).bind(partition).bind(self.offsets.start).bind(self.offsets.end);
        sql = sql.bind(self.listing_size as i64);
        let clauses = "log_topic = $1 AND log_partition = $2 AND max_offset >= $3 AND min_offset < $4 \
            ORDER BY min_offset LIMIT $5";
        let build_account_select = |account_condition: &str| {
            format!(
                "SELECT {PART_SELECT}, {ACCOUNT_SELECT} FROM (SELECT * FROM segment_parts \
                    WHERE {account_condition} AND {clauses}) p CROSS JOIN accounts a WHERE a.key = p.account"
            )
        };
        match &self.selector {
            PartSelector::AllAccounts => {
                let select_segments = format!("SELECT segment FROM segment_offsets WHERE {clauses}");
                sql.statement_text = build_parts_select(
                    connection,
                    &select_segments,
                    "AND log_topic = $1 AND log_partition = $2",
                );
            }
            PartSelector::Account(account_name) => {
                sql = sql.bind(account_name.as_bytes());
                // The account `*` has the key 0.
                sql.statement_text =
                    build_account_select("account IN (0, (SELECT key FROM accounts WHERE name = $6))");
            }
            PartSelector::Tree(account) => {
                sql = sql.bind(*account);
                sql.statement_text = build_account_select("account = $6");
            }
        }
        let is_all_accounts = matches!(self.selector, PartSelector::AllAccounts);
        let mut parts = Vec::new();
        connection.for_each_row(sql, decode_joined_parts(&mut parts)).await?;
        parts.sort_unstable_by_key(|part| part.min_offset);
        let mut listed_segments = SegmentMap::default();
        let start_offsets: Vec<_> = (parts.iter())
            .filter(|part| !is_all_accounts || listed_segments.insert(part.segment_key, ()).is_none())
            .map(|part| part.min_offset)
            .collect();
        self.listed_end_offset =
            start_offsets.get(self.listing_size - 1).copied().unwrap_or(self.offsets.end);
        if self.listed_end_offset <= self.offsets.start {
            self.listing_size *= 4;
        }
        if let PartSelector::Tree(_) = self.selector {
            parts.iter_mut().for_each(|part| part.floor = Time::EPOCH);
        }
        parts.retain(|part| !part.is_below_floor() && part.max_offset >= self.offsets.start);
        self.parts = parts.into_iter().map(Arc::new).collect();
        Ok(())
    }
}

/// Reduces `locations`, which has more than `max_count` elements, to those below an offset, and returns that offset.
fn retain_lowest_offsets(locations: &mut Vec<(i64, usize, Ordinal)>, max_count: usize) -> i64 {
    let (_, &mut (end_offset, ..), _) = locations.select_nth_unstable(max_count);
    locations.truncate(max_count);
    end_offset
}
