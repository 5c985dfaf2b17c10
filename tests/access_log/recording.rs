//! The content of access records.

use reqwest::Method;
use serde_json::{Value, json};

use super::{create_client, list_records, start_dev_server, wait_for_records};
use crate::dev::{DevServer, collect_field};
use crate::harness::{ApiResponse, ENTRIES_PATH, build_sample_entry_with};

#[tokio::test]
async fn export_is_recorded_before_the_interval_ends() {
    let dev_server = start_dev_server(&[]).await;
    let reader = create_client(&dev_server, "--account acme --scope read --sub ada").await;
    let export_request = reader.build_request(Method::GET, "/v1/accounts/acme/export?format=csv&q=checkout");
    let export = ApiResponse::from_request(export_request.header("user-agent", "spreadsheet/1")).await;

    let records = wait_for_records(&dev_server.api_client, "acme", "ada", 1).await;
    let record = records.last().unwrap();
    assert_eq!(record["context"], json!({"ip": "127.0.0.1", "user_agent": "spreadsheet/1"}));
    assert_eq!([&record["summary"], &record["outcome"]], ["Export completed: 3 entries", "success"]);
    let details = &record["details"];
    assert_eq!(
        json!([
            details["format"],
            details["filters"],
            details["entries"],
            details["bytes"],
            details["stack"]
        ]),
        json!(["csv", ["q"], 3, export.body_text.len(), "dev"])
    );
    let command = dev_server.build_annal_command("access-log --account acme --exports");
    assert_eq!(command.run().await.parse_json_lines().first(), Some(record));
}

#[tokio::test]
async fn audit_export_is_recorded_and_withholds_records_from_a_reader() {
    let dev_server = start_dev_server(&[]).await;
    for holder in ["ada", "grace"] {
        let reader = create_client(&dev_server, &format!("--account acme --scope read --sub {holder}")).await;
        let export = reader.get("/v1/accounts/acme/audit-export").await.assert_status(200);
        assert!(
            !export.body_text.contains("token_id"),
            "expected no record's content in {}",
            export.body_text
        );
        let records = wait_for_records(&dev_server.api_client, "acme", holder, 1).await;
        assert_eq!(records[0]["details"]["routes"][0]["route"], "/v1/accounts/{account}/audit-export");
    }
}

#[tokio::test]
async fn export_of_all_accounts_is_also_recorded_in_each_exported_account() {
    let dev_server = start_dev_server(&[]).await;
    dev_server.publish_entries([build_sample_entry_with(4, json!({"account": "globex"}))]).await;
    let reader = create_client(&dev_server, "--account * --scope read --sub ada").await;
    reader.get("/v1/accounts/*/export").await.assert_status(200);

    let list_entry_counts = async |account, min_count| {
        let query = format!("/v1/accounts/{account}/entries?q=type:annal.access+details.state:completed");
        let records = crate::harness::wait_until("the export's records", async || {
            Some(dev_server.list_entries(&query).await).filter(|records| records.len() >= min_count)
        });
        let records = records.await.into_iter();
        let mut entry_counts: Vec<_> =
            records.map(|record| json!([record["account"], record["details"]["entries"]])).collect();
        entry_counts.sort_by_key(Value::to_string);
        Value::from(entry_counts)
    };
    assert_eq!(list_entry_counts("*", 3).await, json!([["*", 4], ["acme", 3], ["globex", 1]]));
    assert_eq!(list_entry_counts("globex", 1).await, json!([["globex", 1]]));
}

#[tokio::test]
async fn reads_are_summed_without_values_and_flushed_at_shutdown() {
    let dev_server = start_dev_server(&[]).await;
    let reader = create_client(&dev_server, "--account acme --scope read --sub ada").await;
    for (path, expected_status) in [
        ("/v1/accounts/acme/entries?q=private", 200),
        ("/v1/accounts/acme/entries?actor=user:private", 200),
        ("/v1/accounts/acme/entries?private=1", 400),
        ("/v1/accounts/acme/timelines/user/private", 200),
        ("/v1/accounts/acme/feed", 200),
        ("/log_entries?team_ids[]=private", 200),
        ("/v1/accounts/globex/export", 403),
    ] {
        reader.get(path).await.assert_status(expected_status);
    }
    let operator = create_client(&dev_server, "--account * --scope read --sub grace").await;
    for path in ["/v1/accounts", "/v1/accounts/*/stats", "/audit/records?account=acme"] {
        operator.get(path).await.assert_status(200);
    }
    dev_server.server.stop().await;

    let dev_server = DevServer::start_in(dev_server.working_directory, &[]).await;
    let records = list_records(&dev_server.api_client, "*", "ada").await;
    assert_eq!(collect_field(&records, "account"), json!(["acme"]));
    assert!(!records[0].to_string().contains("private"), "expected no filter value in {}", records[0]);
    assert_eq!(records[0]["summary"], "7 reads, 1 denied");
    let details = &records[0]["details"];
    assert_eq!(json!([details["failed"], details["filters"]]), json!([1, ["q", "team_ids", "actor"]]));
    assert_eq!(details["routes"][0], json!({"route": "/v1/accounts/{account}/entries", "requests": 3}));
    assert_eq!(details["routes"].as_array().unwrap().len(), 5);
    let operator_records = list_records(&dev_server.api_client, "*", "grace").await;
    let mut summaries: Vec<_> =
        operator_records.iter().map(|record| json!([record["account"], record["summary"]])).collect();
    summaries.sort_by_key(Value::to_string);
    assert_eq!(summaries, [json!(["*", "2 reads"]), json!(["acme", "1 read"])]);
}

#[tokio::test]
async fn forwarded_address_is_recorded_only_from_a_trusted_proxy() {
    for (trusted_proxies, expected_address) in [
        ("", "127.0.0.1"),
        ("10.0.0.0/8", "127.0.0.1"),
        ("127.0.0.1", "10.1.2.3"),
        ("127.0.0.1,10.0.0.0/8", "203.0.113.7"),
    ] {
        let dev_server =
            start_dev_server(&["--access-log-interval=100ms", "--trusted-proxies", trusted_proxies]).await;
        let reader = create_client(&dev_server, "--account acme --scope read --sub ada").await;
        let request = reader.build_request(Method::GET, ENTRIES_PATH);
        let request = request.header("x-forwarded-for", "198.51.100.1, 203.0.113.7:4711, 10.1.2.3");
        ApiResponse::from_request(request).await.assert_status(200);
        let records = wait_for_records(&dev_server.api_client, "acme", "ada", 1).await;
        assert_eq!(records[0]["context"]["ip"], expected_address, "trusted proxies: {trusted_proxies:?}");
    }
}
