//! An entry that is older than a floor is refused, with the floor's time, on every path into the log.

use annal_publisher::{Entry, Publisher};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::read_entry_topic;
use crate::dev::DevServer;
use crate::harness::*;

const PUBLISH_ROUTE: &str = "/v1/entries";

fn build_entry_for_account(account: &str, entry_number: u32) -> Value {
    build_sample_entry_with(entry_number, json!({"account": account}))
}

fn format_ndjson(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

/// Requests a floor for `account` at the time of entry `entry_number`.
async fn post_floor(api_client: &ApiClient, account: &str, entry_number: u32) {
    let request = json!({"before": get_entry_time(entry_number), "reason": "Retention"});
    api_client
        .post(&format!("/v1/accounts/{account}/redactions"), request.to_string())
        .await
        .assert_status(202);
}

/// Asserts that the gateway enforces existing floors at entry 10 for `acme` and at entry 5 for all accounts.
async fn assert_gateway_enforces_floors(api_client: &ApiClient) {
    let batch = [
        build_sample_entry(10),
        build_sample_entry(9),
        build_entry_for_account("other", 5),
        build_entry_for_account("other", 4),
    ];
    let problem = api_client.post(PUBLISH_ROUTE, format_ndjson(&batch)).await.assert_status(422).json();

    let errors = problem["errors"].as_array().unwrap();
    assert_eq!(crate::dev::collect_field(errors, "index"), json!([1, 3]));
    let expected_floors = [
        format!("{} of account `acme`", get_entry_time(10)),
        format!("{} of all accounts", get_entry_time(5)),
    ];
    for (error, expected_floor) in errors.iter().zip(expected_floors) {
        assert!(error["rule"].as_str().unwrap().contains(&expected_floor), "{error}");
    }
}

/// Asserts that `annal publish` and `annal import` enforce an existing floor at entry 10 for `acme`. The
/// commands publish entries 10 and 11, and a row at the time of entry 12.
async fn assert_commands_enforce_floors(build_command: impl Fn(&str) -> Program) {
    let floor_time = get_entry_time(10).to_string();
    let publish_command =
        build_command("publish -").stdin(format_ndjson(&build_sample_entries([10, 9, 11, 8])));
    publish_command
        .run()
        .await
        .assert_output(1, &["line 2: ", "line 4: ", &floor_time, r#""published":2,"refused":2"#]);

    let rows =
        [3, 12].map(|entry_number| json!({"id": entry_number, "created_at": get_entry_time(entry_number), "action": "login", "user_id": 7, "object_id": 9}));
    let import_command = build_command("import --account acme --map table -").stdin(format_ndjson(&rows));
    import_command.run().await.assert_output(1, &["line 1: ", &floor_time, r#""published":1,"refused":1"#]);
}

#[tokio::test]
async fn dev_refuses_entries_below_a_floor_before_and_after_a_restart() {
    let dev_server = DevServer::start().await;
    post_floor(&dev_server.api_client, "acme", 10).await;
    post_floor(&dev_server.api_client, "acme", 7).await;
    post_floor(&dev_server.api_client, "*", 5).await;
    assert_gateway_enforces_floors(&dev_server.api_client).await;

    let dev_server = dev_server.kill_and_restart().await;
    assert_gateway_enforces_floors(&dev_server.api_client).await;
    assert!(dev_server.list_entry_numbers(ENTRIES_PATH).await.is_empty());
}

#[tokio::test]
async fn commands_report_each_line_that_the_gateway_refuses_and_publish_the_others() {
    let dev_server = DevServer::start().await;
    post_floor(&dev_server.api_client, "acme", 10).await;

    assert_commands_enforce_floors(|command_line| dev_server.build_annal_command(command_line)).await;

    assert_eq!(dev_server.list_entry_numbers(ENTRIES_PATH).await.len(), 3);
}

#[tokio::test]
#[ignore = "needs Kafka; run scripts/test"]
async fn gateway_enforces_floors_from_the_log_at_startup_from_its_api_and_from_later_records() {
    let log = TestLog::new(1).await;
    log.publish_floor("--all-accounts", 5).await;
    let gateway = log.build_program("annal-gateway").start();
    let api_client = log.create_admin_client(&gateway).await;
    api_client.post(PUBLISH_ROUTE, build_sample_entry(4).to_string()).await.assert_status(422);

    post_floor(&api_client, "acme", 10).await;
    assert_gateway_enforces_floors(&api_client).await;
    assert_eq!(read_entry_topic(&log).await, "");

    log.publish_floor("--account=acme", 20).await;
    wait_until("the gateway to read the new floor", async || {
        (api_client.post(PUBLISH_ROUTE, build_sample_entry(19).to_string()).await.status == 422).then_some(())
    })
    .await;
    api_client.post(PUBLISH_ROUTE, build_sample_entry(20).to_string()).await.assert_status(202);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn commands_with_brokers_refuse_entries_below_a_floor() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.send_value(0, "not an entry").await;
    log.publish_floor("--account=acme", 10).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;

    assert_commands_enforce_floors(|command_line| log.build_annal_command(&[]).args(command_line.split(' ')))
        .await;
    let retry_command = stack
        .build_annal_command(&log, &["rejected", "retry", "0:0", "-"])
        .stdin(build_sample_entry(9).to_string());
    retry_command.run().await.assert_output(1, &[&get_entry_time(10).to_string()]);

    assert_eq!(read_entry_topic(&log).await.lines().count(), 4);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn relay_moves_a_row_below_a_floor_to_annal_outbox_faults() {
    let log = TestLog::new(1).await;
    let database = Database::without_schema().await;
    database.run_sql(annal_publisher::Outbox::SCHEMA).await;
    database
        .run_sql(&format!(
            "INSERT INTO annal_outbox (entry) VALUES ('{}'), ('{}')",
            build_sample_entry(9),
            build_sample_entry(10)
        ))
        .await;
    log.publish_floor("--account=acme", 10).await;

    let relay_command = log.build_annal_command(&["relay", "--once", "--database-url", &database.url]);
    relay_command.run().await.assert_output(1, &[r#"{"published":1,"faults":1}"#]);

    // `annal_outbox_faults`, `fault` and `faults` are public names for invalid rows and their errors.
    let error_message = database.run_sql("SELECT fault FROM annal_outbox_faults").await;
    assert!(error_message.contains(&get_entry_time(10).to_string()), "{error_message}");
    assert_eq!(database.count_rows("annal_outbox").await, 0);
}

#[tokio::test]
#[ignore = "needs Kafka; run scripts/test"]
async fn bridge_records_a_change_below_a_floor_as_a_reject_without_its_content() {
    let log = TestLog::new(1).await;
    let change_log = TestLog::new(1).await;
    let map_file = NamedTempFile::new().unwrap();
    std::fs::write(&map_file, "changes = { columns = ['name'], snapshot_time = '.row.name' }\nentry = {}")
        .unwrap();
    for (entry_number, user_name) in [(9, "expired-name"), (10, "current-name")] {
        let source_metadata = json!({"schema": "public", "table": "users", "ts_ms": get_entry_time(entry_number).millis(), "lsn": entry_number});
        change_log
            .publish_entry(0, &json!({"op": "c", "after": {"name": user_name}, "source": source_metadata}))
            .await;
    }
    log.publish_floor("--account=acme", 10).await;

    let bridge_command = log.build_annal_command(&[
        "bridge",
        "--once",
        "--account",
        "acme",
        "--from",
        &change_log.topic,
        "--map",
    ]);
    bridge_command
        .args([map_file.path()])
        .run()
        .await
        .assert_output(1, &[r#"{"published":1,"skipped":0,"faults":1}"#]);

    let records = read_entry_topic(&log).await;
    let reject: Value = serde_json::from_str(records.lines().next().unwrap()).unwrap();
    assert_eq!(reject["from"], change_log.build_position(0, 0).to_string());
    // `fault` is the public name of the field that contains the validation error.
    assert!(reject["fault"].as_str().unwrap().contains(&get_entry_time(10).to_string()), "{reject}");
    assert!(records.contains("current-name") && !records.contains("expired-name"), "{records}");
}

#[tokio::test]
#[ignore = "needs Kafka; run scripts/test"]
async fn connected_publisher_refuses_an_entry_below_a_floor() {
    let log = TestLog::new(1).await;
    log.publish_floor("--account=acme", 10).await;
    let publisher = Publisher::connect(&log.build_kafka_settings(), WAIT_TIMEOUT).await.unwrap();
    let parse_entry =
        |entry_number| Entry::from_stored(build_sample_entry(entry_number).to_string().as_bytes()).unwrap();

    let error = publisher.publish(parse_entry(9)).err().unwrap();
    publisher.publish(parse_entry(10)).unwrap().await.unwrap();

    assert!(error.to_string().contains(&get_entry_time(10).to_string()), "{error}");
    assert_eq!(*error.entry, parse_entry(9));
}
