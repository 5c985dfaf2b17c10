//! The data and state that `annal snapshot` and `annal restore` preserve.

use std::os::unix::fs::PermissionsExt;

use annal_shared::wire::{State, Status};
use serde_json::json;
use tempfile::TempDir;

use super::{
    build_restore_command, build_snapshot_command, dump_database, publish_large_entries, read_feed,
    switch_to_log,
};
use crate::dev::DevServer;
use crate::harness::*;

async fn assert_stacks_equal(first_database: &Database, second_database: &Database) {
    let compare_output = build_annal_command(&["compare", &first_database.url, &second_database.url])
        .run()
        .await
        .assert_exit_code(0);
    assert!(!compare_output.stderr.contains("unchecked"), "{compare_output:?}");
}

fn get_offsets_and_gaps(status: Status) -> Vec<impl PartialEq + std::fmt::Debug> {
    status
        .partitions
        .into_iter()
        .map(|partition_state| {
            (
                partition_state.topic,
                partition_state.partition,
                partition_state.next_offset,
                partition_state.gaps,
            )
        })
        .collect()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn snapshot_initializes_a_stack_after_kafka_has_deleted_the_history() {
    let log = TestLog::new(2).await;
    let directory = TempDir::new().unwrap();
    let (source_stack, target_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    log.delete_records_through(&log.publish_entry(0, &build_sample_entry(99)).await).await;
    let _creator = source_stack.start_creator(&log);
    source_stack.wait_for_status("a halt", |status| status.state == State::Halted).await;
    source_stack.accept_gaps(&log, "Expired").await;

    log.publish_entries(&build_sample_entries(0..8)).await;
    log.publish_entry(0, &build_sample_entry(4)).await;
    log.publish_entry(0, &build_sample_entry_with(5, json!({"summary": "A conflict"}))).await;
    log.publish_entry(1, &build_sample_entry_with(8, json!({"account": "nul\u{0}é", "summary": "nul\u{0}"})))
        .await;
    log.send_value(1, b"\xff\x00 not text").await;
    let purged_position = log.send_value(1, "not an entry").await;
    source_stack.wait_until_caught_up(&log).await;
    source_stack.purge_rejects(&log, &[&purged_position]).await;
    log.redact_entry(2).await;
    log.redact_entry(20).await;
    log.redact_entry_fully(3).await;
    log.publish_floor("--all-accounts", 1).await;
    source_stack.wait_until_caught_up(&log).await;

    let snapshot_path = directory.path().join("snapshot");
    let querier_role = source_stack.database.create_role("querier").await;
    build_snapshot_command(&querier_role, &snapshot_path)
        .run()
        .await
        .assert_output(0, &["4 rejects or later copies and 5 erasures"]);
    assert_eq!(snapshot_path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for last_position in
        log.get_last_positions().await.iter().filter(|last_position| *last_position.topic == log.topic)
    {
        log.delete_records_through(last_position).await;
    }

    target_stack
        .database
        .run_sql("CREATE INDEX operator_defined_index ON unserved (received_at) WITH (fillfactor = 80)")
        .await;
    let schema = dump_database(&target_stack.database, &["--schema-only"]).await;
    build_restore_command(&target_stack.database, &snapshot_path)
        .run()
        .await
        .assert_output(0, &["4 rejects or later copies and 5 erasures"]);
    assert_eq!(dump_database(&target_stack.database, &["--schema-only"]).await, schema);
    assert_stacks_equal(&source_stack.database, &target_stack.database).await;
    assert_eq!(
        get_offsets_and_gaps(target_stack.get_status().await),
        get_offsets_and_gaps(source_stack.get_status().await)
    );
    let select_progress_sql = "SELECT progress::text FROM progress ORDER BY 1";
    assert_eq!(
        target_stack.database.run_sql(select_progress_sql).await,
        source_stack.database.run_sql(select_progress_sql).await
    );

    // Erasures that came only from the snapshot must apply to new copies of the erased entries.
    log.publish_entries(&build_sample_entries([0, 2, 9, 20])).await;
    let _target_creator = target_stack.start_creator_and_catch_up(&log).await;
    source_stack.wait_until_caught_up(&log).await;
    assert_stacks_equal(&source_stack.database, &target_stack.database).await;
    for path in
        [ENTRIES_PATH, "/v1/accounts/acme/timelines/service/checkout", "/v1/accounts/nul%00%C3%A9/entries"]
    {
        let served_entries = target_stack.list_served_entries(path).await;
        assert!(!served_entries.is_empty());
        assert_eq!(served_entries, source_stack.list_served_entries(path).await);
    }
    assert_eq!(target_stack.list_rejects().await, source_stack.list_rejects().await);
    assert_eq!(read_feed(&target_stack.api_client).await, read_feed(&source_stack.api_client).await);
    let search_results =
        target_stack.api_client.list_all_pages(&format!("{ENTRIES_PATH}?q=summary:Note*"), "entries").await;
    assert_eq!(crate::dev::get_entry_numbers(&search_results), [9, 7, 6, 5, 4, 1]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g7_snapshot_restored_under_running_servers_serves_nothing_until_later_erasures_are_applied() {
    let log = TestLog::new(1).await;
    let directory = TempDir::new().unwrap();
    let (source_stack, target_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    log.publish_entries(&build_sample_entries(0..3)).await;
    log.redact_entry(0).await;
    let _creator = source_stack.start_creator_and_catch_up(&log).await;
    let snapshot_path = directory.path().join("snapshot");
    build_snapshot_command(&source_stack.database, &snapshot_path).run().await.assert_success();
    log.delete_records_through(&log.build_position(0, 2)).await;
    log.redact_entry(1).await;
    source_stack.wait_until_caught_up(&log).await;

    // The halted stack has applied every erasure, so it serves its content, which is only their notices.
    let creator = target_stack.start_creator(&log);
    target_stack.wait_for_status("a halt", |status| status.state == State::Halted).await;
    target_stack.wait_for_http_status(ENTRIES_PATH, 200).await;
    creator.stop().await;
    build_restore_command(&target_stack.database, &snapshot_path).run().await.assert_success();
    assert_eq!(target_stack.get_status().await.state, State::Starting);
    target_stack.api_client.get(ENTRIES_PATH).await.assert_status(503);
    target_stack.api_client.get("/readyz").await.assert_status(503);
    let _target_creator = target_stack.start_creator_and_catch_up(&log).await;
    assert_eq!(
        target_stack.list_served_entries(ENTRIES_PATH).await,
        source_stack.list_served_entries(ENTRIES_PATH).await
    );

    let other_stack = Stack::new(&log).await;
    let _other_creator = other_stack.start_creator(&log);
    other_stack.wait_for_status("a halt", |status| status.state == State::Halted).await;
    build_restore_command(&other_stack.database, &snapshot_path).run().await.assert_success();
    wait_until("the restored stack to serve", async || {
        let response = other_stack.api_client.get(ENTRIES_PATH).await;
        assert!(
            !response.body_text.contains("Note 1"),
            "the restored stack served the redacted summary of entry 1"
        );
        response.body_text.contains("Note 2").then_some(())
    })
    .await;
    other_stack.wait_until_caught_up(&log).await;
    assert_stacks_equal(&source_stack.database, &other_stack.database).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn snapshot_is_consistent_during_concurrent_writes() {
    let log = TestLog::new(1).await;
    let snapshot_file = tempfile::NamedTempFile::new().unwrap();
    let (source_stack, target_database) = tokio::join!(Stack::new(&log), Database::new());
    publish_large_entries(&log).await;
    let _creator = source_stack.start_creator_and_catch_up(&log).await;

    let mut has_written = false;
    let write_more_records = async || {
        log.send_value(0, "not an entry").await;
        log.publish_entry(0, &build_sample_entry(50)).await;
        log.redact_entry(19).await;
        source_stack.wait_until_caught_up(&log).await;
    };
    // The first progress callback occurs while the entries are being written.
    let mut handle_progress = |_| {
        if !std::mem::replace(&mut has_written, true) {
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(write_more_records()));
        }
    };
    let database = annal_store::Database::from_postgres_url(&source_stack.database.url).unwrap();
    let snapshot_contents = annal_ops::snapshot::create_snapshot(
        &database,
        snapshot_file.reopen().unwrap(),
        &mut handle_progress,
    )
    .await
    .unwrap();
    assert_eq!(
        (
            snapshot_contents.entry_count,
            snapshot_contents.rejected_record_count,
            snapshot_contents.erasure_count
        ),
        (20, 0, 0)
    );
    assert_eq!(source_stack.list_rejects().await.len(), 1);

    build_restore_command(&target_database, snapshot_file.path()).run().await.assert_success();
    log.build_annal_command(&["verify", "--database-url", &target_database.url])
        .run()
        .await
        .assert_output(0, &["Checked 20 ", " 0 differences"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g5_piped_snapshot_preserves_a_halt_and_omits_erased_content() {
    let log = TestLog::new(1).await;
    let (source_stack, target_database) = tokio::join!(Stack::new(&log), Database::new());
    log.publish_entries(&build_sample_entries([0, 0, 1])).await;
    let creator = source_stack.start_creator_and_catch_up(&log).await;
    // These triggers cause compaction and retention deletion to fail, so the erased content remains stored.
    let block_deletion_sql = "CREATE FUNCTION raise_error() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END'; \
        CREATE TRIGGER block_deletion BEFORE DELETE ON segments EXECUTE FUNCTION raise_error(); \
        CREATE TRIGGER block_deletion BEFORE DELETE ON unserved EXECUTE FUNCTION raise_error()";
    source_stack.database.run_sql(block_deletion_sql).await;
    log.publish_floor("--all-accounts", 1).await;
    log.redact_entry(1).await;
    source_stack.wait_until_caught_up(&log).await;
    creator.stop().await;
    source_stack
        .database
        .run_sql("UPDATE partitions SET halt_cause = 'diverged', halt_detail = 'Test halt'")
        .await;

    let pipeline = r#""$0" snapshot - --database-url "$1" | "$0" restore - --database-url "$2""#;
    let arguments = [
        "-o",
        "pipefail",
        "-c",
        pipeline,
        &get_executable_path("annal"),
        &source_stack.database.url,
        &target_database.url,
    ];
    Program::new("bash").args(arguments).run().await.assert_success();
    // Each stack also has two notices.
    for (database, expected_entry_count, expected_copy_count, has_redacted_text) in
        [(&source_stack.database, 4, 1, true), (&target_database, 3, 0, false)]
    {
        assert_eq!(database.count_entries().await, expected_entry_count);
        assert_eq!(database.count_rows("unserved").await, expected_copy_count);
        assert_eq!(database.read_segment_text().await.contains("Note 1"), has_redacted_text);
    }
    assert_eq!(
        target_database
            .count_rows("partitions WHERE (halt_cause, halt_detail) = ('diverged', 'Test halt')")
            .await,
        2
    );
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn snapshot_of_annal_dev_is_restored_into_a_stack_on_kafka() {
    let (dev_server, log, database) = tokio::join!(DevServer::start(), TestLog::new(1), Database::new());
    dev_server.publish_entries(build_sample_entries(0..3)).await;
    dev_server.post_erasure(json!({"ids": [build_sample_id(1)]})).await;
    dev_server.build_annal_command("snapshot dev.snapshot").run().await.assert_output(0, &["4 entries"]);
    dev_server
        .build_annal_command("snapshot other --data absent")
        .run()
        .await
        .assert_output(1, &["there is no absent/annal.db"]);

    build_restore_command(&database, &dev_server.working_directory.path().join("dev.snapshot"))
        .run()
        .await
        .assert_success();
    let (stack, _creator) = switch_to_log(&log, database).await;
    assert_eq!(
        stack.api_client.list_all_pages(ENTRIES_PATH, "entries").await,
        dev_server.list_entries(ENTRIES_PATH).await
    );
}
