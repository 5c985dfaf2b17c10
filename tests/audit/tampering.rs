//! Alters an export at random, as someone could who has the file but no key.

use annal_audit::verify::{Verdict, VerifyOptions, verify_export};
use annal_audit::{Base64, BlindingText, VerifierKey};
use annal_shared::{Entry, EntryId, RedactionLevel};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::Verification;
use super::model::{EAST_KEY, ModelStack};

const ALTERATION_KIND_COUNT: u64 = 10;

/// Returns the line of `entry` with the metadata of `served_entry`, marked as redacted.
fn format_redacted_line(entry: &Entry, served_entry: &Value) -> String {
    let mut entry_value: Value = serde_json::from_str(&entry.to_json()).unwrap();
    for key in ["created_at", "received_at", "position"] {
        entry_value[key] = served_entry[key].clone();
    }
    entry_value["redacted"] = json!(true);
    entry_value.to_string()
}

/// Presents the entry at `line_index` as erased or undisclosed, with the digests that a stack would have.
fn forge_erasure(lines: &mut Vec<String>, line_index: usize, random: &mut StdRng) {
    let mut entry = Entry::from_stored(lines[line_index].as_bytes()).unwrap();
    let mut leaf_line: Value = serde_json::from_str(&lines[line_index - 1]).unwrap();
    let record = &mut leaf_line["leaf"]["record"];
    let BlindingText(blinding) = serde_json::from_value(record["entry"]["blinding"].clone()).unwrap();
    let id = Base64(entry.id.to_bytes());
    let header_blinding = BlindingText(blinding.apply_redaction(&entry, RedactionLevel::All));
    let served_entry: Value = serde_json::from_str(&lines.remove(line_index)).unwrap();
    *record = match random.random_range(0..6) {
        0 => json!("expired"),
        1 => json!("out_of_range"),
        2 => json!({"purged": {"id": id}}),
        3 => json!({"copy": {"id": id, "type": entry.kind, "blinding": header_blinding}}),
        4 => json!({"withheld": {"id": id, "blinding": header_blinding}}),
        _ => {
            let redaction = *[RedactionLevel::Content, RedactionLevel::All].choose(random).unwrap();
            let blinding = BlindingText(blinding.apply_redaction(&entry, redaction));
            entry.apply_redaction(redaction);
            lines.insert(line_index, format_redacted_line(&entry, &served_entry));
            json!({"entry": {"id": id, "blinding": blinding}})
        }
    };
    lines[line_index - 1] = leaf_line.to_string();
}

/// Applies the alteration that `seed` selects. Returns the new text, and the ID that the verifier must name, if any.
fn alter_export(export_text: &str, seed: u64) -> (String, Option<EntryId>) {
    let random = &mut StdRng::seed_from_u64(seed);
    let mut lines: Vec<String> = export_text.lines().map(str::to_owned).collect();
    let is_covered_entry =
        |index: &usize| lines[*index].starts_with("{\"id\"") && lines[index - 1].starts_with("{\"leaf\"");
    let entry_indexes: Vec<usize> = (0..lines.len()).filter(is_covered_entry).collect();
    let entry_index = *entry_indexes.choose(random).unwrap();
    let mut id = Some(Entry::from_stored(lines[entry_index].as_bytes()).unwrap().id);
    let any_index = random.random_range(0..lines.len());
    match seed % ALTERATION_KIND_COUNT {
        0 => lines[entry_index] = lines[entry_index].replacen(r#""type":""#, r#""type":"x"#, 1),
        1 => drop(lines.remove(entry_index)),
        2 => lines.insert(any_index.max(1), lines[entry_index].clone()),
        3 => {
            let new_id = id.map(|id| EntryId::from_u128(id.as_u128() ^ 1 << 70));
            let new_line = lines[entry_index].replace(&id.unwrap().to_string(), &new_id.unwrap().to_string());
            lines.insert(any_index.max(1), new_line);
            id = new_id;
        }
        4 => {
            let other_index = **Vec::from_iter(entry_indexes.iter().filter(|index| **index != entry_index))
                .choose(random)
                .unwrap();
            lines.swap(entry_index, other_index);
            if random.random() {
                lines.swap(entry_index - 1, other_index - 1);
                id = None;
            }
        }
        5 => {
            lines.drain(any_index..random.random_range(any_index + 1..=lines.len().min(any_index + 4)));
            id = None;
        }
        6 => {
            // Without its last newline, the export still has all of its content.
            let end_index = export_text.floor_char_boundary(random.random_range(0..export_text.len() - 1));
            return (export_text[..end_index].to_owned(), None);
        }
        7 => {
            let digit_indexes: Vec<_> =
                lines[any_index].match_indices(['1', '2', '3']).map(|(index, _)| index).collect();
            match digit_indexes.choose(random) {
                Some(&digit_index) => lines[any_index].replace_range(digit_index..=digit_index, "7"),
                None => lines[any_index].push('7'),
            }
            id = None;
        }
        _ => {
            // A further redaction of a redacted entry may be on record.
            let unredacted_indexes =
                entry_indexes.iter().filter(|index| !lines[**index].contains(r#""redacted":true"#));
            let line_index = **Vec::from_iter(unredacted_indexes).choose(random).unwrap();
            forge_erasure(&mut lines, line_index, random);
            id = None;
        }
    }
    (lines.join("\n") + "\n", id)
}

/// Asserts that `export_text` is intact, and that none of `case_count` random alterations of it is.
pub fn assert_alterations_are_detected(export_text: &str, trusted_key: &VerifierKey, case_count: u64) {
    Verification::run(export_text, trusted_key).assert_verdict(Verdict::Intact);
    for seed in 0..case_count {
        let (altered_text, expected_id) = alter_export(export_text, seed);
        let mut named_ids = Vec::new();
        let options = VerifyOptions::new(vec![trusted_key.clone()]);
        let result = verify_export(altered_text.as_bytes(), options, |finding| named_ids.extend(finding.id));
        let verdict = result.map_or(Verdict::Inconclusive, |report| report.verdict);
        let new_lines: Vec<_> = altered_text.lines().filter(|line| !export_text.contains(line)).collect();
        assert_ne!(
            verdict,
            Verdict::Intact,
            "seed {seed} was not detected; its new lines are {new_lines:#?}"
        );
        if let Some(expected_id) = expected_id {
            assert!(
                named_ids.contains(&expected_id),
                "seed {seed} named {named_ids:?}, expected {expected_id}"
            );
            assert_eq!(verdict, Verdict::Altered, "seed {seed}");
        }
    }
}

#[test]
fn g14_random_alterations_of_an_export_with_every_kind_of_record_are_detected() {
    let export_text = ModelStack::with_every_record_kind().write_export(&EAST_KEY);
    assert_alterations_are_detected(&export_text, EAST_KEY.verifier_key(), 200);
}
