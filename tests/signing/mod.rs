//! G14 on the read side: the routes that sign and prove, their keys, and the detection of an altered database.

mod alterations;
mod detection;
mod keys;
mod lifecycle;
mod routes;
mod tampering;

use std::path::Path;

use annal_audit::api::{ConsistencyResponse, EntryProof, ManifestResponse};
use annal_audit::{Checkpoint, Manifest, SignedNote, VerifierKey};
use annal_shared::proof::Leaf;
use annal_shared::proof::merkle::{verify_consistency, verify_inclusion};
use annal_shared::{Entry, Time};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;

const MANIFEST_PATH: &str = "/v1/accounts/acme/manifest";
const EXPORT_PATH: &str = "/v1/accounts/acme/audit-export";

fn format_proof_path(entry_number: u32) -> String {
    format!("{ENTRIES_PATH}/{}/proof", build_sample_id(entry_number))
}

/// Checks a region's responses for the account `acme` with only its public keys.
struct Auditor {
    api_client: ApiClient,
    key_file_text: String,
}

impl Auditor {
    /// Trusts the keys in the `checkpoint.pub` of `key_directory`.
    fn new(api_client: &ApiClient, key_directory: &Path) -> Self {
        let key_file_text = std::fs::read_to_string(key_directory.join("checkpoint.pub")).unwrap();
        Self { api_client: api_client.clone(), key_file_text }
    }

    /// Asserts that a trusted key signed `note`, and returns its text.
    fn verify_note<'a>(&self, note: &'a SignedNote) -> &'a str {
        let trusted_keys = VerifierKey::parse_list(&self.key_file_text).unwrap();
        assert_eq!(note.verify_signatures(&trusted_keys).unwrap().len(), 1, "signers of {note}");
        note.text()
    }

    /// Returns the manifest that `query` selects, after it has checked every signature of the response.
    async fn get_manifest(&self, query: &str) -> Manifest {
        let response = self.api_client.get(&format!("{MANIFEST_PATH}?{query}")).await.assert_status(200);
        let response: ManifestResponse = serde_json::from_str(&response.body_text).unwrap();
        let manifest: Manifest = self.verify_note(&response.manifest).parse().unwrap();
        assert_eq!(response.trees.len(), manifest.trees().len());
        for (signed_tree, tree_head) in response.trees.iter().zip(manifest.trees()) {
            assert_eq!(self.verify_note(&signed_tree.checkpoint), tree_head.to_checkpoint().to_string());
        }
        manifest
    }

    /// Checks the chain from entry `entry_number` to a signed root, and returns the entry as it is served.
    async fn verify_inclusion(&self, entry_number: u32) -> Value {
        let response = self.api_client.get(&format_proof_path(entry_number)).await.assert_status(200);
        let EntryProof { entry, inclusion } = serde_json::from_str(&response.body_text).unwrap();
        let inclusion = inclusion.unwrap_or_else(|| panic!("entry {entry_number} is not covered"));
        let served_entry: Value = serde_json::from_str(entry.get()).unwrap();
        let mut published_entry = strip_server_fields(served_entry.clone());
        published_entry.as_object_mut().unwrap().remove("redacted");
        let entry =
            Entry::from_record(published_entry.to_string().as_bytes(), Time::from_millis(1 << 42)).unwrap();
        assert_eq!(entry.id.to_string(), build_sample_id(entry_number));
        let leaf = Leaf::from_bytes(&inclusion.leaf.0).unwrap();
        assert_eq!(
            inclusion.blinding.0.compute_header_digest(&entry),
            leaf.header_digest,
            "entry {entry_number}"
        );
        let Checkpoint { size, root, .. } = self.verify_note(&inclusion.checkpoint).parse().unwrap();
        let hashes: Vec<_> = inclusion.hashes.iter().map(|hash| hash.0).collect();
        assert!(
            verify_inclusion(leaf.compute_hash(), inclusion.index, size, &hashes, &root),
            "entry {entry_number}"
        );
        served_entry
    }

    /// Returns whether the region proves that every tree extends its state in `old_manifest`.
    async fn is_consistent_with(&self, old_manifest: &Manifest) -> bool {
        let old_sizes = percent_encode(&old_manifest.to_tree_sizes().to_string());
        let response = self.api_client.get(&format!("/v1/accounts/acme/consistency?from={old_sizes}")).await;
        let response: ConsistencyResponse =
            serde_json::from_str(&response.assert_status(200).body_text).unwrap();
        let new_manifest: Manifest = self.verify_note(&response.current.manifest).parse().unwrap();
        old_manifest.trees().iter().all(|old_tree| {
            let proof = response.proofs.iter().find(|proof| proof.origin == old_tree.tree_id);
            let hashes = proof.and_then(|proof| proof.hashes.as_ref());
            hashes.zip(new_manifest.find_tree(&old_tree.tree_id)).is_some_and(|(hashes, new_tree)| {
                let hashes: Vec<_> = hashes.iter().map(|hash| hash.0).collect();
                verify_consistency(old_tree.size, &old_tree.root, new_tree.size, &new_tree.root, &hashes)
            })
        })
    }

    /// Downloads the export that `query` selects, checks it with `annal audit verify`, and returns it.
    async fn verify_export(&self, query: &str) -> String {
        let export_text =
            self.api_client.get(&format!("{EXPORT_PATH}?{query}")).await.assert_status(200).body_text;
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("export"), &export_text).unwrap();
        std::fs::write(directory.path().join("key"), &self.key_file_text).unwrap();
        let verify_command = build_annal_command(&["audit", "verify", "export", "--key", "key"]);
        verify_command.current_dir(&directory).run().await.assert_success();
        export_text
    }
}

/// Returns the numbers of the sample entries that `export_text` has as served, in its order.
fn list_exported_numbers(export_text: &str) -> Vec<u32> {
    let lines = export_text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let entries: Vec<_> = lines.filter(|line| line["id"].is_string() && !is_notice(line)).collect();
    crate::dev::get_entry_numbers(&entries)
}

/// Starts an `annal dev` whose account `acme` has the entries 0 to 799, later copies of entries 400 to 402 with the last
/// one purged, redactions of entries 500 and 501, and a floor at entry 300.
async fn start_populated_dev_server() -> crate::dev::DevServer {
    let dev_server = crate::dev::DevServer::start().await;
    dev_server.publish_entries(build_sample_entries(0..800)).await;
    dev_server.publish_entries([build_sample_entry_with(1, json!({"account": "globex"}))]).await;
    dev_server.publish_entries([build_sample_entry(400), build_conflict(401)]).await;
    let purged_position = dev_server.publish_entries([build_conflict(402)]).await["at_least"].take();
    for erasure in [
        json!({"reject": purged_position}),
        json!({"ids": [build_sample_id(500)]}),
        json!({"ids": [build_sample_id(501)], "all": true}),
        json!({"before": get_entry_time(300).to_string(), "grace": "0s"}),
    ] {
        dev_server.post_erasure(erasure).await;
    }
    dev_server
}

fn build_conflict(entry_number: u32) -> Value {
    build_sample_entry_with(entry_number, json!({"summary": "Conflicting content"}))
}

/// Publishes and applies the content of [`start_populated_dev_server`]. Partition 0 has the entries up to 699.
async fn populate_stack(log: &TestLog, stack: &Stack) {
    for (partition, entry_numbers) in [(0, 0..700), (1, 700..800)] {
        let lines: Vec<_> = build_sample_entries(entry_numbers).iter().map(Value::to_string).collect();
        let kcat_command = log.build_kcat_command().args(["-p", &partition.to_string()]);
        kcat_command.stdin(lines.join("\n")).run().await.assert_success();
    }
    log.publish_entry(0, &build_sample_entry_with(1, json!({"account": "globex"}))).await;
    log.publish_entry(0, &build_sample_entry(400)).await;
    log.publish_entry(1, &build_conflict(401)).await;
    let purged_position = log.publish_entry(0, &build_conflict(402)).await;
    stack.wait_until_caught_up(log).await;
    stack.purge_rejects(log, &[&purged_position]).await;
    log.redact_entry(500).await;
    log.redact_entry_fully(501).await;
    log.publish_floor("--account=acme", 300).await;
    stack.wait_until_caught_up(log).await;
}

/// Deletes every record of the entry topic, as Kafka does after `retention.ms`.
async fn expire_entry_topic(log: &TestLog) {
    for last_position in log.get_last_positions().await.iter().filter(|position| *position.topic == log.topic)
    {
        log.delete_records_through(last_position).await;
    }
}
