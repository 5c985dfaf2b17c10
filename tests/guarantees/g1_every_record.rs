//! G1: every committed record becomes an entry, a duplicate or a reject, and none blocks its partition.

use annal_publisher::now;
use annal_shared::{EntryId, Reason, Time};
use rdkafka::message::{Header, OwnedHeaders};
use serde_json::{Value, json};

use crate::harness::*;

/// Builds an entry's text with `members` inserted verbatim, for input that `json!` cannot produce.
fn build_raw_entry(entry_number: u32, members: &str) -> String {
    format!(r#"{{"id":"{}","account":"acme","type":"note",{members}}}"#, build_sample_id(entry_number))
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g1_invalid_input_is_stored_as_a_reject_and_does_not_block_the_partition() {
    let next_year_id = EntryId::from_parts(Time::from_millis(now().millis() + 365 * 86_400_000), 0);
    let encode_entry_with = |fields| Some(build_sample_entry_with(1, fields).to_string().into_bytes());
    let cases = [
        (None, Reason::Empty),
        (Some(Vec::new()), Reason::Empty),
        (Some(b"{\"summary\":\"\xff\xfe\"}".into()), Reason::NotUtf8),
        (Some(build_raw_entry(1, r#""summary":"\ud800""#).into()), Reason::InvalidJson),
        (Some(build_raw_entry(1, r#""details":{"a":1,"a":2}"#).into()), Reason::RepeatedKey),
        (
            Some(build_raw_entry(1, &format!(r#""details":{{"a":{}"#, "[".repeat(50_000))).into()),
            Reason::TooDeep,
        ),
        (Some("[".repeat(50_000).into()), Reason::TooDeep),
        (encode_entry_with(json!({"summary": "x".repeat(256 * 1024)})), Reason::TooLarge),
        (encode_entry_with(json!({"id": "8ZZZZZZZZZZZZZZZZZZZZZZZZZ"})), Reason::InvalidField),
        (encode_entry_with(json!({"id": null})), Reason::InvalidField),
        (encode_entry_with(json!({"type": "annal.redaction"})), Reason::InvalidField),
        (encode_entry_with(json!({"id": next_year_id})), Reason::IdAhead),
    ];
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let mut positions = Vec::new();
    for (value, _) in &cases {
        let mut record = log.build_record(0);
        record.payload = value.as_deref();
        positions.push(log.send_record(record).await);
    }
    log.publish_entry(0, &build_sample_entry(1)).await;

    let _creator = stack.start_creator_and_catch_up(&log).await;

    assert_eq!(stack.list_entries().await, [build_sample_entry(1)]);
    let expected_reasons: Vec<_> =
        positions.into_iter().zip(cases.iter().map(|(_, reason)| *reason)).collect();
    assert_eq!(stack.list_reject_reasons().await, expected_reasons);
    for (reject, (value, _)) in stack.list_rejects().await.iter().zip(cases) {
        assert!(
            reject.bytes() == Some(value.unwrap_or_default()),
            "the reject's bytes differ at {}",
            reject.position
        );
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g1_unusual_valid_input_is_served_unchanged() {
    let account = "a/b %2F\0🙂";
    let id = "arn:aws:s3:::a/b 100%\0";
    let details = r#"{"\u0000":"a\u0000b","n":123456789012345678901234567890,"d":0.10,"e":"🙂"}"#;
    let fields =
        json!({"account": account, "subject": {"type": "a/b", "id": id}, "summary": "\0🙂", "new": [1]});
    let published_json = build_sample_entry_with(1, fields).to_string().replacen(
        '{',
        &format!(r#"{{"details":{details},"#),
        1,
    );
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let position = log.send_value(0, &published_json).await;

    let _creator = stack.start_creator_and_catch_up(&log).await;

    let timeline_path =
        format!("/v1/accounts/{}/timelines/a%2Fb/{}", percent_encode(account), percent_encode(id));
    let response = stack.api_client.get(&timeline_path).await.assert_status(200);
    let served_entry = response.json()["entries"][0].take();
    assert!(response.body_text.contains(details), "{}", response.body_text);
    assert_eq!(
        (&served_entry["position"], &served_entry["created_at"]),
        (&json!(position), &json!(get_entry_time(1)))
    );
    assert_eq!(strip_server_fields(served_entry), serde_json::from_str::<Value>(&published_json).unwrap());
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g1_record_headers_are_ignored_even_with_a_key_that_is_not_utf8() {
    use std::os::unix::ffi::OsStrExt;
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    // kcat sends this record, because rdkafka cannot write a header key that is not UTF-8.
    let header = std::ffi::OsStr::from_bytes(b"\xff\xfe=value");
    log.build_kcat_command()
        .args(["-H"])
        .args([header])
        .stdin(build_sample_entry(1).to_string())
        .run()
        .await
        .assert_success();
    let value = build_sample_entry(2).to_string();
    let headers = OwnedHeaders::new().insert(Header { key: "", value: None::<&str> });
    log.send_record(log.build_record(0).payload(value.as_bytes()).headers(headers)).await;

    let _creator = stack.start_creator_and_catch_up(&log).await;

    assert_eq!(stack.list_entries().await, build_sample_entries([1, 2]));
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g1_aborted_records_and_markers_are_not_served_and_are_neither_gaps_nor_lag() {
    let log = TestLog::new(2).await;
    let stack = Stack::new(&log).await;
    let creator = stack.start_creator_and_catch_up(&log).await;
    Transaction::begin(&log, 0, &build_sample_entry(1)).await.abort().await;
    Transaction::begin(&log, 0, &build_sample_entry(2)).await.commit().await;
    Transaction::begin(&log, 0, &build_sample_entry(3)).await.abort().await;
    Transaction::begin(&log, 1, &build_sample_entry(4)).await.abort().await;
    let last_markers = [log.build_position(0, 5), log.build_position(1, 1)];
    for marker in &last_markers {
        stack.wait_for_position(marker).await;
    }

    creator.stop().await;
    for marker in &last_markers {
        log.delete_records_through(marker).await;
    }
    log.publish_entries(&build_sample_entries([5, 6])).await;
    let _creator = stack.start_creator(&log);

    let status = stack.wait_until_caught_up(&log).await;
    assert!(
        status
            .partitions
            .iter()
            .all(|partition_state| partition_state.lag_records == 0 && partition_state.gaps.is_empty()),
        "{status:?}"
    );
    stack.wait_for_http_status("/freshz", 200).await;
    assert_eq!(stack.list_entries().await, build_sample_entries([2, 5, 6]));
    assert_eq!(stack.list_rejects().await, []);
}
