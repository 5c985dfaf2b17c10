//! What each token may do in `annal dev`.

use reqwest::Method;
use serde_json::json;

use super::{DevServer, REDACTIONS_PATH};
pub use crate::api::tokens::sign_token;
use crate::api::tokens::{
    build_token_cases, build_two_account_entries, check_every_route, create_client_with_claims,
};
use crate::harness::{
    ApiClient, ApiResponse, ENTRIES_PATH, build_sample_entry, build_sample_entry_with, build_sample_id,
};

async fn start_with_two_accounts() -> DevServer {
    let dev_server = DevServer::start().await;
    dev_server.publish_entries(build_two_account_entries()).await;
    dev_server
}

#[tokio::test]
async fn g12_token_grants_only_the_routes_of_its_scope_account_and_timeline() {
    let dev_server = start_with_two_accounts().await;
    check_every_route(
        &dev_server.api_client.url,
        &dev_server.api_client.url,
        Some(&dev_server.api_client.url),
        &build_token_cases(&dev_server.get_data_directory().join("signing.key")).await,
    )
    .await;
}

#[tokio::test]
async fn pagerduty_authorization_scheme_is_accepted() {
    let dev_server = start_with_two_accounts().await;
    let token = sign_token(&dev_server.get_data_directory().join("signing.key"), json!({})).await;
    for scheme in ["Token token=", "Token token= "] {
        let request = ApiClient::new(&dev_server.api_client.url).build_request(Method::GET, ENTRIES_PATH);
        ApiResponse::from_request(request.header("authorization", format!("{scheme}{token}")))
            .await
            .assert_status(200);
    }
}

#[tokio::test]
async fn g12_another_account_is_inaccessible_by_body_id_and_position() {
    let dev_server = start_with_two_accounts().await;
    let api_client =
        create_client_with_claims(&dev_server, json!({"scope": "read publish admin erase"})).await;

    let two_account_entries =
        json!([build_sample_entry(8), build_sample_entry_with(9, json!({"account": "globex"}))]);
    assert_eq!(
        api_client.post("/v1/entries", two_account_entries.to_string()).await.assert_status(403).json()["index"],
        1
    );
    api_client.get("/v1/accounts/acme/rejects/0:4").await.assert_status(404);
    for request in [
        json!({"ids": [build_sample_id(3)], "all": true, "reason": "why"}),
        json!({"reject": "0:4", "reason": "why"}),
    ] {
        api_client.post(REDACTIONS_PATH, request.to_string()).await.assert_status(202);
    }

    assert_eq!(dev_server.list_entry_numbers(ENTRIES_PATH).await, [4, 2, 1]);
    assert_eq!(dev_server.list_entry_numbers("/v1/accounts/globex/timelines/incident/A").await, [3]);
    assert_eq!(
        dev_server.api_client.get("/v1/accounts/globex/rejects/0:4").await.assert_status(200).json()["reason"],
        "id_conflict"
    );
}
