//! Tests of schema version mismatches, and of shutdown with work in progress.

use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn every_program_rejects_an_incompatible_schema_and_prints_a_hint() {
    let (log, older_database, newer_database) =
        tokio::join!(TestLog::new(1), Database::new(), Database::new());
    older_database
        .run_sql("DELETE FROM _sqlx_migrations WHERE version = (SELECT max(version) FROM _sqlx_migrations)")
        .await;
    let insert_next_version_sql = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
        SELECT max(version) + 1, 'next', true, '', 0 FROM _sqlx_migrations";
    newer_database.run_sql(insert_next_version_sql).await;
    let directory = TempDir::new().unwrap();

    for (database, expected_hint) in
        [(&older_database, "run `annal setup`"), (&newer_database, "upgrade Annal")]
    {
        for (program, args, expected_exit_code) in [
            ("annal-creator", &[][..], 1),
            ("annal-querier", &["--listen", "127.0.0.1:0"], 1),
            ("annal", &["status"], 1),
            ("annal", &["verify"], 2),
            ("annal", &["snapshot", "file"], 1),
            ("annal", &["restore", "-"], 1),
        ] {
            let program =
                log.build_program(program).env("ANNAL_DATABASE_URL", &database.url).current_dir(&directory);
            program
                .args(args)
                .run()
                .await
                .assert_output(expected_exit_code, &["the schema is at version", expected_hint]);
        }
    }
    build_annal_command(&["setup", "--database-url", &newer_database.url])
        .run()
        .await
        .assert_output(1, &["upgrade Annal"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn on_sigterm_a_creator_commits_its_batch_and_a_querier_finishes_its_read() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(0)).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    let querier = stack.build_program(&log, "annal-querier").env("ANNAL_SHUTDOWN_DELAY", "0s").start();
    let api_client = log.create_admin_client(&querier).await;

    let mut blocking_session = stack.database.open_session().await;
    blocking_session.run_sql("BEGIN; LOCK TABLE segment_parts").await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    let blocked_sessions = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    stack.database.wait_for_row_count(blocked_sessions, 1).await;
    let stop_servers = async {
        stack.database.wait_for_row_count(blocked_sessions, 2).await;
        for server in [&creator, &querier] {
            server.send_signal(Signal::TERM);
            server.wait_for_log_line(&["stopping"]).await;
        }
        blocking_session.run_sql("COMMIT").await;
    };
    let (response, ()) =
        tokio::join!(api_client.get("/v1/accounts/acme/timelines/service/checkout"), stop_servers);

    assert!(response.assert_status(200).body_text.contains(&build_sample_id(0)));
    assert_eq!((creator.wait_for_exit().await.0, querier.wait_for_exit().await.0), (Some(0), Some(0)));
    assert_eq!(stack.list_entries().await, build_sample_entries(0..2));
}
