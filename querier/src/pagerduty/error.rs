//! PagerDuty's error format.

use annal_server::Problem;
use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::wire::{Failure, PagerDutyErrorDetails};

/// A problem that is rendered in the error format that PagerDuty's clients parse.
pub(super) struct PagerDutyError(pub Problem);

/// The return type of every PagerDuty-compatible handler.
pub(super) type PagerDutyResult = Result<Response, PagerDutyError>;

impl From<Problem> for PagerDutyError {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for PagerDutyError {
    fn into_response(self) -> Response {
        let errors = vec![self.0.detail()];
        let (mut response_parts, _) = self.0.into_response().into_parts();
        // The codes and messages are those of PagerDuty's API.
        let (error_code, message) = match response_parts.status {
            StatusCode::UNAUTHORIZED => (2006, "Authentication failed"),
            StatusCode::FORBIDDEN => (2010, "Access Denied"),
            StatusCode::NOT_FOUND => (2100, "Not Found"),
            StatusCode::TOO_MANY_REQUESTS => (2020, "Rate Limit Exceeded"),
            status if status.is_client_error() => (2001, "Invalid Input Provided"),
            _ => (2000, "Internal Error"),
        };
        // go-pagerduty reads the retry delay only from `ratelimit-reset`.
        if let Some(retry_after_seconds) = response_parts.headers.get(RETRY_AFTER).cloned() {
            response_parts.headers.insert("ratelimit-reset", retry_after_seconds);
        }
        response_parts.headers.insert("content-type", HeaderValue::from_static("application/json"));
        (response_parts, Json(Failure { error: PagerDutyErrorDetails { code: error_code, message, errors } }))
            .into_response()
    }
}
