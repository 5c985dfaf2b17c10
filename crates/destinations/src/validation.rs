//! Validates a destination's settings and secrets.

use annal_shared::destination_settings::{
    DestinationFormat, DestinationKind, DestinationSecrets, DestinationSettings,
};
use reqwest::header::{HeaderMap, HeaderName};
use url::Url;

use crate::AddressPolicy;
use crate::fields::{InvalidDestination, create_secret_header};
use crate::kinds::{Protocol, create_protocol};

const MAX_URL_BYTES: usize = 2048;
const MAX_HEADER_COUNT: usize = 16;
const MAX_HEADER_NAME_BYTES: usize = 128;
/// The prefixes of the headers that frame or route a request, or that a kind sets.
const RESERVED_HEADER_PREFIXES: [&str; 3] = ["content-", "proxy-", "webhook-"];
const RESERVED_HEADERS: [&str; 9] = [
    "accept-encoding",
    "connection",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Checks everything that needs no connection. A host name is checked against `policy` at each connection.
pub fn validate_destination(
    settings: &DestinationSettings,
    secrets: &DestinationSecrets,
    policy: &AddressPolicy,
) -> Result<(), InvalidDestination> {
    parse_destination(settings, secrets, policy).map(drop)
}

/// Returns the destination's protocol, and its additional headers.
pub(crate) fn parse_destination(
    settings: &DestinationSettings,
    secrets: &DestinationSecrets,
    policy: &AddressPolicy,
) -> Result<(Box<dyn Protocol>, HeaderMap), InvalidDestination> {
    if settings.format == DestinationFormat::Unknown {
        return Err(InvalidDestination::new("format", "must be `annal`, `ocsf` or `parquet`"));
    }
    let url = parse_url(&settings.url)?;
    if url.scheme() != "s3" || settings.kind != DestinationKind::S3 {
        policy.check_url(&url).map_err(|rule| InvalidDestination::new("url", rule))?;
    }
    let protocol = create_protocol(url, settings, secrets)?;
    check_fields_apply(settings, secrets)?;
    Ok((protocol, parse_headers(secrets)?))
}

fn parse_url(url_text: &str) -> Result<Url, InvalidDestination> {
    if url_text.len() > MAX_URL_BYTES {
        let rule = format!("is {} bytes; the limit is {MAX_URL_BYTES}", url_text.len());
        return Err(InvalidDestination::new("url", rule));
    }
    // The parser would remove these characters, so the URL that is shown would differ from the one that is used.
    if url_text.contains(|character: char| character.is_control() || character.is_whitespace()) {
        return Err(InvalidDestination::new("url", "must not contain whitespace or control characters"));
    }
    let url = Url::parse(url_text).map_err(|error| {
        InvalidDestination::new("url", format!("must be a URL, such as https://example.com/audit: {error}"))
    })?;
    if url.fragment().is_some() {
        return Err(InvalidDestination::new("url", "must not contain `#`"));
    }
    Ok(url)
}

/// Refuses a field that the destination's kind would ignore.
fn check_fields_apply(
    settings: &DestinationSettings,
    secrets: &DestinationSecrets,
) -> Result<(), InvalidDestination> {
    let kind = settings.kind;
    if settings.format == DestinationFormat::Parquet && kind != DestinationKind::S3 {
        return Err(InvalidDestination::new(
            "format",
            format!("can be `parquet` only for kind `s3`, not `{kind}`"),
        ));
    }
    let fields = [
        ("index", settings.index.is_some(), kind == DestinationKind::Splunk),
        ("region", settings.region.is_some(), kind == DestinationKind::S3),
        ("access_key_id", secrets.access_key_id.is_some(), kind == DestinationKind::S3),
        ("headers", !secrets.headers.is_empty(), kind != DestinationKind::S3),
    ];
    match fields.into_iter().find(|(_, is_set, is_applicable)| *is_set && !is_applicable) {
        Some((field, ..)) => Err(InvalidDestination::new(field, format!("does not apply to kind `{kind}`"))),
        None => Ok(()),
    }
}

fn parse_headers(secrets: &DestinationSecrets) -> Result<HeaderMap, InvalidDestination> {
    let create_error = |rule: String| InvalidDestination::new("headers", rule);
    if secrets.headers.len() > MAX_HEADER_COUNT {
        return Err(create_error(format!(
            "has {} items; the limit is {MAX_HEADER_COUNT}",
            secrets.headers.len()
        )));
    }
    let mut headers = HeaderMap::new();
    for (name_text, value_text) in &secrets.headers {
        let name = HeaderName::try_from(name_text).ok().filter(|_| name_text.len() <= MAX_HEADER_NAME_BYTES);
        let name =
            name.ok_or_else(|| create_error("has a name that is not a valid HTTP header name".to_owned()))?;
        let has_reserved_prefix =
            RESERVED_HEADER_PREFIXES.iter().any(|prefix| name.as_str().starts_with(prefix));
        if has_reserved_prefix || RESERVED_HEADERS.contains(&name.as_str()) {
            return Err(create_error(format!("must not contain `{name}`, which is reserved")));
        }
        headers.insert(name, create_secret_header("headers", "", value_text)?);
    }
    Ok(headers)
}
