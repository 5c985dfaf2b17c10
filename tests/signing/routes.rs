//! The routes that serve manifests, proofs and the audit export, against `annal dev`.

use super::*;
use crate::dev::DevServer;

fn create_auditor(dev_server: &DevServer) -> Auditor {
    Auditor::new(&dev_server.api_client, &dev_server.get_data_directory())
}

#[tokio::test]
async fn g14_proofs_verify_at_every_tile_boundary_as_a_tree_grows() {
    let dev_server = DevServer::start().await;
    let auditor = create_auditor(&dev_server);
    let mut manifests = vec![auditor.get_manifest("").await];
    assert_eq!(manifests[0].trees(), []);
    let sizes = [0, 1, 2, 127, 128, 129, 512, 777, 1024, 1100];
    for [old_size, new_size] in sizes.array_windows().copied() {
        dev_server.publish_entries(build_sample_entries(old_size..new_size)).await;
        for entry_number in [0, old_size, new_size / 2, new_size - 1] {
            assert_eq!(
                auditor.verify_inclusion(entry_number).await,
                dev_server.get_entry(entry_number).await
            );
        }
        manifests.push(auditor.get_manifest("").await);
        for old_manifest in &manifests {
            assert!(auditor.is_consistent_with(old_manifest).await, "size {new_size} after {old_manifest}");
        }
    }
    for old_manifest in manifests {
        let query = format!("sizes={}", percent_encode(&old_manifest.to_tree_sizes().to_string()));
        assert_eq!(auditor.get_manifest(&query).await, old_manifest);
    }
    let json_response = dev_server.api_client.get(&format_proof_path(7)).await.json();
    let text_response = dev_server.api_client.get(&format!("{}?format=c2sp", format_proof_path(7))).await;
    assert_eq!(json_response["inclusion"]["tlog_proof"], text_response.assert_status(200).body_text);
}

#[tokio::test]
async fn g14_erasures_leave_proofs_valid_and_reveal_no_erased_content() {
    let dev_server = start_populated_dev_server().await;
    let auditor = create_auditor(&dev_server);
    for entry_number in [300, 400, 401, 402, 500, 501, 799] {
        auditor.verify_inclusion(entry_number).await;
    }
    let redacted_proof = dev_server.api_client.get(&format_proof_path(500)).await;
    assert!(!redacted_proof.body_text.contains("salt:"), "{}", redacted_proof.body_text);
    dev_server.api_client.get(&format_proof_path(299)).await.assert_status(404);

    let export_text = auditor.verify_export("").await;
    assert_eq!(list_exported_numbers(&export_text), Vec::from_iter(300..800));
    for absent_text in ["Note 299\"", "Note 500\"", "Note 501\"", "Conflicting content", "globex"] {
        assert!(!export_text.contains(absent_text), "the export contains {absent_text}");
    }
    let range_query = format!("since={}&until={}", get_entry_time(450), get_entry_time(550));
    assert_eq!(list_exported_numbers(&auditor.verify_export(&range_query).await), Vec::from_iter(450..550));
}

#[tokio::test]
async fn g14_manifest_refuses_sizes_that_it_cannot_sign() {
    let dev_server = start_populated_dev_server().await;
    let manifest = create_auditor(&dev_server).get_manifest("").await;
    let entry_tree = manifest.trees().iter().find(|tree| !tree.tree_id.is_erasure_tree()).unwrap();
    let origin = entry_tree.tree_id.to_string();
    for (sizes, expected_status) in [
        (format!("{origin}:{}", entry_tree.size + 1), 503),
        (format!("{origin}:{}", u64::MAX), 503),
        (format!("{origin}:10"), 409),
        (format!("{}:1", origin.replace("acme", "globex")), 400),
        (origin.clone(), 400),
    ] {
        let path = format!("{MANIFEST_PATH}?wait=0&sizes={}", percent_encode(&sizes));
        dev_server.api_client.get(&path).await.assert_status(expected_status);
    }
    let path = format!("/v1/accounts/acme/consistency?from={}", percent_encode(&format!("{origin}:10")));
    assert_eq!(
        dev_server.api_client.get(&path).await.assert_status(200).json()["proofs"][0]["hashes"],
        Value::Null
    );
    dev_server.api_client.get("/v1/accounts/*/manifest").await.assert_status(400);
}

#[tokio::test]
async fn g14_manifest_waits_for_sizes_that_the_stack_has_not_reached() {
    let dev_server = DevServer::start().await;
    let auditor = create_auditor(&dev_server);
    dev_server.publish_entries([build_sample_entry(0)]).await;
    let tree_id = auditor.get_manifest("").await.trees()[0].tree_id.clone();
    let query = format!("wait=60&sizes={}", percent_encode(&format!("{tree_id}:2")));
    let publish_entries = async {
        // The request usually arrives first, and the result is the same otherwise.
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        dev_server.publish_entries(build_sample_entries(1..3)).await;
    };
    let (manifest, ()) = tokio::join!(auditor.get_manifest(&query), publish_entries);
    assert_eq!(manifest.trees()[0].size, 2);
}

#[tokio::test]
async fn g14_exports_verify_during_concurrent_writes_and_redactions() {
    let dev_server = DevServer::start().await;
    let auditor = create_auditor(&dev_server);
    dev_server.publish_entries(build_sample_entries(0..1000)).await;
    for first_number in [1000, 2000] {
        dev_server.publish_entries(build_sample_entries(first_number..first_number + 1000)).await;
    }
    let change_entries = async {
        for round_index in 0..40 {
            dev_server.publish_entries([build_sample_entry(3000 + round_index)]).await;
            dev_server.post_erasure(json!({"ids": [build_sample_id(round_index * 71)]})).await;
        }
    };
    let verify_exports = async {
        for round_index in 0..4 {
            let entry_numbers = list_exported_numbers(&auditor.verify_export("").await);
            assert_eq!(entry_numbers, Vec::from_iter(0..entry_numbers.len().max(3000) as u32));
            auditor.verify_inclusion(round_index * 710).await;
        }
    };
    tokio::join!(change_entries, verify_exports);
}
