//! The verifier's parser: encodings that change no content, truncation, and random input.

use std::io::Write;

use annal_audit::verify::{Previous, Verdict, VerifyError, VerifyOptions, verify_export};
use annal_audit::{Manifest, SignedNote, SignerKey, TreeSizes, VerifierKey};
use flate2::Compression;
use flate2::write::GzEncoder;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::Verification;
use super::model::{EAST_KEY, ModelStack};

fn build_options() -> VerifyOptions {
    VerifyOptions::new(vec![EAST_KEY.verifier_key().clone()])
}

fn compress_bytes(plain_bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain_bytes).unwrap();
    encoder.finish().unwrap()
}

/// Applies one to three random edits to `original_bytes`.
fn mutate_bytes(original_bytes: &[u8], random: &mut StdRng) -> Vec<u8> {
    const FRAGMENTS: [&str; 12] = [
        "\n",
        "\"",
        "\\",
        "{",
        "}",
        "[",
        "-",
        "0",
        "null",
        "18446744073709551615",
        "9223372036854775807",
        "\u{2014}",
    ];
    let mut mutated_bytes = original_bytes.to_vec();
    for _ in 0..random.random_range(1..=3) {
        let start_index = random.random_range(0..=mutated_bytes.len());
        let end_index = (start_index + random.random_range(0..4)).min(mutated_bytes.len());
        let new_bytes = match random.random_range(0..3) {
            0 => vec![random.random()],
            1 => FRAGMENTS.choose(random).unwrap().as_bytes().to_vec(),
            _ => original_bytes[random.random_range(0..original_bytes.len())..]
                .iter()
                .copied()
                .take(200)
                .collect(),
        };
        mutated_bytes.splice(start_index..end_index, new_bytes);
    }
    mutated_bytes
}

#[test]
fn g14_a_byte_order_mark_crlf_gzip_and_whitespace_do_not_change_the_result() {
    let export_text = ModelStack::with_every_record_kind().write_export(&EAST_KEY);
    let altered_text = export_text.replacen(r#","redacted":true"#, "", 1);
    for clean_text in [export_text, altered_text] {
        let expected = Verification::run_with_options(clean_text.as_bytes(), build_options());
        let windows_text = format!("\u{feff}{}", clean_text.replace('\n', "\r\n"));
        for encoded_bytes in [
            compress_bytes(clean_text.as_bytes()),
            compress_bytes(windows_text.as_bytes()),
            windows_text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows_text.into_bytes(),
            clean_text.trim_end().into(),
            (clean_text.replace("\":", "\": ").replace("\n{", "\n{ ") + "\n\n").into_bytes(),
        ] {
            let actual = Verification::run_with_options(&encoded_bytes, build_options());
            assert_eq!((&actual.report, &actual.findings), (&expected.report, &expected.findings));
        }
    }
}

#[test]
fn g14_a_truncated_export_is_inconclusive() {
    let export_text = ModelStack::new(0..2).write_export(&EAST_KEY);
    for file_bytes in [export_text.trim_end().as_bytes(), &compress_bytes(export_text.as_bytes())] {
        for length in (0..file_bytes.len()).rev().step_by(5) {
            if let Ok(report) = verify_export(&file_bytes[..length], build_options(), |_| {}) {
                assert_eq!(report.verdict, Verdict::Inconclusive, "truncated to {length} bytes");
            }
        }
    }
}

#[test]
fn g14_entries_are_paired_with_their_leaves_across_chunks() {
    let counts = ModelStack::new(0..6000).verify_export().assert_verdict(Verdict::Intact).counts;
    assert_eq!(counts.verified, 6000);
}

#[test]
fn g14_another_format_version_or_account_is_an_error() {
    let export_text = ModelStack::new(0..2).write_export(&EAST_KEY);
    let run_verifier =
        |input_text: &str, options| verify_export(input_text.as_bytes(), options, |_| {}).unwrap_err();
    assert!(matches!(run_verifier("{\"id\":1}\n", build_options()), VerifyError::NotAnExport));
    let newer_text = export_text.replacen("\"version\":1", "\"version\":2", 1);
    assert!(matches!(run_verifier(&newer_text, build_options()), VerifyError::UnsupportedVersion(2)));
    assert!(matches!(
        run_verifier(&export_text, build_options().with_account("beta")),
        VerifyError::OtherAccount { .. }
    ));
    let endless_line = verify_export(std::io::repeat(b' '), build_options(), |_| {}).unwrap_err();
    assert_eq!(endless_line.to_string(), "line 1 is longer than 16777216 bytes");
}

#[test]
fn g14_fuzzed_exports_cause_no_panic_and_pass_only_with_the_original_content() {
    let export_text = ModelStack::with_every_record_kind().write_export(&EAST_KEY);
    let parse_lines = |file_bytes: &[u8]| -> Vec<serde_json::Value> {
        serde_json::Deserializer::from_slice(file_bytes).into_iter().map(Result::unwrap).collect()
    };
    let trusted_keys = [EAST_KEY.verifier_key().clone()];
    for seed in 0..200 {
        let fuzzed_bytes = mutate_bytes(export_text.as_bytes(), &mut StdRng::seed_from_u64(seed));
        let previous = Previous::from_reader(&fuzzed_bytes[..], &trusted_keys).ok();
        let options = previous.into_iter().fold(build_options(), VerifyOptions::with_previous);
        if verify_export(&fuzzed_bytes[..], options, |_| {})
            .is_ok_and(|report| report.verdict == Verdict::Intact)
        {
            assert!(parse_lines(&fuzzed_bytes) == parse_lines(export_text.as_bytes()), "seed {seed} passed");
        }
    }
}

#[test]
fn g14_fuzzed_keys_notes_and_manifests_cause_no_panic_and_forge_no_signature() {
    let manifest = ModelStack::with_every_record_kind().build_manifest();
    let trusted_keys = [EAST_KEY.verifier_key().clone()];
    let original_texts = [
        manifest.sign(&EAST_KEY).to_string(),
        manifest.to_string(),
        manifest.to_tree_sizes().to_string(),
        EAST_KEY.to_secret_text(),
        EAST_KEY.verifier_key().to_string(),
    ];
    for (seed, original_text) in (0..5000).zip(original_texts.iter().cycle()) {
        let fuzzed_bytes = mutate_bytes(original_text.as_bytes(), &mut StdRng::seed_from_u64(seed));
        let fuzzed_text = String::from_utf8_lossy(&fuzzed_bytes);
        _ = (
            fuzzed_text.parse::<TreeSizes>(),
            fuzzed_text.parse::<SignerKey>(),
            VerifierKey::parse_list(&fuzzed_text),
        );
        if let Ok(fuzzed_manifest) = fuzzed_text.parse::<Manifest>() {
            assert_eq!(fuzzed_manifest.to_string(), fuzzed_text, "seed {seed}");
        }
        if let Ok(note) = fuzzed_text.parse::<SignedNote>()
            && note.verify_signatures(&trusted_keys).is_ok()
        {
            assert_eq!(note.text(), manifest.to_string(), "seed {seed}");
        }
    }
}
