//! Parses the text after `field:` into a [`ValueTest`].

use std::cmp::Ordering;
use std::ops::Bound;

use super::error::{QueryCursor, QueryError};
use super::path::ValueKind;
use super::quoting::{self, QUOTES};
use super::range::{compare_with_bound, is_number_or_date};
use super::{QueryField, ValueRange, ValueTest};
use crate::text::network;
use crate::{EntryId, Outcome};

const MISPLACED_WILDCARD_MESSAGE: &str =
    "`*` is allowed only at the end of a word or value; quote text that contains a literal `*`";

/// Reads the value of `field` at `cursor`. Its first `unquoted_bytes` are unquoted, and a quoted part may follow
/// them, as in `user:"Ada L"` and `>="2026-03-04 10:00"`.
pub(super) fn read_value_test(
    field: &QueryField,
    cursor: &mut QueryCursor<'_>,
    unquoted_bytes: usize,
) -> Result<ValueTest, QueryError> {
    let start_cursor = *cursor;
    let unquoted_text = cursor.consume_bytes(unquoted_bytes);
    let test = if cursor.remaining_text.starts_with(QUOTES) {
        read_quoted_test(unquoted_text, cursor)?
    } else if unquoted_text.is_empty() {
        return Err(cursor.create_error(format!(
            "expected a value directly after `{field}:`; to search for this text instead, quote it"
        )));
    } else {
        parse_unquoted_test(field, unquoted_text, start_cursor)?
    };
    normalize_test(field, test).map_err(|message| start_cursor.create_error(message))
}

/// Fails if `word`, which starts at `start_cursor`, has a `*` that is not its last character.
pub(super) fn check_wildcard_position(
    word: &str,
    mut start_cursor: QueryCursor<'_>,
) -> Result<(), QueryError> {
    let Some(wildcard_index) = word.strip_suffix('*').unwrap_or(word).find('*') else { return Ok(()) };
    start_cursor.consume_bytes(wildcard_index);
    Err(start_cursor.create_error(MISPLACED_WILDCARD_MESSAGE))
}

/// Reads the quoted part of a value, which follows `unquoted_text`.
fn read_quoted_test(unquoted_text: &str, cursor: &mut QueryCursor<'_>) -> Result<ValueTest, QueryError> {
    let quoted_text = quoting::read_quoted_value(cursor)?;
    let test = if let Some(range) = parse_comparison(unquoted_text, &quoted_text) {
        ValueTest::Range(range)
    } else if let Some(lower_text) = unquoted_text.strip_suffix("..").filter(|bound| is_unquoted_bound(bound))
    {
        create_closed_range(lower_text, &quoted_text)
    } else if unquoted_text.is_empty() && cursor.consume_prefix("..") {
        let upper_cursor = *cursor;
        let upper_text = if cursor.remaining_text.starts_with(QUOTES) {
            quoting::read_quoted_value(cursor)?
        } else {
            let bound_end = cursor.remaining_text.find(is_value_end).unwrap_or(cursor.remaining_text.len());
            cursor.consume_bytes(bound_end).to_owned()
        };
        if upper_text.is_empty() {
            return Err(upper_cursor.create_error("expected an upper bound after `..`"));
        }
        create_closed_range(&quoted_text, &upper_text)
    } else if cursor.consume_prefix("*") {
        ValueTest::Prefix([unquoted_text, &quoted_text].concat())
    } else {
        ValueTest::Equal([unquoted_text, &quoted_text].concat())
    };
    if cursor.remaining_text.starts_with(|character| !is_value_end(character)) {
        return Err(
            cursor.create_error("expected a space after the quoted value; write a literal quote as `\\\"`")
        );
    }
    Ok(test)
}

fn is_value_end(character: char) -> bool {
    character.is_whitespace() || character == ')'
}

/// Parses `value_text`, a value of `field` that has no quoted part and starts at `start_cursor`.
fn parse_unquoted_test(
    field: &QueryField,
    value_text: &str,
    start_cursor: QueryCursor<'_>,
) -> Result<ValueTest, QueryError> {
    // Other text that contains `..`, such as `../etc` or a range of commits, is a literal.
    if let Some((lower_text, upper_text)) = value_text.split_once("..")
        && is_unquoted_bound(lower_text)
        && is_unquoted_bound(upper_text)
        && (is_number_or_date(lower_text) || is_number_or_date(upper_text))
    {
        return Ok(create_closed_range(lower_text, upper_text));
    }
    let is_ip_field = *field == QueryField::Ip;
    if let Some(network) = network::parse_cidr(value_text)
        .or_else(|| network::parse_octet_wildcard(value_text).filter(|_| is_ip_field))
        .or_else(|| network::parse_group_wildcard(value_text).filter(|_| is_ip_field))
    {
        return Ok(ValueTest::Network(network));
    }
    check_wildcard_position(value_text, start_cursor)?;
    if matches!(value_text, "<" | "<=" | ">" | ">=") {
        return Err(start_cursor.create_error(format!("expected a bound directly after `{value_text}`")));
    }
    // A value in angle brackets, such as `<ada@example.com>`, is a literal.
    if let Some(range) = parse_comparison(value_text, "").filter(|_| !value_text.ends_with('>')) {
        return Ok(ValueTest::Range(range));
    }
    if let Some(prefix) = value_text.strip_suffix('*') {
        return Ok(ValueTest::Prefix(prefix.to_owned()));
    }
    if is_ip_field && network::is_malformed_address(value_text) {
        return Err(start_cursor.create_error(
            "expected an IP address or a network, such as `203.0.113.9`, `203.0.113.0/24` or `203.0.113.*`",
        ));
    }
    Ok(ValueTest::Equal(value_text.to_owned()))
}

/// Returns whether `bound_text` may be on one side of `..` without quotes. `*` or no text means unbounded.
fn is_unquoted_bound(bound_text: &str) -> bool {
    matches!(bound_text, "" | "*") || is_number_or_date(bound_text)
}

fn create_closed_range(lower_text: &str, upper_text: &str) -> ValueTest {
    let create_bound = |bound_text: &str| match bound_text {
        "" | "*" => Bound::Unbounded,
        _ => Bound::Included(bound_text.to_owned()),
    };
    ValueTest::Range(ValueRange {
        lower_bound: create_bound(lower_text),
        upper_bound: create_bound(upper_text),
    })
}

/// Parses a comparison operator at the start of `unquoted_text`. The bound is the remainder, then `quoted_text`.
fn parse_comparison(unquoted_text: &str, quoted_text: &str) -> Option<ValueRange> {
    let operand = unquoted_text.strip_prefix(['<', '>'])?;
    let bound = match operand.strip_prefix('=') {
        Some(bound_text) => Bound::Included([bound_text, quoted_text].concat()),
        None => Bound::Excluded([operand, quoted_text].concat()),
    };
    Some(if unquoted_text.starts_with('>') {
        ValueRange { lower_bound: bound, upper_bound: Bound::Unbounded }
    } else {
        ValueRange { lower_bound: Bound::Unbounded, upper_bound: bound }
    })
}

/// Converts `test` to the form of the values of `field`. Fails, with a message, if no value could pass it.
fn normalize_test(field: &QueryField, test: ValueTest) -> Result<ValueTest, String> {
    let describe_error =
        |error| format!("`{field}` {error}; to search for this text instead, quote all of it");
    Ok(match (field, test) {
        (_, ValueTest::Prefix(prefix)) if prefix.is_empty() => ValueTest::Present,
        (QueryField::Id, ValueTest::Prefix(prefix)) => ValueTest::Prefix(prefix.to_ascii_uppercase()),
        (QueryField::Id, ValueTest::Equal(id_text)) => {
            ValueTest::Equal(id_text.parse::<EntryId>().map_err(describe_error)?.to_string())
        }
        (QueryField::Outcome, ValueTest::Equal(outcome_text)) => {
            ValueTest::Equal(outcome_text.parse::<Outcome>().map_err(describe_error)?.to_string())
        }
        (QueryField::Ip, ValueTest::Equal(ip_text)) => {
            network::parse_address_or_cidr(&ip_text).map_or(ValueTest::Equal(ip_text), ValueTest::Network)
        }
        (QueryField::Ip, ValueTest::Range(_)) => {
            return Err("`ip` does not accept a range; use a network, such as `203.0.113.0/24`".to_owned());
        }
        (_, ValueTest::Range(range)) => {
            if let (Bound::Included(lower_text), Bound::Included(upper_text)) =
                (&range.lower_bound, &range.upper_bound)
                && compare_with_bound(lower_text, ValueKind::String, upper_text) == Some(Ordering::Greater)
            {
                return Err("the range's lower bound is greater than its upper bound".to_owned());
            }
            ValueTest::Range(range)
        }
        (_, test) => test,
    })
}
