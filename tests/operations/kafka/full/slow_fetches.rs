//! Fetch sizing when, as with tiered storage, metadata requests are fast and Fetch requests are slow.

use std::time::Duration;

use futures_util::future::join_all;
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::json;

use crate::harness::*;
use crate::operations::kafka::cluster::TestCluster;
use crate::operations::kafka::proxy::ProxyMode;

const ENTRY_COUNT: u32 = 10_000;
/// A fetch size based on the metadata round trip would be 16 KiB. It would reach `MIN_EXPECTED_FETCH_BYTES` only if the
/// shortest round trip exceeded 45 ms.
const MIN_EXPECTED_FETCH_BYTES: usize = 750_000;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
async fn fetches_grow_when_only_fetch_requests_are_slow() {
    let cluster = TestCluster::start(1).await;
    let log = TestLog::create_on_brokers(&cluster.direct_brokers, 1).await;
    // A broker returns at least one complete batch, so large batches would hide the fetch size.
    let producer: FutureProducer =
        build_kafka_config(&log.brokers).set("batch.size", "8000").create().unwrap();
    let record_values: Vec<_> = (0..ENTRY_COUNT)
        .map(|entry_number| {
            build_sample_entry_with(entry_number, json!({"summary": "x".repeat(400)})).to_string()
        })
        .collect();
    let records = record_values.iter().map(|value| FutureRecord::<(), _>::to(&log.topic).payload(value));
    for delivery in join_all(records.map(|record| producer.send(record, WAIT_TIMEOUT))).await {
        delivery.unwrap();
    }
    // Only records that are at least 5 seconds old count as a backlog.
    let (stack, ()) = tokio::join!(Stack::new(&log), tokio::time::sleep(Duration::from_secs(6)));
    let proxy = cluster.get_proxy(1);
    // The delay far exceeds the time to decode a fetch on a busy machine, so fetching is the bottleneck.
    proxy.set_mode(ProxyMode::DelayFetches(Duration::from_millis(1000)));
    let build_program = |program_name| {
        stack.build_program(&log, program_name).env("ANNAL_KAFKA_BROKERS", &cluster.proxied_brokers)
    };

    let creator = build_program("annal-creator").start();
    stack.wait_until_caught_up(&log).await;
    creator.stop().await;
    let fetch_bytes = proxy.take_largest_response_bytes();
    assert!(
        fetch_bytes > MIN_EXPECTED_FETCH_BYTES,
        "the creator's largest fetch was {fetch_bytes} bytes, expected over {MIN_EXPECTED_FETCH_BYTES}"
    );

    build_program("annal").args(["verify"]).run().await.assert_success();
    let fetch_bytes = proxy.take_largest_response_bytes();
    assert!(
        fetch_bytes > MIN_EXPECTED_FETCH_BYTES,
        "verify's largest fetch was {fetch_bytes} bytes, expected over {MIN_EXPECTED_FETCH_BYTES}"
    );
}
