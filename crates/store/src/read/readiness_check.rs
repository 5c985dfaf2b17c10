//! The readiness check that starts every read of content. It rejects a restored database that has not applied
//! its erasures (G7), and a standby that is behind the read's requirement (G13).
//!
//! The check is part of the read's first statement. A session stays on one server, whose progress only
//! increases, so the check also holds for the later statements.

use std::sync::Arc;

use super::ReadRequirement;
use super::watermark::CopyProgress;
use crate::storage::{ACCOUNT_SELECT, AccountColumns, PART_SELECT, Part, PartRow};
use crate::{Connection, DeferredColumns, ParsedColumn, Result, Row, Sql, StoreError, define_row};

/// The SQL condition that the copy has reached the required offsets. `$1`, `$2` and `$3` are arrays of topic
/// keys, partitions and next offsets. The offset `i64::MAX` (`CLOSED_PARTITION_OFFSET`) requires that the
/// stack no longer consumes the topic.
const HAS_REQUIRED_OFFSETS: &str = "AND NOT EXISTS (\
    SELECT FROM unnest(encode($1, 'escape')::integer[], encode($2, 'escape')::integer[], \
        encode($3, 'escape')::bigint[]) required \
        (topic_key, partition_id, required_offset) \
    WHERE (SELECT p.next_offset >= required_offset \
            OR (required_offset = 9223372036854775807 AND NOT (SELECT t.is_current FROM topics t WHERE t.key = p.log_topic)) \
        FROM progress p WHERE p.log_topic = topic_key AND p.log_partition = partition_id) IS NOT TRUE)";

/// Fails with [`StoreError::NotServing`] unless a read with `requirement` could use this connection.
pub async fn check_serving(connection: &mut Connection, requirement: Option<&ReadRequirement>) -> Result<()> {
    read_copy_progress(connection, requirement).await.map(drop)
}

/// Like [`check_serving`], and returns the copy's progress.
pub(super) async fn read_copy_progress(
    connection: &mut Connection,
    requirement: Option<&ReadRequirement>,
) -> Result<CopyProgress> {
    let (mut sql, select_progress) = build_progress_select(connection, requirement);
    // Locking a table makes an open transaction process PostgreSQL's cache invalidations, and so detect a restore.
    sql.statement_text =
        format!("SELECT copy_progress FROM ({select_progress}) readiness LEFT JOIN accounts a ON a.key = 0");
    let row = connection.fetch_optional(sql).await?;
    admit_copy(row.as_ref(), requirement)
}

define_row! {
    /// The columns that [`list_account_parts`] selects. If the account has no such part, only `_progress` is not null.
    struct AccountPartRow<'r> {
        _progress: DeferredColumns<'r, ParsedColumn<CopyProgress>>,
        account: DeferredColumns<'r, AccountColumns<'r>>,
        part: DeferredColumns<'r, PartRow<'r>>,
        segment_key: Option<i64>,
    }
}

/// Performs the readiness check, and lists parts of `account_name` in the same statement. `build_clauses` binds its
/// parameters, and returns a condition on `segment_parts` with any `ORDER BY` and `LIMIT`.
pub(super) async fn list_account_parts(
    connection: &mut Connection,
    account_name: &str,
    requirement: Option<&ReadRequirement>,
    build_clauses: impl FnOnce(&mut Sql<'_>) -> String,
) -> Result<Vec<Part>> {
    let (mut sql, select_progress) = build_progress_select(connection, requirement);
    let name_placeholder = sql.add_parameter(account_name.as_bytes());
    let clauses = build_clauses(&mut sql);
    sql.statement_text = format!(
        "SELECT copy_progress, {ACCOUNT_SELECT}, {PART_SELECT}, p.segment FROM ({select_progress}) readiness \
         LEFT JOIN accounts a ON a.name = {name_placeholder} \
         LEFT JOIN (SELECT * FROM segment_parts \
            WHERE account = (SELECT key FROM accounts WHERE name = {name_placeholder}) AND {clauses}) p ON true"
    );
    let shared_name = Arc::<str>::from(account_name);
    let mut parts = Vec::new();
    let mut last_row = None;
    let handle_row = |row: Row| {
        let AccountPartRow { account, part, segment_key, .. } = row.decode()?;
        if segment_key.is_some() {
            parts.push(part.decode()?.into_part(shared_name.clone(), &account.decode()?));
        }
        last_row = Some(row);
        Ok(())
    };
    connection.for_each_row(sql, handle_row).await?;
    admit_copy(last_row.as_ref(), requirement).map(|_| parts)
}

/// Returns the parameters and the text of a statement that selects `copy_progress`. It returns no row unless the epoch
/// has applied its erasures and the copy has reached the offsets of `requirement`.
fn build_progress_select<'a>(
    connection: &Connection,
    requirement: Option<&ReadRequirement>,
) -> (Sql<'a>, String) {
    let offset_arrays = requirement
        .filter(|_| connection.has_standbys())
        .and_then(|requirement| requirement.offsets.format_sql_arrays());
    let offset_condition = if offset_arrays.is_some() { HAS_REQUIRED_OFFSETS } else { "" };
    let sql =
        offset_arrays.into_iter().flatten().fold(Sql::default(), |sql, array| sql.bind(array.into_bytes()));
    let progress_source = connection.get_copy_progress_source();
    let erasure_condition = CopyProgress::HAS_APPLIED_ERASURES;
    (sql, format!("SELECT copy_progress FROM {progress_source} WHERE {erasure_condition} {offset_condition}"))
}

/// Checks `row`, whose first column is `copy_progress`, against `requirement`.
fn admit_copy(row: Option<&Row>, requirement: Option<&ReadRequirement>) -> Result<CopyProgress> {
    let ParsedColumn(progress) = row.ok_or(StoreError::NotServing)?.decode()?;
    let is_accepted = match requirement {
        Some(requirement) => requirement.admit_copy(&progress),
        None => ReadRequirement::default().admit_copy(&progress),
    };
    if is_accepted { Ok(progress) } else { Err(StoreError::NotServing) }
}
