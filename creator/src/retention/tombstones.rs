//! Converts the later copies below a floor to tombstones while their trees need them (G14).
//!
//! Such a tombstone is a duplicate without a body. Its `aged_at` is the earliest time at which its leaf can expire, so
//! that a retention step examines it again once the floor has passed that time.

use annal_shared::Time;
use annal_store::retention::DELETION_FLOOR;
use annal_store::rows::{POSITION_COLUMNS, PositionRow, REJECTED_RECORD_SELECT, RejectedRecordRow};
use annal_store::trees::{build_expired_offset_expression, build_expiry_time_expression};
use annal_store::{Connection, Result, SqlValue, define_row};

/// The limits of the rows that one step converts.
const MAX_ROW_COUNT: usize = 2000;
const MAX_BODY_BYTES: i64 = 4 * 1024 * 1024;

/// Builds the condition that a tree needs the row of `unserved`, which must be below its account's deletion floor.
pub(super) fn build_tombstone_condition() -> String {
    let floor_expression =
        format!("(SELECT {DELETION_FLOOR} FROM accounts a WHERE a.key = unserved.account)");
    let expired_offset = build_expired_offset_expression("unserved", &floor_expression);
    format!(
        "CASE WHEN unserved.blinding IS NULL THEN false ELSE coalesce(unserved.log_offset > {expired_offset}, false) END"
    )
}

define_row! {
    /// A row below a floor, the size of its body, and whether a tree needs it.
    struct CandidateRow {
        position: PositionRow,
        body_bytes: i32,
        needs_tombstone: bool,
    }
}

define_row! {
    /// A later copy, and the earliest time at which its leaf can expire.
    struct ExpiringCopyRow<'r> {
        record: RejectedRecordRow<'r>,
        expiry_time: Time,
    }
}

/// Converts the first rows of `unserved` that match `condition` for `input_rows`, and returns their number.
pub(super) async fn convert_copies<const N: usize>(
    connection: &mut Connection,
    input_columns: [&str; N],
    input_rows: Vec<[SqlValue<'_>; N]>,
    condition: &str,
) -> Result<usize> {
    let select_list = format!(
        "log_topic, log_partition, log_offset, coalesce(length(body), 0), {}",
        build_tombstone_condition()
    );
    let select_candidates =
        format!("{} LIMIT {MAX_ROW_COUNT}", connection.build_lookup("unserved", &select_list, condition));
    let mut positions = Vec::new();
    let mut total_bytes = 0;
    for row in connection.fetch_with_rows(input_columns, input_rows, &select_candidates).await? {
        let CandidateRow { position, body_bytes, needs_tombstone } = row.decode()?;
        if needs_tombstone && total_bytes < MAX_BODY_BYTES {
            total_bytes += i64::from(body_bytes);
            positions.push([position.topic_key.into(), position.partition.into(), position.offset.into()]);
        }
    }

    let select_copies = connection.build_lookup(
        "unserved u",
        &format!("{REJECTED_RECORD_SELECT}, {}", build_expiry_time_expression("u", "u.log_offset")),
        "u.log_topic = topic_key AND u.log_partition = partition_id AND u.log_offset = copy_offset",
    );
    let mut tombstone_rows = Vec::new();
    for row in connection
        .fetch_with_rows(["topic_key", "partition_id", "copy_offset"], positions, &select_copies)
        .await?
    {
        let ExpiringCopyRow { record, expiry_time } = row.decode()?;
        let (topic_key, partition, offset) = record.position.to_key();
        let mut later_copy = record.into_record(connection.decode_position(row.decode()?).await?);
        later_copy.discard_copy_bytes();
        let blinding = later_copy.blinding.map(|blinding| blinding.to_bytes());
        tombstone_rows.push([
            topic_key.into(),
            partition.into(),
            offset.into(),
            blinding.into(),
            expiry_time.into(),
        ]);
    }
    let row_count = tombstone_rows.len();
    let assignments = "reason = 'duplicate', body = NULL, blinding = header_digest, aged_at = expiry_time";
    let update_copies = connection.build_update("unserved", &POSITION_COLUMNS, assignments);
    let columns = ["log_topic", "log_partition", "log_offset", "header_digest", "expiry_time"];
    connection.execute_with_rows(columns, tombstone_rows, &update_copies).await?;
    Ok(row_count)
}
