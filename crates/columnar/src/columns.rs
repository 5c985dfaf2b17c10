//! The columns that CSV and Parquet exports share.

use std::borrow::Cow;

use annal_shared::{PositionedEntry, Time};

use self::ColumnSource::{Boolean, References, Text, Timestamp};

/// The value of a text column in one row, or `None` if the entry lacks the field.
pub type Cell<'a> = Option<Cow<'a, str>>;

/// A column's type, and the function that extracts its value from an entry.
///
/// The enum is exhaustive, so that no format can omit a new type of column.
#[derive(Clone, Copy)]
pub enum ColumnSource {
    Text(fn(&PositionedEntry) -> Cell<'_>),
    Timestamp(fn(&PositionedEntry) -> Time),
    Boolean(fn(&PositionedEntry) -> bool),
    /// The entry's `related` list.
    References,
}

/// The name and source of each column, in the order of the file.
pub const COLUMNS: [(&str, ColumnSource); 25] = [
    ("id", Text(|row| format_cell(row.entry.id))),
    ("created_at", Timestamp(|row| row.entry.id.time())),
    ("account", Text(|row| borrow_cell(&row.entry.account))),
    ("type", Text(|row| borrow_cell(&row.entry.kind))),
    ("summary", Text(|row| borrow_cell(row.entry.summary.as_ref()?))),
    ("subject_type", Text(|row| borrow_cell(&row.entry.subject.as_ref()?.kind))),
    ("subject_id", Text(|row| borrow_cell(&row.entry.subject.as_ref()?.id))),
    ("subject_name", Text(|row| borrow_cell(row.entry.subject.as_ref()?.name.as_ref()?))),
    ("actor_type", Text(|row| borrow_cell(&row.entry.actor.as_ref()?.kind))),
    ("actor_id", Text(|row| borrow_cell(&row.entry.actor.as_ref()?.id))),
    ("actor_name", Text(|row| borrow_cell(row.entry.actor.as_ref()?.name.as_ref()?))),
    ("impersonator_type", Text(|row| borrow_cell(&row.entry.impersonator.as_ref()?.kind))),
    ("impersonator_id", Text(|row| borrow_cell(&row.entry.impersonator.as_ref()?.id))),
    ("impersonator_name", Text(|row| borrow_cell(row.entry.impersonator.as_ref()?.name.as_ref()?))),
    ("related", References),
    ("outcome", Text(|row| borrow_cell(row.entry.outcome?.as_str()))),
    ("ip", Text(|row| borrow_cell(row.entry.context.as_ref()?.ip.as_ref()?))),
    ("user_agent", Text(|row| borrow_cell(row.entry.context.as_ref()?.user_agent.as_ref()?))),
    ("correlation_id", Text(|row| borrow_cell(row.entry.correlation_id.as_ref()?))),
    ("source", Text(|row| borrow_cell(row.entry.source.as_ref()?))),
    ("source_id", Text(|row| borrow_cell(row.entry.source_id.as_ref()?))),
    ("details", Text(|row| borrow_cell(row.entry.details.as_ref()?.as_str()))),
    ("received_at", Timestamp(|row| row.received_at)),
    ("position", Text(|row| format_cell(&row.position))),
    ("redacted", Boolean(|row| row.redaction.is_some())),
];

pub fn borrow_cell(value: &str) -> Cell<'_> {
    Some(value.into())
}

pub fn format_cell(value: impl ToString) -> Cell<'static> {
    Some(value.to_string().into())
}
