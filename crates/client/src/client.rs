//! The client and its configuration.

use std::sync::Arc;
use std::time::Duration;

use annal_shared::PositionSpec;
use reqwest::header::HeaderValue;

use crate::authorization::build_authorization_header;
use crate::region::Region;
use crate::{BaseUrl, Error, Result};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(5);
/// Longer deadlines are capped, because adding one such as `Duration::MAX` to an `Instant` would overflow.
const MAX_DEADLINE: Duration = Duration::from_secs(24 * 60 * 60);
/// Equal to the default threshold of the querier's `/freshz`.
const DEFAULT_LAG_THRESHOLD: Duration = Duration::from_secs(10);

/// A client for the queriers of one or more regions. Create one per process. Its clones, including those that
/// `with_…` and `at_least` return, are cheap and share its connections and its health data for each region.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) http_client: reqwest::Client,
    pub(crate) regions: Arc<[Arc<Region>]>,
    pub(crate) authorization: HeaderValue,
    pub(crate) deadline: Duration,
    pub(crate) lag_threshold: Duration,
    /// The positions that a region must have applied before it responds.
    pub(crate) at_least: Vec<PositionSpec>,
}

impl Client {
    /// Creates a client without sending a request. `regions` are the URLs of queriers of the same log, nearest
    /// first.
    pub fn new(regions: impl IntoIterator<Item: AsRef<str>>, token: &str) -> Result<Self> {
        let urls =
            regions.into_iter().map(|url| url.as_ref().parse()).collect::<Result<Vec<BaseUrl>, _>>()?;
        if urls.is_empty() {
            return Err(Error::Invalid("a client needs the URL of at least one region"));
        }
        Ok(Self {
            http_client: BaseUrl::http_client(&urls).build().map_err(Error::Setup)?,
            regions: urls.into_iter().map(Region::new).map(Arc::new).collect(),
            authorization: build_authorization_header(token)?,
            deadline: DEFAULT_DEADLINE,
            lag_threshold: DEFAULT_LAG_THRESHOLD,
            at_least: Vec::new(),
        })
    }

    /// Sets the timeout for one call, or one page of a stream, across all regions. The default is 5 seconds.
    #[must_use]
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline: deadline.min(MAX_DEADLINE), ..self.clone() }
    }

    /// Sets the lag at which a region with less lag is preferred. The default is 10 seconds.
    #[must_use]
    pub fn with_lag_threshold(&self, lag_threshold: Duration) -> Self {
        Self { lag_threshold, ..self.clone() }
    }

    /// Sets the bearer token, for another user or to replace an expired token.
    pub fn with_token(&self, token: &str) -> Result<Self> {
        Ok(Self { authorization: build_authorization_header(token)?, ..self.clone() })
    }

    /// Sets the HTTP client, for a private certificate authority, a client certificate or a proxy.
    #[must_use]
    pub fn with_http(&self, http_client: reqwest::Client) -> Self {
        Self { http_client, ..self.clone() }
    }

    /// Adds `positions` to the records that a region must have applied before it responds. Pass `[receipt.position]`
    /// from the publisher, or `published.at_least.iter()` from the gateway.
    #[must_use]
    pub fn at_least(&self, positions: impl IntoIterator<Item: Into<PositionSpec>>) -> Self {
        let mut client = self.clone();
        client.at_least.extend(positions.into_iter().map(Into::into));
        client
    }
}
