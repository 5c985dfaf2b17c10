//! The errors that calls return.

use std::fmt;

use annal_shared::InvalidValue;
use reqwest::StatusCode;
use serde::Deserialize;

use crate::BaseUrl;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reason why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No region responded within the deadline. The entries may still exist: continue without them, or retry.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// The request or its token is invalid, so every region would reject it.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// An argument violates the stated rule. No request was sent.
    #[error("{0}")]
    Invalid(&'static str),
    /// The HTTP client could not be created, for example because TLS could not be initialized.
    #[error("cannot create an HTTP client")]
    Setup(#[source] reqwest::Error),
}

impl From<InvalidValue> for Error {
    fn from(InvalidValue(message): InvalidValue) -> Self {
        Self::Invalid(message)
    }
}

/// The reason why a call of [`GatewayClient`](crate::GatewayClient) failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// No complete response arrived. The request's records may have been published.
    #[error("cannot reach {url}")]
    Unreachable { url: BaseUrl, source: reqwest::Error },
    /// The gateway returned an error status. After a 503, any subset of the records may have been published.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The status was 2xx, but the body was not a gateway's.
    #[error("{url} returned a response that is not in Annal's format")]
    UnexpectedResponse { url: BaseUrl, source: serde_json::Error },
    /// An argument violates the stated rule. No request was sent.
    #[error(transparent)]
    Invalid(#[from] InvalidValue),
}

/// The details of [`Error::Unavailable`].
#[derive(Debug, thiserror::Error)]
pub struct Unavailable {
    /// The most recent error of each region that was tried.
    pub causes: Vec<(BaseUrl, String)>,
}

impl fmt::Display for Unavailable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let causes: Vec<_> = self.causes.iter().map(|(region, cause)| format!("{region}: {cause}")).collect();
        write!(formatter, "Annal is unavailable ({})", causes.join("; "))
    }
}

/// A server's error response.
#[derive(Debug, thiserror::Error)]
#[error("{detail} ({status})")]
pub struct Refusal {
    pub status: StatusCode,
    pub detail: String,
    /// The name of the invalid parameter, in a 400 response.
    pub parameter: Option<String>,
}

impl Refusal {
    /// Parses `body` as a problem document. For any other body, such as a proxy's error page, `detail` is generic.
    pub fn new(status: StatusCode, body: &[u8]) -> Self {
        #[derive(Default, Deserialize)]
        struct Problem {
            detail: Option<String>,
            parameter: Option<String>,
        }
        let Problem { detail, parameter } = serde_json::from_slice(body).unwrap_or_default();
        Self {
            status,
            detail: detail.unwrap_or_else(|| "the server refused the request".to_owned()),
            parameter,
        }
    }
}

/// Returns the message of the innermost source of `error`. The outer message contains the URL, which may contain the
/// caller's search terms.
pub(crate) fn get_root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn std::error::Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusal_contains_the_detail_and_parameter_of_a_problem_document() {
        let refusal =
            Refusal::new(StatusCode::BAD_REQUEST, br#"{"detail":"is too large","parameter":"limit"}"#);
        assert_eq!(refusal.to_string(), "is too large (400 Bad Request)");
        assert_eq!(refusal.parameter.as_deref(), Some("limit"));
    }

    #[test]
    fn refusal_omits_a_body_that_is_not_a_problem_document() {
        let refusal = Refusal::new(StatusCode::BAD_GATEWAY, b"<html>proxy error</html>");
        assert_eq!(refusal.to_string(), "the server refused the request (502 Bad Gateway)");
    }
}
