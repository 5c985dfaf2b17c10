//! Tests of the access log: what it records, who can read it, and how its records reach the log.

mod delivery;
mod full;
mod recording;
mod upgrade;
mod visibility;

use serde_json::Value;
use tempfile::TempDir;

use crate::dev::DevServer;
use crate::harness::{ApiClient, build_sample_entries, wait_until};

const ACCESS_TYPE: &str = "annal.access";

/// Starts `annal dev` with `args`, and publishes the entries 1 to 3 of `acme`.
async fn start_dev_server(args: &[&str]) -> DevServer {
    let dev_server = DevServer::start_in(TempDir::new().unwrap(), args).await;
    dev_server.publish_entries(build_sample_entries(1..=3)).await;
    dev_server
}

/// Returns a client whose token has the space-separated `token_options` of `annal token`.
async fn create_client(dev_server: &DevServer, token_options: &str) -> ApiClient {
    let token_command =
        dev_server.build_annal_command(&format!("token --key .annal/signing.key {token_options}"));
    dev_server.api_client.with_token(&token_command.run().await.assert_success())
}

/// Returns the access records of `account` whose reader is `holder`, oldest first.
async fn list_records(admin_client: &ApiClient, account: &str, holder: &str) -> Vec<Value> {
    let path = format!("/v1/accounts/{account}/entries?type={ACCESS_TYPE}&actor=reader:{holder}&order=asc");
    admin_client.list_all_pages(&path, "entries").await
}

/// Waits until [`list_records`] returns at least `min_count` records.
async fn wait_for_records(
    admin_client: &ApiClient,
    account: &str,
    holder: &str,
    min_count: usize,
) -> Vec<Value> {
    wait_until(&format!("{min_count} access records of {holder} in {account}"), async || {
        Some(list_records(admin_client, account, holder).await).filter(|records| records.len() >= min_count)
    })
    .await
}
