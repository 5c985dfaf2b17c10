//! Compares the entry's JSON Schema with the programs' validation.

use std::collections::BTreeSet;

use annal_shared::{Entry, EntryDraft, EntryId, Time, UnknownFields};
use serde_json::{Value, json};

use super::{assert_snapshot, build_installed_program, get_repository_path, get_tool_path};
use crate::harness::{build_annal_command, build_sample_entry_with, build_sample_id, get_entry_time};

const SNAPSHOT_PATH: &str = "docs/entry.schema.json";

/// Returns `entry` as parsed by the programs' validation, or `None` if `entry` is invalid.
fn validate_entry(entry: &Value) -> Option<Entry> {
    let draft = EntryDraft::parse(entry.to_string().as_bytes()).ok()?;
    draft.into_entry(Time::from_millis(i64::MAX), |_| EntryId::MIN).ok()
}

fn list_schema_fields() -> Vec<String> {
    let schema: Value = serde_json::from_str(&annal_shared::schema::generate_entry_schema()).unwrap();
    schema["properties"].as_object().unwrap().keys().cloned().collect()
}

#[tokio::test]
async fn schema_in_the_docs_matches_the_command_output() {
    assert_snapshot(SNAPSHOT_PATH, &build_annal_command(&["schema"]).run().await.assert_success());
}

#[test]
fn schema_and_validation_define_the_same_fields() {
    let is_known_field = |field: &str| {
        validate_entry(&build_sample_entry_with(1, json!({field: false})))
            .is_none_or(|entry| entry.unknown_fields == UnknownFields::default())
    };
    assert!(!is_known_field("colour"));
    // Every field that the validation recognizes is a string literal in its source file.
    let source_code = std::fs::read_to_string(get_repository_path("shared/src/draft/fields.rs")).unwrap();
    let string_literals = source_code.split('"').filter(|literal_text| {
        !literal_text.is_empty() && literal_text.bytes().all(|byte| byte == b'_' || byte.is_ascii_lowercase())
    });
    let known_fields: BTreeSet<String> =
        string_literals.filter(|literal_text| is_known_field(literal_text)).map(str::to_owned).collect();
    assert_eq!(known_fields, BTreeSet::from_iter(list_schema_fields()));
}

/// Returns valid and invalid values for every rule. The values are ASCII, since the schema counts characters, not bytes.
fn generate_boundary_values() -> Vec<Value> {
    let reference = json!({"type": "user", "id": "U7"});
    let uuid = "01890a5d-ac96-774b-bcce-b302099a8057";
    let mut values =
        vec![json!(null), json!(true), json!(7), json!(-7), json!(1.5), json!([]), json!({}), json!([null])];
    let strings =
        ["", "*", "**", "annal.x", "annal", "success", "Failure", "2024-01-01", "2024-01-01T00:00:00"];
    values.extend(strings.map(Value::from));
    values.extend([128, 129, 1024, 1025].map(|byte_count| "x".repeat(byte_count).into()));
    values.extend(
        [
            build_sample_id(1),
            build_sample_id(1).to_lowercase(),
            build_sample_id(1).replacen('0', "8", 1),
            build_sample_id(1).replacen('1', "U", 1),
        ]
        .map(Value::from),
    );
    values.extend(
        [uuid.to_owned(), uuid.replace('-', ""), format!("{{{uuid}}}"), format!("urn:uuid:{uuid}")]
            .map(Value::from),
    );
    values.extend(
        [
            uuid.replace("-774b", "-474b"),
            get_entry_time(1).to_string(),
            "2024-01-01T01:00:01+01:00".to_owned(),
        ]
        .map(Value::from),
    );
    values.extend([32, 33].map(|reference_count| json!(vec![&reference; reference_count])));
    for member in ["type", "id", "name", "ip", "user_agent"] {
        let member_values =
            [json!(null), json!(""), json!(7), json!(1.5), json!("x".repeat(129)), json!("x".repeat(1025))];
        for value in member_values {
            let mut object = reference.clone();
            object[member] = value;
            values.extend([json!([object]), object]);
        }
    }
    values
}

#[tokio::test]
#[ignore = "needs Python tools; run scripts/test"]
async fn schema_and_validation_agree_on_valid_and_invalid_entries() {
    let mut entries = vec![json!([]), json!({"account": "acme"}), json!({"type": "note"})];
    for field in list_schema_fields().into_iter().chain(["colour".to_owned()]) {
        for value in generate_boundary_values() {
            let mut entry = json!({"account": "acme", "type": "note"});
            entry[&field] = value;
            entries.push(entry);
        }
    }
    let entries_ndjson: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
    let program = build_installed_program("API_PYTHON")
        .args([get_tool_path("validate.py"), get_repository_path(SNAPSHOT_PATH)]);
    let schema_results = program.stdin(entries_ndjson).run().await.parse_json_lines();

    assert_eq!(schema_results.len(), entries.len());
    assert!(schema_results.contains(&json!(true)), "the schema rejected all {} entries", entries.len());
    assert!(schema_results.contains(&json!(false)), "the schema accepted all {} entries", entries.len());
    for (entry, matches_schema) in entries.iter().zip(schema_results) {
        assert_eq!(matches_schema, validate_entry(entry).is_some(), "{:.200}", entry.to_string());
    }
}
