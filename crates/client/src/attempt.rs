//! Sends one request to one region, and classifies its failure.

use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::error::get_root_cause;
use crate::region::{parse_lag_header, parse_seconds_header};
use crate::{Answer, BaseUrl, Refusal};

/// The reason why one attempt failed.
pub(crate) enum AttemptError {
    /// Every region would reject the request, so it is not retried.
    Refused(Refusal),
    /// The request may succeed in another region, or in a retry.
    Failed { cause: String, retry_after: Option<Duration> },
}

impl From<reqwest::Error> for AttemptError {
    fn from(error: reqwest::Error) -> Self {
        Self::Failed { cause: get_root_cause(error), retry_after: None }
    }
}

impl AttemptError {
    fn from_unexpected_response(detail: impl std::fmt::Display) -> Self {
        Self::Failed { cause: format!("the response is not from a querier: {detail}"), retry_after: None }
    }
}

/// Returns `response` if its status is 2xx, and otherwise classifies the error.
pub(crate) async fn check_status(response: Response) -> Result<Response, AttemptError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = parse_seconds_header(&response, RETRY_AFTER.as_str());
    let refusal = Refusal::new(status, &response.bytes().await?);
    Err(match status.as_u16() {
        // These statuses report an invalid token, or a request that is malformed or too large.
        400 | 401 | 403 | 413 | 414 | 422 | 431 => AttemptError::Refused(refusal),
        _ => AttemptError::Failed { cause: refusal.to_string(), retry_after },
    })
}

/// Checks the status of `response`, and deserializes its body.
pub(crate) async fn read_json<T: DeserializeOwned>(response: Response) -> Result<T, AttemptError> {
    let body = check_status(response).await?.bytes().await?;
    // The parser's error is discarded because it may quote an entry's content.
    serde_json::from_slice(&body).map_err(|_| {
        AttemptError::from_unexpected_response("its body is not the JSON that the route returns")
    })
}

/// Like [`read_json`], but returns `None` for a 404 from the route itself. A proxy's 404 has no lag header and is an
/// error.
pub(crate) async fn read_json_if_found<T: DeserializeOwned>(
    response: Response,
) -> Result<Option<T>, AttemptError> {
    if response.status() == StatusCode::NOT_FOUND && parse_lag_header(&response).is_some() {
        return Ok(None);
    }
    read_json(response).await.map(Some)
}

/// Sends one request after `delay`, and reads its response with `read_response`.
pub(crate) async fn send_attempt<T, F: Future<Output = Result<T, AttemptError>>>(
    request_builder: RequestBuilder,
    region: BaseUrl,
    delay: Duration,
    read_response: fn(Response) -> F,
) -> Result<Answer<T>, AttemptError> {
    // Tokio's timer would round even a zero delay up to one millisecond.
    if !delay.is_zero() {
        sleep(delay).await;
    }
    let response = request_builder.send().await?;
    let lag = parse_lag_header(&response);
    let value = read_response(response).await?;
    let lag = lag.ok_or_else(|| AttemptError::from_unexpected_response("it has no valid lag header"))?;
    Ok(Answer { value, region, lag })
}
