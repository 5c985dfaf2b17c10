//! Pages, cursors and `at_least`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{DevServer, get_entry_numbers};
use crate::harness::{ENTRIES_PATH, build_sample_entry, build_sample_entry_with, build_sample_id};

/// Returns the entry numbers and the next cursor of the page for `query`.
async fn get_page(dev_server: &DevServer, query: &str) -> (Vec<u32>, Option<String>) {
    let page = dev_server.api_client.get(&format!("{ENTRIES_PATH}?{query}")).await.assert_status(200).json();
    (get_entry_numbers(page["entries"].as_array().unwrap()), page["next_cursor"].as_str().map(str::to_owned))
}

#[tokio::test]
async fn cursor_resumes_after_its_page_despite_new_entries() {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries((1..=49).map(build_sample_entry)).await;
    let (first_page, cursor) = get_page(&dev_server, "").await;
    assert_eq!(first_page, Vec::from_iter((25..=49).rev()));

    dev_server.publish_entries([0, 50].map(build_sample_entry)).await;

    let cursor_query = format!("cursor={}", cursor.unwrap());
    assert_eq!(get_page(&dev_server, &cursor_query).await, ((0..=24).rev().collect(), None));
    let reversed_response =
        dev_server.api_client.get(&format!("{ENTRIES_PATH}?{cursor_query}&order=asc")).await;
    assert_eq!(reversed_response.assert_status(400).json()["parameter"], "cursor");
}

#[tokio::test]
async fn page_that_reaches_the_byte_limit_is_short_and_has_a_cursor() {
    let dev_server = DevServer::start().await;
    dev_server
        .publish_entries((0..40).map(|entry_number| {
            build_sample_entry_with(entry_number, json!({"summary": "x".repeat(250_000)}))
        }))
        .await;

    let (first_page, cursor) = get_page(&dev_server, "order=asc&limit=1000").await;
    let (second_page, last_cursor) =
        get_page(&dev_server, &format!("order=asc&limit=1000&cursor={}", cursor.unwrap())).await;

    // A page ends with the entry that reaches the limit of 8 MiB.
    assert_eq!(first_page.len(), (8_usize << 20).div_ceil(250_000));
    assert_eq!(([first_page, second_page].concat(), last_cursor), ((0..40).collect(), None));
}

#[tokio::test]
async fn read_waits_for_at_least() {
    let dev_server = DevServer::start().await;
    let path = format!("{ENTRIES_PATH}/{}?at_least=0:0,annal.entries.v1:0:1&wait=60", build_sample_id(1));
    let read_request = dev_server.api_client.get(&path);
    let publish_task = async {
        let started_at = Instant::now();
        let timeout_response = dev_server
            .api_client
            .get(&format!("{ENTRIES_PATH}?at_least=0:0&wait=1"))
            .await
            .assert_status(503);
        assert!(started_at.elapsed() >= Duration::from_secs(1));
        assert_eq!(timeout_response.header("retry-after"), Some("1"));
        dev_server.publish_entries([build_sample_entry(0)]).await;
        dev_server.publish_entries([build_sample_entry(1)]).await;
    };

    let response = tokio::join!(read_request, publish_task).0.assert_status(200);

    assert_eq!(response.json()["position"], "annal.entries.v1:0:1");
    response.header("annal-lag-seconds").unwrap().parse::<u64>().unwrap();
}

#[tokio::test]
async fn every_read_refuses_a_position_that_the_stack_has_not_applied() {
    let dev_server = DevServer::start().await;
    dev_server
        .publish_entries([build_sample_entry(0), build_sample_entry_with(0, json!({"summary": "conflict"}))])
        .await;
    let routes =
        ["entries", &format!("entries/{}", build_sample_id(0)), "timelines/a/1", "rejects", "rejects/0:1"];
    for path in
        routes.map(|route| format!("/v1/accounts/acme/{route}")).into_iter().chain(["/v1/status".into()])
    {
        dev_server.api_client.get(&format!("{path}?at_least=0:1&wait=60")).await.assert_status(200);
        for unapplied_position in ["0:2", "0:1,1:0", "0:1&at_least=another:0:0"] {
            dev_server
                .api_client
                .get(&format!("{path}?at_least={unapplied_position}&wait=0"))
                .await
                .assert_status(503);
        }
    }
}
