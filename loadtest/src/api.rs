//! A client for the HTTP API of a querier or a gateway.

pub mod raw_http;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use annal_client::Status;
use anyhow::{Context, Result, ensure};
use reqwest::{Client, Method, RequestBuilder};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::watch;

use crate::programs::Programs;
use crate::served::EntrySummary;
use crate::server::{ProcessState, SupervisedServer};
use crate::wait::retry_until_success;
use crate::workload::Account;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
/// How long `for_each_page` retries the request for one page.
const PAGE_RETRY_TIMEOUT: Duration = Duration::from_secs(120);
const STATUS_RETRY_TIMEOUT: Duration = Duration::from_secs(60);

/// One page of a list, a timeline or the feed.
#[derive(Deserialize)]
pub struct PageResponse<T> {
    pub entries: Vec<T>,
    pub next_cursor: Option<String>,
    /// Only feed responses have this field.
    #[serde(default)]
    pub caught_up: bool,
}

/// An entry of which only the ID is parsed.
#[derive(Deserialize)]
pub struct EntryWithId {
    pub id: String,
}

/// A response of the route `stats`.
#[derive(Deserialize)]
pub struct StatsResponse {
    pub total: u64,
    buckets: Vec<StatsBucket>,
}

#[derive(Deserialize)]
struct StatsBucket {
    #[serde(default)]
    groups: BTreeMap<String, u64>,
}

impl StatsResponse {
    /// Returns each group's count over all buckets.
    pub fn sum_groups(self) -> BTreeMap<String, u64> {
        let mut counts_by_value = BTreeMap::new();
        for (value, count) in self.buckets.into_iter().flat_map(|bucket| bucket.groups) {
            *counts_by_value.entry(value).or_default() += count;
        }
        counts_by_value
    }
}

/// Sends authenticated requests to one server, and parses the JSON responses.
#[derive(Clone)]
pub struct ServerApiClient {
    http_client: Client,
    pub token: String,
    /// The address is read for each request, because a restarted server listens on another port.
    server_state: watch::Receiver<ProcessState>,
}

impl ServerApiClient {
    pub fn new(server: &SupervisedServer, programs: &Programs) -> Result<Self> {
        let http_client = Self::build_http_client()?;
        Ok(Self { http_client, token: programs.token.clone(), server_state: server.state.clone() })
    }

    /// Creates a client for a server whose `address` never changes.
    pub fn from_address(http_client: Client, address: SocketAddr, token: &str) -> Self {
        let mut state = ProcessState::default();
        state.api_address = Some(address);
        let (_, server_state) = watch::channel(state);
        Self { http_client, token: token.to_owned(), server_state }
    }

    /// Creates a client for plain HTTP, which ignores proxy settings and loads no root certificates.
    pub fn build_http_client() -> Result<Client> {
        Ok(Client::builder().no_proxy().tls_certs_only([]).timeout(REQUEST_TIMEOUT).build()?)
    }

    /// Sends a GET request, and parses the response body. `path` is relative to `/v1/`.
    pub async fn get_json<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        fetch_json(path, self.build_request(Method::GET, path)?.query(query)).await
    }

    pub async fn get_stats(&self, account: Account, query: &[(&str, &str)]) -> Result<StatsResponse> {
        self.get_json(&format!("accounts/{account}/stats"), query).await
    }

    /// Sends `body` in a POST request, and parses the response body. `path` is relative to `/v1/`.
    pub async fn post_json<T: DeserializeOwned>(&self, path: &str, body: &serde_json::Value) -> Result<T> {
        fetch_json(path, self.build_request(Method::POST, path)?.json(body)).await
    }

    /// Calls `visit_page` with each page of the list at `path`. A failed request is retried.
    pub async fn for_each_page(
        &self,
        path: &str,
        mut visit_page: impl FnMut(Vec<EntrySummary>),
    ) -> Result<()> {
        let mut cursor: Option<String> = None;
        loop {
            let mut query = vec![("limit", "1000")];
            if let Some(cursor) = &cursor {
                query.push(("cursor", cursor.as_str()));
            }
            let page: PageResponse<EntrySummary> =
                retry_until_success("a page", PAGE_RETRY_TIMEOUT, || self.get_json(path, &query)).await?;
            visit_page(page.entries);
            if page.next_cursor.is_none() {
                return Ok(());
            }
            ensure!(page.next_cursor != cursor, "{path} returned the same next_cursor twice: {cursor:?}");
            cursor = page.next_cursor;
        }
    }

    /// Waits until the stack serves reads that include `positions`, an `at_least` value.
    pub async fn wait_for_positions(&self, positions: &str, timeout: Duration) -> Result<()> {
        let path = format!("accounts/{}/entries", Account(1));
        let query = [("limit", "1"), ("at_least", positions)];
        retry_until_success("the stack to catch up", timeout, || self.get_json::<IgnoredAny>(&path, &query))
            .await?;
        Ok(())
    }

    /// Returns the stack's status. The request is retried for up to `STATUS_RETRY_TIMEOUT`, while the server starts.
    pub async fn get_status(&self) -> Result<Status> {
        retry_until_success("the stack's status", STATUS_RETRY_TIMEOUT, || self.get_json("status", &[])).await
    }

    pub fn get_address(&self) -> Result<SocketAddr> {
        self.server_state.borrow().api_address.context("the server is not listening")
    }

    /// Creates a low-overhead client for the server's current address.
    pub fn create_raw_client(&self) -> Result<raw_http::RawClient> {
        Ok(raw_http::RawClient { address: self.get_address()?, token: self.token.clone() })
    }

    fn build_request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let address = self.get_address()?;
        Ok(self.http_client.request(method, format!("http://{address}/v1/{path}")).bearer_auth(&self.token))
    }
}

/// Sends `request` and parses the response body. Fails unless the status is 2xx.
/// `path` is only used in error messages.
async fn fetch_json<T: DeserializeOwned>(path: &str, request: RequestBuilder) -> Result<T> {
    let response = request.send().await?;
    let status = response.status();
    let body = response.bytes().await?;
    ensure!(status.is_success(), "{path} returned status {status}: {}", String::from_utf8_lossy(&body));
    // UTF-8 is validated once here, so that the parser does not validate each string.
    serde_json::from_str(str::from_utf8(&body)?)
        .with_context(|| format!("cannot parse the response body of {path}"))
}
