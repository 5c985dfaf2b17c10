//! Publishes access records through a gateway's HTTP API.

use std::path::PathBuf;
use std::time::Duration;

use annal_client::BaseUrl;
use annal_server::AccessLogSecret;
use annal_shared::access_log::ACCESS_RECORDS_PATH;
use anyhow::{Context, Result, bail};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use reqwest::{RequestBuilder, StatusCode};

use super::AccessRecordPublisher;
use super::pinned_certificate::build_pinned_tls_config;

/// It exceeds the gateway's own timeout for Kafka's acknowledgement.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the publisher for the gateway at `url_text`. With a `certificate_path`, the gateway must present that
/// certificate.
pub(super) fn build_gateway_publisher(
    url_text: &str,
    secret: AccessLogSecret,
    certificate_path: Option<PathBuf>,
) -> Result<AccessRecordPublisher> {
    let base_url: BaseUrl = url_text.parse().context("ANNAL_ACCESS_LOG_URL")?;
    let route_url = base_url.join(ACCESS_RECORDS_PATH.split('/').skip(1))?;
    // A proxy that is set for the object store must not receive the secret.
    let mut client_builder = BaseUrl::http_client(&[base_url])
        .no_proxy()
        .timeout(REQUEST_TIMEOUT)
        .connect_timeout(CONNECT_TIMEOUT);
    if let Some(certificate_path) = certificate_path {
        let tls_config =
            build_pinned_tls_config(certificate_path).context("ANNAL_ACCESS_LOG_GATEWAY_CERT")?;
        client_builder = client_builder.tls_backend_preconfigured(tls_config);
    }
    let http_client = client_builder.build().context("cannot create the client for ANNAL_ACCESS_LOG_URL")?;
    Ok(Box::new(move |ndjson_bytes| {
        let request = http_client.post(route_url.clone()).header(AUTHORIZATION, secret.get_header());
        Box::pin(send_request(request.header(CONTENT_TYPE, "application/x-ndjson").body(ndjson_bytes)))
    }))
}

/// Fails unless the response is a 202, so that another server's 200 is not taken for an acknowledgement.
async fn send_request(request: RequestBuilder) -> Result<()> {
    let response = request.send().await?;
    let status = response.status();
    if status == StatusCode::ACCEPTED {
        return Ok(());
    }
    let problem: serde_json::Value = response.json().await.unwrap_or_default();
    bail!(
        "ANNAL_ACCESS_LOG_URL responded with {status}: {}",
        problem["detail"].as_str().unwrap_or("no detail")
    )
}
