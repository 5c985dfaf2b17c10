//! `annal status` and `GET /v1/status`.

use serde_json::Value;

use crate::harness::*;

async fn get_status_from_database(database: &Database) -> Value {
    build_annal_command(&["status", "--database-url", &database.url]).run().await.parse_json_lines().remove(0)
}

/// Returns the table that `annal status` prints on a terminal, which `script` provides.
async fn get_status_table(database: &Database) -> String {
    let script = Program::new("script").args(["-qec", "stty cols 200; \"$PROGRAM\" status", "/dev/null"]);
    let script = script.env("PROGRAM", get_executable_path("annal")).env("ANNAL_DATABASE_URL", &database.url);
    script.run().await.assert_success()
}

fn count_owned_partitions(status: &Value) -> usize {
    status["partitions"].as_array().unwrap().iter().filter(|partition| partition["owner"].is_string()).count()
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn status_reports_a_stack_name_only_from_a_querier() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;

    assert_eq!(stack.get_status().await.stack, log.topic);
    assert_eq!(get_status_from_database(&stack.database).await["stack"], Value::Null);
    let misnamed_command = stack.build_annal_command(&log, &["status"]).env("ANNAL_STACK", "another-stack");
    assert_eq!(misnamed_command.run().await.parse_json_lines()[0]["stack"], Value::Null);
    assert!(!get_status_table(&stack.database).await.contains("default"));
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn status_does_not_report_a_stopped_or_suspended_creator_as_owner() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let database = stack.database.create_role("querier").await;
    let wait_for_owned_partitions = async |expected_count| {
        wait_until(&format!("{expected_count} partitions to have an owner"), async || {
            let statuses =
                [get_status_from_database(&database).await, stack.api_client.get("/v1/status").await.json()];
            let has_expected_owner_count = |status: &Value| {
                status["partitions"].is_array() && count_owned_partitions(status) == expected_count
            };
            statuses.iter().all(has_expected_owner_count).then_some(())
        })
        .await;
    };
    let creator = stack.start_creator_and_catch_up(&log).await;
    // The log has one entry partition and one erasure partition.
    wait_for_owned_partitions(2).await;
    wait_until("the state `ok`", async || get_status_table(&database).await.contains(" ok ").then_some(()))
        .await;

    creator.stop().await;

    wait_for_owned_partitions(0).await;
    let table = get_status_table(&database).await;
    assert!(table.contains("no creator") && !table.contains(" ok "), "{table}");

    let creator = stack.start_creator(&log);
    wait_for_owned_partitions(2).await;
    creator.send_signal(rustix::process::Signal::STOP);
    wait_for_owned_partitions(0).await;
}
