//! Tests of export as NDJSON and CSV.

mod parquet;

use std::collections::HashMap;

use reqwest::Method;
use serde_json::{Value, json};

use crate::dev::DevServer;
use crate::harness::*;

const EXPORT_PATH: &str = "/v1/accounts/acme/export";

impl DevServer {
    /// Replaces the public key, and waits until the token of `api_client` is rejected.
    async fn replace_public_key(&self) {
        self.build_annal_command("keygen --out other").run().await.assert_success();
        std::fs::rename(
            self.working_directory.path().join("other/public.key"),
            self.get_data_directory().join("public.key"),
        )
        .unwrap();
        wait_until("the old key to be rejected", async || {
            (self.api_client.get("/v1/status").await.status == 401).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn an_export_contains_the_same_entries_as_the_paged_list() {
    let dev_server = DevServer::start().await;
    assert_eq!(dev_server.api_client.get(EXPORT_PATH).await.assert_status(200).body_text, "");
    dev_server
        .publish_entries((0..2500).map(|entry_number| {
            build_sample_entry_with(entry_number, json!({"type": format!("t{}", entry_number % 2)}))
        }))
        .await;
    for query in ["order=asc", "type=t1&q=note"] {
        let ndjson =
            dev_server.api_client.get(&format!("{EXPORT_PATH}?{query}")).await.assert_status(200).body_text;
        let exported_entries: Vec<Value> =
            ndjson.split_terminator('\n').map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(
            exported_entries,
            dev_server.list_entries(&format!("{ENTRIES_PATH}?{query}&limit=1000")).await
        );
    }
    let csv =
        dev_server.api_client.get(&format!("{EXPORT_PATH}?format=csv")).await.assert_status(200).body_text;
    assert_eq!(csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).count(), 2500);
    dev_server.assert_bad_requests("export", &["format=xlsx", "limit=5", "cursor=x"]).await;
}

#[tokio::test]
async fn csv_cells_that_a_spreadsheet_would_run_as_formulas_are_escaped() {
    let dev_server = DevServer::start().await;
    let formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\rx", "  =1", "\n=1", "＝1"];
    for (formula, entry_number) in formulas.iter().zip(0..) {
        let reference = json!({"type": formula, "id": formula, "name": formula});
        let fields = json!({"type": formula, "summary": formula, "subject": reference, "actor": reference, "impersonator": reference,
            "context": {"ip": formula, "user_agent": formula}, "correlation_id": formula, "source": formula, "source_id": formula});
        dev_server.publish_entries([build_sample_entry_with(entry_number, fields)]).await;
    }
    dev_server
        .publish_entries([build_sample_entry_with(
            99,
            json!({"summary": "a,\"b\"\n=c; +d;e", "details": {"n": 1}}),
        )])
        .await;
    let csv = dev_server
        .api_client
        .get(&format!("{EXPORT_PATH}?format=csv&order=asc"))
        .await
        .assert_status(200)
        .body_text;
    let rows: Vec<HashMap<String, String>> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
    for (row, formula) in rows.iter().zip(formulas) {
        let is_escaped = |cell: &&String| cell.starts_with('\'') && cell.replace('\'', "") == formula;
        // Three references of three fields each, and seven other fields, contain the formula.
        assert_eq!(row.values().filter(is_escaped).count(), 16, "{row:?}");
    }
    let last_row_cells = ["summary", "details", "related"].map(|column| &*rows[formulas.len()][column]);
    assert_eq!(
        last_row_cells,
        ["a,\"b\"\n'=c;' +d;e", r#"{"n":1}"#, r#"[{"type":"service","id":"checkout"}]"#]
    );
}

#[tokio::test]
async fn an_export_is_aborted_with_an_incomplete_row_when_its_token_becomes_invalid() {
    let dev_server = DevServer::start().await;
    // The export must be much larger than the socket buffers, so that it is still running when the key
    // is replaced.
    for first_number in [0, 60, 120] {
        dev_server
            .publish_entries((first_number..first_number + 60).map(|entry_number| {
                build_sample_entry_with(entry_number, json!({"summary": ".".repeat(250_000)}))
            }))
            .await;
    }
    let start_export = |format| {
        dev_server.api_client.build_request(Method::GET, &format!("{EXPORT_PATH}?format={format}")).send()
    };
    let responses = [start_export("ndjson").await.unwrap(), start_export("csv").await.unwrap()];
    dev_server.replace_public_key().await;

    let mut bodies = [Vec::new(), Vec::new()];
    for (mut response, body) in responses.into_iter().zip(&mut bodies) {
        while let Ok(chunk) = response.chunk().await {
            body.extend(chunk.expect("the export ended normally, but must be aborted"));
        }
    }
    assert!(serde_json::Deserializer::from_slice(&bodies[0]).into_iter::<Value>().any(|row| row.is_err()));
    assert!(csv::Reader::from_reader(&bodies[1][..]).records().any(|row| row.is_err()));
}
