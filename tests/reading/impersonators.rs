//! A timeline includes the entries that have its reference as `impersonator`, except when read with a timeline token.

use serde_json::{Value, json};

use super::ACME_PATH;
use crate::dev::{DevServer, get_entry_numbers, parse_reference};
use crate::harness::{build_sample_entry_with, build_sample_id};

/// Starts a server on which `user:S1` is the subject of entry 0, the impersonator of entry 1, and the actor of entry 2.
async fn start_server_with_entries() -> DevServer {
    let dev_server = DevServer::start().await;
    let entries = (0..).zip(["subject", "impersonator", "actor"]).map(|(entry_number, field_name)| {
        build_sample_entry_with(entry_number, json!({field_name: parse_reference("user:S1")}))
    });
    dev_server.publish_entries(entries).await;
    dev_server
}

#[tokio::test]
async fn a_timeline_includes_the_entries_of_its_impersonator() {
    let dev_server = start_server_with_entries().await;
    for (route, expected_numbers) in [
        ("timelines/user/S1", &[1, 0][..]),
        ("entries?timeline=user:S1&order=asc", &[0, 1]),
        ("entries?impersonator=user:S1", &[1]),
        ("entries?related=user:S1", &[]),
    ] {
        assert_eq!(
            dev_server.list_entry_numbers(&format!("{ACME_PATH}/{route}")).await,
            expected_numbers,
            "{route}"
        );
    }
    let printed_entries =
        dev_server.build_annal_command("timeline user:S1 --account acme").run().await.parse_json_lines();
    assert_eq!(get_entry_numbers(&printed_entries), [1, 0]);
}

#[tokio::test]
async fn g12_a_timeline_token_does_not_read_entries_by_their_impersonator() {
    let dev_server = start_server_with_entries().await;
    let token = dev_server.create_read_token("--account acme --timeline user:S1").await;
    let api_client = dev_server.api_client.with_token(&token);
    let get_listed_numbers = |page: &Value| get_entry_numbers(page["entries"].as_array().unwrap());
    for (route, expected_numbers) in [
        ("entries", &[0][..]),
        ("timelines/user/S1", &[0]),
        ("entries?timeline=user:S1", &[0]),
        ("feed?timeline=user:S1", &[0]),
        ("entries?impersonator=user:S1", &[]),
        ("entries?q=impersonator:S1", &[]),
    ] {
        let page = api_client.get(&format!("{ACME_PATH}/{route}")).await.assert_status(200).json();
        assert_eq!(get_listed_numbers(&page), expected_numbers, "{route}");
    }
    let response = api_client.post(&format!("{ACME_PATH}/timelines"), r#"{"refs":["user:S1"]}"#).await;
    assert_eq!(get_listed_numbers(&response.assert_status(200).json()["timelines"][0]), [0]);
    assert_eq!(api_client.get(&format!("{ACME_PATH}/stats?timeline=user:S1")).await.json()["total"], 1);
    api_client.get(&format!("{ACME_PATH}/entries/{}", build_sample_id(1))).await.assert_status(404);
}
