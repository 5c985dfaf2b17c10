//! Entries move to the object store when they are due, and every read then returns what it returned before.

use super::*;

/// Returns the response to each kind of read.
async fn read_responses(api_client: &ApiClient) -> Vec<(String, String)> {
    let paths = [
        "acme/entries?limit=1000".to_owned(),
        "*/entries?order=asc&limit=700".to_owned(),
        format!("acme/entries/{}", build_sample_id(17)),
        format!("acme/entries?q={}", build_unique_word(300)),
        "acme/timelines/incident/P1?order=asc".to_owned(),
        "acme/stats?group_by=actor".to_owned(),
        "acme/feed?limit=1000".to_owned(),
        "acme/export".to_owned(),
    ];
    let mut responses = Vec::new();
    for path in paths {
        let body_text = api_client.get(&format!("/v1/accounts/{path}")).await.assert_status(200).body_text;
        assert!(body_text.contains("user"), "{path} returned no entry: {body_text}");
        responses.push((path, body_text));
    }
    responses
}

async fn assert_tiers_agree(object_store: TestObjectStore) {
    let log = TestLog::new(2).await;
    let tiered_stack = TieredStack::new(&log, &object_store).await;
    let database = &tiered_stack.stack.database;
    let mut entries = build_old_entries(0..ENTRY_COUNT);
    entries.push(build_recent_entry());
    log.publish_entries(&entries).await;
    let _creator = tiered_stack.start_creator().await;
    let expected_responses = read_responses(&tiered_stack.stack.api_client).await;
    assert_eq!(tiered_stack.list_object_names().await, [], "a small backfill was uploaded");

    tiered_stack.compact_stack().await;
    assert_eq!(tiered_stack.list_object_names().await.len(), 1);
    let count_moved = "SELECT sum(entry_count) FROM segment_parts WHERE is_in_object_store";
    assert_eq!(database.run_sql(count_moved).await, ENTRY_COUNT.to_string());
    let incomplete_segments =
        "segments WHERE page_count > (SELECT count(*) FROM segment_pages WHERE segment = key)";
    assert_eq!(database.count_rows(incomplete_segments).await, 1);

    let (querier, api_client) = tiered_stack.start_querier().await;
    api_client.get("/v1/accounts/acme/timelines/incident/P1?order=asc").await.assert_status(200);
    // One request reads the term, and one reads both the compression dictionary and the blocks.
    let is_expected_count = |request_count| (1.0..=2.0).contains(&request_count);
    querier.wait_for_metric("annal_object_store_requests_total", &[], is_expected_count).await;
    assert_eq!(read_responses(&api_client).await, expected_responses);
    tiered_stack.verify_stack().await;

    let snapshot_path = object_store.directory.path().join("stack.snapshot");
    tiered_stack
        .build_program("annal")
        .args(["snapshot"])
        .args([&snapshot_path])
        .run()
        .await
        .assert_success();
    let restored_database = Database::new().await;
    let restore_command = log.build_annal_command(&["restore", "--database-url", &restored_database.url]);
    restore_command.args([&snapshot_path]).run().await.assert_success();
    let compare_args = ["compare", &database.url, &restored_database.url];
    tiered_stack.build_program("annal").args(compare_args).run().await.assert_success();

    let output = tiered_stack.stack.build_annal_command(&log, &["verify"]).run().await;
    assert!(output.exit_code != Some(0) && output.stderr.contains("ANNAL_OBJECT_STORE_URL"), "{output:?}");
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and S3; run scripts/test"]
async fn reads_checks_and_snapshots_are_unchanged_by_a_move_to_s3() {
    assert_tiers_agree(TestObjectStore::in_s3()).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn reads_checks_and_snapshots_are_unchanged_by_a_move_to_a_directory() {
    assert_tiers_agree(TestObjectStore::in_directory()).await;
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and S3; run scripts/test"]
async fn a_creator_with_a_limited_role_moves_entries_and_erases_them_from_objects() {
    let log = TestLog::new(1).await;
    let object_store = TestObjectStore::in_s3();
    let mut tiered_stack = TieredStack::new(&log, &object_store).await;
    let creator_url = tiered_stack.stack.database.create_role("creator").await.url.clone();
    tiered_stack.variables = vec![
        ("ANNAL_DATABASE_URL", creator_url),
        ("ANNAL_OBJECT_STORE_AFTER", "1s".to_owned()),
        ("ANNAL_OBJECT_STORE_GRACE", "4s".to_owned()),
    ];
    log.publish_entries(&build_old_entries(0..ENTRY_COUNT)).await;
    let creator = tiered_stack.start_creator().await;
    creator.wait_for_metric("annal_segments", &[("tier", "object_store")], |count| count >= 1.0).await;
    creator.wait_for_metric("annal_segments", &[("tier", "database")], |count| count == 0.0).await;
    assert!(tiered_stack.has_entry_in_objects(1).await);

    log.redact_entry(1).await;
    tiered_stack.wait_until_erased_from_objects(1).await;
    assert!(tiered_stack.has_entry_in_objects(2).await);
    log.publish_floor("--account=acme", ENTRY_COUNT).await;
    tiered_stack.wait_until_erased_from_objects(2).await;
    creator.wait_for_metric("annal_segments_awaiting_erasure", &[], |count| count == 0.0).await;
}

#[tokio::test]
async fn annal_dev_moves_entries_to_a_directory_and_erases_them_there() {
    let object_store = TestObjectStore::in_directory();
    let args =
        ["--object-store-url", &object_store.url, "--object-store-after", "1s", "--object-store-grace", "4s"];
    let dev_server = crate::dev::DevServer::start_in(TempDir::new().unwrap(), &args).await;
    dev_server.publish_entries(build_old_entries(0..ENTRY_COUNT)).await;
    let storage_id = wait_until("the manifest", async || {
        std::fs::read_dir(object_store.directory.path())
            .unwrap()
            .next()?
            .unwrap()
            .file_name()
            .into_string()
            .ok()
    });
    let storage_id = storage_id.await;
    wait_until("the upload", async || object_store.contains_entry(&storage_id, 1).await.then_some(())).await;

    dev_server.post_erasure(json!({"ids": [build_sample_id(1)]})).await;
    wait_until("the rewrite", async || (!object_store.contains_entry(&storage_id, 1).await).then_some(()))
        .await;
    assert_eq!(dev_server.get_entry(1).await["redacted"], true);
    assert_eq!(dev_server.get_entry(2).await["summary"], build_unique_word(2));
}

#[tokio::test]
async fn an_invalid_object_store_url_is_refused_without_printing_its_password() {
    for (url, expected_reason) in [
        ("bucket/prefix", "relative URL"),
        ("ftp://127.0.0.1/prefix", "its scheme is `ftp`"),
        ("s3:///prefix", "it has no bucket"),
        ("file://objects", "not an absolute path"),
        ("s3://user:hunter2@bucket", "it has credentials"),
    ] {
        let args = ["status", "--database-url", "postgres://127.0.0.1:1/annal", "--object-store-url", url];
        let output = build_annal_command(&args).run().await;
        assert!(!output.stderr.contains("hunter2"), "{output:?}");
        output.assert_output(1, &["ANNAL_OBJECT_STORE_URL", expected_reason]);
    }
}
