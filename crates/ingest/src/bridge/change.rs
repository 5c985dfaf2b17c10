//! Decodes a change, keeping only the columns that the map uses and whose values are known.

use std::collections::BTreeMap;

use annal_shared::{Time, ValidationError};
use serde::Serialize;
use serde_json::value::RawValue;

use super::encoding::ColumnEncoding;
use super::old_row::OldRowKind;
use super::placeholders::is_unavailable;
use super::record::{ChangeOperation, RawChange, RawRow};
use super::unknown::{InferredSourceSettings, UnknownCause, UnknownColumns, UnknownRow};

/// Decoded column values, by column name.
pub(super) type DecodedRow = BTreeMap<String, Box<RawValue>>;

/// One change to a table. It excludes every field that can differ when Debezium redelivers the change.
///
/// The serialized fields are the input of the map's expressions.
#[derive(Serialize)]
pub(super) struct Change {
    pub op: ChangeOperation,
    pub schema: String,
    pub table: String,
    /// PostgreSQL's transaction ID. `None` for a snapshot row.
    #[serde(rename = "transaction")]
    pub transaction_id: Option<u64>,
    /// In `before` and `after`, a column is absent if its value is unknown.
    pub before: Option<DecodedRow>,
    pub after: Option<DecodedRow>,
    #[serde(rename = "unknown", skip_serializing_if = "UnknownColumns::is_empty")]
    pub unknown_columns: UnknownColumns,
    /// `None` for a snapshot row, whose time and LSN belong to the snapshot and not to the row.
    #[serde(skip)]
    pub commit: Option<CommitInfo>,
    #[serde(skip)]
    pub identity: ChangeIdentity,
    /// Set if no entry can be derived from the change.
    #[serde(skip)]
    pub error: Option<ValidationError>,
}

/// The commit time of a change, and its log sequence number (LSN) in PostgreSQL's WAL.
#[derive(Clone, Copy)]
pub(super) struct CommitInfo {
    pub time: Time,
    pub lsn: u64,
}

/// The inputs of the entry's ID, as Debezium wrote them. They are independent of which values are unknown, so that
/// neither an assumption nor a better inference changes an ID.
pub(super) struct ChangeIdentity {
    pub op: ChangeOperation,
    /// The primary key, as JSON. It may contain columns that the map does not use.
    pub key: Option<String>,
    /// `before` and `after`. `Some` only if the change has no LSN or no `key`: a row may change between two snapshots,
    /// and a table may have no primary key.
    pub rows: Option<(Option<DecodedRow>, Option<DecodedRow>)>,
}

/// A map's selection of a table's columns, and their encodings.
pub(super) trait ColumnSelection {
    /// Returns the name that the map uses for `column`, or `None` if the column must be discarded.
    fn get_mapped_name<'a>(&'a self, column: &'a str) -> Option<&'a str>;
    /// Returns the encoding that the map declares for `column`, if any.
    fn get_encoding(&self, column: &str) -> Option<&ColumnEncoding>;
    /// Returns the map's `changes.columns`.
    fn list_columns(&self) -> impl Iterator<Item = &str>;
}

impl Change {
    /// Decodes the `columns` of `raw_change`, and removes the values that `source_settings` shows to be unknown.
    pub fn from_raw(
        raw_change: &RawChange<'_>,
        source_settings: &InferredSourceSettings<'_>,
        columns: &impl ColumnSelection,
    ) -> Self {
        let mut before = raw_change.before.as_ref().map(|row| decode_row(raw_change, row, None, columns));
        let mut after =
            raw_change.after.as_ref().map(|row| decode_row(raw_change, row, before.as_ref(), columns));
        let is_snapshot = raw_change.op == ChangeOperation::Snapshot;
        let commit = (raw_change.source.ts_ms.zip(raw_change.source.lsn).filter(|_| !is_snapshot))
            .map(|(millis, lsn)| CommitInfo { time: Time::from_millis(millis), lsn });
        let identity = ChangeIdentity {
            op: raw_change.op,
            key: raw_change.key.as_ref().map(to_json),
            rows: (commit.is_none() || raw_change.key.is_none()).then(|| (before.clone(), after.clone())),
        };

        // Debezium may have split an update that did not change the key into a delete and this insert.
        let is_update = raw_change.op == ChangeOperation::Insert && source_settings.may_be_spurious_split();
        let op = if is_update { ChangeOperation::Update } else { raw_change.op };
        let unknown_columns = find_unknown_columns(raw_change, op, source_settings, columns);
        for (row, unknown_row) in
            [(&mut before, &unknown_columns.before), (&mut after, &unknown_columns.after)]
        {
            if let Some(row) = row {
                row.retain(|column, _| !unknown_row.contains(column));
            }
        }
        let error = check_old_row(raw_change, source_settings)
            .or_else(|| {
                check_decoded_columns(
                    raw_change.before.as_ref()?,
                    before.as_ref()?,
                    &unknown_columns.before,
                    columns,
                )
            })
            .or_else(|| {
                check_decoded_columns(
                    raw_change.after.as_ref()?,
                    after.as_ref()?,
                    &unknown_columns.after,
                    columns,
                )
            });
        Self {
            op,
            schema: raw_change.source.schema.clone(),
            table: raw_change.source.table.clone(),
            transaction_id: if is_snapshot { None } else { raw_change.source.transaction_id },
            before,
            after,
            unknown_columns,
            commit,
            identity,
            error,
        }
    }

    /// Returns the row after the change, or for a delete, the row before it.
    pub fn get_latest_row(&self) -> Option<&DecodedRow> {
        self.after.as_ref().or(self.before.as_ref())
    }

    /// Returns the columns that an update is known to have changed. Returns `None` unless the change has both `before`
    /// and `after`.
    pub fn list_changed_columns(&self) -> Option<Vec<&str>> {
        let before = self.before.as_ref()?;
        let after = self.after.as_ref()?;
        let is_changed = |column: &&String| {
            !self.unknown_columns.before.contains(column)
                && before.get(*column).map(|value| value.get()) != Some(after[*column].get())
        };
        Some(after.keys().filter(is_changed).map(String::as_str).collect())
    }
}

/// Decodes the selected columns of `raw_row`, and omits those that cannot be decoded. An unchanged large value is
/// copied from `previous_row`.
fn decode_row(
    raw_change: &RawChange<'_>,
    raw_row: &RawRow<'_>,
    previous_row: Option<&DecodedRow>,
    columns: &impl ColumnSelection,
) -> DecodedRow {
    let decode_cell = |(column, value): (&String, &&RawValue)| {
        let name = columns.get_mapped_name(column)?;
        if is_unavailable(value) {
            return Some((name.to_owned(), previous_row?.get(name)?.clone()));
        }
        let schema_encoding = raw_change.column_schemas.get(column).map(ColumnEncoding::from_schema);
        let encoding = columns.get_encoding(column).or(schema_encoding.as_ref());
        Some((name.to_owned(), encoding.unwrap_or(&ColumnEncoding::Plain).decode_value(value)?))
    };
    raw_row.iter().filter_map(decode_cell).collect()
}

/// Returns the selected columns whose values are unknown, by the names that the map uses.
fn find_unknown_columns(
    raw_change: &RawChange<'_>,
    op: ChangeOperation,
    source_settings: &InferredSourceSettings<'_>,
    columns: &impl ColumnSelection,
) -> UnknownColumns {
    let mut unknown_columns = UnknownColumns::default();
    if raw_change.before.is_none() && matches!(op, ChangeOperation::Update | ChangeOperation::Delete) {
        unknown_columns
            .before
            .0
            .extend(columns.list_columns().map(|name| (name.to_owned(), UnknownCause::NotLogged)));
    }
    for (column, value) in raw_change.before.iter().flatten() {
        if let Some(name) = columns.get_mapped_name(column)
            && let Some(cause) = source_settings.check_old_value(column, value)
        {
            unknown_columns.before.0.insert(name.to_owned(), cause);
        }
    }
    for (column, value) in raw_change.after.iter().flatten() {
        let Some(name) = columns.get_mapped_name(column) else { continue };
        let has_old_value = raw_change.before.as_ref().is_some_and(|before| before.contains_key(column));
        let is_copied = is_unavailable(value) && has_old_value && !unknown_columns.before.contains(name);
        if !is_copied && let Some(cause) = source_settings.check_new_value(column, value) {
            unknown_columns.after.0.insert(name.to_owned(), cause);
        }
    }
    unknown_columns
}

/// Returns an error if an entry for `raw_change` could record a delete that never happened, or discard a real old row.
fn check_old_row(
    raw_change: &RawChange<'_>,
    source_settings: &InferredSourceSettings<'_>,
) -> Option<ValidationError> {
    if raw_change.op == ChangeOperation::Delete && source_settings.may_be_spurious_split() {
        let error_message = "is a delete that Debezium derived from an update, whose old key PostgreSQL may not have logged; \
            set REPLICA IDENTITY FULL on the table and on each partition";
        return Some(ValidationError::field("op", error_message));
    }
    let error_message = "may contain column defaults in place of values that PostgreSQL did not log; set \
        `value.converter.schemas.enable=true` in the connector, and REPLICA IDENTITY FULL on the table";
    (source_settings.old_row_kind == OldRowKind::Indeterminate)
        .then(|| ValidationError::field("before", error_message))
}

/// Returns an error for the first selected column of `raw_row` that is neither decoded nor unknown.
fn check_decoded_columns(
    raw_row: &RawRow<'_>,
    decoded_row: &DecodedRow,
    unknown_row: &UnknownRow,
    columns: &impl ColumnSelection,
) -> Option<ValidationError> {
    let mut names = raw_row.keys().filter_map(|column| columns.get_mapped_name(column));
    let name = names.find(|name| !decoded_row.contains_key(*name) && !unknown_row.contains(name))?;
    Some(ValidationError::field(name, "is not encoded as its type specifies; correct `changes.types`"))
}

/// Serializes `value`, in which every map must have string keys.
pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("rows and changes have only string keys")
}
