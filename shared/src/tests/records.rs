//! Tests that every record decodes to an entry, or to a reject that preserves its bytes.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    ID, NOW, build_entry_json, build_entry_json_with_raw_members, build_record, create_seeded_config,
    decode_entry_record, get_test_position,
};
use crate::{DecodedRecord, DocumentReader, Entry, LogRecord, Reason, Role};

#[test]
fn a_reject_is_assigned_to_its_account_only_if_the_account_is_unambiguous() {
    for (value, expected_account, expected_id) in [
        (build_entry_json(json!({"summary": 7})), "acme", Some(ID)),
        (build_entry_json_with_raw_members(r#""summary":"truncated"#), "acme", Some(ID)),
        (build_entry_json_with_raw_members(r#""account":"acme""#), "acme", Some(ID)),
        (build_entry_json_with_raw_members(r#""account":"other""#), "*", Some(ID)),
        (build_entry_json(json!({"id": "7", "account": ""})), "*", None),
        (r#"{"details":{"account":"acme"}}"#.to_owned(), "*", None),
    ] {
        let DecodedRecord::Reject(reject) = decode_entry_record(&value) else {
            panic!("{value} was accepted")
        };
        assert_eq!(reject.account, expected_account, "{value}");
        assert_eq!(reject.id, expected_id.map(|id| id.parse().unwrap()), "{value}");
    }
}

#[test]
fn a_record_without_an_append_time_is_rejected() {
    let value = build_entry_json(json!({}));
    let decoded_record =
        LogRecord { has_append_time: false, ..build_record(value.as_bytes()) }.decode_value(Role::Entries);
    assert!(matches!(decoded_record, DecodedRecord::Reject(reject) if reject.reason == Reason::NoAppendTime));
}

/// Asserts the invariants of decoding, serializing and splitting, which apply to any `bytes`.
fn assert_decoding_invariants(bytes: &[u8]) {
    match decode_entry_record(bytes) {
        DecodedRecord::Entry(positioned_entry) => {
            let json = positioned_entry.entry.to_json();
            assert_eq!(Entry::from_record(json.as_bytes(), NOW).unwrap(), *positioned_entry.entry);
            let mut response_json = Vec::new();
            assert_eq!(
                Entry::from_packed_bytes(&positioned_entry.entry.to_packed_bytes()).as_ref(),
                Some(&*positioned_entry.entry)
            );
            positioned_entry.write_response_json(&mut response_json);
            assert_eq!(Entry::from_stored(&response_json).unwrap(), *positioned_entry.entry);
            serde_json::from_slice::<serde::de::IgnoredAny>(&response_json).unwrap();
        }
        DecodedRecord::Reject(reject) => {
            assert_eq!((reject.position, reject.bytes.as_deref()), (get_test_position(), Some(bytes)));
            assert!(
                reject.detail.is_some() && !reject.reason.is_copy(),
                "expected a validation error with a detail, got {:?} with {:?}",
                reject.reason,
                reject.detail
            );
        }
        DecodedRecord::Erasure { .. } | DecodedRecord::Seed(_) => {
            panic!("the entry topic's record {bytes:?} decoded to an erasure or a seed")
        }
    }
    assert!(matches!(build_record(bytes).decode_value(Role::Erasures), DecodedRecord::Reject(_)));

    let mut document_reader = DocumentReader::new(bytes);
    let mut bytes_read = 0;
    while let Ok(Some(document)) = document_reader.read_document() {
        bytes_read += document.bytes.len();
        assert!(
            !document.bytes.is_empty() && bytes_read <= bytes.len(),
            "read {bytes_read} of {} bytes; each document must consume new input",
            bytes.len()
        );
    }
}

/// Generates short strings of the characters that need escaping, are multi-byte or are JSON syntax.
const STRING_PATTERN: &str = "[a\"\\\\/\u{0}\n\u{7f}é🙂,:}]{1,6}";

fn generate_json() -> impl Strategy<Value = Value> {
    let leaf_strategy = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        STRING_PATTERN.prop_map(Value::from),
    ];
    // At most 3 levels, with a target of 12 nodes in total and 3 items in each collection.
    leaf_strategy.prop_recursive(3, 12, 3, |child_strategy| {
        prop_oneof![
            prop::collection::vec(child_strategy.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((STRING_PATTERN, child_strategy), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn generate_entry() -> impl Strategy<Value = Value> {
    (STRING_PATTERN, STRING_PATTERN, generate_json()).prop_map(|(string_value, key, value)| {
        let reference = json!({"type": string_value, "id": key, "name": string_value, &key: value});
        json!({
            "id": ID, "account": string_value, "type": key, "subject": reference, "related": [reference], "summary": string_value,
            "details": {&key: value}, "context": {&key: value}, "source_id": string_value, &key: value,
        })
    })
}

proptest! {
    #![proptest_config(create_seeded_config(1000))]

    #[test]
    fn any_bytes_decode_to_an_entry_or_a_reject(bytes: Vec<u8>) {
        assert_decoding_invariants(&bytes);
    }

    #[test]
    fn a_corrupted_entry_decodes_to_an_entry_or_a_reject(
        entry in generate_entry(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..3_usize, "[\\[\\]{}\",:\\\\u0d8.e\n-]{0,2}"), 1..3),
    ) {
        let mut bytes = entry.to_string().into_bytes();
        for (index, removed_byte_count, inserted_text) in edits {
            let index = index.index(bytes.len() - removed_byte_count);
            bytes.splice(index..index + removed_byte_count, inserted_text.bytes());
        }
        assert_decoding_invariants(&bytes);
    }

    #[test]
    fn a_valid_entry_preserves_its_value_and_has_one_normal_form(entry in generate_entry()) {
        let [compact_json, pretty_json] = [entry.to_string(), format!("{entry:#}")].map(|entry_json| super::parse_entry(&entry_json).to_json());
        prop_assert_eq!(&compact_json, &pretty_json);
        prop_assert_eq!(serde_json::from_str::<Value>(&compact_json).unwrap(), entry);
        assert_decoding_invariants(compact_json.as_bytes());
    }
}
