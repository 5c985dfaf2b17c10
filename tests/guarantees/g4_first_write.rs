//! G4: of the records with the same account and ID, the one that was appended first is the entry.

use annal_shared::Reason;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g4_the_first_write_wins_whichever_partition_is_applied_first() {
    let log = TestLog::new(3).await;
    let stack = Stack::new(&log).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let mut conflicts = Vec::new();

    for (entry_number, apply_order) in
        (0..).zip([[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]])
    {
        // The first write is on the highest partition, so it can win only by its append time.
        let conflicting_entry =
            build_sample_entry_with(entry_number, json!({"related": [{"type": "service", "id": "other"}]}));
        // Each write's position, and the open transaction that delays the write's partition.
        let mut blocked_writes = Vec::new();
        for (partition, entry) in [
            (2, build_sample_entry(entry_number)),
            (1, conflicting_entry),
            (0, build_sample_entry(entry_number)),
        ] {
            let blocking_transaction = Transaction::begin(&log, partition, &json!("aborted")).await;
            blocked_writes.push((log.publish_entry(partition, &entry).await, Some(blocking_transaction)));
        }
        for (step_index, &write_index) in apply_order.iter().enumerate() {
            blocked_writes[write_index].1.take().unwrap().abort().await;
            stack.wait_for_position(&blocked_writes[write_index].0).await;
            let expected_position = &blocked_writes[*apply_order[..=step_index].iter().min().unwrap()].0;
            let served_entry = stack
                .api_client
                .get(&format!("{ENTRIES_PATH}/{}", build_sample_id(entry_number)))
                .await
                .assert_status(200)
                .json();
            assert_eq!(
                served_entry["position"],
                json!(expected_position),
                "after step {step_index} of {apply_order:?}"
            );
        }
        conflicts.push((blocked_writes[1].0.clone(), Reason::IdConflict));
        assert_eq!(stack.list_reject_reasons().await, conflicts, "after {apply_order:?}");
    }

    assert_eq!(stack.list_entries().await, build_sample_entries(0..6));
    assert_eq!(stack.list_served_entries("/v1/accounts/acme/timelines/service/checkout").await.len(), 6);
    assert_eq!(stack.list_served_entries("/v1/accounts/acme/timelines/service/other").await.len(), 0);
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g4_a_repeated_id_is_a_duplicate_if_equal_as_json_and_otherwise_a_conflict() {
    const FIRST_DETAILS: &str = r#"{"a":100,"b":"é","c":123456789012345678901234567890,"d":[1,2]}"#;
    let build_record = |details: &str| {
        format!(r#"{{"id":"{}","account":"acme","type":"note","details":{details}}}"#, build_sample_id(1))
    };
    let duplicates = [
        build_record(FIRST_DETAILS),
        build_record(r#"{ "d": [1, 2], "c": 123456789012345678901234567890, "b": "\u00e9", "a": 100 }"#),
        build_record(&FIRST_DETAILS.replace("100", "1.0e2")),
        build_record(FIRST_DETAILS).replace(&build_sample_id(1), &build_sample_id(1).to_lowercase()),
    ];
    let conflicts = [("890,", "891,"), ("[1,2]", "[2,1]"), ("100", "\"100\"")];
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.send_value(0, build_record(FIRST_DETAILS)).await;
    for duplicate in &duplicates {
        log.send_value(0, duplicate).await;
    }
    let mut expected_reasons = Vec::new();
    for (original_fragment, replacement_fragment) in conflicts {
        expected_reasons.push((
            log.send_value(0, build_record(&FIRST_DETAILS.replace(original_fragment, replacement_fragment)))
                .await,
            Reason::IdConflict,
        ));
    }
    log.send_value(0, build_record("{}").replace("acme", "globex")).await;

    let _creator = stack.start_creator_and_catch_up(&log).await;

    assert_eq!(stack.list_reject_reasons().await, expected_reasons);
    assert_eq!(stack.database.count_rows("unserved WHERE reason = 'duplicate'").await, duplicates.len());
    let response = stack.api_client.get(ENTRIES_PATH).await.assert_status(200);
    assert!(response.body_text.contains(FIRST_DETAILS), "{}", response.body_text);
    assert_eq!(response.json()["entries"].as_array().unwrap().len(), 1);
    assert_eq!(stack.list_served_entries("/v1/accounts/globex/entries").await[0]["details"], json!({}));
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g4_a_compacted_topic_or_one_without_append_times_is_rejected_with_the_command_that_fixes_it() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    for (cleanup_policy, timestamp_type, required_setting) in [
        ("compact", "LogAppendTime", "cleanup.policy=delete"),
        ("compact,delete", "LogAppendTime", "cleanup.policy=delete"),
        ("delete", "CreateTime", "message.timestamp.type=LogAppendTime"),
    ] {
        log.configure_topic(&[
            ("cleanup.policy", cleanup_policy),
            ("message.timestamp.type", timestamp_type),
        ])
        .await;
        let command = format!("--alter --topic {} --add-config {required_setting}", log.topic);
        stack
            .build_program(&log, "annal-creator")
            .run()
            .await
            .assert_output(1, &["kafka-configs.sh", &command]);
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn g4_a_backdated_record_replaces_no_entry_after_the_topic_config_is_fixed() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    log.publish_entry(0, &build_sample_entry(1)).await;
    log.configure_topic(&[("message.timestamp.type", "CreateTime")]).await;
    let value = build_sample_entry_with(1, json!({"summary": "Backdated"})).to_string();
    let hour_ago_millis = annal_publisher::now().millis() - 3_600_000;
    let backdated_position =
        log.send_record(log.build_record(0).payload(value.as_bytes()).timestamp(hour_ago_millis)).await;
    log.configure_topic(&[("message.timestamp.type", "LogAppendTime")]).await;

    let _creator = stack.start_creator_and_catch_up(&log).await;

    assert_eq!(stack.list_entries().await, [build_sample_entry(1)]);
    assert_eq!(stack.list_reject_reasons().await, [(backdated_position, Reason::NoAppendTime)]);
}
