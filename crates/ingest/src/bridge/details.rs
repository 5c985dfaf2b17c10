//! The `details` of an entry whose map does not set them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::change::{Change, DecodedRow};
use super::unknown::{UnknownColumns, UnknownRow};

/// If a change has both rows, `before` and `after` omit the columns that are known to be unchanged.
#[derive(Serialize)]
pub(super) struct DefaultDetails<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<&'a [&'a str]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<BTreeMap<&'a str, &'a RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<BTreeMap<&'a str, &'a RawValue>>,
    #[serde(skip_serializing_if = "UnknownColumns::is_empty")]
    unknown: UnknownColumns,
}

impl<'a> DefaultDetails<'a> {
    /// `changed_columns` is the result of `change.list_changed_columns`.
    pub fn new(change: &'a Change, changed_columns: Option<&'a [&'a str]>) -> Self {
        let may_have_changed = |column: &str| {
            changed_columns.is_none_or(|changed_columns| changed_columns.contains(&column))
                || change.unknown_columns.before.contains(column)
                || change.unknown_columns.after.contains(column)
        };
        let select_columns = |row: &'a DecodedRow| {
            let cells = row.iter().map(|(column, value)| (column.as_str(), &**value));
            cells.filter(|(column, _)| may_have_changed(column)).collect()
        };
        let mut unknown_columns = change.unknown_columns.clone();
        // The absence of `before` already shows that the entire old row is unknown.
        if change.before.is_none() {
            unknown_columns.before = UnknownRow::default();
        }
        Self {
            changed: changed_columns,
            before: change.before.as_ref().map(select_columns),
            after: change.after.as_ref().map(select_columns),
            unknown: unknown_columns,
        }
    }
}
