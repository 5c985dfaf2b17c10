//! G13: while the object store is down, or an object is damaged or missing, a read that needs it fails by name.

use super::proxy::{ProxyMode, S3Proxy};
use super::*;

/// Asserts that a list, a count and an export of old entries fail with `expected_status` and `expected_text`.
async fn assert_old_reads_fail(api_client: &ApiClient, expected_status: u16, expected_text: &str) {
    for path in
        [OLD_PAGE_PATH, "/v1/accounts/acme/stats?group_by=actor", "/v1/accounts/acme/export?until=2025-01-01"]
    {
        let body_text = api_client.get(path).await.assert_status(expected_status).body_text;
        assert!(body_text.contains(expected_text), "{path} did not name `{expected_text}`: {body_text}");
    }
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and S3; run scripts/test"]
async fn g13_an_outage_fails_only_the_reads_that_need_the_object_store() {
    let log = TestLog::new(1).await;
    let object_store = TestObjectStore::in_s3();
    let proxy = S3Proxy::start().await;
    let mut tiered_stack = TieredStack::new(&log, &object_store).await;
    tiered_stack.variables.push(("AWS_ENDPOINT", proxy.endpoint.clone()));
    let creator = tiered_stack.start_creator().await;
    // A redaction classifies the copies of its entry again, which must not need the object of a duplicate's entry.
    log.publish_entries(&build_old_entries([301])).await;
    tiered_stack.add_lineage(0..ENTRY_COUNT).await;
    creator.stop().await;

    proxy.set_mode(ProxyMode::Close);
    let creator = tiered_stack.start_creator().await;
    let (querier, api_client) = tiered_stack.start_querier().await;
    assert_old_reads_fail(&api_client, 503, "object store is unavailable").await;
    let verify_output = tiered_stack.build_program("annal").args(["verify"]).run().await;
    assert_eq!(verify_output.stdout, "");
    verify_output.assert_output(2, &["is unavailable"]);
    let database = &tiered_stack.stack.database;
    let select_sessions = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() \
        AND application_name = 'annal-querier'";
    let initial_sessions = database.run_sql(select_sessions).await;
    assert_old_reads_fail(&api_client, 503, "object store is unavailable").await;
    let later_sessions = database.run_sql(select_sessions).await;
    assert!(
        initial_sessions.lines().all(|pid| later_sessions.contains(pid)),
        "{initial_sessions} became {later_sessions}"
    );
    querier.wait_for_metric("annal_object_store_errors_total", &[], |count| count >= 6.0).await;

    proxy.set_mode(ProxyMode::Ignore);
    let hanging_reads = futures_util::future::join_all((0..12).map(|_| api_client.get(OLD_PAGE_PATH)));
    let write_and_read = async {
        let recent_entry = build_recent_entry();
        log.redact_entry(301).await;
        log.publish_entry(0, &recent_entry).await;
        tiered_stack.stack.wait_until_caught_up(&log).await;
        let response = api_client.get("/v1/accounts/acme/entries?since=2025-01-01").await.assert_status(200);
        assert!(response.body_text.contains(recent_entry["id"].as_str().unwrap()), "{response:?}");
        api_client.get("/readyz").await.assert_status(200);
    };
    for response in tokio::join!(hanging_reads, write_and_read).0 {
        assert!(response.assert_status(503).body_text.contains("object store is unavailable"));
    }
    proxy.set_mode(ProxyMode::Close);
    creator.wait_for_metric("annal_segments_awaiting_erasure", &[], |count| count == 1.0).await;

    proxy.set_mode(ProxyMode::Forward);
    creator.wait_for_metric("annal_segments_awaiting_erasure", &[], |count| count == 0.0).await;
    assert_eq!(api_client.get(OLD_PAGE_PATH).await.assert_status(200).json()["entries"][1]["redacted"], true);
    tiered_stack.compact_stack().await;
    assert!(!tiered_stack.has_entry_in_objects(301).await);
    tiered_stack.verify_stack().await;
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and S3; run scripts/test"]
async fn g13_a_damaged_or_missing_object_is_named_and_blocks_no_other_rewrite() {
    let log = TestLog::new(1).await;
    let object_store = TestObjectStore::in_s3();
    let tiered_stack = TieredStack::new(&log, &object_store).await;
    let creator = tiered_stack.start_creator().await;
    tiered_stack.add_lineage(0..ENTRY_COUNT).await;
    let object_path = tiered_stack.list_object_names().await[0].format_path(&tiered_stack.storage_id);
    tiered_stack.add_lineage(ENTRY_COUNT..2 * ENTRY_COUNT).await;
    creator.stop().await;
    let client = ObjectStore::from_url(&object_store.url).unwrap();
    let original_pages = client.get_object(&object_path).await.unwrap().unwrap().to_vec();

    assert_old_reads_fail(&tiered_stack.stack.api_client, 503, "ANNAL_OBJECT_STORE_URL").await;
    let (_querier, api_client) = tiered_stack.start_querier().await;
    let assert_verify_reports = async |expected_text: &str| {
        let output = tiered_stack.build_program("annal").args(["verify"]).run().await;
        // The other object's entries are still checked.
        output.assert_output(1, &[expected_text, " 1 differences", &format!("Checked {ENTRY_COUNT} ")]);
    };
    let inverted_pages = original_pages.iter().map(|byte| !byte).collect();
    for damaged_pages in [inverted_pages, original_pages[..10].to_vec()] {
        client.put_object(&object_path, damaged_pages).await.unwrap();
        let damaged_text = format!("{object_path} in the object store is damaged");
        assert_old_reads_fail(&api_client, 500, &damaged_text).await;
        assert_verify_reports(&damaged_text).await;
    }
    client.delete_objects(vec![object_path.clone()]).await.unwrap();
    let missing_text = format!("{object_path} is missing");
    assert_old_reads_fail(&api_client, 503, &missing_text).await;
    assert_verify_reports(&missing_text).await;

    log.redact_entry(1).await;
    log.redact_entry(ENTRY_COUNT).await;
    let creator = tiered_stack.start_creator().await;
    creator.wait_for_metric("annal_objects_missing", &[], |count| count == 1.0).await;
    creator.wait_for_log_line(&["an object is missing", &object_path]).await;
    tiered_stack.build_program("annal").args(["compact"]).run().await.assert_output(1, &[&missing_text]);
    assert!(!tiered_stack.has_entry_in_objects(ENTRY_COUNT).await);

    client.put_object(&object_path, original_pages).await.unwrap();
    tiered_stack.compact_stack().await;
    assert!(!tiered_stack.has_entry_in_objects(1).await);
    tiered_stack.verify_stack().await;
}
