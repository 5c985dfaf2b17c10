//! The checkpoint keys that `annal keygen` and `annal dev` write, and their rotation.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::dev::DevServer;

fn build_keygen_command(directory: &Path, args: &[&str]) -> Program {
    build_annal_command(&["keygen", "--out"]).args([directory]).args(args)
}

fn read_public_keys(directory: &Path) -> Vec<VerifierKey> {
    VerifierKey::parse_list(&std::fs::read_to_string(directory.join("checkpoint.pub")).unwrap()).unwrap()
}

#[tokio::test]
async fn g14_keygen_adds_a_checkpoint_key_to_a_directory_and_replaces_no_key() {
    let directory = TempDir::new().unwrap();
    let read_file = |name| std::fs::read(directory.path().join(name)).unwrap();
    build_keygen_command(directory.path(), &[]).run().await.assert_output(0, &["ANNAL_CHECKPOINT_KEY="]);
    let key_path = directory.path().join("checkpoint.key");
    assert_eq!(key_path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let original_keys = ["signing.key", "checkpoint.key"].map(read_file);
    build_keygen_command(directory.path(), &[]).run().await.assert_output(1, &["exists"]);
    assert_eq!(["signing.key", "checkpoint.key"].map(read_file), original_keys);

    for name in ["checkpoint.key", "checkpoint.pub"] {
        std::fs::remove_file(directory.path().join(name)).unwrap();
    }
    build_keygen_command(directory.path(), &["--name", "two words"])
        .run()
        .await
        .assert_output(1, &["key name"]);
    build_keygen_command(directory.path(), &["--name", "east"]).run().await.assert_success();
    assert_eq!(read_file("signing.key"), original_keys[0]);
    assert_eq!(read_public_keys(directory.path())[0].name(), "east");
}

#[tokio::test]
async fn g14_rotation_needs_no_restart_and_leaves_old_signatures_valid() {
    let dev_server = DevServer::start().await;
    let data_directory = dev_server.get_data_directory();
    dev_server.publish_entries([build_sample_entry(0)]).await;
    let get_manifest_note = async |api_client: &ApiClient| -> SignedNote {
        serde_json::from_value(
            api_client.get(MANIFEST_PATH).await.assert_status(200).json()["manifest"].take(),
        )
        .unwrap()
    };
    let old_note = get_manifest_note(&dev_server.api_client).await;
    build_keygen_command(&data_directory, &["--rotate-checkpoint-key"]).run().await.assert_success();
    let public_keys = read_public_keys(&data_directory);
    assert_eq!((public_keys.len(), public_keys[0].name()), (2, public_keys[1].name()));
    let expected_list = json!({"keys": public_keys});
    wait_until("the querier to load the new key", async || {
        (ApiClient::new(&dev_server.api_client.url).get("/v1/checkpoint-keys").await.json() == expected_list)
            .then_some(())
    })
    .await;
    let new_note = get_manifest_note(&dev_server.api_client).await;
    assert_eq!(new_note.verify_signatures(&public_keys).unwrap(), [&public_keys[0]]);
    assert_eq!(old_note.verify_signatures(&public_keys).unwrap(), [&public_keys[1]]);

    let dev_server = dev_server.kill_and_restart().await;
    assert_eq!(get_manifest_note(&dev_server.api_client).await.to_string(), new_note.to_string());
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_querier_without_a_key_serves_entries_and_names_the_missing_setting() {
    let log = TestLog::with_proofs(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(0)).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let build_querier =
        |key_path: &str| stack.build_program(&log, "annal-querier").env("ANNAL_CHECKPOINT_KEY", key_path);
    let querier = build_querier("").start();
    let api_client = log.create_admin_client(&querier).await;
    api_client.get(ENTRIES_PATH).await.assert_status(200);
    for path in [MANIFEST_PATH, EXPORT_PATH, &format_proof_path(0)] {
        assert!(
            api_client.get(path).await.assert_status(501).body_text.contains("ANNAL_CHECKPOINT_KEY"),
            "{path}"
        );
    }
    let public_key_path = log.get_key_directory().join("checkpoint.pub");
    build_querier(public_key_path.to_str().unwrap())
        .run()
        .await
        .assert_output(1, &["is not a checkpoint key"]);
}
