//! Errors, as RFC 9457 problem documents.

use std::collections::BTreeMap;
use std::fmt::Display;

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::value::{RawValue, to_raw_value};

/// The `Retry-After` header of a 429 or 503 response.
const RETRY_AFTER_SECONDS: &str = "1";

/// An HTTP error response. `members` are the fields of its JSON body.
#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    members: BTreeMap<&'static str, Box<RawValue>>,
    /// Whether the response gets an [`OverloadMarker`].
    is_overload: bool,
}

/// A response extension that allows the listener's rejection throttle to delay the response.
#[derive(Clone)]
pub(crate) struct OverloadMarker;

impl Problem {
    /// Creates a problem with the standard members. `detail` is the message for the client.
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, members: BTreeMap::new(), is_overload: false }
            .with_member("type", "about:blank")
            .with_member("title", status.canonical_reason())
            .with_member("status", status.as_u16())
            .with_member("detail", detail.into())
    }

    /// Creates a 400 for the parameter `name`. `violated_rule` completes the sentence, as in "must be a number".
    pub fn invalid_parameter(name: &str, violated_rule: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("`{name}` {violated_rule}")).with_member("parameter", name)
    }

    /// Creates a 503: the client should retry, on this server or in another region.
    pub fn service_unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    /// Marks the problem as caused by overload, so that the listener throttles such responses.
    #[must_use]
    pub fn mark_as_overload(self) -> Self {
        Self { is_overload: true, ..self }
    }

    pub fn detail(&self) -> String {
        serde_json::from_str(self.members["detail"].get()).unwrap_or_default()
    }

    /// Sets the JSON field `name` to `value`.
    #[must_use]
    pub fn with_member(mut self, name: &'static str, value: impl serde::Serialize) -> Self {
        self.members.insert(name, to_raw_value(&value).expect("a problem member serializes to JSON"));
        self
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = serde_json::to_string(&self.members).expect("the members are JSON already");
        let mut response = (self.status, [(CONTENT_TYPE, "application/problem+json")], body).into_response();
        match self.status {
            StatusCode::UNAUTHORIZED => {
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static(RETRY_AFTER_SECONDS));
            }
            _ => {}
        }
        if self.is_overload {
            response.extensions_mut().insert(OverloadMarker);
        }
        response
    }
}
