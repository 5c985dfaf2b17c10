//! The routes that manage destinations: their effects, their validation and their isolation between tenants.

use reqwest::Method;
use serde_json::{Value, json};

use super::destination::{DESTINATIONS_PATH, TestDestination, start_dev_server};
use super::receiver::Receiver;
use crate::dev::{DevServer, collect_field};
use crate::harness::{ApiResponse, ENTRIES_PATH, build_sample_entries, get_entry_time};

#[tokio::test]
async fn g16_pause_and_deletion_stop_delivery_and_are_recorded() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({"name": "SIEM"})).await;
    let control = TestDestination::create(&dev.api_client, json!({})).await;
    assert_eq!(destination.post_action("pause", json!({})).await["state"], "paused");
    dev.publish_entries(build_sample_entries([1])).await;
    control.receiver.wait_for_entries([1]).await;
    destination.wait_for_status("a lag", |status| status["lag_seconds"].as_f64() > Some(0.0)).await;
    assert_eq!(destination.post_action("test", json!({})).await, json!({"delivered": true, "error": null}));
    assert_eq!(destination.receiver.list_entry_numbers(), [0; 0]);

    destination.post_action("resume", json!({})).await;
    destination.receiver.wait_for_entries([1]).await;
    ApiResponse::from_request(dev.api_client.build_request(Method::DELETE, &destination.path))
        .await
        .assert_status(204);
    dev.publish_entries(build_sample_entries([2])).await;
    control.receiver.wait_for_entries([2]).await;
    assert_eq!(destination.receiver.list_entry_numbers(), [1]);
    dev.api_client.get(&destination.path).await.assert_status(404);

    let destination_id = destination.creation_response["id"].as_str().unwrap();
    let changes = dev
        .list_entries(&format!("/v1/accounts/acme/timelines/destination/{destination_id}?order=asc"))
        .await;
    let expected_types =
        ["create", "pause", "resume", "delete"].map(|event| format!("annal.destination.{event}"));
    assert_eq!(collect_field(&changes, "type"), json!(expected_types));
    assert_eq!(changes[3]["actor"], json!({"type": "operator", "id": "dev"}));
    assert_eq!(changes[3]["subject"]["name"], "SIEM");
}

#[tokio::test]
async fn g16_replay_repeats_history_and_skips_no_pending_entry() {
    let dev = start_dev_server().await;
    dev.publish_entries(build_sample_entries(10..=14)).await;
    let destination = TestDestination::create(&dev.api_client, json!({})).await;
    destination.post_action("pause", json!({})).await;
    dev.publish_entries(build_sample_entries([1])).await;
    assert_eq!(
        destination.post_action("replay", json!({"since": get_entry_time(12)})).await["replaying"],
        true
    );
    destination.post_action("resume", json!({})).await;

    destination.receiver.wait_for_entries([1]).await;
    assert_eq!(destination.receiver.list_entry_numbers(), [12, 13, 14, 1]);
    destination.wait_for_member("replaying", false).await;
    destination.post_action("replay", json!({})).await;
    destination.receiver.wait_for_entries(10..=11).await;
    assert_eq!(destination.receiver.list_entry_numbers()[4..], [10, 11, 12, 13, 14, 1]);
}

#[tokio::test]
async fn g16_tenant_cannot_see_or_change_another_accounts_destination() {
    let dev = start_dev_server().await;
    let destination = TestDestination::create(&dev.api_client, json!({})).await;
    let token = dev
        .build_annal_command("token --key .annal/signing.key --account other --scope admin,read")
        .run()
        .await
        .assert_success();
    let other_client = dev.api_client.with_token(&token);

    let own_path = destination.path.replace("/acme/", "/other/");
    let actions = ["/test", "/pause", "/resume", "/replay", "/rotate"].map(|action| (Method::POST, action));
    for (method, suffix) in [(Method::GET, ""), (Method::DELETE, "")].into_iter().chain(actions) {
        for (path, expected_status) in [(&destination.path, 403), (&own_path, 404)] {
            let request = other_client.build_request(method.clone(), &format!("{path}{suffix}"));
            ApiResponse::from_request(request).await.assert_status(expected_status);
        }
    }
    assert_eq!(other_client.get("/v1/accounts/other/destinations").await.json(), json!({"destinations": []}));
    other_client.get("/v1/accounts/*/destinations").await.assert_status(403);
    let all_destinations = dev.api_client.get("/v1/accounts/*/destinations").await.json();
    assert_eq!(all_destinations["destinations"][0]["state"], "active");
    assert!(destination.receiver.list_requests().is_empty(), "expected no request at the receiver");
}

#[tokio::test]
async fn invalid_requests_name_their_field_and_record_nothing() {
    let dev = start_dev_server().await;
    let receiver = Receiver::start().await;
    let invalid_members = [
        ("kind", json!("syslog")),
        ("url", json!("not a URL")),
        ("query", json!("(a OR")),
        ("query", json!("a) OR (b")),
        ("query", json!("a".repeat(1000))),
        ("name", json!("line\nbreak")),
        ("from_strat", json!(true)),
        ("secret", json!("too short")),
    ];
    for (field, value) in invalid_members {
        let mut request = json!({"kind": "webhook", "url": receiver.url});
        request[field] = value;
        let problem =
            dev.api_client.post(DESTINATIONS_PATH, request.to_string()).await.assert_status(422).json();
        assert_eq!(problem["field"], field, "{problem}");
    }
    let valid_request = json!({"kind": "webhook", "url": receiver.url}).to_string();
    dev.api_client.post("/v1/accounts/*/destinations", valid_request).await.assert_status(400);
    assert_eq!(dev.list_entries(ENTRIES_PATH).await, Vec::<Value>::new());

    let forged_entry = json!({"account": "acme", "type": "annal.destination.delete"});
    dev.api_client.post("/v1/entries", forged_entry.to_string()).await.assert_status(422);
}

#[tokio::test]
async fn loopback_receiver_is_refused_by_default() {
    let dev = DevServer::start().await;
    let receiver = Receiver::start().await;
    let request = json!({"kind": "webhook", "url": receiver.url}).to_string();
    assert_eq!(
        dev.api_client.post(DESTINATIONS_PATH, request).await.assert_status(422).json()["field"],
        "url"
    );
}
