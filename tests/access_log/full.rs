//! The slow tests of the access log.

use reqwest::Method;
use serde_json::json;

use super::{create_client, start_dev_server, wait_for_records};
use crate::harness::build_sample_entry_with;

#[tokio::test]
async fn stalled_export_is_recorded_as_started_and_then_as_aborted() {
    let dev_server = start_dev_server(&[]).await;
    // 24 MB exceed the sockets' buffers, so the export stalls until the client reads.
    for batch_index in 1..=3 {
        let large_fields = json!({"details": {"padding": "x".repeat(200_000)}});
        let entry_numbers = batch_index * 100..batch_index * 100 + 40;
        dev_server
            .publish_entries(
                entry_numbers.map(|number| build_sample_entry_with(number, large_fields.clone())),
            )
            .await;
    }
    let reader = create_client(&dev_server, "--account acme --scope read --sub ada").await;
    let response = reader.build_request(Method::GET, "/v1/accounts/acme/export").send().await.unwrap();
    wait_for_records(&dev_server.api_client, "acme", "ada", 1).await;
    drop(response);

    let records = wait_for_records(&dev_server.api_client, "acme", "ada", 2).await;
    assert_eq!([&records[0]["details"]["state"], &records[1]["details"]["state"]], ["started", "aborted"]);
    assert_eq!(records[0]["correlation_id"], records[1]["correlation_id"]);
    assert_eq!(records[1]["outcome"], "failure");
}
