//! Opens the forwarder of `annal dev`.

use std::path::Path;
use std::time::Duration;

use annal_forwarder::{EmbeddedSettings, Forwarder, NetworkArgs};
use annal_server::{Grant, Scope, SigningKey};
use annal_shared::ALL_ACCOUNTS;
use anyhow::Result;
use axum::Router;

use super::sink::EmbeddedSink;

const TOKEN_HOLDER: &str = "forwarder";
/// The token exists only in memory, and must outlive the process.
const TOKEN_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Opens a forwarder that reads the feed from `querier_routes`, with a token that `signing_key` signs.
pub async fn open_forwarder(
    stack: &str,
    data_directory: &Path,
    querier_routes: Router,
    signing_key: &SigningKey,
    network_args: NetworkArgs,
    sink: EmbeddedSink,
) -> Result<Forwarder> {
    let grant = Grant {
        holder: TOKEN_HOLDER.to_owned(),
        account: ALL_ACCOUNTS.to_owned(),
        scopes: vec![Scope::Read, Scope::Admin],
        timeline: None,
    };
    let token = signing_key.issue_token(&grant, TOKEN_LIFETIME)?;
    Forwarder::open_embedded(
        EmbeddedSettings { stack, data_directory, querier_routes, token, network_args },
        sink,
    )
    .await
}
