//! Determines whether a change's `before` is the complete old row.
//!
//! Without `REPLICA IDENTITY FULL`, PostgreSQL logs only the columns of the identity's index. Debezium fills the
//! others with nulls, zeros and defaults, and does not mark the record. So completeness is inferred from the values,
//! using two rules of PostgreSQL: the index has only `NOT NULL` columns, and an update logs the index's old values
//! only if one of them changes.

use serde_json::value::RawValue;

use super::placeholders::{is_evident_placeholder, is_possible_placeholder, is_unavailable};
use super::record::{RawChange, RawRow};
use super::settings::SourceAssumptions;

/// Which values of a change's `before` are those of the old row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OldRowKind {
    /// Every value is real.
    Complete,
    /// The row is absent, or each value that equals its column's placeholder is unknown.
    Partial,
    /// The record has no schema, and the row is incomplete. Any column outside the key may contain its default.
    KeyOnly,
    /// The record has no schema, and the row may be `Complete` or `KeyOnly`.
    Indeterminate,
}

/// Infers from the values of `change`, and from `assumptions`, how much of the old row PostgreSQL logged.
pub(super) fn classify_old_row(change: &RawChange<'_>, assumptions: SourceAssumptions) -> OldRowKind {
    let Some(before) = &change.before else { return OldRowKind::Partial };
    let mut real_cells = Vec::new();
    for (column, value) in before {
        if !is_possible_placeholder(change, column, value) {
            real_cells.push((column.as_str(), *value));
        }
    }
    if real_cells.iter().any(|(column, _)| change.is_nullable(column)) {
        return OldRowKind::Complete;
    }
    let incomplete_kind = if change.has_schema() { OldRowKind::Partial } else { OldRowKind::KeyOnly };
    if before.iter().any(|(column, value)| is_evident_placeholder(change, column, value)) {
        return incomplete_kind;
    }
    if change.after.as_ref().is_some_and(|after| has_only_real_differences(change, before, after)) {
        return OldRowKind::Complete;
    }
    real_cells.retain(|(column, _)| !change.is_key_column(column));
    // No assumption overrides this case, because a new partition has the default identity, whatever its parent has.
    if real_cells.is_empty() {
        return incomplete_kind;
    }
    // A replica identity's index may add a column such as a tenant ID to the key, but is unlikely to add a
    // timestamp. A real timestamp therefore suggests a complete row.
    let has_timestamp = real_cells.iter().any(|(column, value)| is_timestamp(change, column, value));
    let has_real_key = before.iter().all(|(column, value)| {
        !change.is_key_column(column) || !is_possible_placeholder(change, column, value)
    });
    let is_complete = if assumptions.is_replica_identity_full {
        has_real_key || has_timestamp
    } else {
        has_real_key && has_timestamp
    };
    if is_complete {
        return OldRowKind::Complete;
    }
    if change.has_schema() { OldRowKind::Partial } else { OldRowKind::Indeterminate }
}

/// Returns whether each difference between `before` and `after` is real under every replica identity.
fn has_only_real_differences(change: &RawChange<'_>, before: &RawRow<'_>, after: &RawRow<'_>) -> bool {
    let mut differing_cells = Vec::new();
    for (column, old_value) in before {
        match after.get(column) {
            // Debezium would have copied the value from a complete old row.
            Some(new_value)
                if is_unavailable(new_value) && is_possible_placeholder(change, column, old_value) =>
            {
                return false;
            }
            Some(new_value) if !is_unavailable(new_value) && new_value.get() != old_value.get() => {
                differing_cells.push((column, old_value));
            }
            _ => {}
        }
    }
    // A partial old row implies that a `NOT NULL` column changed, so a single difference must be that change.
    differing_cells.len() <= 1
        || differing_cells.iter().all(|(column, _)| change.is_nullable(column))
        || differing_cells.iter().all(|(column, value)| !is_possible_placeholder(change, column, value))
}

/// Returns whether `value` is a timestamp, by the schema of `column` or else by its own format.
fn is_timestamp(change: &RawChange<'_>, column: &str, value: &RawValue) -> bool {
    if let Some(schema) = change.column_schemas.get(column) {
        return schema.name.as_deref().is_some_and(|logical_type| logical_type.ends_with("Timestamp"));
    }
    // Without a schema, a whole second, or a maximum such as `23:59:59.999`, may be the column's constant default.
    let timestamp = value.get().trim_matches('"').parse::<jiff::Timestamp>();
    timestamp.is_ok_and(|timestamp| !matches!(timestamp.subsec_microsecond(), 0 | 999_000 | 999_999))
}
