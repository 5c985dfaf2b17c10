//! The error for an invalid field of a destination, and the checks of secrets that all kinds share.

use reqwest::header::HeaderValue;

const MAX_SECRET_BYTES: usize = 4096;

/// A setting or secret that violates a rule. It never contains the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` {rule}")]
pub struct InvalidDestination {
    /// The field's name in JSON.
    pub field: &'static str,
    pub rule: String,
}

impl InvalidDestination {
    pub(crate) fn new(field: &'static str, rule: impl Into<String>) -> Self {
        Self { field, rule: rule.into() }
    }
}

/// Returns the value of `field`, which the destination's kind requires. `description` names the expected credential.
pub(crate) fn require_secret<'a>(
    field: &'static str,
    secret: Option<&'a str>,
    description: &str,
) -> Result<&'a str, InvalidDestination> {
    let secret =
        secret.ok_or_else(|| InvalidDestination::new(field, format!("is required; it is {description}")))?;
    check_secret(field, secret)?;
    Ok(secret)
}

fn check_secret(field: &'static str, secret: &str) -> Result<(), InvalidDestination> {
    let is_printable = secret.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    if secret.trim().is_empty() || secret.len() > MAX_SECRET_BYTES || !is_printable {
        let rule = format!("must have 1 to {MAX_SECRET_BYTES} printable ASCII characters in each value");
        return Err(InvalidDestination::new(field, rule));
    }
    Ok(())
}

/// Returns the header value that consists of `prefix` and `secret`.
pub(crate) fn create_secret_header(
    field: &'static str,
    prefix: &str,
    secret: &str,
) -> Result<HeaderValue, InvalidDestination> {
    check_secret(field, secret)?;
    let mut value =
        HeaderValue::try_from(format!("{prefix}{secret}")).expect("printable ASCII is a valid header");
    value.set_sensitive(true);
    Ok(value)
}
