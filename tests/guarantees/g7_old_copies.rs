//! G7: an old database copy that retains its epoch serves nothing that was erased after the copy was created.

mod full {
    use annal_shared::wire::State;

    use crate::harness::*;

    /// A `FROM` clause for partitions that were last confirmed over 11 seconds ago. The documented tolerance
    /// for a restart is 10 seconds.
    const OLD_CONFIRMATIONS: &str = "partitions WHERE fresh_at < now_millis() - 11000";

    async fn copy_files(postgres_server: &Service, source_directory: &str, destination_directory: &str) {
        _ = std::fs::remove_dir_all(postgres_server.get_path(destination_directory));
        let paths =
            [postgres_server.get_path(source_directory), postgres_server.get_path(destination_directory)];
        Program::new("cp").args(["-Rp"]).args(paths).run().await.assert_success();
    }

    async fn assert_not_serving(stack: &Stack, log: &TestLog) {
        stack.wait_for_http_status("/readyz", 503).await;
        assert_eq!(stack.get_status().await.state, State::Starting);
        for path in [
            ENTRIES_PATH,
            "/v1/accounts/acme/feed?wait=1",
            "/v1/accounts/*/rejects",
            "/v1/accounts",
            "/v1/accounts/*/entries",
            "/v1/accounts/*/feed",
        ] {
            stack.api_client.get(path).await.assert_status(503);
        }
        let search_command = stack.build_annal_command(log, &["search", "--account", "acme", "note"]);
        search_command.run().await.assert_output(1, &["applied every erasure"]);
    }

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
    async fn g7_an_old_file_copy_or_standby_serves_nothing_until_a_creator_has_confirmed_it() {
        let (log, postgres_server) = tokio::join!(TestLog::new(1), Service::start_postgres());
        let running_stack =
            Stack::with_database(&log, Database::create_on_server(&postgres_server.address).await).await;
        log.publish_entry(0, &build_sample_entry(1)).await;
        running_stack.start_creator_and_catch_up(&log).await.stop().await;
        running_stack.database.wait_for_row_count(OLD_CONFIRMATIONS, 2).await;
        postgres_server.run_command("stop").await;
        copy_files(&postgres_server, "data", "backup").await;
        postgres_server.run_command("start").await;
        log.redact_entry(1).await;
        running_stack.start_creator_and_catch_up(&log).await.stop().await;
        assert_eq!(running_stack.list_entries().await[0]["redacted"], true);

        for is_standby in [true, false] {
            let signal_path = postgres_server.get_path("backup/standby.signal");
            if is_standby {
                std::fs::write(signal_path, "").unwrap();
            } else {
                std::fs::remove_file(signal_path).unwrap();
            }
            postgres_server.run_command("restore").await;
            assert_eq!(running_stack.database.count_rows("current_epoch WHERE caught_up").await, 1);
            assert_not_serving(
                &Stack::with_database(
                    &log,
                    running_stack.database.clone_for_server(&postgres_server.address),
                )
                .await,
                &log,
            )
            .await;
            assert_not_serving(&running_stack, &log).await;
        }

        let _creator = running_stack.start_creator(&log);
        running_stack.wait_for_http_status("/readyz", 200).await;
        assert_eq!(running_stack.list_entries().await[0]["redacted"], true);
    }

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
    async fn g7_a_running_standby_stops_serving_after_15_minutes_without_a_creator() {
        let (log, postgres_server) = tokio::join!(TestLog::new(1), Service::start_postgres());
        let primary_stack =
            Stack::with_database(&log, Database::create_on_server(&postgres_server.address).await).await;
        log.publish_entry(0, &build_sample_entry(1)).await;
        let creator = primary_stack.start_creator_and_catch_up(&log).await;
        let standby_server = postgres_server.start_standby().await;
        let standby_stack =
            Stack::with_database(&log, primary_stack.database.clone_for_server(&standby_server.address))
                .await;
        standby_stack.wait_for_http_status("/readyz", 200).await;
        creator.stop().await;

        let advance_clock_16_minutes_sql = "CREATE OR REPLACE FUNCTION now_millis() RETURNS bigint LANGUAGE sql \
            RETURN (date_part('epoch', clock_timestamp()) * 1000)::bigint + 16 * 60000";
        primary_stack.database.run_sql(advance_clock_16_minutes_sql).await;

        assert_not_serving(&standby_stack, &log).await;
        primary_stack.api_client.get(ENTRIES_PATH).await.assert_status(200);
        let _creator = primary_stack.start_creator(&log);
        standby_stack.wait_for_http_status(ENTRIES_PATH, 200).await;
    }

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
    async fn g11_a_running_querier_serves_across_a_clean_restart_with_no_creator() {
        let (log, postgres_server) = tokio::join!(TestLog::new(1), Service::start_postgres());
        let stack =
            Stack::with_database(&log, Database::create_on_server(&postgres_server.address).await).await;
        log.publish_entry(0, &build_sample_entry(1)).await;
        stack.start_creator_and_catch_up(&log).await.stop().await;
        stack.database.wait_for_row_count(OLD_CONFIRMATIONS, 2).await;
        // After the checkpoint, the shutdown has no pages to write, so the restart is within the tolerance.
        stack.database.run_sql("CHECKPOINT").await;

        postgres_server.run_command("stop").await;
        postgres_server.run_command("start").await;

        stack.wait_for_http_status(ENTRIES_PATH, 200).await;
        stack.wait_for_http_status("/readyz", 200).await;
        assert_eq!(stack.list_entries().await, [build_sample_entry(1)]);
    }
}
