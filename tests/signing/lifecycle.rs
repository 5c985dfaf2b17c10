//! Proofs remain valid, and manifests unchanged, through every operation on a stack.

use super::*;

/// Asserts that `api_client` serves `expected_manifest`, and proofs of the content of `populate_stack`.
async fn assert_proofs_verify(log: &TestLog, api_client: &ApiClient, expected_manifest: &Manifest) {
    let auditor = Auditor::new(api_client, log.get_key_directory());
    assert_eq!(auditor.get_manifest("").await, *expected_manifest);
    for entry_number in [300, 401, 500, 501, 699, 700] {
        auditor.verify_inclusion(entry_number).await;
    }
    assert_eq!(list_exported_numbers(&auditor.verify_export("").await).len(), 500);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_proofs_survive_merges_a_replay_a_snapshot_and_a_restored_backup() {
    let log = TestLog::with_proofs(2).await;
    let (stack, replayed_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    let _creator = stack.start_creator(&log);
    populate_stack(&log, &stack).await;
    let manifest = Auditor::new(&stack.api_client, log.get_key_directory()).get_manifest("").await;
    stack.build_annal_command(&log, &["compact"]).run().await.assert_success();
    assert_proofs_verify(&log, &stack.api_client, &manifest).await;
    let _replaying_creator = replayed_stack.start_creator_and_catch_up(&log).await;
    assert_proofs_verify(&log, &replayed_stack.api_client, &manifest).await;

    expire_entry_topic(&log).await;
    let directory = TempDir::new().unwrap();
    let snapshot_command = stack.build_annal_command(&log, &["snapshot", "stack.snapshot"]);
    snapshot_command.current_dir(&directory).run().await.assert_success();
    let seeded_database = Database::new().await;
    let restore_command =
        build_annal_command(&["restore", "stack.snapshot", "--database-url", &seeded_database.url]);
    restore_command.current_dir(&directory).run().await.assert_success();
    for database in [seeded_database, stack.database.create_copy().await] {
        let restored_stack = Stack::with_database(&log, database).await;
        let _creator = restored_stack.start_creator_and_catch_up(&log).await;
        assert_proofs_verify(&log, &restored_stack.api_client, &manifest).await;
        restored_stack.build_annal_command(&log, &["verify"]).run().await.assert_success();
        let compare_command =
            build_annal_command(&["compare", &restored_stack.database.url, &replayed_stack.database.url]);
        compare_command.run().await.assert_success();
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_proofs_survive_the_move_to_an_object_store_and_fail_without_the_objects() {
    let log = TestLog::with_proofs(2).await;
    let stack = Stack::new(&log).await;
    let directory = TempDir::new().unwrap();
    let object_directory = directory.path().join("objects");
    std::fs::create_dir(&object_directory).unwrap();
    let build_program = |name| {
        stack
            .build_program(&log, name)
            .env("ANNAL_OBJECT_STORE_URL", format!("file://{}", object_directory.display()))
    };
    let creator = build_program("annal-creator").start();
    populate_stack(&log, &stack).await;
    creator.stop().await;
    let start_querier = async || {
        let querier = build_program("annal-querier").start();
        let api_client = log.create_admin_client(&querier).await;
        (querier, api_client)
    };
    let (_querier, api_client) = start_querier().await;
    let manifest = Auditor::new(&api_client, log.get_key_directory()).get_manifest("").await;
    build_program("annal").args(["compact"]).run().await.assert_success();
    assert!(stack.database.count_rows("segment_parts WHERE is_in_object_store").await > 0);
    assert_proofs_verify(&log, &api_client, &manifest).await;
    build_program("annal").args(["verify"]).run().await.assert_success();

    std::fs::rename(&object_directory, directory.path().join("moved")).unwrap();
    std::fs::create_dir(&object_directory).unwrap();
    let (_querier, api_client) = start_querier().await;
    api_client.get(&format_proof_path(600)).await.assert_status(503);
    assert_eq!(api_client.get("/v1/status").await.json()["tree_mismatches"], json!([]));
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_proofs_survive_a_switch_of_logs() {
    let old_log = TestLog::with_proofs(2).await;
    let stack = Stack::new(&old_log).await;
    let creator = stack.start_creator(&old_log);
    populate_stack(&old_log, &stack).await;
    creator.stop().await;
    let auditor = Auditor::new(&stack.api_client, old_log.get_key_directory());
    let old_manifest = auditor.get_manifest("").await;

    let new_log = TestLog::with_proofs(1).await;
    stack
        .build_annal_command(&new_log, &["switch-log", "--yes", "--reason", "Moved"])
        .run()
        .await
        .assert_success();
    new_log.publish_entries(&build_sample_entries(799..810)).await;
    let _creator = stack.start_creator_and_catch_up(&new_log).await;
    // The last position is that of the republished floor, whose notice is a later copy.
    let notice_position = new_log.get_last_positions().await.pop().unwrap();
    let purge_json = json!({
        "version": 2,
        "id": annal_shared::EntryId::new_notice(get_entry_time(900), 0),
        "account": "acme",
        "by": "tester",
        "erase": {"reject": notice_position, "reason": "Test"},
    })
    .to_string();
    let mut purge_record = new_log.build_record(0).payload(purge_json.as_bytes());
    purge_record.topic = &*notice_position.topic;
    new_log.send_record(purge_record).await;
    stack.wait_until_caught_up(&new_log).await;
    assert!(auditor.is_consistent_with(&old_manifest).await);
    assert_eq!(stack.database.count_rows("unserved WHERE reason = 'purged'").await, 2);
    for entry_number in [500, 799, 809] {
        auditor.verify_inclusion(entry_number).await;
    }
    assert_eq!(list_exported_numbers(&auditor.verify_export("").await).len(), 510);
    stack.build_annal_command(&new_log, &["verify"]).run().await.assert_success();
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_entries_from_before_the_start_of_proofs_are_reported_as_not_covered() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_sample_entries(0..2)).await;
    log.build_annal_command(&["audit", "start", "--yes"]).run().await.assert_success();
    log.publish_entry(0, &build_sample_entry(2)).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let auditor = Auditor::new(&stack.api_client, log.get_key_directory());
    auditor.verify_inclusion(2).await;
    let uncovered_proof = stack.api_client.get(&format_proof_path(1)).await.assert_status(200).json();
    assert_eq!(uncovered_proof["inclusion"], Value::Null);
    stack.api_client.get(&format!("{}?format=c2sp", format_proof_path(1))).await.assert_status(404);
    let manifest = auditor.get_manifest("").await;
    assert!(manifest.uncovered_ranges()[0].contains(&log.build_position(0, 1)), "{manifest}");
    let export_text = stack.api_client.get(EXPORT_PATH).await.assert_status(200).body_text;
    assert_eq!(list_exported_numbers(&export_text), [0, 1, 2]);
    assert_eq!(export_text.matches(r#"{"uncovered":"#).count(), 2);

    expire_entry_topic(&log).await;
    stack.build_annal_command(&log, &["verify"]).run().await.assert_output(2, &["retains 2 offsets"]);
}
