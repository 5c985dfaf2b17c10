//! Each way in which an operator who has the signing key could hide or alter an entry without changing a tree.

use std::sync::Arc;

use annal_audit::verify::{FindingKind, Verdict, VerifyOptions};
use annal_shared::RedactionLevel;
use serde_json::json;

use super::Verification;
use super::model::{EAST_KEY, ENTRY_TOPIC, ModelStack, Role, parse_entry};
use crate::harness::{build_sample_entry, build_sample_entry_with, build_sample_id, get_entry_time};

/// Verifies `stack`'s export after replacing the first `original_text` in it.
fn verify_edited(stack: &ModelStack, original_text: &str, new_text: &str) -> Verification {
    let export_text = stack.write_export(&EAST_KEY);
    assert!(export_text.contains(original_text), "{original_text} is not in {export_text}");
    Verification::run(&export_text.replacen(original_text, new_text, 1), EAST_KEY.verifier_key())
}

#[test]
fn g14_every_kind_of_record_is_accepted_with_its_notice_and_counted() {
    let report = ModelStack::with_every_record_kind().verify_export().assert_verdict(Verdict::Intact);
    let expected_counts = json!({
        "verified": 17, "redacted": 2, "partly_verified": 0, "not_covered": 1, "not_covered_with_signed_copy": 0,
        "expired": 4, "copies": 2, "withheld": 1, "out_of_range": 0,
    });
    assert_eq!(json!(report.counts), expected_counts);
    assert_eq!(report.floor, Some(get_entry_time(4)));
}

#[test]
fn g14_an_entry_cannot_pass_as_a_copy() {
    let mut stack = ModelStack::new(0..4);
    stack.get_record(2).role = Role::Copy;
    stack.verify_export().assert_entry_finding(FindingKind::Removed, 2);

    // The later, conflicting record is served in its place.
    stack.append_entry(1, &build_sample_entry_with(2, json!({"summary": "forged"})));
    stack.verify_export().assert_entry_finding(FindingKind::Removed, 2);
    stack.get_record(2).role = Role::Served;
    stack.verify_export().assert_entry_finding(FindingKind::Added, 2);
}

#[test]
fn g14_an_entry_cannot_pass_as_a_copy_of_another_id_with_the_same_time() {
    let mut stack = ModelStack::new(0..4);
    let original_entry = stack.get_record(2).entry.entry.clone();
    let other_id = annal_shared::EntryId::from_u128(original_entry.id.as_u128() + 1);
    let record = stack.append_entry(0, &build_sample_entry_with(2, json!({"id": other_id})));
    record.blinding = record.blinding.apply_deletion(&record.entry.entry);
    record.entry.entry = original_entry;
    record.role = Role::Copy;
    stack.verify_export().assert_finding_text("its ID is not proved");
}

#[test]
fn g14_an_entry_cannot_pass_as_purged() {
    let mut stack = ModelStack::new(0..4);
    stack.append_entry(0, &build_sample_entry(1)).role = Role::Purged;
    stack.verify_export().assert_finding_text("no purge on record");

    // A purge has no effect on an entry.
    let mut stack = ModelStack::new(0..4);
    stack.get_record(2).role = Role::Purged;
    let purge_request = json!({"reject": stack.get_record(2).entry.position});
    stack.append_notice("acme", purge_request);
    stack.verify_export().assert_entry_finding(FindingKind::Removed, 2);
}

#[test]
fn g14_a_redaction_needs_a_notice_of_its_level_and_proves_no_removed_field() {
    let mut stack = ModelStack::new(0..4);
    stack.get_record(2).apply_redaction(RedactionLevel::Content);
    stack.verify_export().assert_entry_finding(FindingKind::Changed, 2);
    stack.append_notice("acme", json!({"ids": [build_sample_id(2)]}));
    stack.verify_export().assert_verdict(Verdict::Intact);

    let mut forged_stack = stack.clone();
    Arc::make_mut(&mut forged_stack.get_record(2).entry.entry).summary = Some("forged".to_owned());
    forged_stack.verify_export().assert_entry_finding(FindingKind::Changed, 2);
    verify_edited(&stack, r#","redacted":true"#, "").assert_entry_finding(FindingKind::Changed, 2);
    stack.get_record(2).apply_redaction(RedactionLevel::All);
    stack.verify_export().assert_entry_finding(FindingKind::Changed, 2);
}

#[test]
fn g14_an_entry_cannot_pass_as_expired_without_a_floor_in_force() {
    let mut stack = ModelStack::new(0..8);
    let floor_id = stack.append_notice("acme", json!({"before": get_entry_time(3)})).entry.entry.id;
    stack.get_record(1).role = Role::Expired;
    stack.prefix_size = 2;
    stack.verify_export().assert_verdict(Verdict::Intact);

    let mut forged_stack = stack.clone();
    forged_stack.get_record(3).role = Role::Expired;
    forged_stack.prefix_size = 3;
    let verification = forged_stack.verify_export();
    verification.assert_finding_text("removed at annal.entries:1:3: it is marked as expired");
    verification
        .assert_finding_text("the first 3 leaves of annal/acme/annal.entries/0 are marked as expired");

    stack.append_notice("acme", json!({"directive": {"cancel_floor": {"id": floor_id}}}));
    stack.verify_export().assert_finding_text("no floor in force");
    stack.append_notice("acme", json!({"directive": {"place_hold": {}}})).role = Role::Expired;
    stack.verify_export().assert_finding_text("a notice is not disclosed");
}

#[test]
fn g14_an_erasure_that_a_legal_hold_defers_accounts_for_nothing() {
    let mut stack = ModelStack::new(0..4);
    let hold_id = stack.append_notice("acme", json!({"directive": {"place_hold": {}}})).entry.entry.id;
    stack.append_notice("acme", json!({"ids": [build_sample_id(2)]}));
    stack.append_notice("*", json!({"before": get_entry_time(1), "grace": "0s"}));
    stack.get_record(2).apply_redaction(RedactionLevel::Content);
    stack.get_record(0).role = Role::Expired;
    let verification = stack.verify_export();
    verification.assert_entry_finding(FindingKind::Changed, 2);
    verification.assert_finding_text("no floor in force");

    stack.append_notice("acme", json!({"directive": {"release_hold": {"id": hold_id}}}));
    stack.verify_export().assert_verdict(Verdict::Intact);
}

#[test]
fn g14_a_notice_cannot_be_hidden_as_a_copy() {
    let mut stack = ModelStack::new(0..4);
    stack.append_notice("acme", json!({"ids": [build_sample_id(9)]})).role = Role::Copy;
    stack.verify_export().assert_finding_text("no intact earlier record");
}

#[test]
fn g14_only_the_access_log_can_be_withheld() {
    let mut stack = ModelStack::new(0..4);
    stack.scope.has_access_log = false;
    let options = VerifyOptions::new(vec![EAST_KEY.verifier_key().clone()]).with_access_log();
    Verification::run_with_options(stack.write_export(&EAST_KEY).as_bytes(), options)
        .assert_verdict(Verdict::Inconclusive);

    for keeps_only_header_digest in [false, true] {
        let mut forged_stack = stack.clone();
        let record = forged_stack.get_record(2);
        record.apply_redaction(RedactionLevel::All);
        if keeps_only_header_digest {
            record.blinding = record.blinding.apply_deletion(&record.entry.entry);
        }
        Arc::make_mut(&mut record.entry.entry).kind = "annal.access".to_owned();
        forged_stack.verify_export().assert_entry_finding(FindingKind::Removed, 2);
    }
}

#[test]
fn g14_an_entry_cannot_pass_as_uncovered() {
    let mut stack = ModelStack::new(0..4);
    let forged_entry = stack.attach_position(ENTRY_TOPIC, 0, parse_entry(&build_sample_entry(9)));
    stack.uncovered_entries.push(forged_entry);
    stack.verify_export().assert_entry_finding(FindingKind::Added, 9);
}

#[test]
fn g14_uncovered_entries_are_never_reported_as_verified() {
    let mut stack = ModelStack::new([]);
    stack.append_uncovered_sample(1);
    let report = stack.verify_export().assert_verdict(Verdict::Inconclusive);
    assert_eq!((report.counts.verified, report.counts.not_covered), (0, 1));

    stack.append_samples([2]);
    stack.append_entry(0, &build_sample_entry(1)).role = Role::Copy;
    let counts = stack.verify_export().assert_verdict(Verdict::Intact).counts;
    assert_eq!((counts.verified, counts.not_covered, counts.not_covered_with_signed_copy), (1, 1, 1));
}

#[test]
fn g14_a_range_of_time_is_signed_and_can_be_required() {
    let mut stack = ModelStack::new(0..10);
    stack.append_notice("acme", json!({"ids": [build_sample_id(5)], "all": true}));
    stack.get_record(5).apply_redaction(RedactionLevel::All);
    stack.scope.since = Some(get_entry_time(3));
    stack.scope.until = Some(get_entry_time(7));
    let counts = stack.verify_export().assert_verdict(Verdict::Intact).counts;
    assert_eq!((counts.verified, counts.redacted, counts.out_of_range), (3, 1, 6));

    let export_text = stack.write_export(&EAST_KEY);
    assert!(!export_text.contains(&build_sample_id(7)), "an entry outside the range is disclosed");
    for (since_number, until_number, expected_verdict) in
        [(3, 7, Verdict::Intact), (2, 7, Verdict::Inconclusive), (4, 8, Verdict::Inconclusive)]
    {
        let options = VerifyOptions::new(vec![EAST_KEY.verifier_key().clone()])
            .with_time_range(Some(get_entry_time(since_number)), Some(get_entry_time(until_number)));
        Verification::run_with_options(export_text.as_bytes(), options).assert_verdict(expected_verdict);
    }
    let verification = verify_edited(
        &stack,
        &get_entry_time(7).millis().to_string(),
        &get_entry_time(8).millis().to_string(),
    );
    verification.assert_finding_text("its time is in the export's range");
    verification.assert_finding_text("differ from the exporting region's statement");
}

#[test]
fn g14_a_tree_cannot_be_dropped() {
    let export_text = ModelStack::new(0..4).write_export(&EAST_KEY);
    let tree_line = r#"{"tree":{"origin":"annal/acme/annal.entries/1"}}"#;
    let end_line = export_text.lines().last().unwrap();
    let forged_text = format!("{}{end_line}\n", export_text.split_once(tree_line).unwrap().0);
    Verification::run(&forged_text, EAST_KEY.verifier_key())
        .assert_finding_text("all 2 leaves of annal/acme/annal.entries/1 are missing");
}

#[test]
fn g14_a_value_that_parsing_would_discard_is_a_change() {
    let stack = ModelStack::new([2]);
    for (original_text, new_text) in [
        (r#""account":"acme","type""#, r#""type":"forged","account":"acme","type""#),
        (r#""account":"acme","type""#, r#""\u0074ype":"forged","account":"acme","type""#),
        (r#","position":"#, r#","position":"annal.entries:0:9","position":"#),
        (r#","position":"#, r#","impersonator":null,"position":"#),
        (r#","position":"#, r#","redacted":"yes","position":"#),
        (r#","position":"#, r#","redacted":true,"position":"#),
        (r#""position":"annal.entries:0:0""#, r#""position":"annal.entries:1:0""#),
        (r#""created_at":"2"#, r#""created_at":"3"#),
        (r#""received_at":"2"#, r#""received_at":"3"#),
    ] {
        verify_edited(&stack, original_text, new_text).assert_entry_finding(FindingKind::Changed, 2);
    }
    verify_edited(&stack, r#"{"index":0,"#, r#"{"index":0,"index":0,"#)
        .assert_finding_text("neither a valid entry");
}

#[test]
fn g14_a_value_redaction_leaves_only_its_own_fields_unproved_and_the_statement_signs_those() {
    let mut stack = ModelStack::new(0..4);
    let record = stack.get_record(2);
    record.apply_redaction(RedactionLevel::Content);
    Arc::make_mut(&mut record.entry.entry).summary = Some("**** 2".to_owned());
    let edited_record = json!({"position": record.entry.position, "edits": ["summary:0-4"]});
    stack.append_notice("acme", json!({"targets": [{"id": build_sample_id(2), "records": [edited_record]}]}));
    let counts = stack.verify_export().assert_verdict(Verdict::Intact).counts;
    assert_eq!((counts.verified, counts.partly_verified), (4, 1));

    verify_edited(&stack, "**** 2", "**** 3").assert_finding_text("the unproved entries differ");
    stack.get_record(2).apply_redaction(RedactionLevel::All);
    stack.verify_export().assert_entry_finding(FindingKind::Changed, 2);
}
