//! `annal relay`: delivery after kills and outages, invalid rows, and the required grants.

use rustix::process::Signal;
use serde_json::json;

use super::{
    build_outbox_insert, build_relay, create_outbox_database, format_labels, get_field_texts,
    read_raw_records, wait_for_min_entry_count,
};
use crate::harness::{Database, Service, Stack, TestLog};

/// A `FROM` clause for the sessions that wait for a lock in the test's database.
const BLOCKED_SESSIONS: &str =
    "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn relay_publishes_exactly_the_committed_rows_across_a_kill() {
    let log = TestLog::new(2).await;
    let outbox = create_outbox_database().await;
    let stack = Stack::new(&log).await;
    let _creator = stack.start_creator(&log);
    outbox.run_sql(&build_outbox_insert("committed", "1, 6000")).await;
    outbox.run_sql(&format!("BEGIN; {} ROLLBACK", build_outbox_insert("rolled_back", "1, 50"))).await;

    // The lock lets the relay publish a batch but blocks its deletion of the rows.
    let mut locking_session = outbox.open_session().await;
    locking_session.run_sql("BEGIN; LOCK annal_outbox IN SHARE MODE").await;
    let first_relay = build_relay(&log, &outbox).start();
    outbox.wait_for_row_count(BLOCKED_SESSIONS, 1).await;
    drop(first_relay);
    locking_session.run_sql("COMMIT").await;
    assert_eq!(outbox.count_rows("annal_outbox").await, 6000);

    let mut late_session = outbox.open_session().await;
    late_session.run_sql(&format!("BEGIN; {}", build_outbox_insert("committed", "6001, 6001"))).await;
    let relays = [build_relay(&log, &outbox).start(), build_relay(&log, &outbox).start()];
    for first_number in (6002..7000).step_by(100) {
        outbox
            .run_sql(&build_outbox_insert("committed", &format!("{first_number}, {}", first_number + 99)))
            .await;
    }
    outbox.wait_for_row_count("annal_outbox", 0).await;
    late_session.run_sql("COMMIT").await;
    outbox.wait_for_row_count("annal_outbox", 0).await;
    for relay in relays {
        relay.wait_for_log_line(&["relaying"]).await;
        relay.stop().await;
    }

    stack.wait_until_caught_up(&log).await;
    assert_eq!(get_field_texts(&stack.list_entries().await, "summary"), format_labels("committed", 1..=7001));
    assert!(stack.list_rejects().await.is_empty());
    assert_eq!(stack.database.count_rows("unserved").await, 5000, "only the first batch is sent twice");
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn suspended_relay_blocks_only_its_own_batch() {
    let log = TestLog::new(1).await;
    let outbox = create_outbox_database().await;
    outbox.run_sql(&build_outbox_insert("locked", "1, 3")).await;
    let mut locking_session = outbox.open_session().await;
    locking_session.run_sql("BEGIN; LOCK annal_outbox IN SHARE MODE").await;
    let suspended_relay = build_relay(&log, &outbox).start();
    outbox.wait_for_row_count(BLOCKED_SESSIONS, 1).await;
    suspended_relay.send_signal(Signal::STOP);
    locking_session.run_sql("COMMIT").await;

    outbox.run_sql(&build_outbox_insert("unlocked", "1, 2")).await;
    let summary = build_relay(&log, &outbox).args(["--once"]).run().await.parse_json_lines();
    assert_eq!(summary, [json!({"published": 2, "faults": 0})]);

    suspended_relay.send_signal(Signal::CONT);
    outbox.wait_for_row_count("annal_outbox", 0).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn invalid_row_is_stored_and_reported_and_can_be_retried() {
    let log = TestLog::new(1).await;
    let outbox = create_outbox_database().await;
    let insert_sql = r#"INSERT INTO annal_outbox (entry) VALUES ('secret, and no JSON'), (''), ('[1]'), (repeat('[', 100000)),
        ('{"account": "acme"}'), ('{"account": "acme", "type": "t", "created_at": "soon"}'),
        (json_build_object('account', 'acme', 'type', 't', 'summary', repeat('x', 9000000))::text),
        ('{"account": "acme", "type": "sign_up", "details": {"password": "hunter2"}}')"#;
    outbox.run_sql(insert_sql).await;
    let relay = build_relay(&log, &outbox).args(["--mask", "password"]).start();

    relay.wait_for_metric("annal_relay_fault_rows", &[], |row_count| row_count == 7.0).await;
    relay
        .wait_for_metric("annal_relay_faults_total", &[("reason", "too_large")], |row_count| row_count == 1.0)
        .await;
    relay.wait_for_log_line(&["annal_outbox_faults"]).await;
    assert!(!relay.read_log().contains("secret"));
    assert_eq!(
        outbox.run_sql("SELECT entry FROM annal_outbox_faults WHERE sequence = 1").await,
        "secret, and no JSON"
    );
    assert!(
        outbox.run_sql("SELECT fault FROM annal_outbox_faults WHERE sequence = 5").await.contains("`type`")
    );

    let retry_sql = r#"WITH fixed AS (DELETE FROM annal_outbox_faults WHERE sequence = 5 RETURNING entry)
        INSERT INTO annal_outbox (entry) SELECT entry::jsonb || '{"type": "corrected"}' FROM fixed"#;
    outbox.run_sql(retry_sql).await;
    relay.wait_for_metric("annal_relay_published_total", &[], |row_count| row_count == 2.0).await;
    let records = read_raw_records(&log).await;
    assert!(
        records.contains("corrected") && records.contains("[masked]") && !records.contains("hunter2"),
        "expected the corrected entry and a masked password in {records}"
    );
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn rows_remain_during_a_kafka_outage_and_the_lag_metric_rises() {
    let kafka_service = Service::start_kafka().await;
    let log = TestLog::create_on_brokers(&kafka_service.address, 1).await;
    let outbox = create_outbox_database().await;
    let stack = Stack::new(&log).await;
    let relay = build_relay(&log, &outbox).start();
    relay.wait_for_log_line(&["relaying"]).await;

    kafka_service.run_command("pause").await;
    outbox.run_sql(&build_outbox_insert("delayed", "1, 10")).await;
    relay.wait_for_metric("annal_relay_lag_seconds", &[], |lag_seconds| lag_seconds > 2.0).await;
    assert_eq!(outbox.count_rows("annal_outbox").await, 10);
    let relay_condition = "application_name = 'annal relay' AND datname = current_database()";
    outbox
        .run_sql(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {relay_condition}"))
        .await;
    kafka_service.run_command("resume").await;

    relay.wait_for_metric("annal_retries_total", &[("task", "relay")], |retry_count| retry_count > 0.0).await;
    outbox.wait_for_row_count("annal_outbox", 0).await;
    relay.wait_for_metric("annal_relay_lag_seconds", &[], |lag_seconds| lag_seconds < 1.0).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    wait_for_min_entry_count(&stack, 10).await;
    assert_eq!(get_field_texts(&stack.list_entries().await, "summary"), format_labels("delayed", 1..=10));
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn relay_reports_missing_setup_and_needs_only_the_documented_grants() {
    let log = TestLog::new(1).await;
    let database = Database::without_schema().await;
    build_relay(&log, &database).run().await.assert_output(1, &["has no outbox", "--print-schema"]);

    database
        .run_sql(&log.build_annal_command(&["relay", "--print-schema"]).run().await.assert_success())
        .await;
    build_relay(&log, &database)
        .args(["--topic", "misspelt"])
        .run()
        .await
        .assert_output(1, &["`misspelt` does not exist"]);

    // The harness drops these two roles together with the database.
    let database_name = database.run_sql("SELECT current_database()").await;
    let writer_role = format!("{database_name}_creator");
    let relay_role = format!("{database_name}_querier");
    let grants = format!(
        "CREATE ROLE {writer_role}; CREATE ROLE {relay_role};
         GRANT INSERT ON annal_outbox TO {writer_role};
         GRANT SELECT, UPDATE, DELETE ON annal_outbox TO {relay_role};
         GRANT SELECT, INSERT ON annal_outbox_faults TO {relay_role};
         SET ROLE {writer_role}; {} INSERT INTO annal_outbox (entry) VALUES ('bad')",
        build_outbox_insert("granted", "1, 2")
    );
    database.run_sql(&grants).await;
    let url = format!("{}?options=-crole%3D{relay_role}", database.url);
    let relay_output = log.build_annal_command(&["relay", "--once", "--database-url", &url]).run().await;
    relay_output.assert_output(1, &[r#"{"published":2,"faults":1}"#, "1 invalid row to annal_outbox_faults"]);
}
