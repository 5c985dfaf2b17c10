//! The HTTP client for tenants' URLs. It enforces an [`AddressPolicy`], and bounds each request's time and response.

use std::error::Error;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderMap;

use crate::http::{Request, Response};
use crate::{AddressPolicy, Outcome};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit for a whole request, from the DNS lookup to the end of the response.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Shorter than the idle timeout of common load balancers, which is 60 seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The rest of a longer response body is not read.
const MAX_RESPONSE_BYTES: usize = 64 * 1024;

/// One error for an unknown host and for a forbidden address, so that a tenant cannot enumerate internal host names.
#[derive(Debug, thiserror::Error)]
#[error("the URL's host does not resolve to an allowed address")]
struct NoAllowedAddress;

/// Filters the addresses that the connection itself uses, so that a second DNS response cannot bypass the check.
struct GuardedResolver {
    policy: AddressPolicy,
    uses_tls: bool,
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.policy.clone();
        let uses_tls = self.uses_tls;
        Box::pin(async move {
            let addresses =
                tokio::net::lookup_host((name.as_str(), 0)).await.map_err(|_| NoAllowedAddress)?;
            let allowed_addresses: Vec<_> =
                addresses.filter(|address| policy.allows_address(address.ip(), uses_tls)).collect();
            if allowed_addresses.is_empty() {
                return Err(NoAllowedAddress.into());
            }
            Ok(Box::new(allowed_addresses.into_iter()) as Addrs)
        })
    }
}

/// An HTTP client that connects only where its policy allows. It follows no redirect and uses no proxy. Clones share
/// their connections.
#[derive(Clone, Debug)]
pub struct GuardedClient {
    pub(crate) policy: AddressPolicy,
    additional_headers: HeaderMap,
    http_client: Arc<OnceLock<reqwest::Result<reqwest::Client>>>,
    /// Built on first use, because loading root certificates is slow, and fails on a machine that has none.
    https_client: Arc<OnceLock<reqwest::Result<reqwest::Client>>>,
}

impl GuardedClient {
    pub fn new(policy: AddressPolicy) -> Self {
        Self {
            policy,
            additional_headers: HeaderMap::new(),
            http_client: Arc::default(),
            https_client: Arc::default(),
        }
    }

    /// Returns a clone that sets `additional_headers` in every request.
    pub(crate) fn with_additional_headers(&self, additional_headers: HeaderMap) -> Self {
        Self { additional_headers, ..self.clone() }
    }

    fn build_client(&self, uses_tls: bool) -> reqwest::Result<reqwest::Client> {
        let builder = reqwest::Client::builder()
            .dns_resolver(GuardedResolver { policy: self.policy.clone(), uses_tls })
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            // HTTP/2 would share one connection between destinations, so that a stalled one could delay the others.
            .http1_only()
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .user_agent(concat!("annal/", env!("CARGO_PKG_VERSION")));
        if uses_tls { builder.build() } else { builder.tls_certs_only([]).build() }
    }

    /// Sends `request`. The error is the outcome of an attempt that received no complete response.
    pub(crate) async fn send_request(&self, request: Request) -> Result<Response, Outcome> {
        // The resolver is not called for an IP literal.
        self.policy
            .check_url(&request.url)
            .map_err(|rule| Outcome::Misconfigured { message: format!("the URL {rule}") })?;
        let uses_tls = request.url.scheme() == "https";
        let client_cell = if uses_tls { &self.https_client } else { &self.http_client };
        let Ok(client) = client_cell.get_or_init(|| self.build_client(uses_tls)) else {
            return Err(Outcome::new_retry("the forwarder cannot load its root certificates"));
        };
        let request_builder = client
            .request(request.method, request.url)
            .headers(request.headers)
            .headers(self.additional_headers.clone())
            .body(request.body);
        read_response(request_builder).await.map_err(|error| Outcome::new_retry(describe_error(&error)))
    }
}

async fn read_response(request_builder: reqwest::RequestBuilder) -> reqwest::Result<Response> {
    let mut response = request_builder.send().await?;
    let mut body = Vec::new();
    while body.len() < MAX_RESPONSE_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk[..chunk.len().min(MAX_RESPONSE_BYTES - body.len())]);
    }
    Ok(Response { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

/// Describes `error` without its own text, which contains the URL and may contain the peer's data.
fn describe_error(error: &reqwest::Error) -> String {
    let mut next_cause = error.source();
    while let Some(cause) = next_cause {
        if cause.is::<NoAllowedAddress>() {
            return cause.to_string();
        }
        match cause.downcast_ref::<rustls::Error>() {
            Some(rustls::Error::InvalidCertificate(_)) => {
                return "the receiver's TLS certificate is expired, untrusted or for another host".to_owned();
            }
            Some(_) => return "the TLS handshake with the receiver failed".to_owned(),
            None => {}
        }
        next_cause = match cause.downcast_ref::<io::Error>() {
            Some(io_error) if io_error.kind() == io::ErrorKind::ConnectionRefused => {
                return "the receiver refused the connection".to_owned();
            }
            // `io::Error::source` skips the error that it wraps.
            Some(io_error) => io_error.get_ref().map(|inner_error| inner_error as &(dyn Error + 'static)),
            None => cause.source(),
        };
    }
    match (error.is_connect(), error.is_timeout()) {
        (true, true) => format!("no connection to the receiver within {} seconds", CONNECT_TIMEOUT.as_secs()),
        (true, false) => "cannot connect to the receiver".to_owned(),
        (false, true) => format!("the receiver did not respond within {} seconds", REQUEST_TIMEOUT.as_secs()),
        (false, false) => "the connection ended without a complete HTTP response".to_owned(),
    }
}
