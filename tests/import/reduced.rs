//! An event that exceeds a limit of an entry, or repeats a key, is imported in a reduced form and marked `reduced`.

use annal_ingest::files::InputFormat;
use annal_shared::Entry;
use annal_shared::limits::MAX_ENTRY_BYTES;
use serde_json::{Value, json};

use super::{build_mapped_format, build_pagerduty_format, import_file};

const MAP: &str = r#"
mask = ["password"]
[entry]
created_at = '1772600767'
type = '.action'
actor = { type = '"user"', id = '.user.id' }
related = ['.tags[]? | {type: "tag", id: .}']
details = 'del(.tags) | (.pin | values) = "[masked]"'
"#;

/// Imports one event, and asserts that its entry is valid, is marked with `reasons`, and contains no secret.
#[track_caller]
fn import_reduced_entry(format: &InputFormat, file: &str, reasons: &[&str]) -> Value {
    let result = import_file(format, file);
    let entry = result.parse_entries().remove(0);
    Entry::from_record(result.records[0].as_bytes(), annal_publisher::now()).unwrap();
    assert_eq!(entry["reduced"], json!(reasons));
    assert!(!result.records[0].contains("hunter2"));
    assert!(
        import_file(format, file.replace("hunter2", "hunter3")) == result,
        "the entry depends on the secret"
    );
    entry
}

#[test]
fn large_event_preserves_its_small_values_and_fills_the_entry() {
    let many_keys = Value::from_iter((0..40_000).map(|key_index| (format!("key{key_index}"), key_index)));
    for body in [
        json!("é".repeat(200_000)),
        json!(vec![json!({"password": "hunter2", "n": 1}); 20_000]),
        many_keys,
        json!(format!(r#"{{"password":"hunter2","text":"{}"}}"#, "x".repeat(5_000_000))),
    ] {
        let event = json!({"action": "a", "body": body, "password": "hunter2", "user": {"id": 7}});
        let entry = import_reduced_entry(&build_mapped_format(MAP), &event.to_string(), &["too_large"]);
        assert_eq!((&entry["actor"]["id"], &entry["details"]["user"]["id"]), (&json!("7"), &json!(7)));
        assert!(entry["details"]["body"].to_string().contains("[truncated]"));
        assert!(entry.to_string().len() > MAX_ENTRY_BYTES - 2048);
    }
}

#[test]
fn large_events_that_differ_only_in_a_truncated_part_get_distinct_ids() {
    let [first_id, second_id] = ["1", "2"].map(|suffix| {
        let event = json!({"action": "a", "body": "x".repeat(300_000) + suffix});
        import_reduced_entry(&build_mapped_format(MAP), &event.to_string(), &["too_large"])["id"].clone()
    });
    assert_ne!(first_id, second_id);
}

#[test]
fn deep_event_preserves_its_lowest_levels_as_text() {
    for depth in [70, 5000] {
        let body = format!(r#"{}{{"password":"hunter2","leaf":1}}{}"#, "[".repeat(depth), "]".repeat(depth));
        let event = format!(r#"{{"action":"a","body":{body},"user":{{"id":7}}}}"#);
        let entry = import_reduced_entry(&build_mapped_format(MAP), &event, &["too_deep"]);
        assert!(entry["details"]["body"].to_string().contains("leaf"));
    }
}

#[test]
fn repeated_key_has_its_last_value_and_preserves_the_earlier_ones() {
    let event = r#"{"action":"a","role":"x","role":"y","role":"z","user":{"id":6,"id":7},
                    "pin":"hunter2","pin":1,"password":"hunter2","password":2}"#;
    let entry = import_reduced_entry(&build_mapped_format(MAP), event, &["repeated_key"]);
    assert_eq!([&entry["actor"]["id"], &entry["details"]["role"]], ["7", "z"]);
    assert_eq!(
        entry["details"]["annal_earlier_values"],
        json!([{"actor": {"id": 6}, "details": {"role": "x", "user": {"id": 6}}}, {"details": {"role": "y"}}])
    );
}

#[test]
fn long_identifiers_and_excess_references_are_reduced() {
    let [first_entry, second_entry] = ["1", "2"].map(|suffix| {
        let event =
            json!({"action": "a".repeat(200), "user": {"id": "u".repeat(2000) + suffix}, "tags": Vec::from_iter(0..34)});
        import_reduced_entry(&build_mapped_format(MAP), &event.to_string(), &["too_large"])
    });
    assert_ne!(first_entry["actor"], second_entry["actor"]);
    assert_eq!(first_entry["related"].as_array().unwrap().len(), 32);
    assert_eq!(
        first_entry["details"]["annal_more_related"],
        json!([{"type": "tag", "id": 32}, {"type": "tag", "id": 33}])
    );
}

#[test]
fn csv_row_is_reduced() {
    for (cell, reason, expected_value) in [
        (r#"{"a":1,"a":2}"#.to_owned(), "repeated_key", 2),
        (format!(r#"{{"text":"{}","a":3}}"#, "x".repeat(5_000_000)), "too_large", 3),
    ] {
        let cell = cell.replace('"', "\"\"");
        let csv_text =
            format!("id,created_at,action,user_id,object_id,details\n1,1772600767,a,7,9,\"{cell}\"\n");
        assert_eq!(
            import_reduced_entry(&build_mapped_format("table"), &csv_text, &[reason])["details"]["a"],
            expected_value
        );
    }
}

#[test]
fn pagerduty_event_is_reduced() {
    let prefix = r#""id":"R1","type":"x","created_at":"2026-03-04T05:06:07Z","password":"hunter2""#;
    for (members, reason) in [
        (r#""a":1,"a":2"#.to_owned(), "repeated_key"),
        (format!(r#""summary":"{}""#, "x".repeat(300_000)), "too_large"),
    ] {
        let event = format!("{{{prefix},{members}}}");
        assert_eq!(
            import_reduced_entry(&build_pagerduty_format(&["password"]), &event, &[reason])["source_id"],
            "R1"
        );
    }
}
