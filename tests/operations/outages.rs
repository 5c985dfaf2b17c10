//! The servers survive Kafka and database outages, report their lag, and shut down cleanly.

use crate::harness::*;

const LAG_METRIC: &str = "annal_lag_seconds";

/// Kills and restarts `service` while a stack is running, and asserts that each entry is applied once.
async fn assert_recovers_from_outage(service: &Service, log: TestLog, database: Database) {
    let stack = Stack::with_database(&log, database).await;
    log.publish_entries(&build_sample_entries(0..4)).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    let wait_for_lag = async |predicate: fn(f64) -> bool| {
        for server in [&creator, &stack.querier] {
            server.wait_for_metric(LAG_METRIC, &[("stack", &log.topic)], predicate).await;
        }
    };
    wait_for_lag(|lag_seconds| lag_seconds < 3.0).await;

    service.run_command("kill").await;
    wait_for_lag(|lag_seconds| lag_seconds > 4.0).await;
    service.run_command("start").await;
    log.publish_entries(&build_sample_entries(4..8)).await;

    stack.wait_until_caught_up(&log).await;
    wait_for_lag(|lag_seconds| lag_seconds < 3.0).await;
    assert_eq!(stack.list_entries().await, build_sample_entries(0..8));
    assert_eq!(stack.database.count_rows("unserved").await, 0);
    creator.stop().await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_stack_recovers_from_a_kafka_outage() {
    let kafka_server = Service::start_kafka().await;
    assert_recovers_from_outage(
        &kafka_server,
        TestLog::create_on_brokers(&kafka_server.address, 2).await,
        Database::new().await,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_stack_recovers_from_a_database_outage() {
    let postgres_server = Service::start_postgres().await;
    assert_recovers_from_outage(
        &postgres_server,
        TestLog::new(2).await,
        Database::create_on_server(&postgres_server.address).await,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn every_server_exits_with_0_on_sigterm_even_while_writes_are_failing() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    let gateway = log.build_program("annal-gateway").start();
    stack.database.block_writes("segment_pages").await;
    log.create_admin_client(&gateway)
        .await
        .post("/v1/entries", build_sample_entry(1).to_string())
        .await
        .assert_status(202);
    let labels = [("topic", &*log.topic), ("partition", "0")];
    creator.wait_for_metric("annal_partition_lag_records", &labels, |lag_records| lag_records == 1.0).await;
    // `lane` is the public label value for a partition worker.
    creator
        .wait_for_metric("annal_retries_total", &[("task", "lane")], |retry_count| retry_count > 0.0)
        .await;

    for server in [creator, gateway, stack.querier] {
        server.stop().await;
    }
}
