//! Floors do not delete notices, and a notice shows how its actor was identified, in new, restored and
//! upgraded stacks.
//!
//! Annal 0.1.0 wrote the files in `lost_notices/` after it had applied `erasures.records`, whose last two
//! records are in the current encoding. In that version, floors had deleted the first two notices.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::fixtures::{
    DUMP_FILE_NAME, SNAPSHOT_FILE_NAME, SQLITE_FILE_NAME, load_dump, load_records, load_sqlite,
};
use super::{build_restore_command, build_snapshot_command, read_feed, switch_to_log};
use crate::dev::{DevServer, REDACTIONS_PATH, collect_field};
use crate::harness::*;

const FIXTURES_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/shadow/lost_notices");

/// Publishes a purge and two floors for `*` and for `acme`. Returns the IDs of the notices, by account.
async fn publish_purges_and_floors(gateway_client: &ApiClient) -> [(&'static str, Vec<Value>); 2] {
    gateway_client.post("/v1/entries", build_sample_entry(1).to_string()).await.assert_status(202);
    let mut notice_ids = [("*", Vec::new()), ("acme", Vec::new())];
    for round_index in 0..3 {
        for (account, ids) in &mut notice_ids {
            // Each floor must be in a later millisecond than the previous notice.
            tokio::time::sleep(Duration::from_millis(3)).await;
            let request = match round_index {
                0 => json!({"reject": "0:99", "reason": "Cleanup"}),
                _ => json!({"before": annal_publisher::now(), "grace": "0s", "reason": "Cleanup"}),
            };
            let response =
                gateway_client.post(&format!("/v1/accounts/{account}/redactions"), request.to_string()).await;
            ids.push(response.assert_status(202).json()["id"].clone());
        }
    }
    notice_ids
}

async fn assert_every_route_serves_notices(api_client: &ApiClient, notice_ids: &[(&str, Vec<Value>)]) {
    let mut all_notice_ids: Vec<_> = notice_ids.iter().flat_map(|(_, ids)| ids.clone()).collect();
    all_notice_ids.sort_by_key(ToString::to_string);
    for (account, account_notice_ids) in notice_ids {
        // The account `*` reads every account, in addition to its own notices.
        let ids = if *account == "*" { &all_notice_ids } else { account_notice_ids };
        let account_path = format!("/v1/accounts/{account}");
        for query in ["limit=100", "limit=1", "q=cleanup", "type=annal.floor&type=annal.purge"] {
            let ascending_notices = api_client
                .list_all_pages(&format!("{account_path}/entries?order=asc&{query}"), "entries")
                .await;
            assert_eq!(collect_field(&ascending_notices, "id"), json!(ids), "{account}: {query}");
            let mut descending_notices =
                api_client.list_all_pages(&format!("{account_path}/entries?{query}"), "entries").await;
            descending_notices.reverse();
            assert_eq!(descending_notices, ascending_notices, "{account}: {query}");
        }
        assert_eq!(
            api_client.get(&format!("{account_path}/stats")).await.assert_status(200).json()["total"],
            ids.len()
        );
        let export_text =
            api_client.get(&format!("{account_path}/export")).await.assert_status(200).body_text;
        let feed_text = api_client.get(&format!("{account_path}/feed")).await.assert_status(200).body_text;
        for id in ids.iter().map(|id| id.as_str().unwrap()) {
            api_client.get(&format!("{account_path}/entries/{id}")).await.assert_status(200);
            assert!(export_text.contains(id) && feed_text.contains(id), "{account}: {id}");
        }
    }
    // The three notices of `acme`, and the two floors for all accounts.
    assert_eq!(read_feed(api_client).await.len(), 5);
}

async fn assert_stacks_equal(first_database: &Database, second_database: &Database) {
    build_annal_command(&["compare", &first_database.url, &second_database.url])
        .run()
        .await
        .assert_output(0, &["0 differences"]);
}

#[tokio::test]
async fn floors_do_not_delete_notices_on_sqlite() {
    let dev_server = DevServer::start().await;
    let notice_ids = publish_purges_and_floors(&dev_server.api_client).await;
    assert_every_route_serves_notices(&dev_server.api_client, &notice_ids).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn notices_are_preserved_by_retention_snapshots_and_checks() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let creator_role = stack.database.create_role("creator").await;
    let gateway = log.build_program("annal-gateway").start();
    let _creator = log.build_program("annal-creator").env("ANNAL_DATABASE_URL", &creator_role.url).start();
    let notice_ids = publish_purges_and_floors(&log.create_admin_client(&gateway).await).await;
    stack.wait_until_caught_up(&log).await;
    // `sweeping` is true while retention deletion is pending for an account.
    stack.database.wait_for_row_count("accounts WHERE sweeping", 0).await;

    assert_every_route_serves_notices(&stack.api_client, &notice_ids).await;
    stack.build_annal_command(&log, &["verify"]).run().await.assert_output(0, &["0 differences"]);

    let directory = tempfile::tempdir().unwrap();
    let snapshot_path = directory.path().join(SNAPSHOT_FILE_NAME);
    build_snapshot_command(&stack.database, &snapshot_path).run().await.assert_success();
    let restored_database = Database::new().await;
    build_restore_command(&restored_database, &snapshot_path).run().await.assert_success();
    assert_stacks_equal(&stack.database, &restored_database).await;

    // The restore stores the three notices of each account as one part. The missing row is one difference, and each
    // notice another.
    restored_database.run_sql("DELETE FROM segment_parts WHERE account <> 0").await;
    build_annal_command(&["compare", &stack.database.url, &restored_database.url])
        .run()
        .await
        .assert_output(1, &[" 4 differences"]);
    log.build_annal_command(&["verify", "--database-url", &restored_database.url])
        .run()
        .await
        .assert_output(1, &[" 5 differences", "tree_mismatch"]);
}

/// Returns the actor and `details.actor_authenticated` of each notice.
fn describe_actors(entries: &[Value]) -> Value {
    let notices = entries.iter().filter(|entry| is_notice(entry));
    notices.map(|notice| json!([notice["actor"], notice["details"]["actor_authenticated"]])).collect()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_notice_shows_whether_its_actor_was_authenticated_or_claimed() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let gateway = log.build_program("annal-gateway").start();
    let token = log.create_token("--account acme --scope erase --sub the-ceo").await;
    let request = json!({"ids": [build_sample_id(1)], "reason": "Requested"}).to_string();
    gateway.wait_for_api().await.with_token(&token).post(REDACTIONS_PATH, request).await.assert_status(202);
    for user in ["the-ceo", r"the-ceo\u0000authenticated"] {
        let redact_command = log.build_annal_command(&[
            "redact",
            "--account=acme",
            "--reason=Requested",
            "--yes",
            "--id",
            &build_sample_id(1),
        ]);
        redact_command.env("USER", user).run().await.assert_success();
    }
    let _creator = stack.start_creator_and_catch_up(&log).await;

    let build_claimed_actor =
        |user| json!([{"type": "operator", "id": user, "name": format!("claimed: {user}")}, false]);
    let expected_actors = json!([
        [{"type": "operator", "id": "the-ceo"}, true],
        build_claimed_actor("the-ceo"),
        build_claimed_actor(r"the-ceo\u0000authenticated"),
    ]);
    assert_eq!(describe_actors(&read_feed(&stack.api_client).await), expected_actors);

    // The authentication is a suffix of `by`, and not a member of its own.
    let erasure_topic = annal_shared::get_erasure_topic(&log.topic);
    let kcat_command =
        Program::new("kcat").args(["-C", "-e", "-q", "-b", &log.brokers, "-t", &erasure_topic]);
    let list_members = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let records = kcat_command.run().await.parse_json_lines();
    assert_eq!(records.len(), 3);
    for record in records {
        assert_eq!(list_members(&record), ["account", "by", "erase", "id", "version"]);
        assert!(
            list_members(&record["erase"]).iter().all(|member| ["all", "ids", "reason"].contains(&&**member))
        );
    }
}

#[tokio::test]
async fn an_actor_that_would_overflow_the_record_is_refused() {
    let dev_server = DevServer::start().await;
    let request = json!({"ids": [build_sample_id(1)], "reason": "Requested"}).to_string();
    for (subject_length, expected_status) in [(1000, 202), (1001, 422)] {
        let api_client = crate::api::tokens::create_client_with_claims(
            &dev_server,
            json!({"sub": "a".repeat(subject_length), "scope": "erase"}),
        )
        .await;
        api_client.post(REDACTIONS_PATH, request.clone()).await.assert_status(expected_status);
    }
    assert_eq!(dev_server.list_entries(ENTRIES_PATH).await.len(), 1);
}

/// Asserts that the list and the feed of `acme` contain the fixture's notices, and returns the listed entries.
async fn assert_has_fixture_notices(api_client: &ApiClient) -> Vec<Value> {
    let expected_actors = json!([
        [{"type": "operator", "id": "tester"}, null],
        [{"type": "operator", "id": "tester"}, null],
        [{"type": "operator", "id": "ada"}, true],
        [{"type": "operator", "id": "the-ceo", "name": "claimed: the-ceo"}, false],
    ]);
    let entries = api_client.list_all_pages(&format!("{ENTRIES_PATH}?order=asc"), "entries").await;
    assert_eq!(describe_actors(&entries), expected_actors);
    assert_eq!(describe_actors(&read_feed(api_client).await), expected_actors);
    entries
}

#[tokio::test]
async fn upgrading_a_sqlite_file_restores_its_deleted_notices() {
    let dev_server = load_sqlite(&Path::new(FIXTURES_DIRECTORY).join(SQLITE_FILE_NAME)).await;
    assert_has_fixture_notices(&dev_server.api_client).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g3_upgraded_and_restored_stacks_contain_the_same_notices_as_a_replay() {
    let fixtures_directory = Path::new(FIXTURES_DIRECTORY);
    let upgraded_database = load_dump(&fixtures_directory.join(DUMP_FILE_NAME)).await;
    let restored_database = Database::new().await;
    build_restore_command(&restored_database, &fixtures_directory.join(SNAPSHOT_FILE_NAME))
        .run()
        .await
        .assert_success();
    // Count before any creator runs, because a creator would add missing notices from the copies that
    // `switch-log` publishes.
    for database in [&upgraded_database, &restored_database] {
        assert_eq!(database.count_entries().await, 5);
        assert_eq!(database.count_rows("unserved WHERE reason = 'duplicate'").await, 1);
    }
    assert_stacks_equal(&upgraded_database, &restored_database).await;
    let repeated_setup_output = build_annal_command(&["setup", "--database-url", &upgraded_database.url])
        .run()
        .await
        .assert_success();
    assert!(!repeated_setup_output.contains("converted"), "{repeated_setup_output}");

    let log = load_records(fixtures_directory).await;
    let replayed_stack = Stack::new(&log).await;
    let _creator = replayed_stack.start_creator_and_catch_up(&log).await;
    let next_log = TestLog::new(1).await;
    let (upgraded_stack, _upgraded_creator) = switch_to_log(&next_log, upgraded_database).await;

    let replayed_entries =
        assert_has_fixture_notices(&replayed_stack.api_client).await.into_iter().map(strip_server_fields);
    let upgraded_entries =
        assert_has_fixture_notices(&upgraded_stack.api_client).await.into_iter().map(strip_server_fields);
    assert_eq!(Vec::from_iter(upgraded_entries), Vec::from_iter(replayed_entries));
}
