//! The hints for a comparison that is written in a notation that the query language does not have.

use std::collections::BTreeSet;
use std::ops::Bound;

use annal_shared::query::{FieldCondition, ValueRange, ValueTest, quote_query_value};

use super::conditions::Condition;

/// Detects a value that starts with an operator of another language, as in `details.amount:!=3`.
pub(super) fn check_comparison_operator(condition: Condition<'_>) -> Option<String> {
    let Condition::Query(FieldCondition { field, .. }) = condition else { return None };
    let literal = condition.get_literal()?;
    let (operator, operand) = ["!=", "==", "=>", "=<", "="]
        .into_iter()
        .find_map(|operator| Some((operator, literal.strip_prefix(operator)?)))
        .filter(|(_, operand)| !operand.is_empty())?;
    let suggestion = match operator {
        "!=" => format!("-{}", condition.format_with_literal(operand)),
        "=>" => format!("{field}:>={}", quote_query_value(operand)),
        "=<" => format!("{field}:<={}", quote_query_value(operand)),
        _ => condition.format_with_literal(operand),
    };
    Some(format!("`{operator}` is not an operator, so it is part of the value. Did you mean `{suggestion}`?"))
}

/// Detects a number with thousands separators, as in `details.amount:>=1,000`.
pub(super) fn check_thousands_separators(condition: Condition<'_>) -> Option<String> {
    let Condition::Query(FieldCondition { field, test }) = condition else { return None };
    let value_text = match test {
        ValueTest::Equal(literal) => literal.clone(),
        ValueTest::Range(range) => format_range(range, |bound_text, _| bound_text.to_owned()),
        _ => return None,
    };
    let is_numeric =
        value_text.chars().all(|character| character.is_ascii_digit() || "<>=-.,".contains(character));
    let has_digit_groups = (value_text.split(',').skip(1))
        .all(|digit_group| digit_group.bytes().take_while(u8::is_ascii_digit).count() == 3);
    (is_numeric && has_digit_groups && value_text.contains(',')).then(|| {
        format!(
            "A number with a comma is compared as text. Did you mean `{field}:{}`?",
            value_text.replace(',', "")
        )
    })
}

/// Detects a range of years, as in `details.due:>=2026`, on a field whose `sampled_values` include a date.
pub(super) fn check_year_bounds(
    condition: Condition<'_>,
    sampled_values: &BTreeSet<String>,
) -> Option<String> {
    let Condition::Query(FieldCondition { field, test: ValueTest::Range(range) }) = condition else {
        return None;
    };
    let has_year_bound = [&range.lower_bound, &range.upper_bound].into_iter().any(
        |bound| matches!(bound, Bound::Included(bound_text) | Bound::Excluded(bound_text) if is_year(bound_text)),
    );
    let is_date = |value: &String| value.split_once('-').is_some_and(|(year_text, _)| is_year(year_text));
    if !has_year_bound || !sampled_values.iter().any(is_date) {
        return None;
    }
    let range_text = format_range(range, |bound_text, is_period_end| match bound_text {
        _ if !is_year(bound_text) => bound_text.to_owned(),
        _ if is_period_end => format!("{bound_text}-12"),
        _ => format!("{bound_text}-01"),
    });
    Some(format!(
        "A year alone is a number, and is not compared with dates. Did you mean `{field}:{range_text}`?"
    ))
}

fn is_year(year_text: &str) -> bool {
    year_text.len() == 4 && year_text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Formats `range` in the query language. `format_bound` receives a bound's text, and whether the range is delimited
/// by the end of that period, as in `>2026` and `<=2026`, and not by its start.
fn format_range(range: &ValueRange, format_bound: impl Fn(&str, bool) -> String) -> String {
    match (&range.lower_bound, &range.upper_bound) {
        (Bound::Included(lower_text), Bound::Included(upper_text)) => {
            format!("{}..{}", format_bound(lower_text, false), format_bound(upper_text, true))
        }
        (Bound::Included(lower_text), _) => format!(">={}", format_bound(lower_text, false)),
        (Bound::Excluded(lower_text), _) => format!(">{}", format_bound(lower_text, true)),
        (_, Bound::Included(upper_text)) => format!("<={}", format_bound(upper_text, true)),
        (_, Bound::Excluded(upper_text)) => format!("<{}", format_bound(upper_text, false)),
        (Bound::Unbounded, Bound::Unbounded) => "*".to_owned(),
    }
}
