//! HTTP requests for checks that depend on the status code, which `ServerApiClient` reports only as text.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::{Client, Method, RequestBuilder, StatusCode};

use crate::api::ServerApiClient;

/// Bounds the time that a paused PostgreSQL server can block a request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// A response whose status is neither 429 nor 503.
pub struct HttpResponse {
    pub status: StatusCode,
    pub body: String,
}

/// A client that returns an error only for the retryable results of a fault: a transport error, 429 or 503.
pub struct HttpClient(Client);

impl HttpClient {
    pub fn new() -> Result<Self> {
        ServerApiClient::build_http_client().map(Self)
    }

    /// `path` is relative to `/v1/`.
    pub async fn send_get(
        &self,
        api_client: &ServerApiClient,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<HttpResponse> {
        send_request(path, self.build_request(api_client, Method::GET, path)?.query(query)).await
    }

    pub async fn send_post(
        &self,
        api_client: &ServerApiClient,
        path: &str,
        json: Vec<u8>,
    ) -> Result<HttpResponse> {
        let request =
            self.build_request(api_client, Method::POST, path)?.header("content-type", "application/json");
        send_request(path, request.body(json)).await
    }

    fn build_request(
        &self,
        api_client: &ServerApiClient,
        method: Method,
        path: &str,
    ) -> Result<RequestBuilder> {
        let url = format!("http://{}/v1/{path}", api_client.get_address()?);
        Ok(self.0.request(method, url).bearer_auth(&api_client.token).timeout(REQUEST_TIMEOUT))
    }
}

async fn send_request(path: &str, request: RequestBuilder) -> Result<HttpResponse> {
    let response = request.send().await?;
    let status = response.status();
    let body = response.text().await?;
    let is_retryable = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
    ensure!(!is_retryable, "{path} returned {status}: {body}");
    Ok(HttpResponse { status, body })
}
