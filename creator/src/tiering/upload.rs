//! Uploads versions. An object is written before the transaction that names it, so a crash can only leave an orphan.

use annal_store::objects::ObjectName;
use annal_store::segment::SegmentKey;
use annal_store::storage::{SegmentObject, load_segment_object};
use annal_store::{Connection, DeferredColumns, ParsedColumn, Result, Sql, StoreError, define_row};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::locks::{LockMode, begin_locked_transaction};

/// The select list of [`StackColumns`].
const STACK_SELECT: &str = "(SELECT max(storage_id) FROM object_storage), \
    (SELECT max(manifest_name) FROM object_storage), \
    (SELECT CAST(coalesce(sum(next_offset), 0) AS bigint) FROM progress \
        WHERE log_topic IN (SELECT key FROM topics WHERE role = 'erasures')), \
    (SELECT coalesce(max(key), 0) FROM topics WHERE role = 'erasures' AND is_current)";
/// The maximum number of empty versions that one step uploads.
const MAX_EMPTY_VERSION_COUNT: usize = 64;

define_row! {
    /// The state of the stack that is part of an object's path.
    struct StackColumns<'r> {
        storage_id: &'r str,
        manifest_name: &'r str,
        erasure_count: i64,
        erasure_topic_key: i32,
    }
}

impl StackColumns<'_> {
    /// Returns the name of the version that follows `previous_name`, and contains the segment `segment_key`.
    fn build_next_name(&self, previous_name: ObjectName, segment_key: SegmentKey) -> ObjectName {
        ObjectName {
            lineage: previous_name.lineage,
            // An adopted version may contain erasures that this stack has not applied yet.
            erasure_count: self.erasure_count.max(previous_name.erasure_count),
            generation: previous_name.generation + 1,
            erasure_topic_key: self.erasure_topic_key,
            segment_key,
            upload_id: rand::random(),
        }
    }
}

define_row! {
    /// A segment that can be uploaded.
    struct UploadRow<'r> {
        page_count: i32,
        has_lineage: bool,
        previous_name: DeferredColumns<'r, ParsedColumn<ObjectName>>,
        stack: StackColumns<'r>,
    }
}

/// Moves `segment_key` to the object store. It does nothing if the segment is gone, has moved or awaits a rewrite.
pub(super) async fn upload_segment(
    connection: &mut Connection,
    epoch: &str,
    segment_key: SegmentKey,
) -> Result<()> {
    let upload = prepare_upload(connection, segment_key).await?;
    finish_uploads(connection, epoch, Vec::from_iter(upload)).await
}

/// An object that is loaded into memory and not uploaded yet.
pub(super) struct PendingUpload {
    object_name: ObjectName,
    object_path: String,
    object: SegmentObject,
    has_lineage: bool,
}

/// Loads the object of `segment_key`. Returns `None` if the segment is gone, has moved or awaits a rewrite.
pub(super) async fn prepare_upload(
    connection: &mut Connection,
    segment_key: SegmentKey,
) -> Result<Option<PendingUpload>> {
    // One statement reads `change_count` and the progress, so the segment contains exactly the counted erasures.
    let select_segment = Sql::new(format!(
        "SELECT page_count, object_name IS NOT NULL, object_name, {STACK_SELECT} FROM segments \
         WHERE key = $1 AND change_count = 0 AND NOT is_in_object_store"
    ));
    let Some(row) = connection.fetch_optional(select_segment.bind(segment_key)).await? else {
        return Ok(None);
    };
    let UploadRow { page_count, has_lineage, previous_name, stack } = row.decode()?;
    let previous_name = if has_lineage {
        previous_name.decode()?.0
    } else {
        // Two copies that both upload a segment must start different lineages, or one version would supersede the other.
        let lineage = (xxh3_64_with_seed(stack.manifest_name.as_bytes(), segment_key.cast_unsigned()) >> 1)
            .cast_signed();
        ObjectName { lineage, ..ObjectName::default() }
    };
    let object_name = stack.build_next_name(previous_name, segment_key);
    let object_path = object_name.format_path(stack.storage_id);
    // Without an object store, this fails before the pages are read.
    connection.get_object_store()?;
    let object = load_segment_object(connection, segment_key, page_count as u32).await?;
    Ok(Some(PendingUpload { object_name, object_path, object, has_lineage }))
}

/// Writes the objects of `uploads` concurrently, and commits each move whose write succeeded.
pub(super) async fn finish_uploads(
    connection: &mut Connection,
    epoch: &str,
    mut uploads: Vec<PendingUpload>,
) -> Result<()> {
    if uploads.is_empty() {
        return Ok(());
    }
    let object_store = connection.get_object_store()?;
    let mut put_futures = Vec::new();
    for upload in &mut uploads {
        put_futures
            .push(object_store.put_object(&upload.object_path, std::mem::take(&mut upload.object.pages)));
    }
    let put_results = futures_util::future::join_all(put_futures).await;
    let mut orphan_paths = Vec::new();
    for (upload, put_result) in uploads.into_iter().zip(&put_results) {
        if put_result.is_err() {
            continue;
        }
        let is_committed =
            commit_move(connection, epoch, upload.object_name, upload.object.resident_page_count).await?;
        // A merge has replaced the segment. No catalogue names the object, and no later version would supersede it.
        if !is_committed && !upload.has_lineage {
            orphan_paths.push(upload.object_path);
        }
    }
    if !orphan_paths.is_empty() {
        object_store.delete_objects(orphan_paths).await?;
    }
    put_results.into_iter().try_for_each(|put_result| put_result.map_err(StoreError::from))
}

/// Records that the segment in `object_name` has moved, and deletes its pages that are not resident. Returns false, and
/// changes nothing, if the segment is gone. Patches that were added during the upload stay in its parts.
async fn commit_move(
    connection: &mut Connection,
    epoch: &str,
    object_name: ObjectName,
    resident_page_count: u32,
) -> Result<bool> {
    let segment_key = object_name.segment_key;
    let name_text = object_name.to_string();
    let mut transaction = begin_locked_transaction(connection, LockMode::Shared).await?;
    let update_segment =
        Sql::new("UPDATE segments SET object_name = $2, is_in_object_store = true WHERE key = $1");
    let updated_count = transaction.execute(update_segment.bind(segment_key).bind(&*name_text)).await?;
    if crate::progress::load_epoch(&mut transaction).await?.as_deref() != Some(epoch) {
        transaction.rollback().await?;
        return Err(StoreError::SegmentReplaced { segment_key });
    }
    if updated_count > 0 {
        let update_parts = Sql::new("UPDATE segment_parts SET is_in_object_store = true WHERE segment = $1");
        transaction.execute(update_parts.bind(segment_key)).await?;
        let delete_pages = Sql::new("DELETE FROM segment_pages WHERE segment = $1 AND page_index >= $2");
        transaction.execute(delete_pages.bind(segment_key).bind(resident_page_count as i32)).await?;
    }
    transaction.commit().await?;
    Ok(updated_count > 0)
}

define_row! {
    /// A row of `emptied_lineages`.
    struct EmptiedLineageRow<'r> {
        previous_name: ParsedColumn<ObjectName>,
        stack: StackColumns<'r>,
    }
}

/// Uploads an empty version for some lineages in `emptied_lineages`, and returns whether there were any. The version
/// tells a restored backup that a floor deleted the entries.
pub(super) async fn upload_empty_versions(connection: &mut Connection) -> Result<bool> {
    let select_lineages =
        format!("SELECT object_name, {STACK_SELECT} FROM emptied_lineages LIMIT {MAX_EMPTY_VERSION_COUNT}");
    let rows = connection.fetch_all(select_lineages).await?;
    if rows.is_empty() {
        return Ok(false);
    }
    let object_store = connection.get_object_store()?;
    let mut name_texts = Vec::new();
    let mut object_paths = Vec::new();
    for row in rows {
        let EmptiedLineageRow { previous_name: ParsedColumn(previous_name), stack } = row.decode()?;
        name_texts.push(previous_name.to_string());
        object_paths.push(stack.build_next_name(previous_name, 0).format_path(stack.storage_id));
    }
    let put_futures: Vec<_> =
        object_paths.iter().map(|path| object_store.put_object(path, Vec::new())).collect();
    futures_util::future::try_join_all(put_futures).await?;
    let key_rows = name_texts.iter().map(|name_text| [name_text.as_str().into()]).collect();
    connection.delete_by_keys("emptied_lineages", ["object_name"], key_rows).await?;
    Ok(true)
}
