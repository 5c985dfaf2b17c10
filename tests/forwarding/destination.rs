//! Creates and manages a webhook destination through the API.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::receiver::Receiver;
use crate::dev::DevServer;
use crate::harness::{ApiClient, wait_until};

pub const DESTINATIONS_PATH: &str = "/v1/accounts/acme/destinations";
pub const LOOPBACK_NETWORK: &str = "127.0.0.0/8";
const DEV_ARGS: [&str; 2] = ["--allowed-destination-networks", LOOPBACK_NETWORK];

/// Starts an `annal dev` that may deliver to loopback.
pub async fn start_dev_server() -> DevServer {
    start_dev_server_in(TempDir::new().unwrap()).await
}

pub async fn start_dev_server_in(working_directory: TempDir) -> DevServer {
    DevServer::start_in(working_directory, &DEV_ARGS).await
}

/// A webhook of the account `acme`, and its receiver.
pub struct TestDestination {
    pub receiver: Receiver,
    /// The response to the creation.
    pub creation_response: Value,
    pub path: String,
    /// The client of the forwarder that serves the requests.
    pub api_client: ApiClient,
}

impl TestDestination {
    /// Creates a webhook whose receiver accepts every request. `members` are added to the request.
    pub async fn create(api_client: &ApiClient, members: Value) -> Self {
        Self::create_for_receiver(api_client, Receiver::start().await, members).await
    }

    pub async fn create_for_receiver(api_client: &ApiClient, receiver: Receiver, mut members: Value) -> Self {
        members["kind"] = "webhook".into();
        members["url"] = json!(receiver.url);
        let creation_response =
            api_client.post(DESTINATIONS_PATH, members.to_string()).await.assert_status(201).json();
        let path = format!("{DESTINATIONS_PATH}/{}", creation_response["id"].as_str().unwrap());
        Self { receiver, creation_response, path, api_client: api_client.clone() }
    }

    /// Posts `body` to the route `action`, and returns the response's body.
    pub async fn post_action(&self, action: &str, body: Value) -> Value {
        self.api_client
            .post(&format!("{}/{action}", self.path), body.to_string())
            .await
            .assert_status(200)
            .json()
    }

    /// Waits until the destination's status satisfies `predicate`, and returns that status.
    pub async fn wait_for_status(&self, description: &str, predicate: impl Fn(&Value) -> bool) -> Value {
        wait_until(description, async || {
            Some(self.api_client.get(&self.path).await.assert_status(200).json()).filter(&predicate)
        })
        .await
    }

    /// Waits until the status member `member` equals `expected_value`, and returns the status.
    pub async fn wait_for_member(&self, member: &str, expected_value: impl Into<Value>) -> Value {
        let expected_value = expected_value.into();
        self.wait_for_status(&format!("`{member}` to be {expected_value}"), |status| {
            status[member] == expected_value
        })
        .await
    }
}
