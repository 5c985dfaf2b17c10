//! Finds the columns of a change whose values in the record may differ from those in the table.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::old_row::{OldRowKind, classify_old_row};
use super::placeholders::{is_possible_placeholder, is_unavailable};
use super::record::{ChangeOperation, RawChange};
use super::settings::SourceAssumptions;

/// Why a column's value is unknown. The text names the setting that prevents it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(super) enum UnknownCause {
    #[strum(
        to_string = "PostgreSQL may not have logged it; set REPLICA IDENTITY FULL on the table and on each partition"
    )]
    NotLogged,
    #[strum(to_string = "it equals the column's default, which may have replaced a NULL; set \
                     `value.converter.replace.null.with.default=false` in the connector")]
    ReplacedNull,
    #[strum(to_string = "Debezium writes a multidimensional array as an array of nulls")]
    NestedArray,
}

/// The cause for each unknown column of one row. It serializes as the list of column names.
#[derive(Clone, Default)]
pub(super) struct UnknownRow(pub BTreeMap<String, UnknownCause>);

impl UnknownRow {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, column: &str) -> bool {
        self.0.contains_key(column)
    }
}

impl Serialize for UnknownRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.keys())
    }
}

/// The columns with unknown values in the old row and in the new row of a change.
#[derive(Clone, Default, Serialize)]
pub(super) struct UnknownColumns {
    #[serde(skip_serializing_if = "UnknownRow::is_empty")]
    pub before: UnknownRow,
    #[serde(skip_serializing_if = "UnknownRow::is_empty")]
    pub after: UnknownRow,
}

impl UnknownColumns {
    pub fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }
}

/// The effect of the converter's `replace.null.with.default`, which is `true` by default.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NullHandling {
    Preserved,
    Replaced,
    Undetermined,
}

/// What one record shows about the settings under which it was written.
pub(super) struct InferredSourceSettings<'a> {
    change: &'a RawChange<'a>,
    assumptions: SourceAssumptions,
    pub old_row_kind: OldRowKind,
    null_handling: NullHandling,
}

impl<'a> InferredSourceSettings<'a> {
    pub fn new(change: &'a RawChange<'a>, assumptions: SourceAssumptions) -> Self {
        let old_row_kind = classify_old_row(change, assumptions);
        Self { change, assumptions, old_row_kind, null_handling: detect_null_handling(change) }
    }

    /// Returns whether NULLs were replaced in a record that has no schema to identify the affected columns.
    pub fn has_undetectable_replacements(&self) -> bool {
        self.null_handling == NullHandling::Replaced
            && !self.change.has_schema()
            && !self.assumptions.are_nulls_preserved
    }

    /// Returns whether Debezium may have split an update that did not change the key. It does so under
    /// `REPLICA IDENTITY USING INDEX`, where it compares the new key with the placeholder for the old one.
    pub fn may_be_spurious_split(&self) -> bool {
        let old_key = match self.change.op {
            ChangeOperation::Delete if self.old_row_kind != OldRowKind::Complete => &self.change.key,
            ChangeOperation::Insert => &self.change.old_key,
            _ => return false,
        };
        let mut cells = old_key.iter().flatten();
        self.change.is_split_update
            && cells.any(|(column, value)| is_possible_placeholder(self.change, column, value))
    }

    /// Returns why `value`, the value of `column` in `before`, is unknown. Returns `None` if it is real.
    pub fn check_old_value(&self, column: &str, value: &RawValue) -> Option<UnknownCause> {
        let is_logged = match self.old_row_kind {
            OldRowKind::Complete => !is_unavailable(value),
            OldRowKind::Partial => !is_possible_placeholder(self.change, column, value),
            OldRowKind::KeyOnly | OldRowKind::Indeterminate => {
                self.change.is_key_column(column) && !is_possible_placeholder(self.change, column, value)
            }
        };
        if is_logged { self.check_conversion(column, value) } else { Some(UnknownCause::NotLogged) }
    }

    /// Returns why `value`, the value of `column` in `after`, is unknown. Returns `None` if it is real.
    pub fn check_new_value(&self, column: &str, value: &RawValue) -> Option<UnknownCause> {
        if is_unavailable(value) || self.may_replace_large_value(column, value) {
            return Some(UnknownCause::NotLogged);
        }
        self.check_conversion(column, value)
    }

    /// Returns whether `value` may replace an unchanged large value. Debezium has no placeholder for most arrays,
    /// `numeric`, `varbit` or geometries, and writes null, which the converter may replace with the default.
    fn may_replace_large_value(&self, column: &str, value: &RawValue) -> bool {
        let may_omit_large_values = match self.change.op {
            ChangeOperation::Update => self.old_row_kind != OldRowKind::Complete,
            ChangeOperation::Insert => {
                self.change.is_split_update && !self.assumptions.is_replica_identity_full
            }
            _ => false,
        };
        if !may_omit_large_values {
            return false;
        }
        let is_replaced = self.may_replace_nulls() && self.change.get_default(column) == Some(value.get());
        let lacks_placeholder = self.change.column_schemas.get(column).is_none_or(|schema| {
            matches!(schema.physical_type.as_deref(), Some("array" | "struct"))
                || schema.name.as_deref() == Some("io.debezium.data.Bits")
        });
        lacks_placeholder && (value.get() == "null" || is_replaced)
    }

    /// Checks for the conversions that lose a value which PostgreSQL did log.
    fn check_conversion(&self, column: &str, value: &RawValue) -> Option<UnknownCause> {
        let is_default = self.change.get_default(column) == Some(value.get());
        if is_default && self.change.is_nullable(column) && self.may_replace_nulls() {
            return Some(UnknownCause::ReplacedNull);
        }
        let elements_json = value.get().strip_prefix('[')?.strip_suffix(']')?;
        elements_json
            .split(',')
            .all(|element_json| element_json.trim() == "null")
            .then_some(UnknownCause::NestedArray)
    }

    fn may_replace_nulls(&self) -> bool {
        match self.null_handling {
            NullHandling::Preserved => false,
            NullHandling::Replaced => true,
            NullHandling::Undetermined => !self.assumptions.are_nulls_preserved,
        }
    }
}

/// Outside a snapshot, Debezium leaves `source.snapshot` null, and that field has the default `"false"`. So each
/// streamed change shows the converter's setting. A snapshot's row shows it only by a null in a column with a default.
fn detect_null_handling(change: &RawChange<'_>) -> NullHandling {
    let mut cells = change.before.iter().chain(&change.after).flatten();
    let has_preserved_null =
        cells.any(|(column, value)| value.get() == "null" && change.get_default(column).is_some());
    match &change.source.snapshot {
        None => NullHandling::Preserved,
        Some(_) if has_preserved_null => NullHandling::Preserved,
        Some(snapshot) if snapshot == "false" && change.source.version.is_some() => NullHandling::Replaced,
        Some(_) => NullHandling::Undetermined,
    }
}
