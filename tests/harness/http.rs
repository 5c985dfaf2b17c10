//! An HTTP client for the servers under test.

use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{Body, Client, Method, RequestBuilder};
use serde_json::Value;

use super::WAIT_TIMEOUT;

/// The shared HTTP client. Pooling is disabled, because a connection is bound to the runtime of the test that opened it.
static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    builder.timeout(WAIT_TIMEOUT).build().unwrap()
});

/// Percent-encodes `unencoded_text` for use as a path segment or a query parameter's value.
pub fn percent_encode(unencoded_text: &str) -> String {
    utf8_percent_encode(unencoded_text, NON_ALPHANUMERIC).to_string()
}

/// A server's base URL, and the bearer token to send to that server.
#[derive(Clone)]
pub struct ApiClient {
    pub url: String,
    token: Option<String>,
}

impl ApiClient {
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), token: None }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { url: self.url.clone(), token: Some(token.trim().to_owned()) }
    }

    /// Builds a request that `get` and `post` cannot express. Send the request with `ApiResponse::from_request`.
    pub fn build_request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = CLIENT.request(method, format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub async fn get(&self, path: &str) -> ApiResponse {
        ApiResponse::from_request(self.build_request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: impl Into<Body>) -> ApiResponse {
        ApiResponse::from_request(self.build_request(Method::POST, path).body(body)).await
    }

    /// Follows `next_cursor` through every page of `path`, and returns the items under `items_field`.
    pub async fn list_all_pages(&self, path: &str, items_field: &str) -> Vec<Value> {
        let mut listed_items = Vec::new();
        let mut page_path = path.to_owned();
        loop {
            let mut page = self.get(&page_path).await.assert_status(200).json();
            listed_items.append(page[items_field].as_array_mut().expect(items_field));
            let Some(cursor) = page["next_cursor"].as_str() else { return listed_items };
            page_path = format!("{path}{}cursor={cursor}", if path.contains('?') { '&' } else { '?' });
        }
    }
}

/// A response whose body has been read in full.
#[derive(Debug)]
pub struct ApiResponse {
    url: String,
    pub status: u16,
    headers: HeaderMap,
    /// The response body.
    pub body_text: String,
}

impl ApiResponse {
    pub async fn from_request(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let url = response.url().to_string();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        Self { url, status, headers, body_text: response.text().await.unwrap() }
    }

    #[track_caller]
    pub fn assert_status(self, expected_status: u16) -> Self {
        assert_eq!(self.status, expected_status, "{} returned {:.2000}", self.url, self.body_text);
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Parses the body. Large numbers lose precision, so tests must compare large numbers in `body_text`.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body_text).expect(&self.body_text)
    }
}
