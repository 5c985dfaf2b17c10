//! Lists the parts that overlap a range of IDs, nearest first. A listing is one statement, so it has each entry
//! exactly once, regardless of concurrent merges.

use std::sync::Arc;

use annal_shared::{ALL_ACCOUNTS, EntryId, Order};

use super::ReadRequirement;
use super::id_range::IdRange;
use super::readiness_check::{check_serving, list_account_parts};
use crate::storage::{ACCOUNT_SELECT, PART_SELECT, Part, SegmentMap, decode_joined_parts};
use crate::{Connection, Result, Sql};

/// Some of the parts that overlap a range.
#[derive(Clone, Default)]
pub(super) struct PartListing {
    pub parts: Vec<Arc<Part>>,
    /// The first ID in scan order that an unlisted part may have, or `None` if every part is listed.
    pub first_unlisted_id: Option<EntryId>,
}

/// Returns the `ORDER BY` expression that sorts parts or segments by their first ID in `order`.
fn get_start_ordering(order: Order) -> &'static str {
    if order == Order::NewestFirst { "max_id DESC" } else { "min_id" }
}

/// Returns the first ID of `part` in `order`.
fn get_start_id(part: &Part, order: Order) -> EntryId {
    if order == Order::NewestFirst { part.max_id } else { part.min_id }
}

/// Performs the readiness check, and lists the first `max_count` parts of `account_name` in `range`. For the account
/// `*`, it lists the parts of all accounts in the first `max_count` segments.
pub(super) async fn list_parts(
    connection: &mut Connection,
    account_name: &str,
    range: IdRange,
    max_count: usize,
    requirement: Option<&ReadRequirement>,
) -> Result<PartListing> {
    let order = range.order;
    let build_clauses = |sql: &mut Sql<'_>| {
        let lower_bound = sql.add_parameter(range.lower_bound);
        let upper_bound = sql.add_parameter(range.upper_bound);
        let limit = sql.add_parameter(max_count as i64);
        format!(
            "max_id >= {lower_bound} AND min_id <= {upper_bound} ORDER BY {} LIMIT {limit}",
            get_start_ordering(order)
        )
    };
    let mut parts = Vec::new();
    let start_ids: Vec<_> = if account_name == ALL_ACCOUNTS {
        check_serving(connection, requirement).await?;
        let mut sql = Sql::default();
        let select_segments = format!("SELECT key FROM segments WHERE {}", build_clauses(&mut sql));
        sql.statement_text = build_parts_select(connection, &select_segments, "");
        connection.for_each_row(sql, decode_joined_parts(&mut parts)).await?;
        let mut start_ids = SegmentMap::default();
        for part in &parts {
            let part_start = get_start_id(part, order);
            let start_id = start_ids.entry(part.segment_key).or_insert(part_start);
            *start_id = std::cmp::min_by_key(*start_id, part_start, |id| range.get_sort_key(*id));
        }
        start_ids.into_values().collect()
    } else {
        parts = list_account_parts(connection, account_name, requirement, build_clauses).await?;
        parts.iter().map(|part| get_start_id(part, order)).collect()
    };
    let is_truncated = start_ids.len() == max_count;
    let last_start_id = start_ids.into_iter().max_by_key(|id| range.get_sort_key(*id));
    let first_unlisted_id =
        last_start_id.filter(|_| is_truncated).map(|id| id.clamp(range.lower_bound, range.upper_bound));
    Ok(PartListing { parts: parts.into_iter().map(Arc::new).collect(), first_unlisted_id })
}

/// Builds a statement for `decode_joined_parts` that selects the parts of the segments in `select_segments`, whose only
/// column is `key`. `extra_condition` is empty, or starts with `AND`.
pub(super) fn build_parts_select(
    connection: &Connection,
    select_segments: &str,
    extra_condition: &str,
) -> String {
    let lookup = connection.build_lookup(
        "segment_parts p CROSS JOIN accounts a",
        &format!("{PART_SELECT}, {ACCOUNT_SELECT}"),
        &format!("p.segment = segment_key AND a.key = p.account {extra_condition}"),
    );
    format!("WITH input_rows (segment_key) AS ({select_segments}) {lookup}")
}
