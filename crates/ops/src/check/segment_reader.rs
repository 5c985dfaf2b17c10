//! Reads a segment for a check, and distinguishes damage, which is a difference, from an error, which ends the check.

use annal_store::objects::ObjectError;
use annal_store::segment::SegmentKey;
use annal_store::storage::SegmentContent;
use annal_store::{Connection, ConnectionProfile, Database, Sql, StoreError};
use anyhow::{Result, ensure};

/// Returns the segment's content in `snapshot`, a transaction on `database`, or else a description of its damage. Fails
/// if the database or the object store is unavailable.
pub(super) async fn read_segment(
    snapshot: &mut Connection,
    database: &Database,
    segment_key: SegmentKey,
) -> Result<Result<SegmentContent, String>> {
    let damage_description = match SegmentContent::read(snapshot, segment_key).await {
        Ok(content) => return Ok(Ok(content)),
        Err(StoreError::Corrupt(subject)) => format!("{subject} is corrupt"),
        Err(StoreError::SegmentReplaced { .. }) => "a page and its row in `segments` are missing".to_owned(),
        Err(StoreError::Object(error @ ObjectError::Damaged { .. })) => error.to_string(),
        Err(StoreError::Object(error @ ObjectError::Missing { .. })) => {
            // A snapshot on a standby does not defer the deletion of an object that a rewrite has superseded.
            let mut connection = database.connect(ConnectionProfile::Admin, "annal check").await?;
            let select_segment = Sql::new("SELECT key FROM segments WHERE key = $1").bind(segment_key);
            let is_current = connection.fetch_optional(select_segment).await?.is_some();
            ensure!(is_current, StoreError::SegmentReplaced { segment_key });
            error.to_string()
        }
        Err(error) => return Err(error.into()),
    };
    Ok(Err(damage_description))
}
