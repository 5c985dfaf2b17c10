//! Conflicting IDs within one request or one run, and `Idempotency-Key`.

use reqwest::Method;
use serde_json::{Value, json};

use super::post_invalid_entries;
use crate::dev::{DevServer, REDACTIONS_PATH, collect_field};
use crate::harness::{ApiResponse, ENTRIES_PATH, build_sample_entry, build_sample_entry_with};

const CREATED_AT: &str = "2024-03-04T05:06:07.089Z";

fn build_entry_without_id(summary: &str) -> Value {
    json!({"account": "acme", "type": "note", "created_at": CREATED_AT, "summary": summary})
}

fn build_entry_with_source_id(summary: &str) -> Value {
    let mut entry = build_entry_without_id(summary);
    entry["source_id"] = 7.into();
    entry
}

async fn post_with_idempotency_key(
    dev_server: &DevServer,
    path: &str,
    idempotency_key: &str,
    body: &Value,
) -> ApiResponse {
    ApiResponse::from_request(
        dev_server
            .api_client
            .build_request(Method::POST, path)
            .header("Idempotency-Key", idempotency_key)
            .body(body.to_string()),
    )
    .await
}

#[tokio::test]
async fn different_entries_with_one_id_in_one_request_are_refused() {
    let dev_server = DevServer::start().await;
    let derived_id_entries = ["first", "second"].map(build_entry_with_source_id);
    let explicit_id_entries =
        ["first", "second"].map(|summary| build_sample_entry_with(1, json!({"summary": summary})));
    for [first_entry, second_entry] in [derived_id_entries, explicit_id_entries] {
        let body = json!([build_sample_entry(0), first_entry, first_entry, second_entry]).to_string();
        assert_eq!(post_invalid_entries(&dev_server, body.clone()).await, json!([[3, "", "id_conflict"]]));
        assert!(
            dev_server
                .api_client
                .post("/v1/entries", body)
                .await
                .body_text
                .contains("as the entry at index 1")
        );
    }
}

#[tokio::test]
async fn one_id_may_repeat_with_equal_json_or_in_another_account() {
    let dev_server = DevServer::start().await;
    let build_line = |account: &str, details: &str| {
        format!(
            r#"{{"account":"{account}","type":"note","created_at":"{CREATED_AT}","source_id":7,"details":{details}}}"#
        )
    };
    let lines = [
        build_line("acme", r#"{"a":1.50,"b":"é"}"#),
        build_line("acme", r#"{"b":"\u00e9","a":15e-1}"#),
        build_line("other", r#"{"a":2}"#),
    ];
    dev_server.api_client.post("/v1/entries", lines.join("\n")).await.assert_status(202);
    dev_server
        .build_annal_command("publish -")
        .stdin(lines.join("\n"))
        .run()
        .await
        .assert_output(0, &[r#""published":3"#]);
    assert_eq!(dev_server.list_entries(ENTRIES_PATH).await.len(), 1);
    assert!(dev_server.api_client.list_all_pages("/v1/accounts/*/rejects", "rejects").await.is_empty());
}

#[tokio::test]
async fn publish_reports_an_id_conflict_across_files_and_publishes_the_other_entries() {
    let dev_server = DevServer::start().await;
    let [first_entry, second_entry] = ["first", "second"].map(build_entry_with_source_id);
    // The conflicting entries are in different chunks, and so in different requests.
    let padding_lines: String =
        (0..4500).map(|entry_number| format!("{}\n", build_sample_entry(entry_number))).collect();
    dev_server.write_file("a.ndjson", format!("{first_entry}\n{padding_lines}"));
    dev_server.write_file("b.ndjson", format!("{}\n{second_entry}\n", build_sample_entry(4500)));
    let expected_substrings =
        ["b.ndjson: line 2: the entry has the same ID", "as line 1 of a.ndjson", "4502 entries"];

    for command in ["publish --check a.ndjson b.ndjson", "publish a.ndjson b.ndjson"] {
        dev_server.build_annal_command(command).run().await.assert_output(1, &expected_substrings);
    }

    assert_eq!(
        collect_field(&dev_server.list_entries(&format!("{ENTRIES_PATH}?source_id=7")).await, "summary"),
        json!(["first"])
    );
}

#[tokio::test]
async fn import_reports_two_rows_with_one_source_id_and_time() {
    let dev_server = DevServer::start().await;
    dev_server.write_file("map.toml", "[entry]\ntype = '.action'\ncreated_at = '.time'\nsource_id = '.id'\n");
    dev_server.write_file(
        "rows.csv",
        format!("id,time,action\n7,{CREATED_AT},a\n7,{CREATED_AT},b\n8,{CREATED_AT},c\n"),
    );

    let import_output =
        dev_server.build_annal_command("import --account acme --map map.toml rows.csv").run().await;

    import_output
        .assert_output(1, &["line 3: the entry has the same ID", "as line 2 of rows.csv", r#""refused":1"#]);
    assert_eq!(collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "type"), json!(["c", "a"]));
}

#[tokio::test]
async fn a_retry_with_an_idempotency_key_gets_the_same_ids_after_a_restart() {
    let dev_server = DevServer::start().await;
    let body = json!([
        build_entry_without_id("a"),
        build_entry_without_id("a"),
        build_entry_without_id("b"),
        build_sample_entry(1)
    ]);
    let response =
        post_with_idempotency_key(&dev_server, "/v1/entries", "1", &body).await.assert_status(202).json();
    assert_eq!(
        response["ids"][0], "01HR3XNPKH87ANGQ9YKP2BFR39",
        "the derivation must not change between releases"
    );

    let dev_server = dev_server.kill_and_restart().await;
    let retry_response =
        post_with_idempotency_key(&dev_server, "/v1/entries", "\"1\"", &body).await.assert_status(202).json();

    assert_eq!(retry_response["ids"], response["ids"]);
    assert_eq!(
        collect_field(&dev_server.list_entries(ENTRIES_PATH).await, "summary"),
        json!(["b", "a", "a", "Note 1"])
    );
    post_with_idempotency_key(&dev_server, "/v1/entries", "2", &body).await.assert_status(202);
    assert_eq!(dev_server.list_entries(ENTRIES_PATH).await.len(), 7);
}

#[tokio::test]
async fn an_invalid_or_inapplicable_idempotency_key_is_refused() {
    let dev_server = DevServer::start().await;
    let body = json!([build_sample_entry(1), {"account": "acme", "type": "note"}]);
    let problem =
        post_with_idempotency_key(&dev_server, "/v1/entries", "key", &body).await.assert_status(422).json();
    assert_eq!(problem["errors"][0]["index"], 1);
    assert_eq!(problem["errors"][0]["field"], "created_at");

    for idempotency_key in ["", &"x".repeat(256)] {
        let problem =
            post_with_idempotency_key(&dev_server, "/v1/entries", idempotency_key, &build_sample_entry(1))
                .await
                .assert_status(400)
                .json();
        assert_eq!(problem["parameter"], "Idempotency-Key");
    }
    let erasure = json!({"ids": [build_sample_entry(1)["id"]], "reason": "Request 118"});
    let problem = post_with_idempotency_key(&dev_server, REDACTIONS_PATH, "key", &erasure)
        .await
        .assert_status(400)
        .json();
    assert_eq!(problem["parameter"], "Idempotency-Key");
    assert!(dev_server.list_entries(ENTRIES_PATH).await.is_empty());
}
