//! The origins that may embed the viewer and call the API from a browser.

use std::str::FromStr;
use std::time::Duration;

use annal_shared::InvalidValue;
use annal_shared::wire::LAG_HEADER;
use axum::Router;
use axum::http::header::{AUTHORIZATION, CONTENT_DISPOSITION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderName, HeaderValue, Method};
use tower_http::cors::{AllowOrigin, CorsLayer};
use url::Url;

use crate::lag_headers::SEARCH_LAG_HEADER;

/// How long a browser may cache the response to a CORS preflight request.
const PREFLIGHT_MAX_AGE: Duration = Duration::from_secs(600);

/// Origins in the form of a browser's `Origin` header, parsed from a comma-separated list that may be empty.
#[derive(Clone, Debug, Default)]
pub struct AllowedOrigins(Vec<String>);

impl FromStr for AllowedOrigins {
    type Err = InvalidValue;

    fn from_str(origins_text: &str) -> Result<Self, InvalidValue> {
        const INVALID_ORIGINS: InvalidValue = InvalidValue(
            "must be comma-separated origins, such as https://app.example.com,http://localhost:3000, \
             each without a path or a wildcard",
        );
        let origins = origins_text.split(',').map(str::trim).filter(|origin| !origin.is_empty());
        origins.map(parse_origin).collect::<Option<_>>().map(Self).ok_or(INVALID_ORIGINS)
    }
}

/// Returns the normalized origin, or `None` unless `origin_text` is an HTTP or HTTPS URL with only a host and a port.
fn parse_origin(origin_text: &str) -> Option<String> {
    let url = Url::parse(origin_text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let origin = url.origin().ascii_serialization();
    // A URL's host may contain `*`, `;` or `"`, which are special in a Content Security Policy or in HTML.
    let has_safe_host = url
        .host_str()?
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || ".-".contains(character));
    (has_safe_host && url.as_str() == format!("{origin}/")).then_some(origin)
}

impl AllowedOrigins {
    pub(super) fn to_space_separated(&self) -> String {
        self.0.join(" ")
    }

    /// Allows cross-origin requests to `api_router` from these origins, with a token and never with cookies.
    pub(super) fn add_cors_layer(&self, api_router: Router) -> Router {
        let origins = self.0.iter().map(|origin| HeaderValue::from_str(origin).expect("an origin is ASCII"));
        api_router.layer(
            CorsLayer::new()
                .allow_origin(AllowOrigin::list(origins))
                .allow_methods([Method::GET, Method::POST])
                .allow_headers([AUTHORIZATION, CONTENT_TYPE, HeaderName::from_static("last-event-id")])
                .expose_headers([
                    RETRY_AFTER,
                    CONTENT_DISPOSITION,
                    HeaderName::from_static(LAG_HEADER),
                    HeaderName::from_static(SEARCH_LAG_HEADER),
                ])
                .max_age(PREFLIGHT_MAX_AGE),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_origin_normalizes_case_and_default_port() {
        assert_eq!(parse_origin("https://App.Example.com:443/").as_deref(), Some("https://app.example.com"));
        assert_eq!(parse_origin("http://localhost:3000").as_deref(), Some("http://localhost:3000"));
    }

    #[test]
    fn parse_origin_rejects_paths_wildcards_and_other_schemes() {
        for origin_text in
            ["https://example.com/app", "https://*.example.com", "ftp://example.com", "example.com"]
        {
            assert_eq!(parse_origin(origin_text), None, "{origin_text}");
        }
    }
}
