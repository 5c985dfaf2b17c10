//! Checks the test vectors of `docs/proofs.md`.

use annal_audit::{Base64, BlindingText, Manifest, SignerKey, TreeHead};
use annal_shared::proof::{Blinding, TreeState};
use annal_shared::{Entry, RedactionLevel, Time};

const MANUAL_TEXT: &str = include_str!("../../docs/proofs.md");

/// Returns the value on the manual's line that starts with `name`.
fn get_vector(name: &str) -> &'static str {
    let vectors_text = MANUAL_TEXT.split_once("## Test vectors").unwrap().1;
    let vector_line = vectors_text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("  "));
    vector_line.unwrap_or_else(|| panic!("docs/proofs.md has no vector {name}")).trim()
}

#[test]
fn g14_the_test_vectors_in_the_manual_are_correct() {
    let mut entry = Entry::from_stored(get_vector("published").as_bytes()).unwrap();
    assert_eq!(entry.to_json(), get_vector("entry_json"));
    let mut blinding = Blinding::Salt(get_vector("salt").parse::<Base64<16>>().unwrap().0);
    let header_digest = blinding.compute_header_digest(&entry);
    assert_eq!(Base64(header_digest).to_string(), get_vector("header_digest"));
    for (redaction, digest_name, json_name) in [
        (RedactionLevel::Content, "content_digest", "reference_json"),
        (RedactionLevel::All, "reference_digest", "header_json"),
    ] {
        blinding = blinding.apply_redaction(&entry, redaction);
        entry.apply_redaction(redaction);
        assert_eq!(BlindingText(blinding).to_string(), format!("{digest_name}:{}", get_vector(digest_name)));
        assert_eq!(entry.to_json(), get_vector(json_name));
    }

    let received_at = Time::from_millis(get_vector("received_at").parse().unwrap());
    let mut tree = None;
    for offset in [5, 6, 7] {
        let state = TreeState::append_record(&mut tree, offset, received_at, entry.id.time(), header_digest);
        assert_eq!(Base64(state.last_leaf.to_bytes()).to_string(), get_vector(&format!("leaf_{offset}")));
    }
    let head = TreeHead::from_state("annal/acme/annal.entries/0".parse().unwrap(), &tree.unwrap());
    let signer_key = SignerKey::from_seed("example", [0; 32]).unwrap();
    assert_eq!(signer_key.verifier_key().to_string(), get_vector("public_key"));
    for note in [
        head.to_checkpoint().sign(&signer_key),
        Manifest::new("acme", vec![head], Vec::new()).sign(&signer_key),
    ] {
        assert!(
            MANUAL_TEXT.contains(&format!("```text\n{note}```")),
            "docs/proofs.md lacks this note:\n{note}"
        );
    }
}
