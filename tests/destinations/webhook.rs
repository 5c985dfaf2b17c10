//! A webhook's body, ID and signatures.

use annal_destinations::{Message, Outcome, generate_webhook_secret};
use annal_shared::destination_settings::DestinationKind::Webhook;
use annal_shared::destination_settings::{DestinationSecrets, DestinationSettings};
use serde_json::json;

use super::mock_receiver::MockReceiver;
use super::{build_message, build_served_entries, create_default_sender, create_sender, run_python_tool};

#[tokio::test]
#[ignore = "needs Python tools; run scripts/test"]
async fn standardwebhooks_package_verifies_both_secrets_of_a_rotation() {
    let receiver = MockReceiver::start().await;
    let [secret, previous_secret, unrelated_secret] = [(); 3].map(|()| generate_webhook_secret());
    let secrets = DestinationSecrets {
        secret: Some(secret.clone()),
        previous_secret: Some(previous_secret.clone()),
        headers: [("Authorization".to_owned(), "Basic YTpi".to_owned())].into(),
        ..Default::default()
    };
    let sender = create_sender(&DestinationSettings::new(Webhook, &receiver.url), &secrets);
    assert_eq!(sender.send_message(build_message(&build_served_entries(100))).await, Outcome::Delivered);

    let request = receiver.drain_requests().remove(0);
    assert_eq!(request.get_header("authorization"), "Basic YTpi");
    let headers: serde_json::Map<_, _> = request
        .headers
        .keys()
        .map(|name| (name.to_string(), request.get_header(name.as_str()).into()))
        .collect();
    let inputs = [secret, previous_secret, unrelated_secret]
        .map(|secret| json!({"secret": secret, "headers": headers, "body": request.body}));
    assert_eq!(run_python_tool("verify_webhooks.py", &inputs).await, [true, true, false]);
}

#[tokio::test]
async fn body_has_the_entries_exactly_as_served() {
    let receiver = MockReceiver::start().await;
    let mut entries = build_served_entries(2);
    entries[0] = entries[0].replacen('{', r#"{"details":{"z":1.10,"a":123456789012345678901234567890},"#, 1);
    let outcome = create_default_sender(Webhook, &receiver.url).send_message(build_message(&entries)).await;
    assert_eq!(outcome, Outcome::Delivered);
    let expected_body = format!(
        r#"{{"type":"annal.entries","timestamp":"2024-01-01T00:00:01.000Z","data":[{}]}}"#,
        entries.join(",")
    );
    assert_eq!(receiver.drain_requests()[0].body, expected_body);
}

#[tokio::test]
async fn webhook_id_is_the_same_for_a_retry_and_differs_for_other_entries_or_a_replay() {
    let receiver = MockReceiver::start().await;
    let sender = create_default_sender(Webhook, &receiver.url);
    let replay_sender = sender.clone().with_generation(1);
    for (sender, entry_count) in [(&sender, 2), (&sender, 2), (&sender, 3), (&replay_sender, 2)] {
        assert_eq!(
            sender.send_message(build_message(&build_served_entries(entry_count))).await,
            Outcome::Delivered
        );
    }
    let requests = receiver.drain_requests();
    let webhook_ids: Vec<_> = requests.iter().map(|request| request.get_header("webhook-id")).collect();
    let equals_first_id: Vec<_> =
        webhook_ids.iter().map(|webhook_id| *webhook_id == webhook_ids[0]).collect();
    assert_eq!(equals_first_id, [true, true, false, false], "{webhook_ids:?}");
}

#[tokio::test]
async fn manifest_is_sent_as_one_entry_of_its_own_type() {
    let receiver = MockReceiver::start().await;
    let manifest = "acme\n\n— east AAAA\n";
    let sender = create_default_sender(Webhook, &receiver.url);
    assert_eq!(sender.send_message(Message::Manifest(manifest.to_owned())).await, Outcome::Delivered);
    let body = receiver.drain_requests()[0].parse_body();
    assert_eq!(body["type"], "annal.manifest");
    assert_eq!(body["data"][0]["details"]["manifest"], manifest);
}
