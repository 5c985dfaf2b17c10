//! How an operator learns of an altered database: `annal verify`, `annal compare`, the status and the metrics.

use annal_audit::export::ExportScope;
use annal_store::proof::{AccountTrees, AuditExportReader, ExportError};
use annal_store::{Connection, ConnectionProfile};

use super::alterations::{StoredRows, roll_back_tree};
use super::*;

async fn open_connection(database: &Database) -> Connection {
    let store_database = annal_store::Database::from_postgres_url(&database.url).unwrap();
    store_database.connect(ConnectionProfile::Admin, "test").await.unwrap()
}

async fn set_summary(connection: &mut Connection, entry_number: u32, summary: &str) {
    let mut rows = StoredRows::load(connection).await;
    rows.edit_entry(rows.find_index(entry_number), |entry| entry.summary(summary));
    rows.store(connection).await;
}

#[tokio::test]
async fn g14_proof_of_an_altered_tile_fails_and_stops_signing_at_once() {
    let dev_server = start_populated_dev_server().await;
    let database = annal_store::Database::from_sqlite_path(&dev_server.get_data_directory().join("annal.db"));
    dev_server.server.stop().await;
    set_summary(&mut database.connect(ConnectionProfile::Admin, "test").await.unwrap(), 350, "Altered").await;
    let dev_server = crate::dev::DevServer::start_in(dev_server.working_directory, &[]).await;
    for path in [format_proof_path(351).as_str(), MANIFEST_PATH] {
        dev_server.api_client.get(path).await.assert_status(500);
    }
    assert_eq!(dev_server.api_client.get("/v1/status").await.json()["tree_mismatches"][0]["account"], "acme");

    // A new process has no record of that read, so only the background check can report the tree.
    dev_server.server.stop().await;
    let dev_server =
        crate::dev::DevServer::start_in(dev_server.working_directory, &["--tree-check-interval=1s"]).await;
    wait_until("the background check to report the tree", async || {
        dev_server.api_client.get("/v1/status").await.json()["tree_mismatches"].get(0).map(drop)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_rollback_with_recomputed_trees_contradicts_an_earlier_manifest_and_another_stack() {
    let log = TestLog::with_proofs(1).await;
    let (stack, other_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    log.publish_entries(&build_sample_entries(0..10)).await;
    for stack in [&stack, &other_stack] {
        stack.start_creator_and_catch_up(&log).await.stop().await;
    }
    let auditor = Auditor::new(&stack.api_client, log.get_key_directory());
    let old_manifest = auditor.get_manifest("").await;
    let build_compare_command =
        || build_annal_command(&["compare", &stack.database.url, &other_stack.database.url]);
    build_compare_command().run().await.assert_success();

    roll_back_tree(&mut open_connection(&stack.database).await, 7).await;
    assert!(!auditor.is_consistent_with(&old_manifest).await);
    build_compare_command().run().await.assert_output(1, &["trees differ"]);
    stack.build_annal_command(&log, &["verify"]).run().await.assert_output(1, &["missing"]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g14_export_fails_instead_of_appearing_altered_if_a_hold_lowers_an_inherited_floor() {
    let log = TestLog::with_proofs(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_sample_entries(0..4)).await;
    let floor_time = get_entry_time(2).to_string();
    let prune_args = ["prune", "--all-accounts", "--yes", "--before", &floor_time];
    log.build_annal_command(&prune_args).run().await.assert_success();
    let _creator = stack.start_creator_and_catch_up(&log).await;

    let mut connection = open_connection(&stack.database).await;
    let scope = ExportScope {
        account: "acme".to_owned(),
        since: None,
        until: None,
        has_access_log: true,
        exported_at: Time::EPOCH,
    };
    let mut reader =
        AuditExportReader::new(scope, AccountTrees::load(&mut connection, "acme").await.unwrap());
    let first_step = reader.read_step(&mut connection).await.unwrap().unwrap();
    reader.write_step(first_step);
    let hold_args = ["hold", "create", "--account", "acme", "--reason", "Case"];
    log.build_annal_command(&hold_args).run().await.assert_success();
    stack.wait_until_caught_up(&log).await;
    let export_error = loop {
        assert!(!reader.is_finished(), "the export finished, although the hold lowered its floor");
        match reader.read_step(&mut connection).await.unwrap() {
            Ok(step) => drop(reader.write_step(step)),
            Err(export_error) => break export_error,
        }
    };
    assert!(matches!(export_error, ExportError::FloorCancelled), "expected FloorCancelled: {export_error:?}");
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
    async fn g14_stack_reports_an_altered_entry_that_kafka_no_longer_retains_and_stops_signing() {
        let log = TestLog::with_proofs(2).await;
        let stack = Stack::new(&log).await;
        let creator_role = stack.database.create_role("creator").await;
        let start_creator = || {
            let creator = log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &creator_role.url);
            creator.env("ANNAL_TREE_CHECK_INTERVAL", "1s").start()
        };
        let creator = start_creator();
        populate_stack(&log, &stack).await;
        creator.wait_for_metric("annal_tree_check_timestamp_seconds", &[], |timestamp| timestamp > 0.0).await;
        assert_eq!(stack.get_status().await.tree_mismatches, []);
        creator.stop().await;
        expire_entry_topic(&log).await;
        stack.build_annal_command(&log, &["verify"]).run().await.assert_output(0, &["0 differences"]);

        let mut connection = open_connection(&stack.database).await;
        set_summary(&mut connection, 350, "Altered").await;
        for verify_args in [&["verify"][..], &["verify", "--retained-only"]] {
            stack
                .build_annal_command(&log, verify_args)
                .run()
                .await
                .assert_output(1, &["tree_mismatch", "acme"]);
        }
        let creator = start_creator();
        creator
            .wait_for_metric("annal_tree_mismatches", &[("source", "check")], |tree_count| tree_count == 1.0)
            .await;
        let mismatch = stack.get_status().await.tree_mismatches.remove(0);
        // Offset 0 is the seed record, so the third tile starts at offset 257.
        assert_eq!((&*mismatch.account, mismatch.partition, mismatch.offset), ("acme", 0, 257));
        for path in [MANIFEST_PATH, EXPORT_PATH, &format_proof_path(799)] {
            let response = stack.api_client.get(path).await.assert_status(500);
            assert!(response.body_text.contains("do not match"), "{}", response.body_text);
        }
        stack.api_client.get("/v1/accounts/globex/manifest").await.assert_status(200);
        let other_client =
            stack.api_client.with_token(&log.create_token("--account globex --scope admin").await);
        assert_eq!(
            other_client.get("/v1/status").await.assert_status(200).json()["tree_mismatches"],
            json!([])
        );

        creator.stop().await;
        set_summary(&mut connection, 350, "Note 350").await;
        let _creator = start_creator();
        stack.wait_for_http_status(MANIFEST_PATH, 200).await;
        assert_eq!(stack.get_status().await.tree_mismatches, []);
    }
}
