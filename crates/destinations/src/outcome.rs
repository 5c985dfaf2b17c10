//! The result of one attempt, and the classification of HTTP statuses that all kinds share.

use std::time::{Duration, SystemTime};

use annal_shared::Time;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::RETRY_AFTER;

use crate::http::Response;

/// The upper bound of `retry_after`, so that one wrong header cannot stop a destination for days.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The result of one attempt. A `message` is for the tenant, and contains no response body, URL, secret or entry.
///
/// The enum is exhaustive, so that a caller cannot advance its cursor past a new kind of failure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    Delivered,
    /// The receiver stored all but `refused_count` entries. It does not identify them, and forbids a retry.
    PartlyRefused {
        refused_count: u64,
        message: String,
    },
    /// The failure may be temporary. `retry_after` is the minimum delay that the receiver requested.
    Retry {
        retry_after: Option<Duration>,
        message: String,
    },
    /// The request is too large, or has invalid data. Split the batch, or skip it if it has one entry.
    Refused {
        message: String,
    },
    /// No request can succeed until the settings, the secrets or the receiver change. Nothing may be skipped.
    Misconfigured {
        message: String,
    },
}

impl Outcome {
    /// Returns the description of the failure, or `None` after a complete delivery.
    pub fn get_message(&self) -> Option<&str> {
        match self {
            Self::Delivered => None,
            Self::PartlyRefused { message, .. }
            | Self::Retry { message, .. }
            | Self::Refused { message }
            | Self::Misconfigured { message } => Some(message),
        }
    }

    pub(crate) fn new_retry(message: impl Into<String>) -> Self {
        Self::Retry { retry_after: None, message: message.into() }
    }

    /// Classifies `response` by its status alone.
    pub(crate) fn from_status(response: &Response) -> Self {
        let status = response.status.as_u16();
        let describe = |description: &str| format!("the receiver {description} (HTTP {status})");
        let retry = |description: &str| Self::Retry {
            retry_after: parse_retry_after(response),
            message: describe(description),
        };
        match status {
            200..=299 => Self::Delivered,
            400 | 422 => Self::Refused { message: describe("refused the data as invalid") },
            413 => Self::Refused { message: describe("refused the request as too large") },
            401 | 403 => Self::Misconfigured { message: describe("refused the credentials") },
            410 => Self::Misconfigured { message: describe("has disabled this URL") },
            // Proxies return redirects and 404 during maintenance, so delivery must resume by itself afterwards.
            300..=399 => retry("returned a redirect, which is never followed; check the URL"),
            404 | 405 => retry("does not accept requests at this path; check the URL"),
            429 => retry("is limiting the request rate"),
            408 | 500..=599 => retry("is unavailable"),
            _ => retry("returned an unexpected status"),
        }
    }
}

/// Parses the `Retry-After` header, which is a number of seconds or a date.
fn parse_retry_after(response: &Response) -> Option<Duration> {
    let header_text = response.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let delay = match header_text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let retry_timestamp = DateTimeParser::new().parse_timestamp(header_text).ok()?;
            Time::from_millis(retry_timestamp.as_millisecond()).duration_since(SystemTime::now().into())
        }
    };
    Some(delay.min(MAX_RETRY_AFTER))
}
