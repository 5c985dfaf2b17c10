//! Builds a job's outputs: merges its inputs' rows in sort order, and applies their patches and floors. An output is
//! always indexed from its entries, never from another segment's terms, so no erased word survives.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use annal_shared::EntryId;
use annal_store::rows::{AccountKey, EntryRow};
use annal_store::segment::{NewSegment, SegmentBuilder, SegmentKey};
use annal_store::storage::{Part, Patch, SegmentScanner, insert_pages, list_parts_of_segments};
use annal_store::{Connection, Result, Sql, StoreError, TransactionMode};

use super::lineages::{apply_purge, load_successor_rows};
use super::planner::MergeJob;
use super::slots::MergeSlot;
use super::tombstones::ExpiringTrees;
use crate::floor_history::FloorHistory;

/// The memory for rows that the scanners of one job read ahead.
const TOTAL_BUFFER_BYTES: usize = 8 * 1024 * 1024;

/// The patches of some parts, by segment, account, topic key, partition and ID.
pub(super) type PatchesByEntry = BTreeMap<(SegmentKey, AccountKey, i32, i32, EntryId), Patch>;

/// Returns every patch of `parts`.
pub(super) fn collect_patches(parts: &[Part]) -> PatchesByEntry {
    let mut patches = PatchesByEntry::new();
    for part in parts {
        for (id, patch) in part.patches.iter() {
            patches
                .insert((part.segment_key, part.account, part.topic_key, part.partition, id), patch.clone());
        }
    }
    patches
}

/// The outputs of a job. Their pages are stored, and they are listed in `unused_segments`.
#[derive(Default)]
pub(super) struct MergeOutcome {
    /// The outputs, without their `pages`.
    pub outputs: Vec<NewSegment>,
    /// The patches that the inputs had when they were read.
    pub applied_patches: PatchesByEntry,
    pub entry_count: u64,
    /// The number of dropped entries that were appended after their floor.
    pub late_entry_count: usize,
    pub expiring_trees: ExpiringTrees,
}

pub(super) async fn merge_segments(
    connection: &mut Connection,
    job: &MergeJob,
    slot: MergeSlot,
    floor_history: &mut FloorHistory,
) -> Result<MergeOutcome> {
    let input_keys: Vec<_> = job.inputs.iter().map(|input| input.key).collect();
    let parts = list_parts_of_segments(connection, &input_keys).await?;
    if parts.iter().any(|part| part.min_id.time() < part.deletion_floor) {
        floor_history.load_new_floors(connection).await?;
    }
    let expiring_trees = ExpiringTrees::load(connection, &parts).await?;
    let outcome =
        MergeOutcome { applied_patches: collect_patches(&parts), expiring_trees, ..MergeOutcome::default() };
    let has_lineage = job.get_object_name().is_some();
    let mut merge = SegmentMerge { floor_history, has_lineage, outcome };
    if let Some(successor) = job.successor {
        let mut builder = SegmentBuilder::default();
        for (part, row) in load_successor_rows(connection, successor, &parts).await? {
            if let Some(row) = merge.apply_erasures(connection, part, row).await? {
                builder.add_row(part.account, row);
            }
        }
        merge.finish_output(connection, &mut builder, slot).await?;
        return Ok(merge.outcome);
    }
    let mut parts = parts.into_iter().peekable();
    let mut scanners = Vec::new();
    while let Some(segment_key) = parts.peek().map(|part| part.segment_key) {
        let input = job
            .inputs
            .iter()
            .find(|input| input.key == segment_key)
            .ok_or(StoreError::from_segment(segment_key))?;
        // A part below its floor is not read, unless its tree needs it or it may have entries that were appended
        // after the floor.
        let must_read = |part: &Part| {
            !part.is_below_deletion_floor()
                || merge.outcome.expiring_trees.needs_part(part)
                || merge.floor_history.is_late(&part.account_name, part.min_id, input.last_received_at)
        };
        let segment_parts = std::iter::from_fn(|| parts.next_if(|part| part.segment_key == segment_key));
        scanners.push(SegmentScanner::new(
            segment_parts.filter(must_read).collect(),
            TOTAL_BUFFER_BYTES / input_keys.len(),
        ));
    }

    let mut next_rows = Vec::new();
    let mut sort_keys = BinaryHeap::new();
    for (scanner_index, scanner) in scanners.iter_mut().enumerate() {
        let next_row = merge.read_retained_row(connection, scanner).await?;
        sort_keys.extend(
            next_row.as_ref().map(|(account, row)| Reverse((row.get_sort_key(*account), scanner_index))),
        );
        next_rows.push(next_row);
    }
    // The second builder has the rows from `job.split_id` onwards.
    let mut builders: [SegmentBuilder; 2] = Default::default();
    while let Some(Reverse((_, scanner_index))) = sort_keys.pop() {
        let next_row = merge.read_retained_row(connection, &mut scanners[scanner_index]).await?;
        sort_keys.extend(
            next_row.as_ref().map(|(account, row)| Reverse((row.get_sort_key(*account), scanner_index))),
        );
        if let Some((account, row)) = std::mem::replace(&mut next_rows[scanner_index], next_row) {
            let builder = &mut builders[usize::from(job.split_id.is_some_and(|split_id| row.id >= split_id))];
            builder.add_row(account, row);
            merge.outcome.entry_count += 1;
            // A rewrite has one output, because its input already had all of those rows.
            if builder.is_full() && scanners.len() > 1 {
                merge.finish_output(connection, builder, slot).await?;
            }
        }
    }
    for builder in &mut builders {
        merge.finish_output(connection, builder, slot).await?;
    }
    Ok(merge.outcome)
}

/// Returns the inputs of `job` whose entries cannot be read.
pub(super) async fn find_corrupt_inputs(
    connection: &mut Connection,
    job: &MergeJob,
) -> Result<Vec<SegmentKey>> {
    let mut corrupt_keys = Vec::new();
    for input in &job.inputs {
        let mut scanner =
            SegmentScanner::new(list_parts_of_segments(connection, &[input.key]).await?, TOTAL_BUFFER_BYTES);
        loop {
            match scanner.read_next_row(connection).await {
                Ok(Some(_)) => continue,
                Ok(None) => {}
                Err(StoreError::Corrupt(_)) => corrupt_keys.push(input.key),
                Err(error) => return Err(error),
            }
            break;
        }
    }
    Ok(corrupt_keys)
}

/// The state that a job's scanners share.
struct SegmentMerge<'a> {
    floor_history: &'a FloorHistory,
    has_lineage: bool,
    outcome: MergeOutcome,
}

impl SegmentMerge<'_> {
    /// Returns the next row of `scanner` that [`Self::apply_erasures`] retains.
    async fn read_retained_row(
        &mut self,
        connection: &mut Connection,
        scanner: &mut SegmentScanner,
    ) -> Result<Option<(AccountKey, EntryRow)>> {
        while let Some((part, row)) = scanner.read_next_row(connection).await? {
            if let Some(row) = self.apply_erasures(connection, part, row).await? {
                return Ok(Some((part.account, row)));
            }
        }
        Ok(None)
    }

    /// Returns `row` with its redactions applied, or as a tombstone if it is below its floor. Returns `None` if it is
    /// removed, or is a tombstone that its tree does not need. A lineage retains its removed rows, because
    /// they are still entries in a backup that predates their displacement.
    async fn apply_erasures(
        &mut self,
        connection: &mut Connection,
        part: &Part,
        mut row: EntryRow,
    ) -> Result<Option<EntryRow>> {
        let patch = part.patches.get(row.id);
        if patch.is_removed && !self.has_lineage {
            return Ok(None);
        }
        if row.id.time() < part.deletion_floor {
            let is_late = !patch.is_removed
                && !row.is_tombstone()
                && self.floor_history.is_late(&part.account_name, row.id, row.received_at);
            self.outcome.late_entry_count += usize::from(is_late);
            return Ok(self.outcome.expiring_trees.retain_tombstone(part, &row));
        }
        self.outcome.expiring_trees.add_entry(part, &row);
        if patch.is_removed {
            apply_purge(connection, part, &mut row).await?;
        }
        patch.redact_row(&mut row);
        Ok(Some(row))
    }

    /// Adds the segment in `builder` to the outputs, unless it has no rows.
    async fn finish_output(
        &mut self,
        connection: &mut Connection,
        builder: &mut SegmentBuilder,
        slot: MergeSlot,
    ) -> Result<()> {
        if let Some(output) = builder.finish_segment() {
            self.outcome.outputs.push(stage_output(connection, output, slot).await?);
        }
        Ok(())
    }
}

/// Stores the pages of `output`, which no read uses yet, and returns it without them.
async fn stage_output(
    connection: &mut Connection,
    output: NewSegment,
    slot: MergeSlot,
) -> Result<NewSegment> {
    let mut transaction = connection.begin_transaction(TransactionMode::Write).await?;
    let insert_key = Sql::new("INSERT INTO unused_segments (key, merge_queue) VALUES ($1, $2)");
    transaction.execute(insert_key.bind(output.key).bind(slot.id())).await?;
    insert_pages(&mut transaction, &output).await?;
    let commit_settings = transaction.get_asynchronous_commit_statements();
    transaction.commit_with_statements(commit_settings).await?;
    Ok(NewSegment { pages: Vec::new(), ..output })
}
