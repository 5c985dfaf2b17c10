//! The jobs of [`MergeQueue::Objects`](super::MergeQueue::Objects), which tiering selects. Its caller holds the lock.

use std::collections::{BTreeMap, HashMap};

use annal_shared::{EntryId, RedactionLevel};
use annal_store::objects::{ObjectError, ObjectName};
use annal_store::rows::EntryRow;
use annal_store::segment::SegmentKey;
use annal_store::storage::{Part, Patch, SegmentContent, list_parts_of_segments};
use annal_store::{Connection, Result, Sql};

use super::Compactor;
use super::merge::MergeOutcome;
use super::planner::{MergeJob, plan_rewrite};
use crate::patching::add_patches;

impl Compactor {
    /// Rewrites `segment_key`, which has a lineage, if it has changed. If `successor` is set, the entries are read from
    /// that version instead of the segment's own. Returns the segment that then continues the lineage, if any.
    pub(crate) async fn rewrite_lineage(
        &mut self,
        connection: &mut Connection,
        epoch: &str,
        segment_key: SegmentKey,
        successor: Option<ObjectName>,
    ) -> Result<Option<SegmentKey>> {
        let Some(job) = plan_rewrite(connection, segment_key).await? else { return Ok(None) };
        if successor.is_none() && job.inputs[0].change_count == 0 {
            return Ok(Some(segment_key));
        }
        Ok(self.run_job(connection, epoch, &MergeJob { successor, ..job }).await?.pop())
    }

    /// Merges those of `segment_keys` that exist, and returns the outputs. No output has IDs on both sides of `split_id`.
    pub(crate) async fn merge_for_upload(
        &mut self,
        connection: &mut Connection,
        epoch: &str,
        segment_keys: &[SegmentKey],
        split_id: Option<EntryId>,
    ) -> Result<Vec<SegmentKey>> {
        let mut inputs = Vec::new();
        for &segment_key in segment_keys {
            inputs
                .extend(plan_rewrite(connection, segment_key).await?.into_iter().flat_map(|job| job.inputs));
        }
        if inputs.is_empty() {
            return Ok(Vec::new());
        }
        self.run_job(connection, epoch, &MergeJob { split_id, ..MergeJob::new(inputs) }).await
    }
}

/// Returns the rows of the version `successor`, each with its part among `parts`, which are an earlier version's.
pub(super) async fn load_successor_rows<'a>(
    connection: &mut Connection,
    successor: ObjectName,
    parts: &'a [Part],
) -> Result<Vec<(&'a Part, EntryRow)>> {
    if successor.is_empty() {
        return Ok(Vec::new());
    }
    let storage_row = connection.fetch_all("SELECT max(storage_id) FROM object_storage").await?.remove(0);
    let path = successor.format_path(storage_row.decode()?);
    let pages = connection.get_object_store()?.get_object(&path).await?;
    let pages = pages.ok_or_else(|| ObjectError::Missing { path: path.clone() })?;
    let parts_by_key: HashMap<_, _> = (parts.iter())
        .map(|part| ((&*part.account_name, part.topic_key, part.partition, part.min_id.is_notice()), part))
        .collect();
    let attach_part = |row: EntryRow| {
        let part =
            *parts_by_key.get(&(row.get_account_name(), row.topic_key, row.partition, row.id.is_notice()))?;
        Some((part, row))
    };
    let rows =
        SegmentContent::from_pages(successor.segment_key, &pages).and_then(|content| content.decode_rows());
    Ok(rows
        .and_then(|rows| rows.into_iter().map(attach_part).collect())
        .ok_or(ObjectError::Damaged { path })?)
}

/// Redacts `row`, a displaced entry of `part`, if the rejected record that it became has been purged.
pub(super) async fn apply_purge(connection: &mut Connection, part: &Part, row: &mut EntryRow) -> Result<()> {
    let select_purge = Sql::new(
        "SELECT 1 FROM purges WHERE topic = (SELECT name FROM topics WHERE key = $1) AND log_partition = $2 \
         AND log_offset = $3 AND account = $4",
    );
    let select_purge =
        select_purge.bind(row.topic_key).bind(row.partition).bind(row.offset).bind(part.account);
    if connection.fetch_optional(select_purge).await?.is_some() {
        row.raise_redaction(Some(RedactionLevel::All));
    }
    Ok(())
}

/// Passes the lineage of `object_name` to the output of its rewrite, which must be in the catalogue already.
pub(super) async fn continue_lineage(
    connection: &mut Connection,
    object_name: &str,
    outcome: &MergeOutcome,
) -> Result<()> {
    let Some(output) = outcome.outputs.first() else {
        let insert_lineage = Sql::new("INSERT INTO emptied_lineages (object_name) VALUES ($1)");
        return connection.execute(insert_lineage.bind(object_name)).await.map(drop);
    };
    let mut removed_ids = BTreeMap::<_, Vec<EntryId>>::new();
    for (&(_, account, topic_key, partition, id), patch) in &outcome.applied_patches {
        if patch.is_removed {
            removed_ids.entry((account, topic_key, partition, id.is_notice())).or_default().push(id);
        }
    }
    let mut patched_parts = Vec::new();
    for part in list_parts_of_segments(connection, &[output.key]).await? {
        if let Some(ids) =
            removed_ids.remove(&(part.account, part.topic_key, part.partition, part.min_id.is_notice()))
        {
            patched_parts.push((part, ids.into_iter().map(|id| (id, Patch::REMOVAL)).collect()));
        }
    }
    add_patches(connection, patched_parts).await?;
    // The removed rows are retained permanently, so their patches must not request another rewrite.
    let update_output = Sql::new("UPDATE segments SET object_name = $2, change_count = 0 WHERE key = $1");
    connection.execute(update_output.bind(output.key).bind(object_name)).await.map(drop)
}
