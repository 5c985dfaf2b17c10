//! `POST /v1/entries`.

mod ids;
mod shares;

use std::time::SystemTime;

use annal_shared::{EntryId, Time};
use serde_json::{Value, json};

use super::{DevServer, collect_field};
use crate::harness::{ENTRIES_PATH, build_sample_entry, build_sample_entry_with, build_sample_id};

#[tokio::test]
async fn object_array_and_ndjson_bodies_are_published_in_order() {
    let dev_server = DevServer::start().await;
    let [entry_0, entry_1, entry_2, entry_3, entry_4] = [0, 1, 2, 3, 4].map(build_sample_entry);
    for (body, expected_ids, last_offset) in [
        (format!("{entry_0:#}"), vec![build_sample_id(0)], 0),
        (format!("[{entry_2},{entry_1}]"), vec![build_sample_id(2), build_sample_id(1)], 2),
        (format!("\u{feff}{entry_3}\r\n\r\n{entry_4}\r\n"), vec![build_sample_id(3), build_sample_id(4)], 4),
    ] {
        let response = dev_server.api_client.post("/v1/entries", body).await.assert_status(202).json();
        assert_eq!(
            response,
            json!({"ids": expected_ids, "at_least": format!("annal.entries.v1:0:{last_offset}")})
        );
    }
    assert_eq!(dev_server.list_entry_numbers(ENTRIES_PATH).await, [4, 3, 2, 1, 0]);
}

#[tokio::test]
async fn entry_is_served_as_sent_with_its_times_and_position() {
    let dev_server = DevServer::start().await;
    let sent_members = concat!(
        r#""account":"acme","type":"note","summary":"\u0000 🙂","#,
        r#""details":{"z":123456789012345678901234567890,"a":[1.10,1e400,"\u00e9"]},"newer":null"#
    );
    let uuid = "018e07df-2cd9-7abc-8def-0123456789ab";
    let ulid = "01HR3XYB6SFAY8VVR14D2PF2DB";
    let started_at = Time::from(SystemTime::now());
    dev_server
        .api_client
        .post("/v1/entries", format!(r#"{{"id":"{uuid}",{sent_members},"redacted":true}}"#))
        .await
        .assert_status(202);

    for id_text in [uuid, ulid, &ulid.to_lowercase()] {
        let served_json = dev_server
            .api_client
            .get(&format!("{ENTRIES_PATH}/{id_text}"))
            .await
            .assert_status(200)
            .body_text;
        let (prefix, suffix) = served_json.split_once(r#","received_at":""#).unwrap();
        let (received_at, suffix) = suffix.split_once('"').unwrap();
        assert_eq!(
            prefix,
            format!(r#"{{"id":"{ulid}",{sent_members},"created_at":"2024-03-04T05:10:50.329Z""#)
        );
        assert!((started_at..=SystemTime::now().into()).contains(&received_at.parse().unwrap()));
        assert_eq!(suffix, r#","position":"annal.entries.v1:0:0"}"#);
    }
}

#[tokio::test]
async fn missing_id_is_generated_from_the_clock_created_at_or_source_id() {
    let dev_server = DevServer::start().await;
    let created_at: Time = "2024-03-04T05:06:07.089Z".parse().unwrap();
    let entry_without_time = build_sample_entry_with(0, json!({"id": null}));
    let backdated_entry = build_sample_entry_with(0, json!({"id": null, "created_at": created_at}));
    let entry_with_source_id = build_sample_entry_with(
        0,
        json!({"id": null, "created_at": created_at, "source": "orders", "source_id": 7}),
    );
    let started_at = Time::from(SystemTime::now());

    let response = dev_server
        .publish_entries(
            [
                &entry_without_time,
                &entry_without_time,
                &backdated_entry,
                &backdated_entry,
                &entry_with_source_id,
                &entry_with_source_id,
            ]
            .map(Value::clone),
        )
        .await;

    let ids: [EntryId; 6] = serde_json::from_value(response["ids"].clone()).unwrap();
    assert!(started_at <= ids[0].time() && ids[0] < ids[1] && ids[1].time() <= SystemTime::now().into());
    assert!(ids[2] < ids[3] && [ids[2].time(), ids[3].time()] == [created_at; 2]);
    assert_eq!(ids[4..], ["01HR3XNPKH3GB0000000000007".parse().unwrap(); 2]);
    assert_eq!(dev_server.list_entries(ENTRIES_PATH).await.len(), 5);
}

#[tokio::test]
async fn resent_entry_is_deduplicated_and_a_reused_id_is_a_reject() {
    let dev_server = DevServer::start().await;
    for summary in ["first", "first", "second", "third"] {
        dev_server.publish_entries([build_sample_entry_with(1, json!({"summary": summary}))]).await;
    }
    assert_eq!(collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "summary"), json!(["first"]));
    let rejects = dev_server.api_client.list_all_pages("/v1/accounts/acme/rejects?limit=1", "rejects").await;
    assert_eq!(collect_field(&rejects, "position"), json!(["annal.entries.v1:0:3", "annal.entries.v1:0:2"]));
    assert_eq!(collect_field(&rejects, "reason"), json!(["id_conflict", "id_conflict"]));
    assert_eq!(
        dev_server.api_client.get("/v1/accounts/acme/rejects/0:3").await.assert_status(200).json(),
        rejects[0]
    );
    dev_server.api_client.get("/v1/accounts/acme/rejects/0:1").await.assert_status(404);
}

/// Posts `body`, asserts a 422 with nothing published, and returns the index, field and reason of each error.
async fn post_invalid_entries(dev_server: &DevServer, body: impl Into<Vec<u8>>) -> Value {
    let response = dev_server.api_client.post("/v1/entries", body.into()).await.assert_status(422);
    assert_eq!(response.header("content-type"), Some("application/problem+json"));
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty(), "the refused request published an entry");
    let summarize_error = |error: &Value| json!([error["index"], error["field"], error["reason"]]);
    response.json()["errors"].as_array().unwrap().iter().map(summarize_error).collect()
}

#[tokio::test]
async fn one_invalid_entry_publishes_nothing_and_every_error_is_listed() {
    let dev_server = DevServer::start().await;
    let valid_entry = build_sample_entry(0);
    let invalid_entry = build_sample_entry_with(1, json!({"outcome": "ok", "type": null}));
    assert_eq!(
        post_invalid_entries(
            &dev_server,
            format!(
                "{valid_entry}\n{invalid_entry}\nnot json\n{valid_entry}\n{}",
                build_sample_entry_with(2, json!({"actor": {"id": 1}}))
            )
        )
        .await,
        json!([
            [1, "outcome", "invalid_field"],
            [1, "type", "invalid_field"],
            [2, "", "invalid_json"],
            [4, "actor.type", "invalid_field"],
        ])
    );
    assert_eq!(
        post_invalid_entries(&dev_server, format!("[{valid_entry},")).await,
        json!([[1, "", "invalid_json"]])
    );
}

#[tokio::test]
async fn invalid_input_is_rejected_with_its_field_and_reason() {
    let dev_server = DevServer::start().await;
    let build_entry_bytes = |members: &[u8]| [br#"{"account":"acme","type":"note","#, members, b"}"].concat();
    let next_year = Time::from_millis(Time::from(SystemTime::now()).millis() + 365 * 86_400_000);
    let serialize_entry = |fields| build_sample_entry_with(0, fields).to_string().into_bytes();
    for (body, expected_field, expected_reason) in [
        (Vec::new(), "", "empty"),
        (b"null".to_vec(), "", "invalid_field"),
        (build_entry_bytes(b"\"summary\":\"\xFF\""), "", "not_utf8"),
        (build_entry_bytes(br#""summary":"\ud800""#), "summary", "invalid_json"),
        (build_entry_bytes(br#""account":"other""#), "account", "repeated_key"),
        (b"[".repeat(50_000), &"[0]".repeat(64), "too_deep"),
        (serialize_entry(json!({"summary": "x".repeat(256 * 1024)})), "", "too_large"),
        (serialize_entry(json!({"id": "8ZZZZZZZZZZZZZZZZZZZZZZZZZ"})), "id", "invalid_field"),
        (serialize_entry(json!({"id": EntryId::from_parts(next_year, 0)})), "id", "id_ahead"),
        (serialize_entry(json!({"id": null, "created_at": next_year})), "created_at", "id_ahead"),
        (serialize_entry(json!({"created_at": "2020-01-01T00:00:00Z"})), "created_at", "invalid_field"),
    ] {
        assert_eq!(
            post_invalid_entries(&dev_server, body).await,
            json!([[0, expected_field, expected_reason]])
        );
    }
}

#[tokio::test]
async fn request_is_limited_to_10_000_entries_and_16_mib() {
    let dev_server = DevServer::start().await;
    let line = format!("{}\n", build_sample_entry(0));
    let pad_line = |byte_count: usize| line.clone() + &" ".repeat(byte_count - line.len());
    for (body, expected_limit) in
        [(line.repeat(10_001), "10,000 entries"), (pad_line((16 << 20) + 1), "16 MiB")]
    {
        assert!(
            dev_server
                .api_client
                .post("/v1/entries", body)
                .await
                .assert_status(413)
                .body_text
                .contains(expected_limit)
        );
    }
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty());

    dev_server.api_client.post("/v1/entries", pad_line(16 << 20)).await.assert_status(202);
    let response =
        dev_server.api_client.post("/v1/entries", line.repeat(10_000)).await.assert_status(202).json();
    assert_eq!(response["at_least"], "annal.entries.v1:0:10000");
}

#[tokio::test]
async fn bounded_error_response_lists_every_invalid_entry() {
    let dev_server = DevServer::start().await;
    let line = format!("{}\n", json!({"related": vec![json!({}); 32]}));
    let problem = dev_server.api_client.post("/v1/entries", line.repeat(200)).await.assert_status(422).json();
    let mut indexes: Vec<_> =
        problem["errors"].as_array().unwrap().iter().map(|error| &error["index"]).collect();
    // The response lists the first 1,000 errors (66 for each of 15 entries, and 10 for the 16th), and then one
    // error for each of the other 184 entries.
    assert_eq!(indexes.len(), 1000 + 184);
    indexes.dedup();
    assert_eq!(indexes.len(), 200);
}
