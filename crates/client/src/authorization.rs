//! Converts a token to an `Authorization` header.

use annal_shared::InvalidValue;
use reqwest::header::HeaderValue;

/// Returns the `Bearer` header value for `token`, without the token's surrounding white space.
pub(crate) fn build_authorization_header(token: &str) -> Result<HeaderValue, InvalidValue> {
    // `InvalidHeaderValue` is discarded because it has no details.
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| InvalidValue("a token must be one line of text; create one with `annal token`"))?;
    // A sensitive header is omitted from `Debug` output, and therefore from logs.
    header.set_sensitive(true);
    Ok(header)
}
