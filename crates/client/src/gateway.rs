//! Publishes entries and erasures through a gateway.

use std::collections::BTreeMap;
use std::time::Duration;

use annal_shared::limits::{MAX_REQUEST_BYTES, MAX_REQUEST_ENTRIES};
use annal_shared::wire::{ErasureResponse, IndexedValidationError, PublishResponse};
use annal_shared::{EntryId, ErasureRequest, Positions, Reason, ValidationError};
use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::authorization::build_authorization_header;
use crate::{BaseUrl, Error, PublishError, Refusal};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(90);
/// A request ends with the entry with which it reaches this size, so it stays below `MAX_REQUEST_BYTES`.
const TARGET_REQUEST_BYTES: usize = MAX_REQUEST_BYTES / 2;

/// A client for one gateway, or for `annal dev`. Its clones are cheap and share its connections.
///
/// It neither fails over nor retries after an error, because a repeated entry without an ID is stored twice.
#[derive(Clone, Debug)]
pub struct GatewayClient {
    http_client: reqwest::Client,
    url: BaseUrl,
    authorization: HeaderValue,
    timeout: Duration,
}

/// The result of [`GatewayClient::publish_entries`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PublishReceipt {
    /// The IDs of the entries that were published, in order.
    pub ids: Vec<EntryId>,
    /// The positions that a read must require to include those entries.
    pub at_least: Positions,
    /// The first validation error of each entry that was not published, by the entry's index in the call.
    pub refused: BTreeMap<usize, ValidationError>,
}

/// An entry's index in the call, and its JSON.
type IndexedEntry<'a> = (usize, &'a str);

impl GatewayClient {
    /// Creates a client without sending a request.
    pub fn new(url: &str, token: &str) -> Result<Self, Error> {
        let url: BaseUrl = url.parse()?;
        Ok(Self {
            http_client: BaseUrl::http_client(std::slice::from_ref(&url)).build().map_err(Error::Setup)?,
            url,
            authorization: build_authorization_header(token)?,
            timeout: DEFAULT_TIMEOUT,
        })
    }

    /// Sets the timeout for each request. The default is 90 seconds.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Sets the HTTP client, for a private certificate authority, a client certificate or a proxy.
    #[must_use]
    pub fn with_http(&self, http_client: reqwest::Client) -> Self {
        Self { http_client, ..self.clone() }
    }

    /// Publishes every valid item of `entries` in order, in as many requests as the gateway's limits require. Each
    /// item is the JSON of one entry. Requires the scope `publish`.
    ///
    /// Invalid entries do not fail the call: check [`PublishReceipt::refused`]. After an error, some entries may have been
    /// published.
    pub async fn publish_entries(&self, entries: &[impl AsRef<str>]) -> Result<PublishReceipt, PublishError> {
        let mut receipt = PublishReceipt::default();
        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        for (index, entry) in entries.iter().enumerate() {
            let json = entry.as_ref();
            if let Err(error) = check_single_object(json) {
                receipt.refused.insert(index, error);
                continue;
            }
            batch.push((index, json));
            batch_bytes += json.len() + 1;
            if batch.len() == MAX_REQUEST_ENTRIES || batch_bytes >= TARGET_REQUEST_BYTES {
                self.publish_batch(std::mem::take(&mut batch), &mut receipt).await?;
                batch_bytes = 0;
            }
        }
        self.publish_batch(batch, &mut receipt).await?;
        Ok(receipt)
    }

    /// Publishes a redaction, a floor or a purge for `account`, under the name of the token's holder. Requires the
    /// scope `erase`.
    pub async fn publish_erasure(
        &self,
        account: &str,
        request: &ErasureRequest,
    ) -> Result<ErasureResponse, PublishError> {
        self.post_erasure(account, &["redactions"], request).await
    }

    /// Posts `body` to the route `path` of `account`, which publishes one record to the erasure topic.
    pub(crate) async fn post_erasure(
        &self,
        account: &str,
        path: &[&str],
        body: &impl serde::Serialize,
    ) -> Result<ErasureResponse, PublishError> {
        let request = self.build_post_request(&[&["v1", "accounts", account], path].concat())?.json(body);
        let (status, body) = self.send_request(request).await?;
        self.parse_response(status, &body)
    }

    /// Publishes `batch`, and adds the result to `receipt`. A gateway publishes no entry of a request that has an
    /// invalid entry, so `batch` is sent again without the entries that the 422 response lists.
    async fn publish_batch(
        &self,
        mut batch: Vec<IndexedEntry<'_>>,
        receipt: &mut PublishReceipt,
    ) -> Result<(), PublishError> {
        while !batch.is_empty() {
            let request =
                self.build_post_request(&["v1", "entries"])?.header(CONTENT_TYPE, "application/json");
            let (status, body) = self.send_request(request.body(encode_ndjson(&batch))).await?;
            let Some(errors) = parse_validation_errors(status, &body) else {
                let response: PublishResponse = self.parse_response(status, &body)?;
                receipt.ids.extend(response.ids);
                receipt.at_least.extend(response.at_least.iter());
                break;
            };
            for IndexedValidationError { index, error } in errors {
                if let Some((entry_index, _)) = batch.get(index) {
                    receipt.refused.entry(*entry_index).or_insert(error);
                }
            }
            let sent_count = batch.len();
            batch.retain(|(entry_index, _)| !receipt.refused.contains_key(entry_index));
            if batch.len() == sent_count {
                return Err(Refusal::new(status, &body).into());
            }
        }
        Ok(())
    }

    fn build_post_request(&self, path: &[&str]) -> Result<RequestBuilder, PublishError> {
        self.build_request(Method::POST, path)
    }

    pub(crate) fn build_request(
        &self,
        method: Method,
        path: &[&str],
    ) -> Result<RequestBuilder, PublishError> {
        let request = self.http_client.request(method, self.url.join(path.iter().copied())?);
        Ok(request.header(AUTHORIZATION, self.authorization.clone()).timeout(self.timeout))
    }

    /// Returns the response's status and body, for any status.
    pub(crate) async fn send_request(
        &self,
        request: RequestBuilder,
    ) -> Result<(StatusCode, Bytes), PublishError> {
        let convert_error = |error: reqwest::Error| PublishError::Unreachable {
            url: self.url.clone(),
            source: error.without_url(),
        };
        let response = request.send().await.map_err(convert_error)?;
        let status = response.status();
        Ok((status, response.bytes().await.map_err(convert_error)?))
    }

    pub(crate) fn parse_response<T: DeserializeOwned>(
        &self,
        status: StatusCode,
        body: &[u8],
    ) -> Result<T, PublishError> {
        if !status.is_success() {
            return Err(Refusal::new(status, body).into());
        }
        serde_json::from_slice(body)
            .map_err(|source| PublishError::UnexpectedResponse { url: self.url.clone(), source })
    }
}

/// Fails unless `json` is exactly one JSON object. An array, several values or a blank line would shift the indexes
/// by which the gateway reports other entries.
fn check_single_object(json: &str) -> Result<(), ValidationError> {
    if serde_json::from_str::<&RawValue>(json).is_ok_and(|value| value.get().starts_with('{')) {
        Ok(())
    } else {
        Err(ValidationError::new(Reason::InvalidJson, "", "is not one JSON object"))
    }
}

/// Writes each entry on one line. In valid JSON, a line break is always white space between tokens.
fn encode_ndjson(batch: &[IndexedEntry<'_>]) -> String {
    batch.iter().flat_map(|(_, json)| json.lines().chain(["\n"])).collect()
}

/// Returns the errors that a 422 response lists, or `None` for any other response.
fn parse_validation_errors(status: StatusCode, body: &[u8]) -> Option<Vec<IndexedValidationError>> {
    #[derive(Deserialize)]
    struct Problem {
        errors: Vec<IndexedValidationError>,
    }
    if status != StatusCode::UNPROCESSABLE_ENTITY {
        return None;
    }
    serde_json::from_slice::<Problem>(body).ok().map(|problem| problem.errors)
}
