//! G5: an erasure applies in any arrival order, and no copy of the erased content remains.

use annal_shared::Reason;
use serde_json::{Value, json};

use crate::harness::*;

const SECRET: &str = "hunter2-0451";
const SECRET_TERM_PREFIX: &str = "whun";
// The numbers of the sample entries that the erasures target.
const BELOW_FLOOR_ENTRY_NUMBER: u32 = 4;
const FLOOR_ENTRY_NUMBER: u32 = 5;
const REDACTED_ENTRY_NUMBER: u32 = 10;
const FULLY_REDACTED_ENTRY_NUMBER: u32 = 11;

/// Builds an entry with `SECRET` in every field that a redaction removes.
fn build_entry_with_secret(entry_number: u32) -> Value {
    let build_reference = |reference_type, id| json!({"type": reference_type, "id": id, "name": SECRET});
    let fields = json!({
        "subject": build_reference("incident", "P1"), "actor": build_reference("user", "U1"),
        "impersonator": build_reference("user", "U2"), "related": [build_reference("service", "checkout")],
        "summary": SECRET, "details": {SECRET: SECRET},
        "context": {"ip": "192.0.2.1", "user_agent": SECRET}, "newer_field": SECRET,
        "outcome": "success", "correlation_id": "order-1", "source": "billing", "source_id": "7",
    });
    build_sample_entry_with(entry_number, fields)
}

fn build_other_account_entries() -> [Value; 2] {
    [BELOW_FLOOR_ENTRY_NUMBER, REDACTED_ENTRY_NUMBER]
        .map(|entry_number| build_sample_entry_with(entry_number, json!({"account": "globex"})))
}

/// Publishes the sample entries that `request_erasures` targets, and entries that must remain.
async fn publish_entries(log: &TestLog) {
    let secret_identifiers = json!({"subject": {"type": "user", "id": SECRET}, "correlation_id": SECRET});
    let mut conflicting_entry = build_entry_with_secret(REDACTED_ENTRY_NUMBER);
    conflicting_entry["summary"] = format!("Also {SECRET}").into();
    let fully_redacted_entry = build_sample_entry_with(FULLY_REDACTED_ENTRY_NUMBER, secret_identifiers);
    for entry in [
        build_entry_with_secret(BELOW_FLOOR_ENTRY_NUMBER),
        build_sample_entry(FLOOR_ENTRY_NUMBER),
        build_entry_with_secret(REDACTED_ENTRY_NUMBER),
        conflicting_entry,
        fully_redacted_entry,
    ] {
        log.publish_entry(1, &entry).await;
    }
    log.publish_entries(&build_other_account_entries()).await;
}

/// Publishes two invalid records: the first is purged later, and the second has a redacted ID. Their
/// validation errors contain `SECRET` too.
async fn publish_rejects(log: &TestLog) {
    for id_member in [String::new(), format!(r#""id":"{}","#, build_sample_id(REDACTED_ENTRY_NUMBER))] {
        log.send_value(
            0,
            format!(r#"{{{id_member}"account":"acme","details":{{"{SECRET}":1,"{SECRET}":2}}}}"#),
        )
        .await;
    }
}

/// Requests a redaction, a full redaction, a purge and a floor through a gateway.
async fn request_erasures(log: &TestLog) {
    let gateway = log.build_program("annal-gateway").start();
    let api_client = log.create_admin_client(&gateway).await;
    for request in [
        json!({"ids": [build_sample_id(REDACTED_ENTRY_NUMBER)], "reason": "Content"}),
        json!({"ids": [build_sample_id(FULLY_REDACTED_ENTRY_NUMBER)], "all": true, "reason": "Everything"}),
        json!({"reject": log.build_position(0, 0), "reason": "Invalid"}),
        json!({"before": get_entry_time(FLOOR_ENTRY_NUMBER), "grace": "0s", "reason": "Old"}),
    ] {
        api_client.post("/v1/accounts/acme/redactions", request.to_string()).await.assert_status(202);
    }
}

/// Returns the locations that contain `SECRET`, as text or in hexadecimal.
async fn find_secret_locations(stack: &Stack, creator: &Server) -> Vec<&'static str> {
    let secret_hex: String = SECRET.bytes().map(|byte| format!("{byte:02x}")).collect();
    let locations = [
        ("tables", stack.database.build_tool_command("pg_dump").run().await.assert_success()),
        // A segment may store a word's term abbreviated.
        ("segments", stack.database.read_segment_text().await.replace(SECRET_TERM_PREFIX, SECRET)),
        ("statistics", stack.database.run_sql("SELECT s::text FROM pg_statistic s").await),
        ("logs", creator.read_log() + &stack.querier.read_log()),
        ("metrics", creator.get_metrics().await + &stack.querier.get_metrics().await),
    ];
    let matching_locations = locations.into_iter().filter(|(_, location_content)| {
        location_content.contains(SECRET) || location_content.contains(&secret_hex)
    });
    matching_locations.map(|(location, _)| location).collect()
}

/// Asserts that `stack` has applied every erasure of `request_erasures`, and that `SECRET` is stored nowhere.
async fn assert_erased(stack: &Stack, creator: &Server) {
    let mut redacted_entry = json!({
        "id": build_sample_id(REDACTED_ENTRY_NUMBER), "account": "acme", "type": "note", "redacted": true,
        "outcome": "success", "correlation_id": "order-1", "source": "billing", "source_id": "7",
        "actor": {"type": "user", "id": "U1"}, "impersonator": {"type": "user", "id": "U2"},
    });
    for field_name in ["subject", "related"] {
        redacted_entry[field_name] = build_sample_entry(REDACTED_ENTRY_NUMBER)[field_name].take();
    }
    let fully_redacted_entry = json!({"id": build_sample_id(FULLY_REDACTED_ENTRY_NUMBER), "account": "acme", "type": "note", "redacted": true});
    assert_eq!(
        stack.list_entries().await,
        [build_sample_entry(FLOOR_ENTRY_NUMBER), redacted_entry, fully_redacted_entry]
    );
    assert_eq!(stack.list_served_entries("/v1/accounts/acme/timelines/service/checkout").await.len(), 2);
    let other_account_entries: Vec<_> = stack
        .list_served_entries("/v1/accounts/globex/entries")
        .await
        .into_iter()
        .map(strip_server_fields)
        .collect();
    assert_eq!(other_account_entries, build_other_account_entries());

    let rejects =
        stack.list_rejects().await.into_iter().map(|reject| (reject.reason, reject.bytes(), reject.detail));
    assert_eq!(rejects.collect::<Vec<_>>(), vec![(Reason::RepeatedKey, None, None); 2]);

    let notices = stack.list_served_entries(ENTRIES_PATH).await.into_iter().filter(is_notice);
    let notices = notices.map(|notice| json!([notice["type"], notice["actor"]["id"], notice["summary"]]));
    let expected_notices =
        [("redaction", "Content"), ("redaction", "Everything"), ("purge", "Invalid"), ("floor", "Old")];
    let expected_notices = expected_notices
        .map(|(notice_kind, reason)| json!([format!("annal.{notice_kind}"), "tester", reason]));
    assert_eq!(notices.collect::<Vec<_>>(), expected_notices);

    // `sweeping` is true while retention deletion is pending for an account.
    stack.database.wait_for_row_count("accounts WHERE sweeping", 0).await;
    stack.database.wait_for_row_count("segments WHERE change_count > 0", 0).await;
    stack.database.wait_for_row_count("unused_segments", 0).await;
    assert_eq!(find_secret_locations(stack, creator).await, [""; 0]);
}

fn start_debug_creator(stack: &Stack, log: &TestLog) -> Server {
    stack.build_program(log, "annal-creator").env("ANNAL_LOG", "debug").start()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g5_erased_content_is_removed_everywhere_and_republishing_does_not_restore_it() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    let creator = start_debug_creator(&stack, &log);
    publish_rejects(&log).await;
    publish_entries(&log).await;
    stack.wait_until_caught_up(&log).await;
    stack.database.run_sql("ANALYZE").await;
    assert_eq!(find_secret_locations(&stack, &creator).await, ["tables", "segments"]);

    request_erasures(&log).await;
    stack.wait_until_caught_up(&log).await;
    assert_erased(&stack, &creator).await;

    publish_entries(&log).await;
    stack.wait_until_caught_up(&log).await;
    assert_erased(&stack, &creator).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g5_an_erasure_applies_in_every_stack_even_if_it_precedes_its_target() {
    let log = TestLog::new(2).await;
    let (early_stack, late_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    let early_creator = start_debug_creator(&early_stack, &log);
    request_erasures(&log).await;
    early_stack.wait_until_caught_up(&log).await;

    publish_rejects(&log).await;
    publish_entries(&log).await;
    // This stack applies the erasures and the entries concurrently, in separate partition workers.
    let late_creator = start_debug_creator(&late_stack, &log);

    for (stack, creator) in [(&early_stack, &early_creator), (&late_stack, &late_creator)] {
        stack.wait_until_caught_up(&log).await;
        assert_erased(stack, creator).await;
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g5_a_floor_hides_entries_before_they_are_deleted_and_applies_to_future_accounts() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_sample_entries([BELOW_FLOOR_ENTRY_NUMBER, FLOOR_ENTRY_NUMBER])).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let mut deletion_blocker = stack.database.open_session().await;
    // This is the lock of the queue that rewrites small segments.
    deletion_blocker.run_sql("BEGIN; SELECT pg_advisory_xact_lock(x'6d657267'::integer, 0)::text").await;

    log.publish_floor("--all-accounts", FLOOR_ENTRY_NUMBER).await;
    log.publish_entries(&build_other_account_entries()[1..]).await;
    stack.wait_until_caught_up(&log).await;
    log.publish_entries(&build_other_account_entries()[..1]).await;
    stack.wait_until_caught_up(&log).await;

    // Account 0 is `*`, whose notice also has offset 0, in the erasure topic.
    const OLDEST_ENTRY_ROWS: &str = "segment_parts WHERE min_offset = 0 AND account <> 0";
    assert_eq!(stack.list_entries().await, [build_sample_entry(FLOOR_ENTRY_NUMBER)]);
    assert_eq!(stack.list_served_entries("/v1/accounts/globex/entries").await.len(), 1);
    assert_eq!(stack.database.count_rows(OLDEST_ENTRY_ROWS).await, 1);
    deletion_blocker.run_sql("COMMIT").await;
    stack.database.wait_for_row_count(OLDEST_ENTRY_ROWS, 0).await;
}
