//! Tests of comparing entries as JSON values.

use super::{build_entry_json_with_raw_members, parse_entry};
use crate::Entry;

/// Asserts that entries with the JSON values `left` and `right` in `details` are equal, and have equal hashes, if and
/// only if `expected` is true.
#[track_caller]
fn assert_json_equality(left: &str, right: &str, expected: bool) {
    let [left_entry, right_entry] = [left, right].map(|value| {
        parse_entry(&build_entry_json_with_raw_members(&format!(r#""details":{{"x":{value}}}"#)))
    });
    assert_eq!(
        [left_entry.is_json_equal(&right_entry), right_entry.is_json_equal(&left_entry)],
        [expected; 2],
        "{left} and {right}"
    );
    let [left_hash, right_hash] = [left_entry, right_entry].map(|entry| Entry::hash_json(&entry.to_json()));
    assert_eq!(left_hash == right_hash, expected, "hashes of {left} and {right}");
}

#[test]
fn key_order_escapes_and_number_notation_are_ignored() {
    for (left, right) in [
        (r#"{"a":1,"b":{"c":2,"d":3}}"#, r#"{"b":{"d":3,"c":2},"a":1}"#),
        (r#""é/🙂""#, r#""\u00e9\/\ud83d\ude42""#),
        ("1.50", "15e-1"),
        ("100", "1E+2"),
        ("0.001", "1e-3"),
        ("-0.0", "0"),
        ("1e400", "10e399"),
    ] {
        assert_json_equality(left, right, true);
    }
}

#[test]
fn different_values_are_not_equal() {
    for (left, right) in [
        ("123456789012345678901234567890", "123456789012345678901234567891"),
        ("0.1", "0.1000000000000000000001"),
        ("1e99999999999999999999", "1e99999999999999999998"),
        ("1", "10"),
        ("1", "-1"),
        ("1", r#""1""#),
        ("true", r#""true""#),
        ("[1,2]", "[2,1]"),
        ("[]", "{}"),
        (r#"{"a":null}"#, "{}"),
        (r#""é""#, r#""e\u0301""#),
    ] {
        assert_json_equality(left, right, false);
    }
}

#[test]
fn unknown_fields_are_compared_regardless_of_order() {
    let are_members_equal = |left, right| {
        parse_entry(&build_entry_json_with_raw_members(left))
            .is_json_equal(&parse_entry(&build_entry_json_with_raw_members(right)))
    };
    assert!(are_members_equal(r#""x":1,"y":2"#, r#""y":2,"x":1"#));
    assert!(!are_members_equal(r#""x":1,"y":2"#, r#""x":1"#));
}
