//! Scans the entries of one range of IDs. The connection fetches blocks while other threads search the earlier ones.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZero;
use std::sync::Arc;

use annal_shared::values::Occurrences;
use annal_shared::{EntryId, Order};
use tokio::task::JoinHandle;

use super::block_scan::{BlockRun, MatchedEntry, ScannedSegment, scan_runs};
use super::cursor::ScanPhase;
use super::targets::{OccurrenceBuilder, add_rejected_records};
use super::{OccurrenceQuery, join_scan_task};
use crate::read::ReadRequirement;
use crate::read::id_range::IdRange;
use crate::read::listing::list_parts;
use crate::rows::AccountKey;
use crate::segment::block_decoder::CompressionDictionary;
use crate::segment::blocks::BlockIndex;
use crate::storage::{CachePolicy, Part, load_sections, read_ranges};
use crate::{Connection, Result};

/// The number of parts, or of segments for the account `*`, that a page lists at first.
const LISTING_SIZE: usize = 64;
/// The estimated number of entries that one page reads, so that it completes well within a request's timeout. Each
/// boundary between pages reads a block of every part twice.
const MAX_SCANNED_ENTRIES: f64 = 3_000_000.0;
/// An entry in the object store counts as this many, because it takes longer to fetch.
const OBJECT_ENTRY_WEIGHT: f64 = 4.0;
/// The number of edits at which a page ends, which bounds its size.
const MAX_PAGE_EDITS: usize = 20_000;
/// The compressed size of the blocks that one statement fetches and one task searches.
const TASK_BYTES: usize = 1024 * 1024;
/// More than one, so that no core is idle while a statement waits for the disk.
const TASKS_PER_CORE: usize = 2;
/// The maximum number of concurrent tasks of one scan.
const MAX_TASK_COUNT: usize = 8;

/// Adds the occurrences in the entries from `start_id` onwards to `page`, and returns where the scan continues.
pub(super) async fn scan_entries(
    connection: &mut Connection,
    query: &OccurrenceQuery,
    start_id: EntryId,
    requirement: Option<&ReadRequirement>,
    page: &mut Occurrences,
) -> Result<ScanPhase> {
    let (mut parts, last_id) = list_page_parts(connection, &query.account, start_id, requirement).await?;
    parts.retain(|part| {
        part.max_id.time() >= part.deletion_floor && part.max_id >= start_id && part.min_id <= last_id
    });
    parts.sort_unstable_by_key(|part| (part.segment_key, part.ordinals.start));
    let mut parts_by_segment: Vec<_> =
        parts.chunk_by(|part, next_part| part.segment_key == next_part.segment_key).collect();
    // In this order, a page that is full ends before it has read the later segments.
    parts_by_segment.sort_by_cached_key(|segment_parts| segment_parts.iter().map(|part| part.min_id).min());
    let core_count = std::thread::available_parallelism().map_or(1, NonZero::get);
    let mut scan = EntryScan {
        query,
        start_id,
        last_id,
        queued_runs: Vec::new(),
        queued_bytes: 0,
        tasks: VecDeque::new(),
        max_task_count: (core_count * TASKS_PER_CORE).min(MAX_TASK_COUNT),
        matches: BTreeMap::new(),
        edit_count: 0,
    };
    for segment_parts in parts_by_segment {
        scan.queue_segment(connection, segment_parts).await?;
    }
    scan.start_task(connection).await?;
    scan.collect_tasks(0).await?;

    let mut builders = BTreeMap::new();
    for MatchedEntry { part, id, position, record_match } in scan.matches.into_values() {
        if id.is_notice() {
            page.notice_ids.push(id);
        } else {
            let mut builder = OccurrenceBuilder::new(&part.account_name, Some(id));
            builder.add_entry(connection.decode_position(position).await?, record_match);
            builders.insert((part.account, id), builder);
        }
    }
    add_rejected_records(connection, &query.scanner, &mut builders).await?;
    page.occurrences.extend(builders.into_values().map(OccurrenceBuilder::into_occurrence));
    let next_id = scan.last_id.as_u128().checked_add(1).map(EntryId::from_u128);
    Ok(next_id.map_or(ScanPhase::Rejects(None), ScanPhase::Entries))
}

/// Selects the last ID of the page from `start_id`, and returns it with at least the parts that overlap the page.
async fn list_page_parts(
    connection: &mut Connection,
    account: &str,
    start_id: EntryId,
    requirement: Option<&ReadRequirement>,
) -> Result<(Vec<Arc<Part>>, EntryId)> {
    let range = IdRange { lower_bound: start_id, upper_bound: EntryId::MAX, order: Order::OldestFirst };
    let mut listing_size = LISTING_SIZE;
    let (parts, max_last_id) = loop {
        let listing = list_parts(connection, account, range, listing_size, requirement).await?;
        match listing.first_unlisted_id {
            None => break (listing.parts, u128::MAX),
            Some(id) if id > start_id => break (listing.parts, id.as_u128() - 1),
            Some(_) => listing_size *= 4,
        }
    };
    // The estimate assumes that a part's IDs are evenly spaced.
    let estimate_entry_count = |last_id: u128| -> f64 {
        let estimate_part_count = |part: &Arc<Part>| {
            let min_id = part.min_id.as_u128();
            let max_id = part.max_id.as_u128();
            let overlap = last_id.min(max_id).checked_sub(start_id.as_u128().max(min_id))?;
            let entry_weight = if part.is_in_object_store { OBJECT_ENTRY_WEIGHT } else { 1.0 };
            Some(
                entry_weight * part.ordinals.len() as f64 * (overlap as f64 + 1.0)
                    / ((max_id - min_id) as f64 + 1.0),
            )
        };
        parts.iter().filter_map(estimate_part_count).sum()
    };
    let mut last_id = start_id.as_u128();
    let mut upper_bound = max_last_id;
    while last_id < upper_bound {
        let middle_id = upper_bound - (upper_bound - last_id) / 2;
        if estimate_entry_count(middle_id) <= MAX_SCANNED_ENTRIES {
            last_id = middle_id;
        } else {
            upper_bound = middle_id - 1;
        }
    }
    Ok((parts, EntryId::from_u128(last_id)))
}

/// The state of one page's scan.
struct EntryScan<'a> {
    query: &'a OccurrenceQuery,
    start_id: EntryId,
    /// The last ID of the page. It decreases when `edit_count` exceeds `MAX_PAGE_EDITS`.
    last_id: EntryId,
    queued_runs: Vec<BlockRun>,
    queued_bytes: usize,
    tasks: VecDeque<JoinHandle<Result<Vec<MatchedEntry>>>>,
    max_task_count: usize,
    matches: BTreeMap<(EntryId, AccountKey), MatchedEntry>,
    edit_count: usize,
}

impl EntryScan<'_> {
    /// Queues each block of `parts` that overlaps the page. `parts` belong to one segment, and are in ordinal order.
    async fn queue_segment(&mut self, connection: &mut Connection, parts: &[Arc<Part>]) -> Result<()> {
        if parts.iter().all(|part| part.min_id > self.last_id) {
            return Ok(());
        }
        let segment_key = parts[0].segment_key;
        let segment = Arc::new(ScannedSegment {
            parts: parts.to_vec(),
            block_index: load_sections::<BlockIndex>(connection, &[segment_key]).await?[&segment_key].clone(),
            dictionary: load_sections::<CompressionDictionary>(connection, &[segment_key]).await?
                [&segment_key]
                .clone(),
        });
        let blocks = &segment.block_index;
        let mut next_block_index = 0;
        for part in parts {
            let ordinals = blocks.narrow_ordinals(part.ordinals.clone(), self.start_id, self.last_id);
            // Adjacent parts can share a block.
            next_block_index = next_block_index.max(blocks.find_block(ordinals.start));
            while let Some(block) =
                blocks.0.get(next_block_index).filter(|block| block.ordinals.start < ordinals.end)
            {
                match self.queued_runs.last_mut() {
                    Some(run)
                        if Arc::ptr_eq(&run.segment, &segment)
                            && run.block_indexes.end == next_block_index =>
                    {
                        run.block_indexes.end += 1;
                    }
                    _ => self.queued_runs.push(BlockRun {
                        segment: segment.clone(),
                        block_indexes: next_block_index..next_block_index + 1,
                    }),
                }
                next_block_index += 1;
                self.queued_bytes += block.byte_range.len();
                if self.queued_bytes >= TASK_BYTES {
                    self.start_task(connection).await?;
                }
            }
        }
        Ok(())
    }

    /// Fetches the queued blocks, and starts the task that searches them.
    async fn start_task(&mut self, connection: &mut Connection) -> Result<()> {
        let runs = std::mem::take(&mut self.queued_runs);
        self.queued_bytes = 0;
        let byte_ranges: Vec<_> = runs.iter().map(BlockRun::get_byte_range).collect();
        let bytes_by_run = read_ranges(connection, &byte_ranges, CachePolicy::Skip).await?;
        self.collect_tasks(self.max_task_count - 1).await?;
        let scanner = self.query.scanner.clone();
        let id_range = self.start_id..=self.last_id;
        self.tasks.push_back(tokio::task::spawn_blocking(move || {
            let fetched_runs: Vec<_> = runs.into_iter().zip(bytes_by_run).collect();
            scan_runs(&fetched_runs, &scanner, &id_range)
        }));
        Ok(())
    }

    /// Collects the results of the oldest tasks, until at most `remaining_task_count` tasks remain.
    async fn collect_tasks(&mut self, remaining_task_count: usize) -> Result<()> {
        while self.tasks.len() > remaining_task_count
            && let Some(task) = self.tasks.pop_front()
        {
            for matched_entry in join_scan_task(task).await? {
                self.add_match(matched_entry);
            }
        }
        Ok(())
    }

    /// Adds `matched_entry`, and leaves the matches with the highest IDs to the next page while there are too many.
    fn add_match(&mut self, matched_entry: MatchedEntry) {
        if matched_entry.id > self.last_id {
            return;
        }
        self.edit_count += matched_entry.record_match.edits.len();
        self.matches.insert((matched_entry.id, matched_entry.part.account), matched_entry);
        while self.edit_count > MAX_PAGE_EDITS
            && let Some(&(highest_id, _)) = self.matches.keys().next_back()
            && highest_id > self.start_id
        {
            self.last_id = EntryId::from_u128(highest_id.as_u128() - 1);
            for deferred_entry in self.matches.split_off(&(highest_id, AccountKey::MIN)).into_values() {
                self.edit_count -= deferred_entry.record_match.edits.len();
            }
        }
    }
}
