//! G3: stacks that applied the same records have the same content, regardless of order and crashes.

use std::ops::Range;

use annal_publisher::Publisher;
use annal_shared::{Entry, Reason};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::*;

const CODECS: [&str; 5] = ["uncompressed", "gzip", "snappy", "lz4", "zstd"];
const ROUND_COUNT: u32 = 10;
/// The number of entries that each of the three producers publishes in a round.
const ENTRIES_PER_PRODUCER: u32 = 100;

fn build_ndjson(entry_numbers: Range<u32>) -> String {
    entry_numbers.map(|entry_number| format!("{}\n", build_sample_entry(entry_number))).collect()
}

async fn publish_with_library(publisher: &Publisher, entry_numbers: Range<u32>) {
    let parse_entry = |entry: Value| Entry::from_stored(entry.to_string().as_bytes()).unwrap();
    for receipt in join_all(
        entry_numbers
            .map(|entry_number| publisher.publish(parse_entry(build_sample_entry(entry_number))).unwrap()),
    )
    .await
    {
        receipt.unwrap();
    }
}

/// Publishes the entries `entry_numbers` with `codec`, an invalid record, and a duplicate of the
/// library's entry `duplicate_number`.
async fn publish_with_kcat(log: &TestLog, codec: &str, entry_numbers: Range<u32>, duplicate_number: u32) {
    let kcat_options = ["-z", &codec.replace("uncompressed", "none"), "-X", "linger.ms=100", "-d", "msg"];
    let kcat_input = format!(
        "{}invalid in {codec}\n{}\n",
        build_ndjson(entry_numbers),
        build_sample_entry(duplicate_number)
    );
    // kcat sends a batch uncompressed if it finds no broker support for the codec, and reports that only
    // in its debug output.
    log.build_kcat_command()
        .args(kcat_options)
        .stdin(kcat_input)
        .run()
        .await
        .assert_output(0, &[&format!(", {codec})")]);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g3_two_stacks_converge_on_every_producers_entries_while_one_creator_is_repeatedly_killed() {
    let log = TestLog::new(3).await;
    let (east_stack, west_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    let _east_creator = east_stack.start_creator_and_catch_up(&log).await;
    let gateway = log.build_program("annal-gateway").start();
    let gateway_client = log.create_admin_client(&gateway).await;
    let publisher = Publisher::new(&log.build_kafka_settings()).unwrap();

    // `east_stack` applies the earliest of three records last, so it must reclassify the other two.
    let blocking_transaction = Transaction::begin(&log, 2, &json!("aborted")).await;
    log.publish_entry(2, &build_sample_entry(0)).await;
    let conflict_position =
        log.publish_entry(1, &build_sample_entry_with(0, json!({"summary": "Other"}))).await;
    let duplicate_position = log.publish_entry(0, &build_sample_entry(0)).await;
    east_stack.wait_for_position(&conflict_position).await;
    east_stack.wait_for_position(&duplicate_position).await;
    assert_eq!(east_stack.list_reject_reasons().await, [(duplicate_position, Reason::IdConflict)]);
    blocking_transaction.abort().await;

    for (round_index, codec) in (0..ROUND_COUNT).zip(CODECS.iter().cycle()) {
        // Producer 0 is the library, 1 is the gateway, and 2 is kcat. Entry 0 is already published.
        let get_entry_numbers = |producer_index| {
            1 + (round_index * 3 + producer_index) * ENTRIES_PER_PRODUCER
                ..1 + (round_index * 3 + producer_index + 1) * ENTRIES_PER_PRODUCER
        };
        let crash_creator = async {
            let count_before = west_stack.database.count_entries().await;
            let _killed_on_drop = west_stack.start_creator(&log);
            wait_until("a commit", async || {
                (west_stack.database.count_entries().await > count_before).then_some(())
            })
            .await;
        };
        let publish_with_gateway = async {
            gateway_client.post("/v1/entries", build_ndjson(get_entry_numbers(1))).await.assert_status(202)
        };
        let publish_with_kcat =
            publish_with_kcat(&log, codec, get_entry_numbers(2), get_entry_numbers(0).start);
        tokio::join!(
            crash_creator,
            publish_with_library(&publisher, get_entry_numbers(0)),
            publish_with_gateway,
            publish_with_kcat
        );
    }
    let _west_creator = west_stack.start_creator_and_catch_up(&log).await;
    east_stack.wait_until_caught_up(&log).await;

    assert!(
        east_stack.list_entries().await == build_sample_entries(0..=ROUND_COUNT * 3 * ENTRIES_PER_PRODUCER),
        "the entries of `east_stack` differ from those published"
    );
    for route in ["entries", "timelines/incident/P1", "timelines/service/checkout"] {
        let path = format!("/v1/accounts/acme/{route}");
        let (east_entries, west_entries) =
            tokio::join!(east_stack.list_served_entries(&path), west_stack.list_served_entries(&path));
        assert_eq!(west_entries.len() as u32, 1 + ROUND_COUNT * 3 * ENTRIES_PER_PRODUCER, "{route}");
        assert!(east_entries == west_entries, "the stacks differ in {route}");
    }
    assert_eq!(east_stack.list_rejects().await, west_stack.list_rejects().await);
    let reasons = east_stack.list_reject_reasons().await;
    assert_eq!(
        (&reasons[0], reasons.len() as u32),
        (&(conflict_position, Reason::IdConflict), 1 + ROUND_COUNT)
    );
}
