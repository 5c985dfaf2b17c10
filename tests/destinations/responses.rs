//! The classification of vendors' responses, from a mock.

use std::time::Duration;

use annal_destinations::{Message, Outcome};
use annal_shared::destination_settings::DestinationKind::{Datadog, Otlp, S3, Splunk, Webhook};

use super::mock_receiver::MockReceiver;
use super::{SAMPLE_SECRET, build_message, build_served_entries, create_default_sender};

fn get_variant_name(outcome: &Outcome) -> String {
    format!("{outcome:?}").split(' ').next().unwrap().to_owned()
}

#[tokio::test]
async fn each_response_is_classified_without_quoting_its_body() {
    let receiver = MockReceiver::start().await;
    for (kind, status, body, expected_variant) in [
        (Webhook, 204, "", "Delivered"),
        (Webhook, 401, "private", "Misconfigured"),
        (Webhook, 404, "private", "Retry"),
        (Webhook, 410, "private", "Misconfigured"),
        (Webhook, 413, "private", "Refused"),
        (Webhook, 502, "private", "Retry"),
        (Splunk, 200, r#"{"code":24}"#, "Delivered"),
        (Splunk, 200, "<html>private", "Retry"),
        (Splunk, 400, r#"{"code":6,"text":"private","invalid-event-number":1}"#, "Refused"),
        (Splunk, 400, r#"{"code":7,"text":"private"}"#, "Misconfigured"),
        (Splunk, 403, r#"{"code":4}"#, "Misconfigured"),
        (Splunk, 429, r#"{"code":26}"#, "Retry"),
        (Datadog, 202, "{}", "Delivered"),
        (Datadog, 403, "private", "Misconfigured"),
        (Datadog, 408, "private", "Retry"),
        (Otlp, 200, r#"{"partialSuccess":{}}"#, "Delivered"),
        (
            Otlp,
            200,
            r#"{"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"private"}}"#,
            "PartlyRefused",
        ),
        (Otlp, 200, r#"{"partialSuccess":{"rejectedLogRecords":1}}"#, "PartlyRefused"),
        (Otlp, 200, "<html>private", "Retry"),
        (S3, 400, "<Code>AuthorizationHeaderMalformed</Code>private", "Misconfigured"),
        (S3, 400, "<Code>RequestTimeout</Code>", "Retry"),
        (S3, 404, "<Code>NoSuchBucket</Code>", "Misconfigured"),
        (S3, 409, "", "Retry"),
        (S3, 412, "", "Delivered"),
        (S3, 503, "<Code>SlowDown</Code>", "Retry"),
    ] {
        receiver.queue_response(status, &[], body);
        let sender = create_default_sender(kind, &receiver.url);
        let outcome = sender.send_message(build_message(&build_served_entries(2))).await;
        assert_eq!(get_variant_name(&outcome), expected_variant, "{kind}, {status}, {body}: {outcome:?}");
        let message = outcome.get_message().unwrap_or_default();
        assert!(!message.contains("private") && !message.contains(SAMPLE_SECRET), "{kind}: {message}");
    }
}

#[tokio::test]
async fn retry_after_is_parsed_as_seconds_or_a_date_and_is_capped() {
    let receiver = MockReceiver::start().await;
    for (header_text, expected_seconds) in
        [("7", Some(7)), ("Fri, 01 Jan 2100 00:00:00 GMT", Some(3600)), ("-1", None)]
    {
        receiver.queue_response(429, &[("retry-after", header_text)], "");
        let outcome = create_default_sender(Otlp, &receiver.url).send_message(Message::Test).await;
        let Outcome::Retry { retry_after, .. } = outcome else { panic!("expected a retry, got {outcome:?}") };
        assert_eq!(retry_after, expected_seconds.map(Duration::from_secs), "{header_text}");
    }
}

#[tokio::test]
async fn single_entry_is_refused_only_if_the_receiver_accepts_a_probe() {
    let receiver = MockReceiver::start().await;
    for (probe_status, expected_variant) in [(200, "Refused"), (400, "Misconfigured"), (503, "Retry")] {
        receiver.queue_response(400, &[], "");
        receiver.queue_response(probe_status, &[], "");
        let sender = create_default_sender(Webhook, &receiver.url);
        let outcome = sender.send_message(build_message(&build_served_entries(1))).await;
        assert_eq!(get_variant_name(&outcome), expected_variant, "{probe_status}: {outcome:?}");
        assert_eq!(receiver.drain_requests()[1].parse_body()["data"], serde_json::json!([]));
    }
}

#[tokio::test]
async fn splunk_batch_with_an_ack_id_is_delivered_only_once_it_is_acknowledged() {
    let receiver = MockReceiver::start().await;
    receiver.queue_response(200, &[("set-cookie", "indexer=2; Path=/")], r#"{"code":0,"ackId":7}"#);
    receiver.queue_response(200, &[], r#"{"acks":{"7":false}}"#);
    receiver.queue_response(200, &[], r#"{"acks":{"7":true}}"#);
    assert_eq!(
        create_default_sender(Splunk, &receiver.url).send_message(Message::Test).await,
        Outcome::Delivered
    );

    let [event_request, _, ack_request] = receiver.drain_requests().try_into().unwrap();
    assert_eq!(event_request.path, "/services/collector/event");
    assert_eq!(ack_request.path, "/services/collector/ack");
    assert_eq!(ack_request.body, r#"{"acks":[7]}"#);
    assert_eq!(ack_request.get_header("cookie"), "indexer=2");
    assert_eq!(ack_request.get_header("authorization"), format!("Splunk {SAMPLE_SECRET}"));
    let channel_header = "x-splunk-request-channel";
    assert_eq!(ack_request.get_header(channel_header), event_request.get_header(channel_header));
}
