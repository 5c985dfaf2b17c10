//! The mapping language, and the IDs of imported events.

use annal_ingest::mapping::Mapping;
use serde_json::json;

use super::{ImportResult, build_mapped_format, import_file};

const MAP_PREFIX: &str = "[entry]\ncreated_at = '1772600767'\ntype = '\"note\"'\n";

/// Imports `events` with a map that consists of `MAP_PREFIX` and the TOML lines in `fields`.
fn apply_map(fields: &str, events: &str) -> ImportResult {
    import_file(&build_mapped_format(&format!("{MAP_PREFIX}{fields}")), events)
}

fn get_imported_ids(fields: &str, events: &str) -> Vec<String> {
    apply_map(fields, events)
        .parse_entries()
        .iter()
        .map(|entry| entry["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn numbers_and_text_are_preserved_exactly() {
    let event = r#"{"z":123456789012345678901234567890,"a":[1.10,-0,1E40,0.1000000000000000055511],"é":"\u0000\"🙂"}"#;
    for details in ["'.'", "'with_entries(.)'", "'tojson | fromjson'"] {
        let result =
            apply_map(&format!("details = {details}\nsubject = {{ type = '\"n\"', id = '.z' }}"), event);
        assert!(result.records[0].contains(&format!("\"details\":{event}")), "{result:?}");
        assert_eq!(result.parse_entries()[0]["subject"]["id"], "123456789012345678901234567890");
    }
}

#[test]
fn fast_path_expressions_match_jq() {
    let events = r#"{"a":{"b":1},"c":1.0} {"a":{"b":false},"c":"é"} {"a":null} {"a":"text","c":3} {"a":[1,{"b":2}]} {} 7
        {"a":"{\"b\":1.10}","c":"{"}"#;
    let expressions = r#"
        .a.b
        .a?.b // .c
        .a."b" // .d // "none"
        .["c"]
        .a[1].b
        .a[0]
        .a | .b // empty
        empty // .c
        (.a // .c).b
        select(.a) | {c, "d": .a, e: (.c | select(. != "é"))}
        {c: .c, c: .a}
        "\(.a) and\t\(.c)"
        "\(select(.c) | .c)"
        @base64 "\(.c)"
        if .a.b == .c then "same" elif .c then . end
        if select(.c) then "yes" else [.a] end
        .a and .c
        .a or .c.b
        .c == empty
        (.c | nonempty) // ("" | nonempty) // null
        .c | strings
        [.c, (.a | strings), empty, false] | .[1:]
        [.c, (.a, .c)] | .[7:]
        .a | select(.) | .[1:]
        .a | isstring
        .a | startswith("te")
        .a | if isstring then fromjson end
        .c | if isstring then fromjson end
        .a | length > 0
        del(.a, .d?)
        del(.a.b)
        .a + {d: 0}
        .c + 1
        def empty: 1; empty
        .a as $a | .c"#;
    for expression in expressions.lines().skip(1) {
        // The fast path does not support `first`, so wrapping an expression in it forces evaluation by jq.
        let [fast_path_result, jq_result] =
            [expression.to_owned(), format!("first({expression})")].map(|expression| {
                let result = apply_map(&format!("details.x = '{expression}'"), events);
                (result.records, result.errors.len())
            });
        assert!(
            fast_path_result == jq_result && !fast_path_result.0.is_empty(),
            "{expression}\n{fast_path_result:#?}\n{jq_result:#?}"
        );
    }
}

#[test]
fn fields_missing_from_an_event_are_omitted_from_its_entry() {
    let fields = r#"
        actor = { type = '"user"', id = '.user' }
        related = ['.tags[] | {type: "tag", id: .}', { type = '"team"', id = '.team' }]
        context = { ip = '.ip' }
        correlation_id = '.request'
        summary = 'empty'"#;
    let entries = apply_map(
        fields,
        r#"{"user":"","tags":[],"request":""} {"user":7,"tags":["a",null,"b"],"request":9}"#,
    )
    .parse_entries();
    assert_eq!(entries[0], json!({"id": entries[0]["id"], "account": "acme", "type": "note"}));
    assert_eq!(entries[1]["actor"], json!({"type": "user", "id": "7"}));
    assert_eq!(entries[1]["related"], json!([{"type": "tag", "id": "a"}, {"type": "tag", "id": "b"}]));
    assert_eq!(entries[1]["correlation_id"], "9");

    let filtered_result = import_file(
        &build_mapped_format(&format!("where = '.n > 1'\n{MAP_PREFIX}")),
        r#"{"n":1} {"n":2} {"n":0}"#,
    );
    assert_eq!((filtered_result.parse_entries().len(), filtered_result.skipped_count), (1, 2));
}

#[test]
fn csv_without_a_column_that_the_map_reads_is_rejected() {
    let csv_text = "User ID,note\n7,{}\n";
    for expression in [
        ".usr",
        r#".["usr"]"#,
        ".usr.name // .user_id",
        r#""by \(.usr)""#,
        "{user_id, usr}",
        "select(.note) | [.usr | tostring]",
        "if .note then 1 else .usr end",
        ".note as $note | first({id: .usr})",
        "del(.usr)",
    ] {
        let result = apply_map(&format!("details.x = '{expression}'\nsummary = '.note'"), csv_text);
        result.assert_errors(&["has no column `usr`, which the map reads"]);
        assert_eq!(result.records, [""; 0], "{expression}");
    }
    for expression in
        [".user_id", ".usr?", ".note | fromjson | .usr", "[{usr: 1}] | map(.usr)", ".usr = 1 | .usr"]
    {
        assert_eq!(
            apply_map(&format!("details.x = '{expression}'\nsummary = '.note'"), csv_text)
                .parse_entries()
                .len(),
            1
        );
    }
    let sparse_format = build_mapped_format(&format!("sparse = true\n{MAP_PREFIX}summary = '.usr // .note'"));
    assert_eq!(import_file(&sparse_format, csv_text).parse_entries().len(), 1);
}

#[test]
fn keys_absent_from_every_json_event_are_reported() {
    let format = build_mapped_format(&format!(
        "{MAP_PREFIX}details = '{{a, b: .user.id, c: (.user | .nme), d: .usr.id, e: .e?}}'"
    ));
    assert_eq!(format.list_unseen_paths(), [""; 0]);
    assert_eq!(import_file(&format, r#"{"a":null} {"user":{"id":7,"name":"Ada"}}"#).parse_entries().len(), 2);
    assert_eq!(format.list_unseen_paths(), [".user.nme", ".usr"]);
}

#[test]
fn invalid_map_or_one_that_reads_the_environment_is_rejected_with_its_key() {
    for (fields, expected_message) in [
        ("summary = 'env.HOME'", "`entry.summary` uses `env`, which a map cannot"),
        ("summary = '$ENV.HOME'", "uses `$ENV`, which a map cannot"),
        ("summary = 'now'", "uses `now`"),
        ("summary = 'halt_error'", "uses `halt_error`"),
        ("summary = 'input'", "uses `input`"),
        ("summary = 'import \"a\" as $a; $a'", "cannot import a file"),
        ("summary = 'include \"a\"; 1'", "cannot import a file"),
        (
            "actor.type = 'user'",
            "`entry.actor.type` uses `user`, which jq does not define; write a key as '.user'",
        ),
        ("summary = '.a |'", "is not a jq expression"),
        ("summary = 7", "must be a jq expression in quotes"),
        ("detail = '.'", "`entry.detail` is not a field of an entry"),
        ("[masks]", "unknown field `masks`"),
    ] {
        let error = Mapping::parse(&format!("{MAP_PREFIX}{fields}")).err().expect(fields).to_string();
        assert!(error.contains(expected_message), "{error}");
    }
}

#[test]
fn mapping_error_names_the_field_and_never_quotes_the_event() {
    let event = json!({"a": "hunter2", "deep": "[".repeat(100_000)}).to_string();
    for (expression, expected_error) in [
        (".a.b", "indexes a value"),
        (".a + 1", "incompatible types"),
        (".a | tonumber", "not JSON or a number"),
        (".deep | fromjson", "not JSON or a number"),
        (".a | fromdate", "`summary` cannot be mapped"),
        ("error(.a)", "not in the form"),
        ("error(\"has no author\")", ": has no author"),
        (".a, .a", "several values"),
        ("1 / 0 | [.]", "infinite"),
    ] {
        let result = apply_map(&format!("summary = '{expression}'"), &event);
        result.assert_errors(&[expected_error]);
        assert!(!result.errors[0].contains("hunter2"), "{result:?}");
    }
}

#[test]
fn distinct_events_get_distinct_ids_and_equal_events_the_same_id() {
    let events = r#"{"id":"x","a":1,"b":"é"} {"b":"\u00e9", "a":1, "id":"x"} {"id":"x","a":2,"b":"é"} {"a":1} {"a":"1"}"#;
    let mut ids = get_imported_ids("source_id = '.id'", events);
    assert_eq!(
        ids,
        get_imported_ids("source_id = '.id'\nsummary = '.b'", events),
        "a corrected map must create no duplicates"
    );
    assert_eq!(ids.remove(1), ids[0]);
    // The ID must be stable across releases, so that a repeated import creates no duplicates.
    assert_eq!(ids[2], "01KJVKTCGRDZ62SWAZ5A1APDWP");
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 4);
}

#[test]
fn integer_source_id_yields_the_documented_derived_id() {
    let map_toml = "[entry]\ncreated_at = '\"2024-03-04T05:06:07.089Z\"'\ntype = '\"a\"'\nsource = '\"orders\"'\nsource_id = '.id'";
    for file in [r#"{"id":7,"more":1}"#, r#"{"id":7.0}"#, "id\n7\n", "id\n7.0\n"] {
        assert_eq!(
            import_file(&build_mapped_format(map_toml), file).parse_entries()[0]["id"],
            "01HR3XNPKH3GB0000000000007"
        );
    }
}
