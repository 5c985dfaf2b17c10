//! Tests of the route that reads several timelines in one request.

use serde_json::{Value, json};

use super::ACME_PATH;
use crate::dev::{DevServer, collect_field, get_entry_numbers, parse_reference};
use crate::harness::*;

const TIMELINES_PATH: &str = "/v1/accounts/acme/timelines";

#[tokio::test]
async fn timelines_are_returned_in_request_order_with_a_cursor_for_the_next_page() {
    let dev_server = DevServer::start().await;
    dev_server
        .publish_entries(
            build_sample_entries(0..7)
                .into_iter()
                .chain([build_sample_entry_with(7, json!({"subject": parse_reference("url:a/b:c")}))]),
        )
        .await;
    let references = json!(["url:a/b:c", "incident:none", "incident:P1"]);
    let response = dev_server
        .api_client
        .post(TIMELINES_PATH, json!({"refs": references}).to_string())
        .await
        .assert_status(200)
        .json();
    let timelines = response["timelines"].as_array().unwrap();
    assert_eq!(collect_field(timelines, "ref"), references);
    let entry_numbers: Vec<_> =
        timelines.iter().map(|timeline| get_entry_numbers(timeline["entries"].as_array().unwrap())).collect();
    assert_eq!(entry_numbers, [vec![7], vec![], vec![6, 5, 4, 3, 2]]);
    assert_eq!(timelines[0]["next_cursor"], Value::Null);
    let next_page_path =
        format!("{ACME_PATH}/timelines/incident/P1?cursor={}", timelines[2]["next_cursor"].as_str().unwrap());
    assert_eq!(dev_server.list_entry_numbers(&next_page_path).await, [1, 0]);

    for (body, expected_parameter) in [
        (json!({"refs": []}), "refs"),
        (json!({"refs": vec!["a:b"; 101]}), "refs"),
        (json!({"refs": ["a:b", "nameless"]}), "refs[1]"),
        (json!({"refs": ["a:b"], "limit": 0}), "limit"),
        (json!({"refs": ["a:b"], "limt": 5}), "limt"),
    ] {
        assert_eq!(
            dev_server.api_client.post(TIMELINES_PATH, body.to_string()).await.assert_status(400).json()["parameter"],
            expected_parameter
        );
    }
}

#[tokio::test]
async fn timelines_over_the_page_size_limit_are_truncated_with_a_cursor_to_the_first_omitted_entry() {
    let dev_server = DevServer::start().await;
    dev_server
        .publish_entries((0..45).map(|entry_number| {
            build_sample_entry_with(entry_number, json!({"summary": ".".repeat(200_000)}))
        }))
        .await;
    let body =
        json!({"refs": ["incident:P1", "service:checkout", "incident:none"], "limit": 100}).to_string();
    let response = dev_server.api_client.post(TIMELINES_PATH, body).await.assert_status(200).json();
    assert_eq!(response["timelines"][1]["entries"], json!([]));
    assert_eq!(response["timelines"][2]["next_cursor"], Value::Null);
    let next_page_path = format!(
        "{ACME_PATH}/timelines/service/checkout?cursor={}&limit=50",
        response["timelines"][1]["next_cursor"].as_str().unwrap()
    );
    let page = dev_server.api_client.get(&next_page_path).await.assert_status(200).json();
    assert_eq!(get_entry_numbers(page["entries"].as_array().unwrap())[0], 44);
}
