//! The querier's connection pool and readiness when connections are limited or slow.

use std::time::Duration;

use futures_util::future::join_all;

use crate::harness::*;

/// A `FROM` clause for the querier's sessions in the test's database.
const QUERIER_SESSIONS: &str =
    "pg_stat_activity WHERE datname = current_database() AND application_name = 'annal-querier'";

/// Creates a database that contains entry 1. Its creator and querier are stopped, so the database has no sessions.
async fn create_database(log: &TestLog) -> Database {
    let stack = Stack::new(log).await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    stack.start_creator_and_catch_up(log).await.stop().await;
    drop(stack.querier);
    stack.database.wait_for_row_count(QUERIER_SESSIONS, 0).await;
    stack.database
}

async fn wait_for_blocked_reads(database: &Database, read_count: usize) {
    database
        .wait_for_row_count(&format!("{QUERIER_SESSIONS} AND wait_event_type = 'Lock'"), read_count)
        .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn readiness_fails_without_a_pooled_connection_and_one_connection_serves_every_read() {
    let log = TestLog::new(1).await;
    let owner_database = create_database(&log).await;
    let reader_database = owner_database.create_role("querier").await;
    let role_name = reader_database.run_sql("SELECT current_user::text").await;
    // The querier's progress tracker uses the only permitted connection.
    owner_database.run_sql(&format!("ALTER ROLE {role_name} CONNECTION LIMIT 1")).await;
    let stack = Stack::with_database(&log, reader_database).await;
    for path in [ENTRIES_PATH, "/readyz", "/freshz"] {
        stack.api_client.get(path).await.assert_status(503);
    }

    owner_database.run_sql(&format!("ALTER ROLE {role_name} CONNECTION LIMIT 2")).await;
    stack.wait_for_http_status("/readyz", 200).await;
    for response in join_all((0..20).map(|_| stack.api_client.get(ENTRIES_PATH))).await {
        response.assert_status(200);
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn an_export_waits_longer_than_five_seconds_for_a_connection() {
    let log = TestLog::new(1).await;
    let database = create_database(&log).await;
    let querier = log.build_program("annal-querier").env("ANNAL_DATABASE_URL", &database.url);
    let querier = querier.env("ANNAL_CONNECTIONS", "1").start();
    let api_client = log.create_admin_client(&querier).await;
    let mut session = database.open_session().await;
    session.run_sql("BEGIN; LOCK TABLE unserved").await;

    // The rejects request occupies the only connection, and counts against another account's limit.
    let (_, export_response) = tokio::join!(api_client.get("/v1/accounts/*/rejects"), async {
        wait_for_blocked_reads(&database, 1).await;
        let unlock_future = async {
            tokio::time::sleep(Duration::from_secs(7)).await;
            session.run_sql("ROLLBACK").await;
        };
        tokio::join!(api_client.get("/v1/accounts/acme/export"), unlock_future).0
    });

    assert_eq!(export_response.assert_status(200).body_text.lines().count(), 1);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_statement_timeout_does_not_close_the_idle_connections() {
    let log = TestLog::new(1).await;
    let stack = Stack::with_database(&log, create_database(&log).await).await;
    let mut session = stack.database.open_session().await;
    session.run_sql("BEGIN; LOCK TABLE segment_parts").await;
    tokio::join!(join_all((0..4).map(|_| stack.api_client.get(ENTRIES_PATH))), async {
        wait_for_blocked_reads(&stack.database, 4).await;
        session.run_sql("ROLLBACK").await;
    });
    let process_ids =
        stack.database.run_sql(&format!("SELECT string_agg(pid::text, ',') FROM {QUERIER_SESSIONS}")).await;
    session.run_sql("BEGIN; LOCK TABLE segment_parts").await;

    stack.api_client.get(ENTRIES_PATH).await.assert_status(503);

    session.run_sql("ROLLBACK").await;
    wait_for_blocked_reads(&stack.database, 0).await;
    // The tracker's connection and the three idle ones must still be open.
    let open_connection_count =
        stack.database.count_rows(&format!("{QUERIER_SESSIONS} AND pid IN ({process_ids})")).await;
    assert!(open_connection_count >= 4, "expected at least 4 open connections, got {open_connection_count}");
    stack.api_client.get(ENTRIES_PATH).await.assert_status(200);
}
