//! Destinations' secrets: their rotation, their encryption, and their absence from responses and logs.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::destination::{DESTINATIONS_PATH, TestDestination, start_dev_server, start_dev_server_in};
use super::receiver::ReceivedRequest;
use crate::harness::{ENTRIES_PATH, build_sample_entries};

const HEADER_SECRET: &str = "header-secret-4711";

/// Returns the Base64 part of the `secret` in `response`.
fn get_encoded_key(response: &Value) -> &str {
    response["secret"].as_str().unwrap().strip_prefix("whsec_").unwrap()
}

/// Whether `request` has a signature by the `secret` in `response`.
fn is_signed_with(request: &ReceivedRequest, response: &Value) -> bool {
    let key = hmac::Key::new(hmac::HMAC_SHA256, &STANDARD.decode(get_encoded_key(response)).unwrap());
    let signed_text =
        [request.get_header("webhook-id"), request.get_header("webhook-timestamp"), &request.body_text]
            .join(".");
    request
        .get_header("webhook-signature")
        .contains(&STANDARD.encode(hmac::sign(&key, signed_text.as_bytes())))
}

#[tokio::test]
async fn g16_rotation_signs_with_the_last_two_secrets_and_reveals_none() {
    let dev = start_dev_server().await;
    let destination =
        TestDestination::create(&dev.api_client, json!({"headers": {"x-api-key": HEADER_SECRET}})).await;
    let responses = [
        destination.creation_response.clone(),
        destination.post_action("rotate", json!({})).await,
        destination.post_action("rotate", json!({})).await,
    ];
    dev.publish_entries(build_sample_entries([1])).await;
    destination.receiver.wait_for_entries([1]).await;
    let request = destination.receiver.list_requests().pop().unwrap();
    assert_eq!(responses.each_ref().map(|response| is_signed_with(&request, response)), [false, true, true]);
    assert_eq!(request.get_header("x-api-key"), HEADER_SECRET);

    destination.receiver.set_status(401);
    dev.publish_entries(build_sample_entries([2])).await;
    let mut visible_texts = vec![
        destination.wait_for_member("state", "suspended").await.to_string(),
        destination.post_action("test", json!({})).await.to_string(),
        dev.api_client.get(DESTINATIONS_PATH).await.body_text,
        dev.api_client.get(ENTRIES_PATH).await.body_text,
        dev.api_client
            .post(DESTINATIONS_PATH, json!({"kind": "otlp", "url": "", "headers": HEADER_SECRET}).to_string())
            .await
            .body_text,
        dev.server.read_log(),
    ];
    for directory_entry in std::fs::read_dir(dev.get_data_directory().join("destinations")).unwrap() {
        visible_texts.extend(std::fs::read_to_string(directory_entry.unwrap().path()));
    }
    for secret in responses.iter().map(get_encoded_key).chain([HEADER_SECRET]) {
        for visible_text in &visible_texts {
            assert!(!visible_text.contains(secret), "expected no {secret} in {visible_text}");
        }
    }
}

#[tokio::test]
async fn g16_lost_key_stops_delivery_until_the_secrets_are_rotated() {
    let dev = start_dev_server().await;
    let mut destination = TestDestination::create(&dev.api_client, json!({})).await;
    let key_path = dev.get_data_directory().join("destination.key");
    dev.server.stop().await;
    std::fs::remove_file(key_path).unwrap();

    let dev = start_dev_server_in(dev.working_directory).await;
    destination.api_client = dev.api_client.clone();
    dev.publish_entries(build_sample_entries([1])).await;
    let status = destination.wait_for_member("state", "retrying").await;
    assert!(status["last_error"]["message"].as_str().unwrap().contains("lacks the key"), "{status}");
    destination.post_action("rotate", json!({})).await;
    destination.receiver.wait_for_entries([1]).await;
}
