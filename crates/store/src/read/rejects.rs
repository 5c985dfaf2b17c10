//! Queries for rejects: the rows of `unserved` other than duplicates.

use std::fmt;
use std::str::FromStr;

use annal_shared::{
    ALL_ACCOUNTS, InvalidValue, Order, Position, PositionSpec, Reason, RejectedRecord, Role, Time,
};

use super::{MAX_PAGE_BYTES, ReadRequirement, check_serving, read_stack_state};
use crate::retention::build_floor_expression;
use crate::rows::{REJECTED_RECORD_SELECT, RejectedRecordRow, compute_topic_key, encode_position};
use crate::{Connection, DeferredColumns, Result, Sql, define_row};

/// The SQL condition for a visible reject. Reads omit a reject as soon as its retention time (`aged_at`) is
/// below the floor, before it is deleted.
const IS_VISIBLE_REJECT: &str = concat!(
    "u.reason <> 'duplicate' AND u.aged_at >= (SELECT ",
    build_floor_expression!("hidden_before"),
    " FROM accounts a WHERE a.key = u.account)"
);

/// Like [`IS_VISIBLE_REJECT`], and includes the rejects that a floor hides during its grace period.
const IS_RETAINED_REJECT: &str = concat!(
    "u.reason <> 'duplicate' AND u.aged_at >= (SELECT ",
    build_floor_expression!("floor_at"),
    " FROM accounts a WHERE a.key = u.account)"
);

/// The page size with which [`list_rejects`] continues after a page that has only duplicates.
const SKIPPED_ROWS_PER_STATEMENT: usize = 4096;

/// The sort key of a page's last reject. Its text form is `millis~topic~partition~offset`.
#[derive(Clone, Debug)]
pub struct RejectCursor {
    received_at: Time,
    position: Position,
}

impl RejectCursor {
    fn from_record(record: &RejectedRecord) -> Self {
        Self { received_at: record.received_at, position: record.position.clone() }
    }
}

impl fmt::Display for RejectCursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}~{}", self.received_at.millis(), self.position.to_string().replace(':', "~"))
    }
}

impl FromStr for RejectCursor {
    type Err = InvalidValue;

    fn from_str(cursor_text: &str) -> Result<Self, InvalidValue> {
        let parse_cursor = || {
            let (received_at_millis, position_text) = cursor_text.split_once('~')?;
            Some(Self {
                received_at: Time::from_millis(received_at_millis.parse().ok()?),
                position: position_text.replace('~', ":").parse().ok()?,
            })
        };
        parse_cursor().ok_or(InvalidValue("must be the `next_cursor` of an earlier page of rejects"))
    }
}

/// A request for up to `max_rejects` rejects, ordered by the time they were received.
#[derive(Clone, Debug)]
pub struct RejectQuery {
    /// `*` selects the rejects of every account, and those without an account.
    pub account: String,
    pub order: Order,
    pub max_rejects: usize,
    pub after_cursor: Option<RejectCursor>,
}

/// The result of a [`RejectQuery`].
#[derive(Debug, Default)]
pub struct RejectPage {
    pub rejects: Vec<RejectedRecord>,
    /// `None` on the last page.
    pub next_cursor: Option<RejectCursor>,
}

define_row! {
    /// A rejected record, and whether it is within the byte limit of the page.
    struct RejectPageRow<'r> {
        _record: DeferredColumns<'r, RejectedRecordRow<'r>>,
        fits_in_page: bool,
    }
}

/// Reads one page of rejects. The page is empty if the account does not exist.
pub async fn list_rejects(
    connection: &mut Connection,
    query: &RejectQuery,
    requirement: Option<&ReadRequirement>,
) -> Result<RejectPage> {
    check_serving(connection, requirement).await?;
    let mut page = read_page(connection, query, IS_VISIBLE_REJECT).await?;
    // A pending redaction has turned every record of the page into a duplicate.
    while page.rejects.is_empty() && page.next_cursor.is_some() {
        let next_query = RejectQuery {
            max_rejects: SKIPPED_ROWS_PER_STATEMENT,
            after_cursor: page.next_cursor,
            ..query.clone()
        };
        page = read_page(connection, &next_query, IS_VISIBLE_REJECT).await?;
        if page.rejects.len() > query.max_rejects {
            page.rejects.truncate(query.max_rejects);
            page.next_cursor = page.rejects.last().map(RejectCursor::from_record);
        }
    }
    Ok(page)
}

/// Reads one page that includes the rejects that a floor hides but has not deleted. It may be empty and have a cursor.
pub(super) async fn read_page_with_hidden_rejects(
    connection: &mut Connection,
    query: &RejectQuery,
) -> Result<RejectPage> {
    read_page(connection, query, IS_RETAINED_REJECT).await
}

/// Reads one page of the rows that satisfy `row_condition`, and omits those that a pending redaction turns into
/// duplicates.
async fn read_page(
    connection: &mut Connection,
    query: &RejectQuery,
    row_condition: &str,
) -> Result<RejectPage> {
    let order = query.order;
    let mut sql = Sql::default();
    let mut conditions = row_condition.to_owned();
    if query.account != ALL_ACCOUNTS {
        let name_placeholder = sql.add_parameter(query.account.as_bytes());
        conditions += &format!(" AND u.account = (SELECT key FROM accounts WHERE name = {name_placeholder})");
    }
    let sort_columns = ["u.received_at", "u.log_topic", "u.log_partition", "u.log_offset"];
    if let Some(RejectCursor { received_at, position }) = &query.after_cursor {
        let values = std::iter::once((*received_at).into()).chain(encode_position(position));
        let placeholders: Vec<_> = values.map(|value| sql.add_parameter(value)).collect();
        let operator = if order == Order::NewestFirst { '<' } else { '>' };
        conditions += &format!(" AND ({}) {operator} ({})", sort_columns.join(", "), placeholders.join(", "));
    }
    let order_by = sort_columns.map(|column| format!("{column} {order}")).join(", ");
    let limit_parameter = sql.add_parameter(query.max_rejects as i64 + 1);
    // The row that exceeds the page's size limit is still returned with its body. Later rows have a null
    // body, and only show that there is another page.
    let fits_in_page = format!(
        "sum(coalesce(length(u.body), 0)) OVER (ORDER BY {order_by}) - coalesce(length(u.body), 0) < {MAX_PAGE_BYTES}"
    );
    let select_list =
        REJECTED_RECORD_SELECT.replace("u.body", &format!("CASE WHEN {fits_in_page} THEN u.body END"));
    sql.statement_text = format!(
        "SELECT {select_list}, {fits_in_page} FROM unserved u WHERE {conditions} ORDER BY {order_by} LIMIT {limit_parameter}"
    );

    let mut rows = connection.fetch_all(sql).await?;
    let mut page_row_count = 0;
    for row in rows.iter().take(query.max_rejects) {
        let RejectPageRow { fits_in_page, .. } = row.decode()?;
        page_row_count += usize::from(fits_in_page);
    }
    let has_next_page = page_row_count < rows.len();
    rows.truncate(page_row_count);
    let mut rejects = connection.decode_rejected_records(&rows).await?;
    let next_cursor = rejects.last().filter(|_| has_next_page).map(RejectCursor::from_record);
    rejects.retain(|reject| reject.reason != Reason::Duplicate);
    Ok(RejectPage { rejects, next_cursor })
}

/// Returns the reject at `position` if it belongs to `account`, or if `account` is `*`.
pub async fn get_reject(
    connection: &mut Connection,
    account: &str,
    position: &PositionSpec,
    requirement: Option<&ReadRequirement>,
) -> Result<Option<RejectedRecord>> {
    check_serving(connection, requirement).await?;
    let Some(position) =
        position.to_position(read_stack_state(connection).await?.get_current_topic(Role::Entries))
    else {
        return Ok(None);
    };
    let statement = format!(
        "SELECT {REJECTED_RECORD_SELECT} FROM unserved u WHERE {IS_VISIBLE_REJECT} AND (u.log_topic, u.log_partition, u.log_offset) = ($1, $2, $3)"
    );
    let sql = Sql::new(statement)
        .bind(compute_topic_key(&position.topic))
        .bind(position.partition)
        .bind(position.offset);
    let Some(row) = connection.fetch_optional(sql).await? else { return Ok(None) };
    let reject = connection.decode_rejected_record(&row).await?;
    // Comparing the position guards against two topic names with the same key.
    let is_match = reject.position == position
        && reject.reason != Reason::Duplicate
        && [ALL_ACCOUNTS, &reject.account].contains(&account);
    Ok(is_match.then_some(reject))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_str_parses_the_text_that_display_writes() {
        let cursor: RejectCursor = "1500~entries~2~40".parse().unwrap();
        assert_eq!(cursor.received_at.millis(), 1500);
        assert_eq!(cursor.position, Position { topic: "entries".into(), partition: 2, offset: 40 });
        assert_eq!(cursor.to_string(), "1500~entries~2~40");
    }

    #[test]
    fn from_str_rejects_a_malformed_cursor() {
        for cursor_text in ["", "1500", "1500~2~40", "now~entries~2~40"] {
            assert!(cursor_text.parse::<RejectCursor>().is_err(), "expected an error for {cursor_text:?}");
        }
    }
}
