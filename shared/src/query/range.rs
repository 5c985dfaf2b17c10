//! Ranges of numbers, dates and text, as in `details.amount:>=100` and `details.due:2026-03..2026-05`.

use std::cmp::Ordering;
use std::ops::Bound;

use super::date_time::compare_date_times;
use super::decimal::Decimal;
use super::path::ValueKind;

/// A range of values. Each bound's text determines how values are compared with it: see `docs/queries.md`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueRange {
    pub lower_bound: Bound<String>,
    pub upper_bound: Bound<String>,
}

impl ValueRange {
    pub(super) fn contains_value(&self, value: &str, value_kind: ValueKind) -> bool {
        let satisfies_bound = |bound: &Bound<String>, expected_order: Ordering| match bound {
            Bound::Unbounded => true,
            Bound::Excluded(bound_text) => {
                compare_with_bound(value, value_kind, bound_text) == Some(expected_order)
            }
            Bound::Included(bound_text) => compare_with_bound(value, value_kind, bound_text)
                .is_some_and(|order| order != expected_order.reverse()),
        };
        satisfies_bound(&self.lower_bound, Ordering::Greater)
            && satisfies_bound(&self.upper_bound, Ordering::Less)
    }
}

/// Compares `value` with `bound_text`. Returns `None` if they are not comparable, as a word and a number are not.
pub(super) fn compare_with_bound(value: &str, value_kind: ValueKind, bound_text: &str) -> Option<Ordering> {
    if let Some(bound_number) = Decimal::parse(bound_text) {
        return Some(Decimal::parse(value)?.compare_to(&bound_number));
    }
    if value_kind != ValueKind::String {
        return None;
    }
    if !starts_with_date(bound_text) {
        return Some(value.cmp(bound_text));
    }
    starts_with_date(value).then(|| compare_date_times(value, bound_text))
}

/// Returns whether `bound_text` is a number or a date, the only unquoted bounds of `lower..upper`.
pub(super) fn is_number_or_date(bound_text: &str) -> bool {
    Decimal::parse(bound_text).is_some() || starts_with_date(bound_text)
}

/// Returns whether `value` starts with an ISO 8601 year and month, such as `2026-03`.
fn starts_with_date(value: &str) -> bool {
    matches!(
        value.as_bytes(),
        [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', b'0' | b'1', b'0'..=b'9', ..]
    )
}
