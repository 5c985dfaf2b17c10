//! G7: a restored database is detected and updated from the log, and serves nothing erased.

use annal_shared::wire::{HaltCause, State, Status};
use tempfile::NamedTempFile;

use crate::harness::*;

/// The summary of entry 1, which is redacted after the backup.
const REDACTED_SUMMARY: &str = "Note 1";

/// Restores one backup twice: first while a creator is running, and then with no creator.
async fn assert_recovers_from_restores(
    database: Database,
    create_backup: impl AsyncFn(&Database),
    restore_backup: impl AsyncFn(&Database),
) {
    let log = TestLog::new(2).await;
    let stack = Stack::with_database(&log, database).await;
    log.publish_entries(&build_sample_entries(0..4)).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    create_backup(&stack.database).await;
    log.publish_entries(&build_sample_entries(4..8)).await;
    log.send_value(0, "not an entry").await;
    log.redact_entry(1).await;
    stack.wait_until_caught_up(&log).await;
    let read_content = async || (stack.list_served_entries(ENTRIES_PATH).await, stack.list_rejects().await);
    let content_before = read_content().await;
    let (entries, rejects) = &content_before;
    // The entries include the redaction's notice.
    assert_eq!((entries.len(), rejects.len(), &entries[1]["redacted"]), (9, 1, &true.into()));

    // Nothing is published after this point, so the restore must be detected without a failed write.
    restore_backup(&stack.database).await;
    wait_until("the restored stack to serve", async || {
        let response = stack.api_client.get(ENTRIES_PATH).await;
        assert!(!response.body_text.contains(REDACTED_SUMMARY), "the restored stack serves redacted content");
        let is_serving = response.status == 200;
        assert!(
            !is_serving || response.body_text.contains(&build_sample_id(7)),
            "the response lacks entry 7, which was served before"
        );
        is_serving.then_some(())
    })
    .await;
    stack.wait_until_caught_up(&log).await;
    assert_eq!(read_content().await, content_before);

    creator.stop().await;
    restore_backup(&stack.database).await;
    assert_eq!(stack.database.count_entries().await, 4);
    assert_eq!(stack.get_status().await.state, State::Starting);
    for path in [
        ENTRIES_PATH,
        &format!("{ENTRIES_PATH}/{}", build_sample_id(1)),
        "/v1/accounts/acme/timelines/incident/P1",
    ] {
        stack.api_client.get(path).await.assert_status(503);
    }
    stack.wait_for_http_status("/readyz", 503).await;

    let _creator = stack.start_creator_and_catch_up(&log).await;
    stack.wait_for_http_status("/readyz", 200).await;
    assert_eq!(read_content().await, content_before);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g7_a_stack_restored_from_a_dump_replays_the_missing_records() {
    let dump_file = NamedTempFile::new().unwrap();
    let run_tool = async |tool: Program| drop(tool.args([dump_file.path()]).run().await.assert_success());
    assert_recovers_from_restores(
        Database::new().await,
        async |database| {
            run_tool(database.build_tool_command("pg_dump").args(["--format=custom", "--file"])).await
        },
        async |database| run_tool(database.build_tool_command("pg_restore").args(["--clean"])).await,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g7_a_stack_restored_from_a_base_backup_replays_the_missing_records() {
    let postgres_server = Service::start_postgres().await;
    assert_recovers_from_restores(
        Database::create_on_server(&postgres_server.address).await,
        async |_| drop(postgres_server.run_command("backup").await),
        async |_| drop(postgres_server.run_command("restore").await),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g7_a_promoted_lagging_standby_replays_the_missing_records() {
    let postgres_server = Service::start_postgres().await;
    // The standby has received no WAL since its base backup, and replaces the primary at its address.
    let create_standby_backup = async |_: &Database| {
        postgres_server.run_command("backup").await;
        std::fs::write(postgres_server.get_path("backup/standby.signal"), "").unwrap();
    };
    let fail_over = async |database: &Database| {
        postgres_server.run_command("restore").await;
        assert_eq!(database.run_sql("SELECT pg_promote()").await, "t");
    };
    assert_recovers_from_restores(
        Database::create_on_server(&postgres_server.address).await,
        create_standby_backup,
        fail_over,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g7_a_new_stack_serves_once_it_has_every_erasure_and_is_ready_once_it_has_caught_up() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    log.send_value(1, "not an entry").await;
    log.redact_entry(1).await;
    stack.database.block_writes("erasures").await;
    stack.database.block_writes("unserved").await;

    let creator = stack.start_creator(&log);
    stack.database.wait_for_entry_count(1).await;
    creator
        .wait_for_metric("annal_partition_next_offset", &[("partition", "0")], |next_offset| {
            next_offset == 1.0
        })
        .await;
    stack.api_client.get(ENTRIES_PATH).await.assert_status(503);

    stack.database.unblock_writes("erasures").await;
    stack.wait_for_status("every erasure to be applied", |status| status.state == State::CatchingUp).await;
    assert_eq!(stack.list_entries().await[0]["redacted"], true);
    // With `at_least`, the response waits for the same state sample that readiness uses.
    stack.api_client.get(&format!("{ENTRIES_PATH}?at_least=0:0&wait=60")).await.assert_status(200);
    stack.api_client.get("/readyz").await.assert_status(503);

    stack.database.unblock_writes("unserved").await;
    stack.wait_for_http_status("/readyz", 200).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g7_a_backup_from_before_a_switch_of_logs_serves_nothing_until_it_is_switched_again() {
    let (old_log, new_log) = tokio::join!(TestLog::new(1), TestLog::new(1));
    let stack = Stack::new(&old_log).await;
    let dump_file = NamedTempFile::new().unwrap();
    let run_tool = async |tool, tool_option| {
        stack
            .database
            .build_tool_command(tool)
            .args(["-Fc", tool_option])
            .args([dump_file.path()])
            .run()
            .await
            .assert_success();
    };
    let switch_log = async || stack.build_annal_command(&new_log, &["switch-log", "--yes"]).run().await;
    old_log.publish_entries(&build_sample_entries(0..3)).await;
    stack.start_creator_and_catch_up(&old_log).await.stop().await;

    // The switch must fail: an unapplied erasure on the old log would never be applied.
    old_log.redact_entry(0).await;
    switch_log().await.assert_output(1, &["erasures that this stack has not applied"]);
    let _creator = stack.start_creator_and_catch_up(&old_log).await;
    run_tool("pg_dump", "--file").await;
    switch_log().await.assert_success();
    new_log.redact_entry(1).await;
    stack.wait_until_caught_up(&new_log).await;
    let entries_before = stack.list_served_entries(ENTRIES_PATH).await;
    assert_eq!(
        (&entries_before[0]["redacted"], &entries_before[1]["redacted"]),
        (&true.into(), &true.into())
    );

    run_tool("pg_restore", "--clean").await;
    let is_superseded = |status: &Status| {
        let causes = status.partitions.iter().map(|partition| Some(partition.halted.as_ref()?.cause));
        causes.eq([Some(HaltCause::Superseded); 2])
    };
    stack.wait_for_status("a halt with cause superseded", is_superseded).await;
    stack.api_client.get(ENTRIES_PATH).await.assert_status(503);

    switch_log().await.assert_success();
    stack.wait_until_caught_up(&new_log).await;
    assert_eq!(stack.list_served_entries(ENTRIES_PATH).await, entries_before);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g7_no_partition_is_added_before_a_restore_has_created_the_primary_keys() {
    let database = Database::new().await;
    database.run_sql("ALTER TABLE partitions DROP CONSTRAINT partitions_pkey").await;
    let store = annal_store::Database::from_postgres_url(&database.url).unwrap();
    let mut connection =
        store.connect_and_check_schema(annal_store::ConnectionProfile::Monitor, "test").await.unwrap();

    assert!(annal_creator::topics::add_partition(&mut connection, "topic", 0).await.is_err());
    assert_eq!((database.count_rows("partitions").await, database.count_rows("progress").await), (0, 0));
}
