//! The HTTP routes that span accounts, against `annal dev`.

use serde_json::{Value, json};

use crate::dev::DevServer;
use crate::harness::{build_sample_entry_with, build_sample_id};
use crate::reading::events::EventStream;

fn build_account_entry(entry_number: u32, account: &str) -> Value {
    build_sample_entry_with(entry_number, json!({"account": account}))
}

/// Starts a server in which `acme` and `globex` both have entry 2.
pub async fn start_with_three_accounts() -> DevServer {
    let dev_server = DevServer::start().await;
    let entries = [(2, "globex"), (1, "acme"), (3, "acme-eu"), (2, "acme")];
    dev_server
        .publish_entries(entries.map(|(entry_number, account)| build_account_entry(entry_number, account)))
        .await;
    dev_server
}

pub fn collect_strings<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items.iter().map(|item| item[field].as_str().unwrap()).collect()
}

#[tokio::test]
async fn the_account_list_is_sorted_filtered_by_prefix_and_omits_accounts_without_entries() {
    let dev_server = start_with_three_accounts().await;
    let api_client = &dev_server.api_client;
    for (query, expected_names) in [
        ("limit=1", &["acme", "acme-eu", "globex"][..]),
        ("prefix=acme&limit=1", &["acme", "acme-eu"]),
        ("prefix=%25", &[]),
        ("prefix=*", &[]),
    ] {
        let accounts = api_client.list_all_pages(&format!("/v1/accounts?{query}"), "accounts").await;
        assert_eq!(collect_strings(&accounts, "name"), expected_names, "{query}");
    }
    for query in ["limit=0", "cursor=acme", "order=asc"] {
        let problem = api_client.get(&format!("/v1/accounts?{query}")).await.assert_status(400).json();
        assert_eq!(problem["parameter"], query.split('=').next().unwrap());
    }

    let floor = json!({"before": "2024-01-01T00:00:03Z", "reason": "Retention"});
    api_client.post("/v1/accounts/*/redactions", floor.to_string()).await.assert_status(202);
    let page = api_client.get("/v1/accounts").await.assert_status(200).json();
    assert_eq!(page, json!({"accounts": [{"name": "acme-eu"}], "next_cursor": null}));
    let entries = dev_server.list_entries("/v1/accounts/*/entries").await;
    assert_eq!(collect_strings(&entries, "account"), ["*", "acme-eu"]);
}

#[tokio::test]
async fn lists_of_all_accounts_page_between_accounts_that_share_an_id() {
    let dev_server = start_with_three_accounts().await;
    let ascending_accounts = ["acme", "acme", "globex", "acme-eu"];
    for route in ["entries", "timelines/incident/P1"] {
        let entries = dev_server.list_entries(&format!("/v1/accounts/*/{route}?limit=1&order=asc")).await;
        assert_eq!(collect_strings(&entries, "account"), ascending_accounts, "{route}");
        let mut entries = dev_server.list_entries(&format!("/v1/accounts/*/{route}?limit=1")).await;
        entries.reverse();
        assert_eq!(collect_strings(&entries, "account"), ascending_accounts, "{route}");
    }
    // A cursor from version 0.1.0 has an ID and no account name.
    let path = format!("/v1/accounts/*/entries?cursor=desc.{}", build_sample_id(2));
    let page = dev_server.api_client.get(&path).await.assert_status(200).json();
    assert_eq!(collect_strings(page["entries"].as_array().unwrap(), "id"), [build_sample_id(1)]);
}

#[tokio::test]
async fn completions_cover_all_accounts() {
    let dev_server = start_with_three_accounts().await;
    let entry = build_sample_entry_with(4, json!({"account": "globex", "details": {"role": "admin"}}));
    dev_server.publish_entries([entry]).await;
    let get_json = async |route| {
        dev_server.api_client.get(&format!("/v1/accounts/*/{route}")).await.assert_status(200).json()
    };
    assert_eq!(get_json("fields?prefix=details.r").await["fields"], json!([{"name": "details.role"}]));
    assert_eq!(get_json("values?field=type").await["values"], json!([{"value": "note", "count": 5}]));
    assert_eq!(
        get_json("values?field=account&prefix=g").await["values"],
        json!([{"value": "globex", "count": 2}])
    );
}

#[tokio::test]
async fn an_empty_result_for_all_accounts_has_hints() {
    let dev_server = start_with_three_accounts().await;
    for route in ["entries", "stats"] {
        let path = format!("/v1/accounts/*/{route}?q=tpye:note");
        let hints = dev_server.api_client.get(&path).await.assert_status(200).json()["hints"].to_string();
        assert!(hints.contains("tpye"), "{route}: expected `tpye` in {hints}");
    }
}

#[tokio::test]
async fn routes_that_need_one_account_refuse_an_ambiguous_request() {
    let dev_server = start_with_three_accounts().await;
    let api_client = &dev_server.api_client;
    let build_path = |entry_number| format!("/v1/accounts/*/entries/{}", build_sample_id(entry_number));
    assert_eq!(api_client.get(&build_path(3)).await.assert_status(200).json()["account"], "acme-eu");
    assert_eq!(api_client.get(&build_path(2)).await.assert_status(400).json()["parameter"], "account");
    api_client.get(&build_path(9)).await.assert_status(404);
    api_client.post("/v1/accounts/*/timelines", r#"{"refs":["incident:P1"]}"#).await.assert_status(400);
    api_client.get("/log_entries?account=*").await.assert_status(400);
    api_client.post("/v1/entries", build_account_entry(9, "*").to_string()).await.assert_status(422);
}

#[tokio::test]
async fn g10_waiting_readers_of_all_accounts_receive_new_accounts_and_each_notice_once() {
    let dev_server = start_with_three_accounts().await;
    let api_client = &dev_server.api_client;
    let mut event_stream = EventStream::open(api_client, "/v1/accounts/*/feed", "").await;
    for expected_account in ["globex", "acme", "acme-eu", "acme"] {
        assert_eq!(event_stream.read_next_event().await.unwrap().1["account"], expected_account);
    }
    let now_page = api_client.get("/v1/accounts/*/feed?cursor=now").await.assert_status(200).json();
    let long_poll_path =
        format!("/v1/accounts/*/feed?wait=60&cursor={}", now_page["next_cursor"].as_str().unwrap());

    let (response, _) = tokio::join!(
        api_client.get(&long_poll_path),
        dev_server.publish_entries([build_account_entry(0, "initech")])
    );
    assert_eq!(response.assert_status(200).json()["entries"][0]["account"], "initech");
    assert_eq!(event_stream.read_next_event().await.unwrap().1["account"], "initech");

    let floor = json!({"before": "2020-01-01", "reason": "Retention"});
    api_client.post("/v1/accounts/*/redactions", floor.to_string()).await.assert_status(202);
    assert_eq!(event_stream.read_next_event().await.unwrap().1["type"], "annal.floor");
    dev_server.publish_entries([build_account_entry(7, "globex")]).await;
    assert_eq!(event_stream.read_next_entry_id().await, build_sample_id(7));
}
