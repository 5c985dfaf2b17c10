//! Recognizes the values that Debezium substitutes for a column that PostgreSQL did not log.

use serde_json::value::RawValue;

use super::record::RawChange;

/// Debezium's placeholders for a large (TOAST) value that an update did not change, which PostgreSQL omits from the
/// WAL. There is one for each of text, bytes, hstore as JSON and as a map, and arrays of text, bytes, UUIDs and
/// integers.
const UNAVAILABLE_PLACEHOLDERS: [&str; 8] = [
    r#""__debezium_unavailable_value""#,
    r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#,
    r#""{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}""#,
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    r#"["__debezium_unavailable_value"]"#,
    r#"["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]"#,
    r#"["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]"#,
    "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]",
];

/// The zero values that Debezium substitutes for a `NOT NULL` column, without the quotes of a string.
const ZERO_VALUES: [&str; 9] = [
    "null",
    "",
    "false",
    "[]",
    "{}",
    "AA==",
    r#"{"scale":0,"value":"AA=="}"#,
    "00000000-0000-0000-0000-000000000000",
    "P0Y0M0DT0H0M0S",
];
/// The prefixes of the zero values of dates, times, points and geometries.
const ZERO_VALUE_PREFIXES: [&str; 4] =
    ["1970-01-01", "00:00:00", r#"{"x":0.0,"y":0.0,"#, r#"{"wkb":"AQcAAAAAAAAA""#];

/// Returns whether `value` is one of `UNAVAILABLE_PLACEHOLDERS`, ignoring white space.
pub(super) fn is_unavailable(value: &RawValue) -> bool {
    let get_compact_bytes = || value.get().bytes().filter(|byte| !byte.is_ascii_whitespace());
    UNAVAILABLE_PLACEHOLDERS.iter().any(|placeholder| get_compact_bytes().eq(placeholder.bytes()))
}

/// Returns whether Debezium would write `value` for `column` if the column were missing from the old row.
pub(super) fn is_possible_placeholder(change: &RawChange<'_>, column: &str, value: &RawValue) -> bool {
    let value_text = value.get().trim_matches('"');
    // The connector's `column.mask.with.N.chars` writes asterisks even for a missing value.
    let is_masked = !value_text.is_empty() && value_text.bytes().all(|byte| byte == b'*');
    if is_masked || change.get_default(column) == Some(value.get()) || is_unavailable(value) {
        return true;
    }
    if change.is_nullable(column) {
        return value.get() == "null";
    }
    ZERO_VALUES.contains(&value_text)
        || ZERO_VALUE_PREFIXES.iter().any(|prefix| value_text.starts_with(prefix))
        || value_text.parse() == Ok(0.0)
}

/// Returns whether `value` is a placeholder that a real row is not expected to contain: the Unix epoch as a
/// timestamp, or an empty string as a UUID, JSON or an enum.
pub(super) fn is_evident_placeholder(change: &RawChange<'_>, column: &str, value: &RawValue) -> bool {
    let logical_type = change.column_schemas.get(column).and_then(|schema| schema.name.as_deref());
    match (value.get(), logical_type) {
        // The converter can also write the epoch for a real NULL, as the default of `DEFAULT now()`.
        _ if change.is_nullable(column) => false,
        (r#""""#, Some("io.debezium.data.Uuid" | "io.debezium.data.Json" | "io.debezium.data.Enum")) => true,
        ("0", Some(logical_type)) => logical_type.ends_with("Timestamp"),
        (json, _) => json.starts_with(r#""1970-01-01T00:00:00"#),
    }
}
