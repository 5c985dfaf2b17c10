//! Tests the matcher, the prefilter and the edits together, on single records.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::folding::fold_char;
use super::prefilter::ASCII_FOLDING_CHARS;
use super::*;
use crate::proof::Blinding;
use crate::{DecodedRecord, Entry, EntryId, LogRecord, Position, RedactionLevel, Role, Time};

const SEED: PseudonymSeed = PseudonymSeed(7);
const ADDRESS: &str = "ada@example.com";

fn get_position() -> Position {
    "log:0:5".parse().unwrap()
}

/// Parses an entry that has `members_json` after its required members.
fn parse_entry(members_json: &str) -> Entry {
    let id = EntryId::from_parts(Time::from_millis(1_700_000_000_000), 1);
    Entry::from_stored(format!(r#"{{"id":"{id}","account":"acme","type":"note",{members_json}}}"#).as_bytes())
        .unwrap()
}

fn create_matcher(value: &str) -> ValueMatcher {
    ValueMatcher::new(&[value.to_owned()], false).unwrap()
}

fn create_target(edits: Vec<FieldEdit>) -> ValueTarget {
    let target = ValueTarget { id: None, records: vec![RecordEdits { position: get_position(), edits }] };
    serde_json::from_slice(&target.to_json_bytes()).unwrap()
}

/// Removes `value` from `entry`, and asserts that the prefilter accepted the entry and that it remains valid.
fn redact_value(mut entry: Entry, value: &str) -> Value {
    let matcher = create_matcher(value);
    let edits = matcher.match_entry(&entry, SEED).edits;
    let is_accepted = matcher.build_prefilter().may_match(&entry.to_packed_bytes(), &mut Vec::new());
    assert!(is_accepted || edits.is_empty(), "the prefilter for {value} excluded {}", entry.to_json());
    create_target(edits).apply_to_entry(|_| true, &mut entry, &mut None);
    assert_eq!(matcher.match_entry(&entry, SEED).edits, [], "{value} remains in {}", entry.to_json());
    assert_eq!(Entry::from_stored(entry.to_json().as_bytes()).as_ref(), Ok(&entry));
    serde_json::from_str(&entry.to_json()).unwrap()
}

#[test]
fn match_entry_finds_every_encoding_and_retains_the_other_text() {
    for (value, stored_json, expected_value) in [
        (ADDRESS, r#""to ADA@Example.com, bob""#, json!("to ***************, bob")),
        (ADDRESS, r#""x-ada@example.comy""#, json!("x-***************y")),
        (ADDRESS, r#""nada@example.com""#, json!("nada@example.com")),
        (ADDRESS, r#""to%20ada@example.com""#, json!("to%20***************")),
        (ADDRESS, r#""请联系ada@example.com""#, json!("请联系***************")),
        ("@example.com", r#""ada@example.com""#, json!("ada************")),
        ("10.0.0.1", r#""10.0.0.12 10.0.0.1:80""#, json!("10.0.0.12 ********:80")),
        ("U42", r#""U421 U42x""#, json!("U421 ***x")),
        (ADDRESS, r#""?a=ada%40example.com&b""#, json!("?a=*****************&b")),
        (ADDRESS, r#""?a=ada%2540example.com""#, json!("?a=*******************")),
        (ADDRESS, r#""{\"a\":\"\\u0061da@example.com\"}""#, json!(r#"{"a":"*********************"}"#)),
        ("Ada Lovelace", r#""q=ada+lovelace.""#, json!("q=************.")),
        ("nancy", r#""CORP\\nancy""#, json!(r"CORP\*****")),
        ("nancy", r#""CORP\nancy""#, json!("CORP\nancy")),
        ("Zoë Müller", r#""ZOE\u0308 M\u00dcLLER!""#, json!("*********************!")),
        ("Strauss", r#""Strauß""#, json!("*******")),
        ("jose", r#""José""#, json!("José")),
        (
            "Иван",
            r#""ИВАН %D0%B8%D0%B2%D0%B0%D0%BD""#,
            json!(format!("{} {}", "*".repeat(8), "*".repeat(24))),
        ),
        ("𠮷田", r#""\ud842\udfb7田さん""#, json!("***************さん")),
        ("5551234", "[15551234,true,2]", json!(["******", true, 2])),
        ("true", "true", json!(true)),
    ] {
        let entry = parse_entry(&format!(r#""details":{{"a":{stored_json}}}"#));
        assert_eq!(redact_value(entry, value)["details"]["a"], expected_value, "{value} in {stored_json}");
    }
}

#[test]
fn masked_keys_of_one_object_remain_distinct() {
    let entry = parse_entry(r#""details":{"ada":{"x":1,"ada":2},"ADA":3,"Ada":4},"ada":5,"aDa":6"#);
    let redacted_entry = redact_value(entry, "ada");
    assert_eq!(redacted_entry["details"], json!({"***": {"x": 1, "#**": 2}, "#**": 3, "~**": 4}));
    assert_eq!([&redacted_entry["***"], &redacted_entry["#**"]], [5, 6]);
}

#[test]
fn a_masked_key_that_equals_another_key_leaves_the_stored_entry_readable() {
    let redacted_entry = redact_value(parse_entry(r#""details":{"ada":1,"***":1}"#), "ada");
    assert_eq!(redacted_entry["details"], json!({"***": 1}));
    assert!(crate::EntryDraft::parse(br#"{"details":{"***":1,"***":2}}"#).is_err());
}

#[test]
fn one_reference_id_gets_one_pseudonym_in_any_letter_case() {
    let entry = parse_entry(
        r#""actor":{"type":"user","id":"ada@example.com"},"subject":{"type":"user","id":"ADA@example.com"},
        "related":[{"type":"team","id":"T1"},{"type":"key","id":"ada@example.com/1"}]"#,
    );
    let redacted_entry = redact_value(entry, ADDRESS);
    let pseudonym = &redacted_entry["actor"]["id"];
    assert!(pseudonym.as_str().unwrap().starts_with("redacted-"), "{pseudonym}");
    assert_eq!(&redacted_entry["subject"]["id"], pseudonym);
    assert_ne!(&redacted_entry["related"][1]["id"], pseudonym);
    assert_eq!(redacted_entry["related"][0]["id"], "T1");
}

#[test]
fn whole_word_matching_ignores_an_occurrence_inside_a_word() {
    let word_matcher = ValueMatcher::new(&["U42".to_owned()], true).unwrap();
    for (summary, is_inside_word) in [("U42x", true), ("xU42", true), ("a%20U42", false), ("(u42)", false)] {
        let entry = parse_entry(&format!(r#""summary":"{summary}""#));
        assert_eq!(
            create_matcher("U42").match_entry(&entry, SEED).is_inside_word,
            is_inside_word,
            "{summary}"
        );
        assert_eq!(word_matcher.matches_text(summary), !is_inside_word, "{summary}");
    }
}

#[test]
fn very_many_occurrences_fit_in_one_erasure() {
    let entry = parse_entry(&format!(r#""details":{}"#, json!({"names": vec!["ada"; 40_000]})));
    let target = create_target(create_matcher("ada").match_entry(&entry, SEED).edits);
    assert_eq!(ValueTarget::check_targets(&[target]), Ok(()));
    assert_eq!(redact_value(entry, "ada")["details"]["names"], json!(vec!["***"; 40_000]));
}

#[test]
fn match_rejected_record_covers_raw_bytes_and_the_detail() {
    let utf16_bytes: Vec<u8> = "to Müller".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let matcher = create_matcher("müller");
    for record_bytes in [r#"{"Müller":1,"Müller":2}"#.as_bytes(), b"to M\xfcller", &utf16_bytes] {
        let record = LogRecord {
            position: get_position(),
            received_at: Time::EPOCH,
            has_append_time: true,
            value: record_bytes,
        };
        let DecodedRecord::Reject(mut reject) = record.decode_value(Role::Entries) else {
            panic!("expected a reject for {record_bytes:?}")
        };
        create_target(matcher.match_rejected_record(&reject, SEED).edits).apply_to_reject(&mut reject);
        let masked_bytes = reject.bytes.unwrap();
        assert_eq!(masked_bytes[..2], record_bytes[..2]);
        assert!(!masked_bytes.contains(&b'l'), "{masked_bytes:?}");
        assert!(!reject.detail.as_ref().unwrap().contains("ller"), "{:?}", reject.detail);
    }
}

#[test]
fn ascii_folding_chars_has_every_character_that_an_ascii_anchor_can_match() {
    for character in '\u{80}'..=char::MAX {
        let mut last_char = character;
        fold_char(character, |folded_char| last_char = folded_char);
        assert!(!last_char.is_ascii() || ASCII_FOLDING_CHARS.contains(character), "{character:?} is missing");
    }
}

#[test]
fn from_str_rejects_a_malformed_edit() {
    for edit_text in
        ["summary", "summary:5-5", "actor.summary:0-1", "actor.id:0-3", "actor.id=U1", "account:0-1"]
    {
        assert!(edit_text.parse::<FieldEdit>().is_err(), "expected an error for {edit_text}");
    }
}

fn generate_edits() -> impl Strategy<Value = Vec<FieldEdit>> {
    let paths = prop::sample::select(vec![
        "type",
        "summary",
        "details",
        "details",
        "unknown",
        "actor.name",
        "source",
    ]);
    let span_edit =
        (paths, 0..70, 1..20).prop_map(|(path, start, length)| format!("{path}:{start}-{}", start + length));
    let pseudonym_edit = any::<u64>().prop_map(|digits| format!("actor.id=redacted-{digits:016x}"));
    let edit =
        prop_oneof![5 => span_edit, 1 => pseudonym_edit].prop_map(|edit_text| edit_text.parse().unwrap());
    prop::collection::vec(edit, 0..4)
}

proptest! {
    #[test]
    fn any_edits_commute_are_idempotent_and_retain_validity_and_the_header_digest(
        edit_lists in prop::collection::vec((generate_edits(), prop::bool::weighted(0.9)), 2..4),
        has_content_redaction: bool,
    ) {
        let original_entry = parse_entry(
            r#""actor":{"type":"user","id":"U1","name":"Zoë"},"summary":"añb 𠮷","source":"app","other":[1,"é"],
            "details":{"k\"é":"a\u00e9\ud842\udfb7\\","n":[7,42,-1.5e3,null],"o":{"key":"𠮷"}}"#,
        );
        let salt = Blinding::Salt([3; 16]);
        let apply_steps = |step_indexes: &mut dyn Iterator<Item = usize>| {
            let mut entry = original_entry.clone();
            let mut blinding = Some(salt);
            for step_index in step_indexes {
                if let Some((edits, is_listed)) = edit_lists.get(step_index) {
                    create_target(edits.clone()).apply_to_entry(|_| *is_listed, &mut entry, &mut blinding);
                } else if has_content_redaction {
                    blinding = blinding.map(|blinding| blinding.apply_redaction(&entry, RedactionLevel::Content));
                    entry.apply_redaction(RedactionLevel::Content);
                }
            }
            (entry, blinding.unwrap())
        };
        let step_indexes = 0..=edit_lists.len();
        let (entry, blinding) = apply_steps(&mut step_indexes.clone());
        prop_assert_eq!(apply_steps(&mut step_indexes.clone().rev().chain(step_indexes)), (entry.clone(), blinding));
        prop_assert_eq!(blinding.compute_header_digest(&entry), salt.compute_header_digest(&original_entry));
        prop_assert_eq!(Entry::from_stored(entry.to_json().as_bytes()), Ok(entry));
    }
}
