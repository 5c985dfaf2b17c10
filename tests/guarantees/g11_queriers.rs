//! G11: queriers only read, work on a hot standby, and continue to serve when Kafka or the creator is down.

use rustix::process::Signal;

use crate::harness::*;

/// Asserts that the stack is ready and serves `expected_entries`, while its reported lag increases.
async fn assert_serves_stale_entries(stack: &Stack, expected_entries: &[serde_json::Value]) {
    let get_lag_seconds = async || {
        let response = stack.api_client.get(ENTRIES_PATH).await.assert_status(200);
        response.header("annal-lag-seconds").unwrap().parse::<u64>().unwrap()
    };
    stack.wait_for_http_status("/freshz", 503).await;
    let initial_lag_seconds = get_lag_seconds().await;
    wait_until("lag to rise", async || (get_lag_seconds().await > initial_lag_seconds).then_some(())).await;
    stack.api_client.get("/readyz").await.assert_status(200);
    assert_eq!(stack.list_entries().await, expected_entries);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g11_a_querier_serves_with_a_read_only_role_and_no_creator() {
    let log = TestLog::new(1).await;
    let owner_stack = Stack::new(&log).await;
    let reader_stack = Stack::with_database(&log, owner_stack.database.create_role("querier").await).await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    log.send_value(0, "not an entry").await;
    let creator = owner_stack.start_creator_and_catch_up(&log).await;
    reader_stack.wait_for_http_status("/freshz", 200).await;

    drop(creator);

    assert_serves_stale_entries(&reader_stack, &[build_sample_entry(1)]).await;
    assert_eq!(
        reader_stack.list_served_entries("/v1/accounts/acme/timelines/service/checkout").await.len(),
        1
    );
    assert_eq!(reader_stack.list_rejects().await.len(), 1);
    let tables =
        owner_stack.database.run_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").await;
    assert!(tables.contains("segment_pages"), "expected the table `segment_pages` in {tables}");
    for table in tables.lines() {
        reader_stack.database.assert_denied(&format!("INSERT INTO {table} DEFAULT VALUES")).await;
        reader_stack.database.assert_denied(&format!("DELETE FROM {table}")).await;
    }
    reader_stack.database.assert_denied("UPDATE progress SET next_offset = 0").await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g11_a_querier_continues_to_serve_and_can_start_while_kafka_is_down() {
    let kafka_server = Service::start_kafka().await;
    let log = TestLog::create_on_brokers(&kafka_server.address, 1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    stack.wait_for_http_status("/freshz", 200).await;

    kafka_server.run_command("pause").await;
    assert_serves_stale_entries(&stack, &[build_sample_entry(1)]).await;
    let new_stack = Stack::with_database(&log, stack.database.create_role("querier").await).await;
    assert_serves_stale_entries(&new_stack, &[build_sample_entry(1)]).await;

    kafka_server.run_command("resume").await;
    stack.wait_for_http_status("/freshz", 200).await;
}

/// A stack that contains entry 1, and a second querier on its standby. The fields drop in this order.
struct ReplicatedStack {
    creator: Server,
    standby_stack: Stack,
    primary_stack: Stack,
    log: TestLog,
    _servers: [Service; 2],
}

impl ReplicatedStack {
    async fn start() -> Self {
        let (log, postgres_server) = tokio::join!(TestLog::new(1), Service::start_postgres());
        let primary_stack =
            Stack::with_database(&log, Database::create_on_server(&postgres_server.address).await).await;
        let standby_server = postgres_server.start_standby().await;
        let standby_stack =
            Stack::with_database(&log, primary_stack.database.clone_for_server(&standby_server.address))
                .await;
        log.publish_entry(0, &build_sample_entry(1)).await;
        let creator = primary_stack.start_creator(&log);
        standby_stack.wait_until_caught_up(&log).await;
        Self { creator, standby_stack, primary_stack, log, _servers: [standby_server, postgres_server] }
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g11_a_querier_on_a_standby_reports_its_own_lag_and_waits_for_at_least() {
    let ReplicatedStack { standby_stack, primary_stack, log, .. } = &ReplicatedStack::start().await;
    standby_stack.wait_for_http_status("/freshz", 200).await;
    standby_stack.database.run_sql("SELECT pg_wal_replay_pause()").await;
    standby_stack
        .database
        .wait_for_row_count("pg_get_wal_replay_pause_state() state WHERE state = 'paused'", 1)
        .await;
    let position = log.publish_entry(0, &build_sample_entry(2)).await;
    primary_stack.wait_for_position(&position).await;

    assert_serves_stale_entries(standby_stack, &[build_sample_entry(1)]).await;
    primary_stack.wait_for_http_status("/freshz", 200).await;
    let path = format!("{ENTRIES_PATH}/{}?at_least={position}", build_sample_id(2));
    let unavailable_response =
        standby_stack.api_client.get(&format!("{path}&wait=1")).await.assert_status(503);
    assert_eq!(unavailable_response.header("retry-after"), Some("1"));

    let path = format!("{path}&wait=60");
    let (response, _) = tokio::join!(
        standby_stack.api_client.get(&path),
        standby_stack.database.run_sql("SELECT pg_wal_replay_resume()")
    );
    assert_eq!(strip_server_fields(response.assert_status(200).json()), build_sample_entry(2));
    standby_stack.wait_for_http_status("/freshz", 200).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g11_a_read_on_a_standby_succeeds_after_a_recovery_conflict() {
    const RECOVERY_CONFLICTS_CLAUSE: &str =
        "pg_stat_database WHERE datname = current_database() AND conflicts > 0";
    let ReplicatedStack { creator, standby_stack, primary_stack, .. } = &ReplicatedStack::start().await;
    // Stop the creator: cleanup of its dead row versions would also cancel this test's own queries.
    creator.send_signal(Signal::KILL);
    standby_stack.database.run_sql("ALTER SYSTEM SET max_standby_streaming_delay = '200ms'").await;
    // Otherwise the read may be cancelled as a deadlock first, which is not counted as a conflict.
    standby_stack.database.run_sql("ALTER SYSTEM SET deadlock_timeout = '1min'").await;
    standby_stack.database.run_sql("SELECT pg_reload_conf()").await;
    let build_locks_clause =
        |condition: &str| format!("pg_locks WHERE relation = 'segment_parts'::regclass AND {condition}");
    let mut session = primary_stack.database.open_session().await;
    // With no other writes, only a WAL switch sends the lock to the standby immediately.
    session.run_sql("BEGIN; LOCK segment_parts; SELECT pg_switch_wal()").await;
    standby_stack.database.wait_for_row_count(&build_locks_clause("mode = 'AccessExclusiveLock'"), 1).await;

    // A search locks `accounts` and waits for `segment_parts`, so replaying a lock on `accounts` cancels the search.
    let path = format!("{ENTRIES_PATH}?q=note");
    let (response, _) = tokio::join!(standby_stack.api_client.get(&path), async {
        standby_stack.database.wait_for_row_count(&build_locks_clause("NOT granted"), 1).await;
        session.run_sql("LOCK accounts; SELECT pg_switch_wal()").await;
        standby_stack.database.wait_for_row_count(RECOVERY_CONFLICTS_CLAUSE, 1).await;
        session.run_sql("COMMIT").await;
    });

    assert_eq!(
        strip_server_fields(response.assert_status(200).json()["entries"][0].take()),
        build_sample_entry(1)
    );
}
