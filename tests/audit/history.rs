//! Comparing an export with an earlier audit, and demanding signatures.

use annal_audit::api::ManifestResponse;
use annal_audit::export::ProofLine;
use annal_audit::verify::{FindingKind, Previous, Verdict, VerifyError, VerifyOptions};
use annal_audit::{SignerKey, UncoveredRange, VerifierKey};
use serde_json::json;

use super::Verification;
use super::model::{EAST_KEY, ENTRY_TOPIC, ModelStack, Role};
use crate::harness::{build_sample_entry_with, get_entry_time};

fn build_options(signer_keys: &[&SignerKey], previous_text: Option<&str>) -> VerifyOptions {
    let trusted_keys: Vec<VerifierKey> = signer_keys.iter().map(|key| key.verifier_key().clone()).collect();
    let previous = previous_text.map(|text| Previous::from_reader(text.as_bytes(), &trusted_keys).unwrap());
    previous.into_iter().fold(VerifyOptions::new(trusted_keys), VerifyOptions::with_previous)
}

fn verify_against(stack: &ModelStack, previous_text: &str) -> Verification {
    let options = build_options(&[&EAST_KEY], Some(previous_text));
    Verification::run_with_options(stack.write_export(&EAST_KEY).as_bytes(), options)
}

/// Returns the export of `stack`, with the signatures of `EAST_KEY` and `other_key`.
fn write_cosigned_export(stack: &ModelStack, other_key: &SignerKey) -> String {
    let export_text = stack.write_export(&EAST_KEY);
    let (first_lines, last_line) = export_text.trim_end().rsplit_once('\n').unwrap();
    let Ok(ProofLine::End(mut end_line)) = serde_json::from_str(last_line) else { panic!("{last_line}") };
    assert!(end_line.manifest.merge_signatures(&stack.build_manifest().sign(other_key)));
    format!("{first_lines}\n{}\n", json!(ProofLine::End(end_line)))
}

#[test]
fn g14_growth_is_told_from_a_rollback_by_an_export_or_a_manifest() {
    let stack = ModelStack::new(0..7);
    let response = ManifestResponse::new(&stack.build_manifest(), &EAST_KEY);
    for previous_text in [
        stack.write_export(&EAST_KEY),
        serde_json::to_string_pretty(&response).unwrap(),
        format!("\u{feff}{}", response.manifest).replace('\n', "\r\n"),
    ] {
        for entry_count in [7, 12] {
            let report = verify_against(&ModelStack::new(0..entry_count), &previous_text)
                .assert_verdict(Verdict::Intact);
            assert_eq!(report.growth.unwrap().appended_records, u64::from(entry_count) - 7);
        }
        verify_against(&ModelStack::new(0..6), &previous_text)
            .assert_finding_text("rollback: annal/acme/annal.entries/0 has 3");
        verify_against(&ModelStack::new(0..1), &previous_text)
            .assert_finding_text("annal/acme/annal.entries/1 has 0 leaves");
        verify_against(&ModelStack::new(2..12), &previous_text)
            .assert_finding_text("rewritten: the first 4 leaves");
    }
}

#[test]
fn g14_a_previous_export_names_the_entries_of_a_tree_that_was_signed_again() {
    let previous_text = ModelStack::new(0..8).write_export(&EAST_KEY);
    let mut stack = ModelStack::new(0..2);
    stack.append_entry(0, &build_sample_entry_with(2, json!({"summary": "forged"})));
    stack.next_offset += 1;
    stack.append_samples(4..12);
    stack.verify_export().assert_verdict(Verdict::Intact);

    let verification = verify_against(&stack, &previous_text);
    verification.assert_entry_finding(FindingKind::Changed, 2);
    verification.assert_entry_finding(FindingKind::Removed, 3);
    assert_eq!(verification.findings.iter().filter(|finding| finding.id.is_some()).count(), 2);
}

#[test]
fn g14_an_expired_prefix_replaces_a_previous_tree_only_if_the_floor_covers_that_tree() {
    let mut stack = ModelStack::new(0..8);
    stack.append_notice("acme", json!({"before": get_entry_time(6), "grace": "0s"}));
    stack.prefix_size = 3;
    stack.get_record(1).role = Role::Expired;
    let report = verify_against(&stack, &ModelStack::new(0..4).write_export(&EAST_KEY))
        .assert_verdict(Verdict::Intact);
    assert_eq!(report.growth.unwrap().expired_trees, 1);
    verify_against(&stack, &ModelStack::new([100]).write_export(&EAST_KEY)).assert_finding_text("rewritten");
}

#[test]
fn g14_covered_offsets_cannot_become_uncovered() {
    let mut stack = ModelStack::new([]);
    stack.append_uncovered_sample(20);
    stack.append_samples(0..4);
    let previous_text = stack.write_export(&EAST_KEY);
    stack.append_uncovered_sample(21);
    verify_against(&stack, &previous_text).assert_verdict(Verdict::Intact);

    let topic = ENTRY_TOPIC.to_owned();
    stack.uncovered_ranges.push(UncoveredRange { topic, partition: 0, from_offset: 2, to_offset: Some(3) });
    verify_against(&stack, &previous_text).assert_finding_text("the previous manifest covered it");
}

#[test]
fn g14_every_trusted_signer_must_sign_unless_fewer_are_required() {
    let stack = ModelStack::new(0..4);
    let west_key = SignerKey::generate("west").unwrap();
    let east_text = stack.write_export(&EAST_KEY);
    let cosigned_text = write_cosigned_export(&stack, &west_key);
    let both_keys = [&*EAST_KEY, &west_key];
    for (export_text, options, expected_verdict) in [
        (&cosigned_text, build_options(&both_keys, None), Verdict::Intact),
        (&cosigned_text, build_options(&[&west_key], None), Verdict::Intact),
        (&cosigned_text, build_options(&both_keys, None).with_min_signers(3), Verdict::Inconclusive),
        (&east_text, build_options(&both_keys, None), Verdict::Inconclusive),
        (&east_text, build_options(&both_keys, Some(&cosigned_text)), Verdict::Inconclusive),
        (&east_text, build_options(&both_keys, None).with_min_signers(1), Verdict::Intact),
        (&east_text, build_options(&[&west_key], None), Verdict::Inconclusive),
    ] {
        Verification::run_with_options(export_text.as_bytes(), options).assert_verdict(expected_verdict);
    }
}

#[test]
fn g14_a_rotated_key_is_one_signer_and_voids_no_signature() {
    let previous_text = ModelStack::new(0..2).write_export(&EAST_KEY);
    let stack = ModelStack::new(0..4);
    for key_name in ["east", "east-2"] {
        let new_key = SignerKey::generate(key_name).unwrap();
        let options = build_options(&[&EAST_KEY, &new_key], Some(&previous_text));
        Verification::run_with_options(stack.write_export(&new_key).as_bytes(), options)
            .assert_verdict(Verdict::Intact);
    }
    let new_key = SignerKey::generate("east").unwrap();
    let options = build_options(&[&EAST_KEY, &new_key], None).with_min_signers(2);
    Verification::run_with_options(write_cosigned_export(&stack, &new_key).as_bytes(), options)
        .assert_verdict(Verdict::Inconclusive);
}

#[test]
fn g14_a_previous_manifest_needs_a_trusted_signature() {
    let previous_text = ModelStack::new(0..2).write_export(&SignerKey::generate("east").unwrap());
    let result = Previous::from_reader(previous_text.as_bytes(), &[EAST_KEY.verifier_key().clone()]);
    assert!(matches!(result, Err(VerifyError::Signature(_))));
}
