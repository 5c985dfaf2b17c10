//! Writes the background check's cursor and mismatches, and exports them as metrics.

use annal_shared::Time;
use annal_shared::proof::TreeMismatch;
use annal_store::proof::CheckCursor;
use annal_store::trees::TreeKey;
use annal_store::{Connection, Result, Sql, define_row};
use metrics::{counter, gauge};

define_row! {
    /// The row of `tree_check`.
    struct CursorRow {
        started_at: Option<Time>,
        tree_key: TreeKey,
        size: i64,
    }
}

/// Returns the cursor of the pass in progress, or starts a pass.
pub(super) async fn start_or_resume_pass(connection: &mut Connection) -> Result<CheckCursor> {
    let select_cursor = "SELECT started_at, account, log_topic, log_partition, size FROM tree_check";
    if let Some(row) = connection.fetch_optional(select_cursor).await?
        && let CursorRow { started_at: Some(_), tree_key, size } = row.decode()?
    {
        return Ok(CheckCursor { tree_key, size: size.cast_unsigned() });
    }
    save_cursor(connection, CheckCursor::START).await?;
    let clock_expression = connection.get_clock_expression();
    connection.execute(format!("UPDATE tree_check SET started_at = {clock_expression}")).await?;
    Ok(CheckCursor::START)
}

pub(super) async fn save_cursor(connection: &mut Connection, cursor: CheckCursor) -> Result<()> {
    let sql = "UPDATE tree_check SET account = $1, log_topic = $2, log_partition = $3, size = $4";
    connection.execute(bind_tree_key(sql, cursor.tree_key).bind(cursor.size.cast_signed())).await.map(drop)
}

/// Ends the pass. It advances `checked_at` only if `is_complete`, which means that every tree had a result.
pub(super) async fn end_pass(connection: &mut Connection, is_complete: bool) -> Result<()> {
    let assignment = if is_complete { "checked_at = started_at," } else { "" };
    connection.execute(format!("UPDATE tree_check SET {assignment} started_at = NULL")).await.map(drop)
}

pub(super) async fn store_mismatch(
    connection: &mut Connection,
    tree_key: TreeKey,
    mismatch: &TreeMismatch,
) -> Result<()> {
    let TreeMismatch { topic, partition, offset, detail, .. } = mismatch;
    tracing::error!(
        topic,
        partition,
        offset,
        detail,
        "stored entries do not match their tree; see `annal status`"
    );
    let sql = "INSERT INTO tree_mismatches (account, log_topic, log_partition, log_offset, detail) \
        VALUES ($1, $2, $3, $4, $5) ON CONFLICT (account, log_topic, log_partition) \
        DO UPDATE SET log_offset = excluded.log_offset, detail = excluded.detail";
    connection.execute(bind_tree_key(sql, tree_key).bind(*offset).bind(detail.as_str())).await.map(drop)
}

pub(super) async fn delete_mismatch(connection: &mut Connection, tree_key: TreeKey) -> Result<()> {
    let sql = "DELETE FROM tree_mismatches WHERE account = $1 AND log_topic = $2 AND log_partition = $3";
    connection.execute(bind_tree_key(sql, tree_key)).await.map(drop)
}

fn bind_tree_key(statement_text: &str, tree_key: TreeKey) -> Sql<'static> {
    tree_key.to_values().into_iter().fold(Sql::new(statement_text), Sql::bind)
}

/// Exports the metrics as 0, which they remain in a creator that is not the leader.
pub(super) fn reset_gauges() {
    counter!("annal_tree_check_leaves_total").increment(0);
    set_gauges(GaugeRow { mismatch_count: 0, checked_at: None });
}

define_row! {
    /// The values of the gauges.
    struct GaugeRow {
        mismatch_count: i64,
        checked_at: Option<Time>,
    }
}

pub(super) async fn publish_gauges(connection: &mut Connection) -> Result<()> {
    let sql = "SELECT count(*), (SELECT checked_at FROM tree_check) FROM tree_mismatches";
    set_gauges(connection.fetch_all(sql).await?.remove(0).decode()?);
    Ok(())
}

fn set_gauges(GaugeRow { mismatch_count, checked_at }: GaugeRow) {
    gauge!("annal_tree_mismatches", "source" => "check").set(mismatch_count as f64);
    gauge!("annal_tree_check_timestamp_seconds").set(checked_at.map_or(0, Time::millis) as f64 / 1000.0);
}
