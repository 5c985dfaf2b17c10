//! Tests of the query parser's errors and limits.

use crate::SearchQuery;
use crate::query::{MAX_QUERY_DEPTH, QueryField};

#[test]
fn a_malformed_query_is_rejected_at_the_offset_of_its_error() {
    for (query_text, expected_offset, expected_message) in [
        ("", 0, "at least one word"),
        (" - :) () ", 0, "at least one word"),
        ("数据库 \"open", 4, "not closed"),
        ("summary:\"a\\\"", 8, "not closed"),
        ("x a*b", 3, "`*` is allowed only at the end"),
        ("type:*.login", 5, "`*` is allowed only at the end"),
        ("a -%", 2, "not punctuation"),
        ("a OR", 2, "after this"),
        ("a OR :)", 2, "after this"),
        ("OR a", 0, "before this operator"),
        ("a AND OR b", 6, "before this operator"),
        ("x (a OR b", 2, "no closing"),
        ("-(a b", 1, "no closing"),
        ("a OR b)", 6, "no matching"),
        ("a OR ()", 6, "before `)`"),
        ("type: login", 5, "directly after `type:`"),
        ("type:\"a\"b", 8, "expected a space"),
        ("details.amount:>= 5", 15, "expected a bound"),
        ("details.amount:9..1", 15, "lower bound is greater"),
        ("details.due:\"2026-01\"..", 23, "expected an upper bound"),
        ("outcome:failed", 8, "`failure`"),
        ("id:12", 3, "ULID"),
        ("ip:203.0.113.0/33", 3, "network"),
        ("ip:203.0.113", 3, "network"),
        ("ip:10.0.0.1..10.0.0.9", 3, "network"),
        ("ip:>10.0.0.1", 3, "network"),
        (&"a ".repeat(65), 128, "at most 64 words"),
        (&"type:a ".repeat(65), 448, "at most 64 words"),
        (&"é".repeat(513), 512, "at most 1024 bytes"),
        (&"(".repeat(1000), MAX_QUERY_DEPTH, "nested at most 16"),
    ] {
        let error = query_text.parse::<SearchQuery>().expect_err(query_text);
        assert_eq!(error.offset, expected_offset, "{query_text}: {error}");
        assert!(
            error.message.contains(expected_message),
            "{query_text}: expected {expected_message:?} in: {error}"
        );
    }
}

#[test]
fn a_query_at_each_limit_is_accepted() {
    let nested_query = format!("{}a OR b{}", "-(".repeat(MAX_QUERY_DEPTH), ")".repeat(MAX_QUERY_DEPTH));
    for query_text in ["a ".repeat(64), "é".repeat(512), nested_query] {
        assert_eq!(query_text.parse::<SearchQuery>().err(), None, "{query_text}");
    }
}

#[test]
fn query_field_parses_each_name_and_rejects_other_text() {
    for field_text in QueryField::NAMES.iter().chain(&["details.a.b", "details.\"a.b\".c"]) {
        assert_eq!(field_text.parse::<QueryField>().unwrap().to_string(), *field_text);
    }
    for field_text in
        ["", "tpye", "Type", "type.x", "details", "details.", "details.a..b", "details.\"a", "details.a b"]
    {
        assert!(field_text.parse::<QueryField>().is_err(), "`{field_text}` was accepted");
    }
}
