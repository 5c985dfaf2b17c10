//! The programs under examples/producers and examples/saga. A saga is a sequence of local transactions in
//! several services, in which a failed step is compensated.

use annal_shared::Position;

use super::{
    VECTOR_TIME, build_relay, create_outbox_database, get_example_path, get_field_texts, read_example,
    read_id_vectors,
};
use crate::harness::{ENTRIES_PATH, Program, Stack, TestLog, get_executable_directory};

/// Returns the path of an example's binary. `cargo test` builds the examples unless it is limited to one test target.
fn get_rust_example_path(name: &str) -> String {
    get_executable_directory().join("examples").join(name).display().to_string()
}

fn get_required_variable(variable_name: &str) -> String {
    std::env::var(variable_name).unwrap_or_else(|_| panic!("{variable_name} is not set; run scripts/test"))
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL, Python and Java; run scripts/test"]
async fn producers_in_three_languages_agree_on_ids_entries_and_partitions() {
    let log = TestLog::new(6).await;
    let stack = Stack::new(&log).await;
    let input_tsv: String = read_id_vectors()
        .iter()
        .map(|[source, source_id, _]| format!("{VECTOR_TIME}\t{source}\t{source_id}\n"))
        .collect();
    let producers = [
        log.build_program(&get_rust_example_path("producer")),
        log.build_program(&get_required_variable("PRODUCER_PYTHON"))
            .args([get_example_path("producers/producer.py")]),
        log.build_program("java").args(["-cp", &get_required_variable("PRODUCER_CLASSPATH"), "Producer"]),
    ];
    let producer_count = producers.len();

    let mut positions: Vec<Position> = Vec::new();
    for producer in producers {
        let receipts = producer.stdin(input_tsv.clone()).run().await.assert_success();
        let (ids, position_texts): (Vec<_>, Vec<_>) =
            receipts.lines().map(|line| line.split_once(' ').unwrap()).unzip();
        assert_eq!(ids, read_id_vectors().iter().map(|[.., id]| *id).collect::<Vec<_>>());
        positions
            .extend(position_texts.iter().map(|position_text| position_text.parse::<Position>().unwrap()));
    }
    let expected_positions = (0..producer_count * read_id_vectors().len())
        .map(|offset| log.build_position(positions[0].partition, offset as i64));
    assert_eq!(positions, expected_positions.collect::<Vec<_>>());

    let _creator = stack.start_creator_and_catch_up(&log).await;
    assert_eq!(stack.list_entries().await.len(), read_id_vectors().len());
    assert!(stack.list_rejects().await.is_empty());
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn each_saga_in_the_readme_produces_its_documented_entries() {
    let log = TestLog::new(2).await;
    let orders_database = create_outbox_database().await;
    let payments_database = create_outbox_database().await;
    let stack = Stack::new(&log).await;
    orders_database.run_sql(&read_example("saga/orders.sql")).await;
    payments_database.run_sql(&read_example("saga/payments.sql")).await;
    let readme = read_example("saga/README.md");
    // In each table row, the first code span is the command, and the others are the expected entry types.
    let rows = readme.lines().filter(|line| line.starts_with("| `"));
    let cases: Vec<Vec<&str>> = rows.map(|row| row.split('`').skip(1).step_by(2).collect()).collect();
    assert_eq!(cases.len(), 4);

    for case in &cases {
        let saga = Program::new(&get_rust_example_path("saga")).args(case[0].split(' '));
        saga.env("ORDERS_DATABASE_URL", &orders_database.url)
            .env("PAYMENTS_DATABASE_URL", &payments_database.url)
            .run()
            .await
            .assert_success();
    }
    for outbox_database in [&payments_database, &orders_database] {
        build_relay(&log, outbox_database).args(["--once"]).run().await.assert_success();
    }

    let _creator = stack.start_creator_and_catch_up(&log).await;
    for case in &cases {
        let order_id = case[0].split(' ').nth(1).unwrap();
        let order_entries = stack
            .api_client
            .list_all_pages(&format!("{ENTRIES_PATH}?correlation_id=order-{order_id}&order=asc"), "entries")
            .await;
        assert_eq!(get_field_texts(&order_entries, "type"), case[1..]);
    }
    assert_eq!(orders_database.run_sql("SELECT units FROM stock").await, "8");
    assert_eq!(payments_database.run_sql("SELECT cents FROM balances").await, "1000");
}
