//! Tests of legal holds (G15), against `annal dev`.

use serde_json::json;

use super::{get_id, list_readable_numbers, list_stored_numbers, run_command, start_with_entries};
use crate::dev::{REDACTIONS_PATH, collect_field};
use crate::harness::{build_sample_id, get_entry_time};

#[tokio::test]
async fn g15_a_hold_defers_floors_and_redactions_until_its_release() {
    let dev_server = start_with_entries().await;
    let hold = run_command(&dev_server, "hold create --account acme --reason Case").await;

    let prune_command = format!("prune --all-accounts --before {} --grace 0s --yes", get_entry_time(3));
    let floor = run_command(&dev_server, &prune_command).await;
    let redaction = dev_server.post_erasure(json!({"ids": [build_sample_id(4)]})).await;

    assert_eq!([&floor["deferred_by"], &redaction["deferred_by"]], [&json!([hold["id"]]); 2]);
    assert_eq!(list_readable_numbers(&dev_server, "acme").await, [1, 2, 3, 4]);
    assert_eq!(list_stored_numbers(&dev_server, "acme").await, [1, 2, 3, 4]);
    assert_eq!(list_stored_numbers(&dev_server, "globex").await, [3, 4]);
    let retention = run_command(&dev_server, "retention show --account acme").await;
    assert_eq!(retention["deferred_erasures"][0]["id"], redaction["id"]);
    assert_eq!(run_command(&dev_server, "hold list").await["id"], hold["id"]);

    let release_command = format!("hold release {}", get_id(&hold));
    dev_server
        .build_annal_command(&release_command)
        .run()
        .await
        .assert_output(1, &["defers 2 erasures", "--yes"]);
    run_command(&dev_server, &format!("{release_command} --yes")).await;

    assert_eq!(list_readable_numbers(&dev_server, "acme").await, [3, 4]);
    assert_eq!(list_stored_numbers(&dev_server, "acme").await, [3]);
    let notices = dev_server.list_entries("/v1/accounts/acme/entries?order=asc&type=annal.hold*").await;
    assert_eq!(collect_field(&notices, "type"), json!(["annal.hold", "annal.hold_release"]));
}

#[tokio::test]
async fn g15_a_hold_with_a_range_defers_only_the_redaction_of_that_range() {
    let dev_server = start_with_entries().await;
    let request = json!({"since": get_entry_time(2), "until": get_entry_time(4), "reason": "Case"});
    dev_server.api_client.post("/v1/accounts/acme/holds", request.to_string()).await.assert_status(202);

    dev_server.post_erasure(json!({"ids": Vec::from_iter((1..=4).map(build_sample_id))})).await;

    assert_eq!(list_stored_numbers(&dev_server, "acme").await, [2, 3]);
}

#[tokio::test]
async fn g15_a_hold_is_released_only_through_its_own_account_and_route() {
    let dev_server = start_with_entries().await;
    let hold = run_command(&dev_server, "hold create --account acme --reason Case").await;
    let api_client = &dev_server.api_client;

    let foreign_path = format!("/v1/accounts/globex/holds/{}/release", get_id(&hold));
    api_client.post(&foreign_path, r#"{"reason": "Closed"}"#).await.assert_status(404);
    let directive = json!({"directive": {"release_hold": {"id": hold["id"]}}, "reason": "Closed"});
    let problem = api_client.post(REDACTIONS_PATH, directive.to_string()).await.assert_status(422).json();

    assert_eq!(problem["field"], "directive");
    assert_eq!(run_command(&dev_server, "hold list --account acme").await["id"], hold["id"]);
    assert_eq!(run_command(&dev_server, "retention show --account globex").await["holds"], json!([]));
}

#[tokio::test]
async fn an_invalid_hold_or_rule_reports_the_invalid_field() {
    let dev_server = start_with_entries().await;
    for (path, request, expected_field) in [
        ("*/holds", json!({"reason": "Case"}), "account"),
        ("acme/holds", json!({"reason": " "}), "reason"),
        ("acme/holds", json!({"reason": "Case", "since": "2025-01-02", "until": "2025-01-01"}), "until"),
        ("acme/holds", json!({"reason": "Case", "since": "soon"}), "since"),
        ("acme/holds/7/release", json!({"reason": "Case"}), "id"),
        ("acme/retention/set", json!({"reason": "Plan", "keep": "0s"}), "keep"),
        ("acme/retention/set", json!({"reason": "Plan", "keep": "6m"}), "keep"),
    ] {
        let response = dev_server.api_client.post(&format!("/v1/accounts/{path}"), request.to_string()).await;
        assert_eq!(response.assert_status(422).json()["field"], expected_field, "{path} {request}");
    }
}
