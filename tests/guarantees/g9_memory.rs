//! G9: a creator's memory is bounded, regardless of the backlog or the size of its entries.
#![cfg(target_os = "linux")]

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::*;

const ENTRY_BYTES: usize = 200 * 1024;
/// The large entries total 800 MiB when decompressed, and under 1 MiB in Kafka.
const LARGE_ENTRY_COUNT: u32 = 4096;
/// The default partition count, which assigns a partition to every writer.
const PARTITION_COUNT: i32 = 6;
const MAX_PEAK_RSS_KIB: u64 = 512 * 1024;
/// When large entries follow small ones, each of the 4 writers may decompress one fetch of 50 MiB before it reduces
/// its fetch size (docs/guarantees.md). Whether they do so simultaneously depends on scheduling.
const MAX_OVERSIZED_FETCHES_KIB: u64 = 4 * 50 * 1024;

fn read_peak_rss_kib(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// Drains `small_entry_count` small entries, followed by the backlog of large ones.
async fn assert_drains_in_bounded_memory(small_entry_count: u32, max_rss_kib: u64) {
    let log = TestLog::new(PARTITION_COUNT).await;
    let stack = Stack::new(&log).await;
    log.publish_entries(&build_sample_entries(LARGE_ENTRY_COUNT..LARGE_ENTRY_COUNT + small_entry_count))
        .await;
    let padding = "x".repeat(ENTRY_BYTES);
    // The padding is inserted after serialisation, which is slow for this size in a debug build.
    let build_record = |entry_number| {
        build_sample_entry_with(entry_number, json!({"summary": "@"})).to_string().replace('@', &padding)
    };
    for entry_numbers in Vec::from_iter(0..LARGE_ENTRY_COUNT).chunks(256) {
        join_all(entry_numbers.iter().map(|&entry_number| {
            log.send_value(entry_number as i32 % PARTITION_COUNT, build_record(entry_number))
        }))
        .await;
    }

    let creator = stack.start_creator(&log);
    let mut applied_count = 0;
    // Each step has its own timeout, because the entire drain may exceed one timeout on a slow machine.
    while applied_count < (small_entry_count + LARGE_ENTRY_COUNT) as usize {
        let poll_progress = async || {
            Some(stack.database.count_entries().await).filter(|row_count| *row_count > applied_count)
        };
        applied_count = wait_until("the entry count to increase", poll_progress).await;
        assert!(
            read_peak_rss_kib(&creator) < max_rss_kib,
            "peak RSS is {} KiB after {applied_count} entries, expected under {max_rss_kib} KiB",
            read_peak_rss_kib(&creator)
        );
    }

    stack.wait_until_caught_up(&log).await;
    let last_entry = stack
        .api_client
        .get(&format!("{ENTRIES_PATH}/{}", build_sample_id(LARGE_ENTRY_COUNT - 1)))
        .await
        .assert_status(200)
        .json();
    assert!(
        last_entry["summary"] == padding,
        "the summary of entry {} differs from the published summary",
        LARGE_ENTRY_COUNT - 1
    );
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g9_a_backlog_of_large_compressible_entries_drains_in_under_512_mib() {
    assert_drains_in_bounded_memory(0, MAX_PEAK_RSS_KIB).await;
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Kafka and PostgreSQL; run scripts/test --full"]
    async fn g9_memory_is_bounded_when_large_entries_follow_small_ones() {
        assert_drains_in_bounded_memory(30_000, MAX_PEAK_RSS_KIB + MAX_OVERSIZED_FETCHES_KIB).await;
    }
}
