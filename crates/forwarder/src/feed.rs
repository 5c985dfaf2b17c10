//! Reads the feed from this stack's queriers.
//!
//! `annal_client::Client` is not used for pages: it parses and copies every entry, and does not limit a response's size.

use std::time::{Duration, Instant};

use annal_client::{BaseUrl, Client, Refusal};
use annal_server::Reloadable;
use annal_shared::destinations::EPOCH_HEADER;
use annal_shared::responses::{Feed, FeedGap};
use annal_shared::{Positions, Time};
use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use reqwest::{RequestBuilder, Response};
use serde_json::value::RawValue;

use crate::memory_budget::Reservation;

/// The timeout of a request, in addition to its long poll.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// The source of the bearer token for the querier.
pub(crate) enum TokenSource {
    Fixed(String),
    File(Reloadable<String>),
}

impl TokenSource {
    fn get_token(&self) -> String {
        match self {
            Self::Fixed(token) => token.clone(),
            Self::File(token) => token.get_current_value().to_string(),
        }
    }
}

/// The parameters of one page.
pub(crate) struct PageRequest<'a> {
    pub account: &'a str,
    pub query: Option<&'a str>,
    pub since: Option<Time>,
    pub cursor: Option<&'a str>,
    pub entry_limit: usize,
    /// The maximum size of the response. It does not apply if `entry_limit` is 1.
    pub max_bytes: usize,
    pub long_poll_duration: Duration,
}

/// One page of the feed. Its entries are slices of the response body.
pub(crate) struct Page {
    pub entries: Vec<Bytes>,
    pub gaps: Vec<FeedGap>,
    pub next_cursor: String,
    pub is_caught_up: bool,
    pub size_bytes: usize,
    pub fetched_at: Instant,
    reservations: Vec<Reservation>,
}

impl Page {
    /// Appends `next_page`, which starts at this page's `next_cursor`.
    pub fn append_page(&mut self, next_page: Self) {
        self.entries.extend(next_page.entries);
        self.gaps.extend(next_page.gaps);
        self.next_cursor = next_page.next_cursor;
        self.is_caught_up = next_page.is_caught_up;
        self.size_bytes += next_page.size_bytes;
        self.reservations.extend(next_page.reservations);
    }
}

/// The result of a [`PageRequest`].
pub(crate) enum PageResponse {
    Complete(Page),
    /// The response exceeds `max_bytes` or the memory budget, and has at least `size_bytes`.
    Oversized {
        size_bytes: usize,
    },
}

/// The result of `/freshz`.
pub(crate) struct Freshness {
    pub is_fresh: bool,
    pub epoch: Option<String>,
}

/// A client for the queriers of one stack.
pub(crate) struct FeedClient {
    http_client: reqwest::Client,
    manifest_client: Client,
    base_url: BaseUrl,
    token_source: TokenSource,
}

impl FeedClient {
    pub fn new(base_url: BaseUrl, token_source: TokenSource) -> Result<Self> {
        let http_client = BaseUrl::http_client(std::slice::from_ref(&base_url)).no_proxy().build()?;
        let client = Client::new([base_url.to_string()], &token_source.get_token())?;
        let manifest_client = client.with_http(http_client.clone()).with_deadline(REQUEST_TIMEOUT);
        Ok(Self { http_client, manifest_client, base_url, token_source })
    }

    pub async fn fetch_freshness(&self) -> Result<Freshness> {
        let response =
            self.http_client.get(self.base_url.join(["freshz"])?).timeout(REQUEST_TIMEOUT).send().await?;
        let epoch =
            response.headers().get(EPOCH_HEADER).and_then(|value| value.to_str().ok()).map(str::to_owned);
        Ok(Freshness { is_fresh: response.status().is_success(), epoch })
    }

    /// Returns the cursor at the end of `account`'s feed, once the stack has applied `at_least`.
    pub async fn fetch_end_cursor(&self, account: &str, at_least: &Positions) -> Result<String> {
        let positions_text = at_least.to_string();
        let mut parameters = vec![("cursor", "now")];
        if !at_least.is_empty() {
            parameters.push(("at_least", &positions_text));
        }
        Ok(parse_feed(&self.check_feed(account, &parameters).await?)?.next_cursor)
    }

    /// Requests one entry of `account`'s feed with `parameters`, and returns the body. An error status is a [`Refusal`].
    pub async fn check_feed(&self, account: &str, parameters: &[(&str, &str)]) -> Result<Bytes> {
        let request = self.build_feed_request(account)?.query(&[("limit", 1)]).query(parameters);
        Ok(send_request(request).await?.bytes().await?)
    }

    /// Returns `account`'s manifest, as a signed note.
    pub async fn fetch_manifest(&self, account: &str) -> Result<String> {
        let client = self.manifest_client.with_token(&self.token_source.get_token())?;
        Ok(client.manifest(account).await?.manifest.to_string())
    }

    /// Fetches one page, and extends `reservation` to cover it.
    pub async fn fetch_page(
        &self,
        page_request: &PageRequest<'_>,
        mut reservation: Reservation,
    ) -> Result<PageResponse> {
        let long_poll_seconds = page_request.long_poll_duration.as_secs();
        let request = self
            .build_feed_request(page_request.account)?
            .timeout(REQUEST_TIMEOUT + page_request.long_poll_duration)
            .query(&[("limit", page_request.entry_limit)])
            .query(&[("q", page_request.query), ("cursor", page_request.cursor)])
            .query(&[("since", page_request.since)])
            .query(&[("wait", Some(long_poll_seconds).filter(|seconds| *seconds > 0))]);
        let mut response = send_request(request).await?;

        let mut try_reserve = |size_bytes| {
            page_request.entry_limit == 1
                || (size_bytes <= page_request.max_bytes && reservation.try_extend(size_bytes))
        };
        let content_length = response.content_length().unwrap_or_default() as usize;
        if !try_reserve(content_length) {
            return Ok(PageResponse::Oversized { size_bytes: content_length });
        }
        let mut body = Vec::with_capacity(content_length.min(page_request.max_bytes));
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend_from_slice(&chunk);
            if !try_reserve(body.len()) {
                return Ok(PageResponse::Oversized { size_bytes: body.len() });
            }
        }
        let body = Bytes::from(body);
        let Feed { entries, gaps, next_cursor, caught_up } = parse_feed(&body)?;
        Ok(PageResponse::Complete(Page {
            entries: entries.iter().map(|entry| body.slice_ref(entry.get().as_bytes())).collect(),
            gaps,
            next_cursor,
            is_caught_up: caught_up,
            size_bytes: body.len(),
            fetched_at: Instant::now(),
            reservations: vec![reservation],
        }))
    }

    fn build_feed_request(&self, account: &str) -> Result<RequestBuilder> {
        let url = self.base_url.join(["v1", "accounts", account, "feed"])?;
        Ok(self.http_client.get(url).bearer_auth(self.token_source.get_token()).timeout(REQUEST_TIMEOUT))
    }
}

/// Sends `request`, and fails unless the status is 2xx. The error omits the URL, which contains a tenant's query.
async fn send_request(request: RequestBuilder) -> Result<Response> {
    let response =
        request.send().await.map_err(reqwest::Error::without_url).context("cannot reach the querier")?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    Err(Refusal::new(status, &response.bytes().await.unwrap_or_default()).into())
}

fn parse_feed(body: &[u8]) -> Result<Feed<&RawValue>> {
    // The parser's error is discarded because it may quote an entry's content.
    serde_json::from_slice(body).map_err(|_| anyhow!("the querier's response is not a page of the feed"))
}
