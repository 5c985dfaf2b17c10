//! The client on two real stacks of one log.

use std::collections::BTreeSet;

use annal_client::{Error, Query, Start};
use annal_publisher::Publisher;
use futures_util::StreamExt;

use super::mock_servers::SwitchableProxy;
use super::{create_client, get_entry_numbers};
use crate::harness::{Stack, TestLog, WAIT_TIMEOUT, build_sample_entry};

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g10_feed_subscriber_misses_no_late_or_backdated_entry_across_failovers() {
    let log = TestLog::new(3).await;
    let stacks: [_; 2] = tokio::join!(Stack::new(&log), Stack::new(&log)).into();
    let proxies = [SwitchableProxy::new().await, SwitchableProxy::new().await];
    let client = create_client(
        &[&proxies[0].url, &proxies[1].url],
        &log.create_token("--account acme --scope read").await,
    );
    let mut pages = client.follow(&Query::new("acme").page_size(4), Start::Beginning);
    let mut published_numbers = Vec::new();
    let mut received_numbers = Vec::new();

    for round_index in 0..4 {
        // The active region's creator has been stopped since the region was last active, so that region is behind the cursor.
        let active_index = round_index % 2;
        let inactive_index = 1 - active_index;
        proxies[inactive_index].set_target(None);
        proxies[active_index].set_target(Some(&stacks[active_index].api_client.url));
        let _creator = stacks[active_index].start_creator(&log);
        for step_index in 0..9 {
            let published_count = published_numbers.len() as u32;
            // Each step publishes a newest entry, a late entry between delivered entries, and an oldest entry.
            for (index_in_step, entry_number) in
                [10_000 + published_count * 2, 10_000 + published_count / 3 * 2 + 1, 5000 - published_count]
                    .into_iter()
                    .enumerate()
            {
                log.publish_entry(
                    ((step_index + index_in_step) % 3) as i32,
                    &build_sample_entry(entry_number),
                )
                .await;
                published_numbers.push(entry_number);
            }
        }

        // In every round but the last, the client fails over with entries still unread.
        let unread_count = if round_index < 3 { 10 } else { 0 };
        let mut serving_region_urls = BTreeSet::new();
        let page_reading_future = async {
            while received_numbers.len() + unread_count < published_numbers.len() {
                match pages.next().await.unwrap() {
                    Ok(page) => {
                        assert_eq!(page.gaps, []);
                        received_numbers.extend(get_entry_numbers(&page.entries));
                        serving_region_urls.insert(page.region.to_string());
                    }
                    Err(error) => assert!(matches!(error, Error::Unavailable(_)), "{error}"),
                }
            }
        };
        tokio::time::timeout(WAIT_TIMEOUT, page_reading_future).await.unwrap_or_else(|_| {
            panic!("timed out after {WAIT_TIMEOUT:?} waiting for an entry in round {round_index}")
        });
        assert_eq!(serving_region_urls, [proxies[active_index].url.clone()].into());
    }

    received_numbers.sort_unstable();
    published_numbers.sort_unstable();
    assert_eq!(received_numbers, published_numbers);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn read_with_a_receipt_uses_the_region_that_has_applied_it() {
    let log = TestLog::new(1).await;
    let (stopped_stack, running_stack) = tokio::join!(Stack::new(&log), Stack::new(&log));
    let (stopped_creator, _running_creator) = tokio::join!(
        stopped_stack.start_creator_and_catch_up(&log),
        running_stack.start_creator_and_catch_up(&log)
    );
    drop(stopped_creator);
    let client = create_client(
        &[&stopped_stack.api_client.url, &running_stack.api_client.url],
        &log.create_token("--account acme --scope read").await,
    );
    // With this threshold, only the receipt's position, and not the lag, can cause a failover.
    let client = client.with_lag_threshold(WAIT_TIMEOUT);

    let publisher = Publisher::new(&log.build_kafka_settings()).unwrap();
    let receipt = publisher.publish(annal_publisher::entry("acme", "note")).unwrap().await.unwrap();
    let response = client.at_least([receipt.position.clone()]).entry("acme", receipt.id).await.unwrap();

    assert_eq!(response.region.to_string(), running_stack.api_client.url);
    assert_eq!(response.value.unwrap().position, receipt.position);
}
