//! The publisher library never blocks its caller, and returns an unpublished entry in its error.

use std::time::Duration;

use annal_publisher::{Entry, KafkaSettings, PublishErrorKind, Publisher, Reference};
use tokio::net::TcpSocket;

use crate::harness::*;

/// Entry content that must not appear in an error message.
const PRIVATE_SUMMARY: &str = "Private summary";

/// Returns settings for a loopback port that refuses connections until the returned socket is dropped.
fn create_unreachable_settings() -> (KafkaSettings, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (KafkaSettings::new(&socket.local_addr().unwrap().to_string()).unwrap(), socket)
}

fn build_note_entry() -> Entry {
    annal_publisher::entry("acme", "note").summary(PRIVATE_SUMMARY)
}

#[tokio::test]
async fn an_invalid_entry_is_returned_with_its_field_and_rule() {
    let (settings, _socket) = create_unreachable_settings();
    let publisher = Publisher::new(&settings).unwrap();
    for (entry, expected_message) in [
        (build_note_entry().subject(Reference::new("incident", "x".repeat(1025))), "`subject.id`"),
        (annal_publisher::entry("acme", "annal.floor"), "`type` must not start with `annal.`"),
        (build_note_entry().summary("x".repeat(256 * 1024)), "256 KiB"),
    ] {
        let error = publisher.publish(entry.clone()).err().expect(expected_message);
        assert!(
            matches!(error.cause, PublishErrorKind::Invalid(_))
                && error.to_string().contains(expected_message),
            "{error}"
        );
        assert_eq!(*error.entry, entry);
    }
}

#[tokio::test]
async fn a_full_queue_returns_the_entry_immediately() {
    let (settings, _socket) = create_unreachable_settings();
    let publisher =
        Publisher::new(&settings.with_property("queue.buffering.max.messages", "2").unwrap()).unwrap();
    let _queued_deliveries =
        [build_note_entry(), build_note_entry()].map(|entry| publisher.publish(entry).unwrap());
    let entry = build_note_entry();

    let error = publisher.publish(entry.clone()).err().unwrap();

    assert!(matches!(error.cause, PublishErrorKind::QueueFull), "{error}");
    assert_eq!(*error.entry, entry);
}

#[tokio::test]
async fn a_delivery_returns_the_entry_on_timeout_or_when_its_publisher_is_dropped() {
    let (settings, _socket) = create_unreachable_settings();
    let short_timeout_publisher =
        Publisher::with_delivery_timeout(&settings, Duration::from_millis(200)).unwrap();
    let entry = build_note_entry();
    let dropped_publisher = Publisher::new(&settings).unwrap();
    let deliveries = [&short_timeout_publisher, &dropped_publisher]
        .map(|publisher| publisher.publish(entry.clone()).unwrap());
    drop(dropped_publisher);

    for delivery in deliveries {
        let error = tokio::time::timeout(WAIT_TIMEOUT, delivery).await.unwrap().unwrap_err();
        assert!(matches!(error.cause, PublishErrorKind::Unacknowledged(_)), "{error}");
        assert!(!format!("{error} {error:?}").contains(PRIVATE_SUMMARY), "{error:?}");
        assert_eq!(*error.entry, entry);
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn a_receipts_position_provides_read_after_write_consistency() {
    let log = TestLog::new(3).await;
    let stack = Stack::new(&log).await;
    let publisher = Publisher::new(&log.build_kafka_settings()).unwrap();
    let entry = build_note_entry();

    let receipt = publisher.publish(entry.clone()).unwrap().await.unwrap();
    let _creator = stack.start_creator(&log);

    let path = format!("{ENTRIES_PATH}/{}?at_least={}&wait=60", entry.id, receipt.position);
    let served_entry = stack.api_client.get(&path).await.assert_status(200).json();
    assert_eq!((receipt.id, &served_entry["position"]), (entry.id, &receipt.position.to_string().into()));
    assert_eq!(served_entry["summary"], PRIVATE_SUMMARY);
}
