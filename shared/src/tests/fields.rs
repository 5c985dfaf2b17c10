//! Tests of validating and normalizing the fields of an entry.

use serde_json::{Value, json};

use super::{
    ID, NOW, add_millis_to_now, build_entry_json, build_entry_json_with_raw_members, collect_errors,
    parse_entry,
};
use crate::EntryId;
use crate::Reason::{self, *};

/// Asserts that `bytes` has exactly one validation error, with the path `field` and with `reason`.
#[track_caller]
fn assert_single_error(bytes: impl AsRef<[u8]>, field: &str, reason: Reason) {
    let input_excerpt: String = String::from_utf8_lossy(bytes.as_ref()).chars().take(200).collect();
    assert_eq!(collect_errors(bytes), [(field.to_owned(), reason)], "{input_excerpt}");
}

#[test]
fn an_invalid_field_is_reported_with_its_path() {
    let user = json!({"type": "user", "id": "U1"});
    for (field, fields) in [
        ("id", json!({"id": null})),
        ("id", json!({"id": 7})),
        ("account", json!({"account": null})),
        ("account", json!({"account": ""})),
        ("account", json!({"account": "*"})),
        ("account", json!({"account": 7})),
        ("type", json!({"type": null})),
        ("type", json!({"type": ""})),
        ("type", json!({"type": "annal.redaction"})),
        ("created_at", json!({"created_at": add_millis_to_now(1)})),
        ("created_at", json!({"created_at": "2024-03-04T05:06:07.089"})),
        ("created_at", json!({"created_at": "1969-12-31T23:59:59Z"})),
        ("created_at", json!({"created_at": NOW.millis()})),
        ("subject", json!({"subject": "incident:P1"})),
        ("subject.id", json!({"subject": {"type": "incident"}})),
        ("subject.id", json!({"subject": {"type": "incident", "id": ""}})),
        ("actor.type", json!({"actor": {"id": "U1"}})),
        ("actor.id", json!({"actor": {"type": "user", "id": 1.5}})),
        ("impersonator.name", json!({"impersonator": {"type": "user", "id": "U1", "name": 7}})),
        ("related", json!({"related": user})),
        ("related[1]", json!({"related": [user, null]})),
        ("related[1].id", json!({"related": [user, {"type": "team", "id": true}]})),
        ("summary", json!({"summary": ["text"]})),
        ("details", json!({"details": []})),
        ("outcome", json!({"outcome": "Success"})),
        ("context", json!({"context": "10.0.0.1"})),
        ("context.ip", json!({"context": {"ip": 7}})),
        ("context.user_agent", json!({"context": {"user_agent": {}}})),
        ("correlation_id", json!({"correlation_id": ""})),
        ("source", json!({"source": ""})),
        ("source_id", json!({"source_id": 1.5})),
    ] {
        assert_single_error(build_entry_json(fields), field, InvalidField);
    }
}

#[test]
fn all_errors_of_an_entry_are_reported_together() {
    let errors = collect_errors(r#"{"summary":1,"actor":{},"type":"annal.x"}"#);
    let fields: Vec<_> = errors.iter().map(|(field, _)| field).collect();
    assert_eq!(fields, ["summary", "actor.type", "actor.id", "account", "id", "type"]);
}

#[test]
fn each_limit_accepts_its_maximum_and_rejects_one_more() {
    /// Builds a string of two-byte characters, because limits count bytes and not characters.
    fn build_string(length_bytes: usize) -> String {
        "é".repeat(length_bytes / 2) + &"x".repeat(length_bytes % 2)
    }
    fn build_nested_array(depth: usize) -> Value {
        (1..depth).fold(json!(0), |nested_value, _| json!([nested_value]))
    }
    let assert_limit = |field: &str, reason, max_value: usize, build_fields: fn(usize) -> Value| {
        assert_eq!(collect_errors(build_entry_json(build_fields(max_value))), [], "{field}");
        assert_single_error(build_entry_json(build_fields(max_value + 1)), field, reason);
    };
    assert_limit("account", InvalidField, 128, |size_bytes| json!({"account": build_string(size_bytes)}));
    assert_limit("type", InvalidField, 128, |size_bytes| json!({"type": build_string(size_bytes)}));
    assert_limit(
        "actor.type",
        InvalidField,
        128,
        |size_bytes| json!({"actor": {"type": build_string(size_bytes), "id": "1"}}),
    );
    assert_limit(
        "actor.id",
        InvalidField,
        1024,
        |size_bytes| json!({"actor": {"type": "user", "id": build_string(size_bytes)}}),
    );
    assert_limit(
        "correlation_id",
        InvalidField,
        1024,
        |size_bytes| json!({"correlation_id": build_string(size_bytes)}),
    );
    assert_limit("source", InvalidField, 1024, |size_bytes| json!({"source": build_string(size_bytes)}));
    assert_limit(
        "source_id",
        InvalidField,
        1024,
        |size_bytes| json!({"source_id": build_string(size_bytes)}),
    );
    assert_limit(
        "related",
        InvalidField,
        32,
        |reference_count| json!({"related": vec![json!({"type": "a", "id": "1"}); reference_count]}),
    );
    assert_limit(
        &format!("x{}", "[0]".repeat(63)),
        TooDeep,
        64,
        |depth| json!({"x": build_nested_array(depth)}),
    );
    // An integer may have at most 4,300 digits.
    assert_eq!(
        collect_errors(build_entry_json_with_raw_members(&format!(r#""x":{}"#, "9".repeat(4300)))),
        []
    );
    assert_single_error(
        build_entry_json_with_raw_members(&format!(r#""x":{}"#, "9".repeat(4301))),
        "x",
        InvalidJson,
    );
    assert_limit(
        "id",
        IdAhead,
        86_400_000,
        |ahead_millis| json!({"id": EntryId::from_parts(add_millis_to_now(ahead_millis as i64), 0)}),
    );
    assert_limit(
        "",
        TooLarge,
        262_144,
        |size_bytes| json!({"summary": build_string(size_bytes - build_entry_json(json!({"summary": ""})).len())}),
    );
}

#[test]
fn input_that_is_not_one_well_formed_object_is_rejected() {
    assert_single_error("", "", Empty);
    assert_single_error(" \r\n", "", Empty);
    assert_single_error("null", "", InvalidField);
    assert_single_error("[]", "", InvalidField);
    assert_single_error(b"{\"summary\":\"\xE9\"}", "", NotUtf8);
    assert_single_error(build_entry_json(json!({})) + "{}", "", InvalidJson);
    assert_single_error(build_entry_json(json!({})).trim_end_matches('}'), "", InvalidJson);
    assert_single_error("[".repeat(50_000), &"[0]".repeat(64), TooDeep);
    for (members, field, reason) in [
        (r#""summary":"\ud800""#, "summary", InvalidJson),
        (r#""details":{"a":["\udc00"]}"#, "details.a[0]", InvalidJson),
        (r#""details":{"\ud800":1}"#, "details", InvalidJson),
        (r#""position":"\ud800x""#, "position", InvalidJson),
        ("\"summary\":\"a\nb\"", "summary", InvalidJson),
        (r#""x":NaN"#, "x", InvalidJson),
        (r#""x":-Infinity"#, "x", InvalidJson),
        (r#""x":01"#, "x", InvalidJson),
        (r#""x":1,"#, "", InvalidJson),
        (r#""account":"acme""#, "account", RepeatedKey),
        (r#""details":{"a":1,"b":2,"\u0061":3}"#, "details.a", RepeatedKey),
        (r#""related":[{"type":"a","id":"1","id":"2"}]"#, "related[0].id", RepeatedKey),
    ] {
        assert_single_error(build_entry_json_with_raw_members(members), field, reason);
    }
}

#[test]
fn valid_input_round_trips_unchanged() {
    for members in [
        r#""summary":"nul \u0000 and 🙂""#,
        r#""subject":{"type":"aws:s3 %","id":"arn:aws:s3:::a/b c%2F","name":"","url":null}"#,
        r#""related":[]"#,
        r#""details":{"z":123456789012345678901234567890,"a":[1.10,-0,1E400,0.1000000000000000000001]}"#,
        r#""details":{"\u0000":"\u00e9\/\ud83d\ude42","":{},"a":{"a":null}}"#,
        r#""context":{"ip":"::1","user_agent":"curl","city":"Oslo"}"#,
        r#""newer":{"field":[true]},"ID":null"#,
    ] {
        assert_eq!(
            parse_entry(&build_entry_json_with_raw_members(members)).to_json(),
            build_entry_json_with_raw_members(members)
        );
    }
}

#[test]
fn equivalent_input_is_normalized() {
    for (sent_members, expected_members) in [
        (r#""x":1,"outcome":"failure","summary":"\u00e9""#, r#""summary":"é","outcome":"failure","x":1"#),
        (r#""source_id":123456789012345678901234567890"#, r#""source_id":"123456789012345678901234567890""#),
        (r#""actor":{"name":null,"id":42,"type":"user"}"#, r#""actor":{"type":"user","id":"42"}"#),
        ("\"details\" : { \"a b\" : [ 1 ,\r\n\t\" \" ] }", r#""details":{"a b":[1," "]}"#),
    ] {
        assert_eq!(
            parse_entry(&build_entry_json_with_raw_members(sent_members)).to_json(),
            build_entry_json_with_raw_members(expected_members)
        );
    }
}

#[test]
fn nulls_a_byte_order_mark_and_stack_metadata_are_discarded() {
    let sent_json = build_entry_json(json!({
        "subject": null, "actor": null, "impersonator": null, "related": null, "summary": null, "details": null,
        "outcome": null, "context": null, "correlation_id": null, "source": null, "source_id": null,
        "created_at": "2024-03-04T06:06:07.089999+01:00", "position": 1, "received_at": {}, "redacted": true,
    }));
    let minimal_json = format!(r#"{{"id":"{ID}","account":"acme","type":"note"}}"#);
    assert_eq!(parse_entry(&format!("\u{feff}{sent_json}")).to_json(), minimal_json);
}
