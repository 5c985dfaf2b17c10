//! `GatewayClient`, which publishes entries and erasures over HTTP.

use annal_client::{ErasureRequest, GatewayClient, PublishError, Query, Reason};
use annal_shared::limits::MAX_REQUEST_ENTRIES;
use axum::http::StatusCode;
use serde_json::json;

use super::mock_servers::{MOCK_TOKEN, MockRegionServer, bind_refusing_port, build_response};
use super::{create_client, get_entry_numbers, read_admin_token};
use crate::dev::DevServer;
use crate::harness::{build_sample_entry, build_sample_id};

fn create_gateway_client(url: &str, token: &str) -> GatewayClient {
    let http_client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    GatewayClient::new(url, token).unwrap().with_http(http_client)
}

fn read_url(dev_server: &DevServer) -> String {
    std::fs::read_to_string(dev_server.get_data_directory().join("url")).unwrap()
}

#[tokio::test]
async fn valid_entries_are_published_and_invalid_ones_are_reported_by_index() {
    let dev_server = DevServer::start().await;
    let url = read_url(&dev_server);
    let token = read_admin_token(&dev_server);
    let gateway = create_gateway_client(&url, &token);
    let entries = [
        format!("{:#}", build_sample_entry(1)),
        String::new(),
        json!([build_sample_entry(8), build_sample_entry(9)]).to_string(),
        format!("{}\n{}", build_sample_entry(6), build_sample_entry(7)),
        json!({"account": "acme"}).to_string(),
        build_sample_entry(2).to_string(),
    ];

    let publish_result = gateway.publish_entries(&entries).await.unwrap();

    let ids: Vec<_> = publish_result.ids.iter().map(ToString::to_string).collect();
    assert_eq!(ids, [build_sample_id(1), build_sample_id(2)]);
    assert_eq!(publish_result.refused.keys().copied().collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert_eq!(publish_result.refused[&2].reason, Reason::InvalidJson);
    assert_eq!(publish_result.refused[&4].field, "type");
    let client = create_client(&[&url], &token).at_least(publish_result.at_least.iter());
    assert_eq!(get_entry_numbers(&client.first(&Query::new("acme"), 10).await.unwrap().entries), [2, 1]);

    let request = ErasureRequest {
        ids: Some(vec![publish_result.ids[0]]),
        reason: Some("Erasure request 118".to_owned()),
        ..Default::default()
    };
    let erasure_result = gateway.publish_erasure("acme", &request).await.unwrap();
    let entry =
        client.at_least(erasure_result.at_least.iter()).entry("acme", publish_result.ids[0]).await.unwrap();
    assert!(entry.value.unwrap().is_redacted);
}

#[tokio::test]
async fn entries_beyond_the_request_limit_are_sent_in_another_request() {
    let server = MockRegionServer::new(|request_index| {
        build_response(0, json!({"ids": [], "at_least": format!("log:{request_index}:7")}).to_string())
    })
    .await;
    let gateway = create_gateway_client(&server.url, MOCK_TOKEN);

    let publish_result = gateway.publish_entries(&vec!["{}"; MAX_REQUEST_ENTRIES + 1]).await.unwrap();

    assert_eq!(server.get_requests().len(), 2);
    assert_eq!(publish_result.at_least.iter().count(), 2);
}

#[tokio::test]
async fn failures_are_classified_and_not_retried() {
    let get_publish_error =
        async |url: &str| create_gateway_client(url, MOCK_TOKEN).publish_entries(&["{}"]).await.unwrap_err();

    let (_socket, refusing_url) = bind_refusing_port();
    let error = get_publish_error(&refusing_url).await;
    assert!(matches!(error, PublishError::Unreachable { .. }), "{error:?}");

    let non_annal_server = MockRegionServer::new(|_| build_response(0, "<html>")).await;
    let error = get_publish_error(&non_annal_server.url).await;
    assert!(matches!(error, PublishError::UnexpectedResponse { .. }), "{error:?}");

    for status in [StatusCode::SERVICE_UNAVAILABLE, StatusCode::UNPROCESSABLE_ENTITY] {
        let server = MockRegionServer::new(move |_| build_response(0, (status, r#"{"errors":[]}"#))).await;
        let error = get_publish_error(&server.url).await;
        assert!(matches!(&error, PublishError::Refused(refusal) if refusal.status == status), "{error:?}");
        assert_eq!(server.get_requests().len(), 1);
    }
}
