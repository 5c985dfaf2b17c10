//! The names, types and values of a Parquet export's columns.

use std::collections::HashMap;

use annal_shared::Time;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::query_duckdb;
use crate::dev::DevServer;
use crate::harness::*;

/// JSON that would change if it were parsed and serialized again.
const EXACT_DETAILS: &str = r#"{"z":123456789012345678901234567890,"a":1.10,"nul":"\u0000"}"#;
const SELECT_ALL_ROWS: &str = "SELECT to_json(entry) AS row FROM (
    SELECT * REPLACE (epoch_ms(created_at) AS created_at, epoch_ms(received_at) AS received_at) FROM 'entries.parquet'
) AS entry";

/// Converts one line of an NDJSON export to the row that `SELECT_ALL_ROWS` must return, without `unknown_fields`.
fn build_expected_row(ndjson_line: &str) -> Value {
    let entry: Value = serde_json::from_str(ndjson_line).unwrap();
    let raw_fields: HashMap<String, &RawValue> = serde_json::from_str(ndjson_line).unwrap();
    let parse_millis = |field: &str| entry[field].as_str().unwrap().parse::<Time>().unwrap().millis();
    let related = entry["related"].as_array().map(|references| {
        let build_struct =
            |reference: &Value| json!({"type": reference["type"], "id": reference["id"], "name": reference["name"]});
        references.iter().map(build_struct).collect::<Vec<_>>()
    });
    let mut row = json!({
        "created_at": parse_millis("created_at"),
        "received_at": parse_millis("received_at"),
        "related": related,
        "ip": entry["context"]["ip"],
        "user_agent": entry["context"]["user_agent"],
        "details": raw_fields.get("details").map(|details| details.get()),
        "redacted": entry["redacted"] == true,
    });
    for field in
        ["id", "account", "type", "summary", "outcome", "correlation_id", "source", "source_id", "position"]
    {
        row[field] = entry[field].clone();
    }
    for role in ["subject", "actor", "impersonator"] {
        for field in ["type", "id", "name"] {
            row[format!("{role}_{field}")] = entry[role][field].clone();
        }
    }
    row
}

/// Publishes entries with every field, with no optional field, with each shape of `related`, and a redacted one.
async fn publish_varied_entries(dev_server: &DevServer) {
    let complete_entry_fields = json!({
        "summary": "=Zoë \"😀\"\n\0",
        "subject": {"type": "incident", "id": "P1", "name": "Disk", "url": "/P1"},
        "actor": {"type": "user", "id": "U1", "name": "Ada", "age": 36},
        "impersonator": {"type": "agent", "id": "A1", "name": "", "desk": null},
        "related": [{"type": "team", "id": "core", "name": "Core"}, {"type": "service", "id": "db", "tier": 1}],
        "details": "DETAILS",
        "outcome": "failure",
        "context": {"ip": "203.0.113.7", "user_agent": "curl", "country": "NZ"},
        "correlation_id": "request-1",
        "source": "shop",
        "source_id": "7",
        "severity": [3],
    });
    let complete_entry_json =
        build_sample_entry_with(0, complete_entry_fields).to_string().replace("\"DETAILS\"", EXACT_DETAILS);
    dev_server.api_client.post("/v1/entries", complete_entry_json).await.assert_status(202);
    let minimal_entry = json!({"id": build_sample_id(1), "account": "acme", "type": "ping"});
    // These entries span several pages, and several batches of each text column.
    let numbered_entries = (2..2500).map(|entry_number| {
        let related: Vec<_> =
            (0..entry_number % 33).map(|index| json!({"type": "host", "id": format!("h{index}")})).collect();
        build_sample_entry_with(entry_number, json!({"related": related, "details": {"n": entry_number}}))
    });
    dev_server.publish_entries(numbered_entries.chain([minimal_entry])).await;
    dev_server.post_erasure(json!({"ids": [build_sample_id(2)]})).await;
}

#[tokio::test]
#[ignore = "needs DuckDB; run scripts/test"]
async fn every_parquet_column_equals_the_ndjson_export() {
    let dev_server = DevServer::start().await;
    publish_varied_entries(&dev_server).await;
    let export_command = "export --account acme --order asc";
    let ndjson = dev_server.build_annal_command(export_command).run().await.assert_success();
    let parquet_export = dev_server.build_annal_command(&format!("{export_command} -o entries.parquet"));
    // The redaction's notice is an entry too.
    parquet_export.run().await.assert_output(0, &["Exported 2", "501 entries to entries.parquet"]);

    let mut expected_rows: Vec<_> = ndjson.lines().map(build_expected_row).collect();
    for expected_row in &mut expected_rows {
        expected_row["unknown_fields"] = Value::Null;
    }
    expected_rows[0]["unknown_fields"] = concat!(
        r#"{"subject":{"url":"/P1"},"actor":{"age":36},"impersonator":{"desk":null},"context":{"country":"NZ"},"#,
        r#""related":[{},{"tier":1}],"severity":[3]}"#
    )
    .into();
    assert_eq!(expected_rows[0]["details"], EXACT_DETAILS);
    assert_eq!(expected_rows[2]["redacted"], true);
    let actual_rows = query_duckdb(&dev_server.working_directory, SELECT_ALL_ROWS).await;
    assert_eq!(actual_rows.len(), expected_rows.len());
    for (actual_row, expected_row) in actual_rows.iter().zip(&expected_rows) {
        assert_eq!(&actual_row["row"], expected_row);
    }
}

#[tokio::test]
#[ignore = "needs DuckDB; run scripts/test"]
async fn an_empty_parquet_export_is_valid_and_has_typed_columns_with_the_csv_names() {
    let dev_server = DevServer::start().await;
    let export = dev_server.build_annal_command("export --account acme --output entries.PARQUET");
    export.run().await.assert_output(0, &["Exported 0 entries"]);
    let directory = &dev_server.working_directory;
    let count_sql = "SELECT count(*) AS row_count FROM read_parquet('entries.PARQUET')";
    assert_eq!(query_duckdb(directory, count_sql).await, [json!({"row_count": 0})]);

    let csv_header = dev_server.api_client.get("/v1/accounts/acme/export?format=csv").await.body_text;
    let csv_names = csv_header.trim_end().split(',').map(|quoted_name| quoted_name.trim_matches('"'));
    let build_expected_column = |column_name: &str| {
        let column_type = match column_name {
            "created_at" | "received_at" => "TIMESTAMP WITH TIME ZONE",
            "related" => r#"STRUCT("type" VARCHAR, id VARCHAR, "name" VARCHAR)[]"#,
            "redacted" => "BOOLEAN",
            _ => "VARCHAR",
        };
        json!({"column_name": column_name, "column_type": column_type})
    };
    let expected_columns: Vec<_> = csv_names.chain(["unknown_fields"]).map(build_expected_column).collect();
    let describe_sql = "SELECT column_name, column_type FROM (DESCRIBE FROM read_parquet('entries.PARQUET'))";
    assert_eq!(query_duckdb(directory, describe_sql).await, expected_columns);
}
