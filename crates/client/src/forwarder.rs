//! Manages an account's destinations through a forwarder.

use std::time::Duration;

use annal_shared::EntryId;
use annal_shared::destinations::{
    CreateDestinationRequest, Destination, DestinationWithSecret, Destinations, ReplayRequest, RotateRequest,
    TestResult,
};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;

use crate::{Error, GatewayClient, PublishError, Refusal};

/// Longer than a test, which may wait two minutes for Splunk's acknowledgment.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(180);

/// A client for one forwarder, or for `annal dev`. Every call requires the scope `admin`, and none is retried.
#[derive(Clone, Debug)]
pub struct ForwarderClient {
    /// A forwarder has the same authentication and errors as a gateway.
    transport: GatewayClient,
}

impl ForwarderClient {
    /// Creates a client without sending a request.
    pub fn new(url: &str, token: &str) -> Result<Self, Error> {
        Ok(Self { transport: GatewayClient::new(url, token)?.with_timeout(DEFAULT_TIMEOUT) })
    }

    /// Sets the timeout for each request. The default is 180 seconds.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { transport: self.transport.with_timeout(timeout) }
    }

    /// Sets the HTTP client, for a private certificate authority, a client certificate or a proxy.
    #[must_use]
    pub fn with_http(&self, http_client: reqwest::Client) -> Self {
        Self { transport: self.transport.with_http(http_client) }
    }

    /// Creates a destination. No later response has a generated secret.
    pub async fn create_destination(
        &self,
        account: &str,
        request: &CreateDestinationRequest,
    ) -> Result<DestinationWithSecret, PublishError> {
        self.fetch_json(self.build_request(Method::POST, account, &[])?.json(request)).await
    }

    /// Lists the destinations of `account`, or of all accounts if it is `*`.
    pub async fn list_destinations(&self, account: &str) -> Result<Vec<Destination>, PublishError> {
        let response: Destinations = self.fetch_json(self.build_request(Method::GET, account, &[])?).await?;
        Ok(response.destinations)
    }

    pub async fn get_destination(&self, account: &str, id: EntryId) -> Result<Destination, PublishError> {
        self.fetch_json(self.build_request(Method::GET, account, &[&id.to_string()])?).await
    }

    /// Sends a test message. A failed delivery is not an error of the call: check [`TestResult::delivered`].
    pub async fn test_destination(&self, account: &str, id: EntryId) -> Result<TestResult, PublishError> {
        self.fetch_json(self.build_action_request(account, id, "test")?).await
    }

    pub async fn pause_destination(&self, account: &str, id: EntryId) -> Result<Destination, PublishError> {
        self.fetch_json(self.build_action_request(account, id, "pause")?).await
    }

    /// Resumes a paused or suspended destination from its cursor.
    pub async fn resume_destination(&self, account: &str, id: EntryId) -> Result<Destination, PublishError> {
        self.fetch_json(self.build_action_request(account, id, "resume")?).await
    }

    pub async fn replay_destination(
        &self,
        account: &str,
        id: EntryId,
        request: &ReplayRequest,
    ) -> Result<Destination, PublishError> {
        self.fetch_json(self.build_action_request(account, id, "replay")?.json(request)).await
    }

    /// Replaces a destination's secrets, and resumes it if it is suspended.
    pub async fn rotate_secrets(
        &self,
        account: &str,
        id: EntryId,
        request: &RotateRequest,
    ) -> Result<DestinationWithSecret, PublishError> {
        self.fetch_json(self.build_action_request(account, id, "rotate")?.json(request)).await
    }

    pub async fn delete_destination(&self, account: &str, id: EntryId) -> Result<(), PublishError> {
        let request = self.build_request(Method::DELETE, account, &[&id.to_string()])?;
        let (status, body) = self.transport.send_request(request).await?;
        if status.is_success() { Ok(()) } else { Err(Refusal::new(status, &body).into()) }
    }

    fn build_action_request(
        &self,
        account: &str,
        id: EntryId,
        action: &str,
    ) -> Result<RequestBuilder, PublishError> {
        self.build_request(Method::POST, account, &[&id.to_string(), action])
    }

    fn build_request(
        &self,
        method: Method,
        account: &str,
        subpath: &[&str],
    ) -> Result<RequestBuilder, PublishError> {
        self.transport.build_request(
            method,
            &[["v1", "accounts", account, "destinations"].as_slice(), subpath].concat(),
        )
    }

    async fn fetch_json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, PublishError> {
        let (status, body) = self.transport.send_request(request).await?;
        self.transport.parse_response(status, &body)
    }
}
