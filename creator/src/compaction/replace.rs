//! The transaction that replaces a job's inputs with its outputs.
//!
//! Its shared lock excludes only the writers that patch parts. The patches and floors that those have added since the
//! job read its inputs are transferred to the outputs.

use std::collections::BTreeMap;

use annal_store::segment::SegmentKey;
use annal_store::storage::{Patch, insert_catalogue_rows, list_parts_of_segments};
use annal_store::{Connection, Result, Row, SqlValue, StoreError, define_row};

use super::lineages::continue_lineage;
use super::merge::{MergeOutcome, PatchesByEntry, collect_patches};
use super::planner::MergeJob;
use super::slots::MergeSlot;
use crate::locks::{LockMode, begin_locked_transaction};
use crate::patching::{add_patches, mark_segments_changed};

define_row! {
    /// A segment's key and `change_count`, and whether it has a lineage.
    struct ChangeCountRow {
        key: SegmentKey,
        change_count: i32,
        has_lineage: bool,
    }
}

/// Fails with [`StoreError::SegmentReplaced`], and changes nothing, if an input is gone or has moved to the object
/// store, or if `epoch` has ended.
pub(super) async fn replace_segments(
    connection: &mut Connection,
    epoch: &str,
    job: &MergeJob,
    outcome: &MergeOutcome,
    slot: MergeSlot,
) -> Result<()> {
    let input_keys: Vec<_> = job.inputs.iter().map(|input| input.key).collect();
    let output_keys: Vec<_> = outcome.outputs.iter().map(|output| output.key).collect();
    let mut transaction = begin_locked_transaction(connection, LockMode::Shared).await?;
    let mut change_counts = BTreeMap::new();
    let handle_row = |row: Row| {
        let ChangeCountRow { key, change_count, has_lineage } = row.decode()?;
        if has_lineage == job.get_object_name().is_some() {
            change_counts.insert(key, change_count);
        }
        Ok(())
    };
    let delete_inputs = format!(
        "{} RETURNING key, change_count, object_name IS NOT NULL",
        transaction.build_delete("segments", "segments.key = segment_key", None)
    );
    transaction
        .stream_with_rows(["segment_key"], encode_keys(&input_keys), &delete_inputs, handle_row)
        .await?;
    let is_same_epoch = crate::progress::load_epoch(&mut transaction).await?.as_deref() == Some(epoch);
    if change_counts.len() < input_keys.len() || !is_same_epoch {
        transaction.rollback().await?;
        return Err(StoreError::SegmentReplaced { segment_key: input_keys[0] });
    }
    let changed_inputs = job.inputs.iter().filter(|input| change_counts[&input.key] != input.change_count);
    let changed_keys: Vec<_> = changed_inputs.map(|input| input.key).collect();
    let current_patches = collect_patches(&list_parts_of_segments(&mut transaction, &changed_keys).await?);

    transaction.delete_by_keys("segment_parts", ["segment"], encode_keys(&input_keys)).await?;
    transaction.delete_by_keys("segment_offsets", ["segment"], encode_keys(&input_keys)).await?;
    transaction.delete_by_keys("unused_segments", ["key"], encode_keys(&output_keys)).await?;
    if output_keys.is_empty() {
        // Deleting segments inserts no row, so it also works on a full disk.
        transaction.delete_by_keys("segment_pages", ["segment"], encode_keys(&input_keys)).await?;
    } else {
        let encode_unused_row = |key: &SegmentKey| [(*key).into(), slot.id().into()];
        transaction
            .insert_rows("unused_segments", ["key", "merge_queue"], &input_keys, encode_unused_row)
            .await?;
    }
    // The outputs of a split differ in size, so each has its own level.
    for outputs in outcome.outputs.chunk_by(|_, _| job.split_id.is_none()) {
        let level = job.select_output_level(outputs.iter().map(|output| output.cost_bytes).sum());
        insert_catalogue_rows(&mut transaction, outputs, level).await?;
    }
    outcome.expiring_trees.update_catalogue(&mut transaction, &outcome.outputs).await?;
    if let Some(object_name) = job.get_object_name() {
        // After an adoption, the next version must sort after the adopted one.
        let object_name =
            job.successor.map_or_else(|| object_name.to_owned(), |successor| successor.to_string());
        continue_lineage(&mut transaction, &object_name, outcome).await?;
    }
    if !changed_keys.is_empty() {
        transfer_patches(&mut transaction, job, &output_keys, current_patches, &outcome.applied_patches)
            .await?;
    }
    let commit_settings = transaction.get_asynchronous_commit_statements();
    transaction.commit_with_statements(commit_settings).await
}

/// Adds those of `current_patches` that are not in `applied_patches` to the parts of `output_keys`, and marks the
/// outputs that have a patch or an entry below a floor for rewriting.
async fn transfer_patches(
    connection: &mut Connection,
    job: &MergeJob,
    output_keys: &[SegmentKey],
    current_patches: PatchesByEntry,
    applied_patches: &PatchesByEntry,
) -> Result<()> {
    let mut new_patches = BTreeMap::<_, Vec<Patch>>::new();
    for (patch_key @ (_, account, topic_key, partition, id), patch) in current_patches {
        let applied_patch = applied_patches.get(&patch_key).cloned().unwrap_or_default();
        // If the job dropped a removed row, the outputs' entry for its ID is another record.
        let is_dropped = applied_patch.is_removed && job.get_object_name().is_none();
        if patch != applied_patch && !is_dropped {
            new_patches.entry((account, topic_key, partition, id)).or_default().push(patch);
        }
    }
    let output_parts = list_parts_of_segments(connection, output_keys).await?;
    let mut patched_parts = Vec::new();
    for part in &output_parts {
        let create_key = |id| (part.account, part.topic_key, part.partition, id);
        let mut part_patches = Vec::new();
        for ((.., id), patches) in new_patches.range(create_key(part.min_id)..=create_key(part.max_id)) {
            part_patches.extend(patches.iter().map(|patch| (*id, patch.clone())));
        }
        if !part_patches.is_empty() {
            patched_parts.push((part.clone(), part_patches));
        }
    }
    add_patches(connection, patched_parts).await?;
    // A part that retains removed rows may have been marked for a purge of one.
    let outdated_parts = output_parts
        .iter()
        .filter(|part| part.min_id.time() < part.deletion_floor || !part.patches.is_empty());
    mark_segments_changed(connection, outdated_parts.map(|part| part.segment_key).collect()).await
}

fn encode_keys(segment_keys: &[SegmentKey]) -> Vec<[SqlValue<'static>; 1]> {
    segment_keys.iter().map(|key| [(*key).into()]).collect()
}
