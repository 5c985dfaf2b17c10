//! Validates the base URL of a server, and builds route URLs from it.

use std::fmt;
use std::str::FromStr;

use annal_shared::InvalidValue;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

/// The characters that are percent-encoded in a path segment.
const ENCODED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The base URL of a server: `https://host:port`, with a path prefix if a proxy requires one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BaseUrl(Url);

impl BaseUrl {
    /// Builds the URL of a route. Each item of `path` is percent-encoded as exactly one path segment.
    pub fn join<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Result<Url, InvalidValue> {
        let mut joined_path = self.0.path().trim_end_matches('/').to_owned();
        for segment in path {
            if matches!(segment, "" | "." | "..") {
                return Err(InvalidValue("a URL path segment must not be empty, `.` or `..`"));
            }
            joined_path.push('/');
            // `Url`'s own encoding removes tabs and line breaks, which would address a different account or
            // timeline.
            joined_path.extend(utf8_percent_encode(segment, ENCODED_CHARACTERS));
        }
        let mut url = self.0.clone();
        url.set_path(&joined_path);
        Ok(url)
    }

    /// Returns a builder for an HTTP client for `servers` that does not follow redirects.
    ///
    /// `http_client` is a public name of the released API.
    pub fn http_client(servers: &[Self]) -> reqwest::ClientBuilder {
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        // Plain HTTP needs no root certificates. Loading them is slow, and fails on a machine that has none.
        if servers.iter().all(|base_url| base_url.0.scheme() == "http") {
            builder.tls_certs_only([])
        } else {
            builder
        }
    }
}

impl FromStr for BaseUrl {
    type Err = InvalidValue;

    fn from_str(url_text: &str) -> Result<Self, InvalidValue> {
        let is_base_url = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        let url = Url::parse(url_text).ok().filter(is_base_url);
        url.map(Self).ok_or(InvalidValue(
            "a server's URL must be like https://host:port, without credentials, a query or a fragment",
        ))
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn join_preserves_the_path_prefix_and_encodes_each_segment() {
        let base_url: BaseUrl = "https://annal.example/audit/".parse().unwrap();
        let url = base_url.join(["v1", "a/b?\tc"]).unwrap();
        assert_eq!(url.as_str(), "https://annal.example/audit/v1/a%2Fb%3F%09c");
    }

    #[test]
    fn join_rejects_empty_and_dot_segments() {
        let base_url: BaseUrl = "https://annal.example".parse().unwrap();
        for segment in ["", ".", ".."] {
            assert!(
                matches!(base_url.join([segment]), Err(InvalidValue(_))),
                "expected an error for the segment {segment:?}"
            );
        }
    }

    #[test]
    fn parse_rejects_other_schemes_credentials_queries_and_fragments() {
        for url_text in [
            "annal.example",
            "ftp://annal.example",
            "https://user@annal.example",
            "https://:password@annal.example",
            "https://annal.example?a=1",
            "https://annal.example#a",
        ] {
            assert!(
                matches!(url_text.parse::<BaseUrl>(), Err(InvalidValue(_))),
                "expected an error for {url_text}"
            );
        }
    }
}
