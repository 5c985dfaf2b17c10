//! Resolves the URL and token of a querier, a gateway, a forwarder or `annal dev`, and creates their clients.

use std::path::Path;
use std::time::Duration;

use annal_client::{Client, ForwarderClient, GatewayClient};
use annal_shared::settings::get_non_empty;
use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::settings::{DEFAULT_DATA_DIRECTORY, HttpArgs};

/// The files in which `annal dev` writes its URL and token for other commands.
pub const URL_FILE: &str = "url";
pub const TOKEN_FILE: &str = "token";

/// Twice the time that a querier may spend queuing and running a read.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the URL and token of the server at `url`, or of `annal dev` if `url` is `None` or `--data` is set.
fn resolve_endpoint(args: &HttpArgs, url: Option<&str>) -> Result<(String, String)> {
    let data_directory = args.data.as_deref().unwrap_or(Path::new(DEFAULT_DATA_DIRECTORY));
    let read_file = |file_name| {
        std::fs::read_to_string(data_directory.join(file_name)).ok().map(|content| content.trim().to_owned())
    };
    let url = url.filter(|_| args.data.is_none());
    let token = get_non_empty(&args.token).filter(|_| args.data.is_none());
    let url = url.map(str::to_owned).or_else(|| read_file(URL_FILE)).with_context(|| {
        format!(
            "no `annal dev` has its data in {}; start one, or set ANNAL_URL and ANNAL_TOKEN",
            data_directory.display()
        )
    })?;
    // The token of `annal dev` must not be sent to any other server.
    let read_dev_token = || {
        read_file(TOKEN_FILE).filter(|_| read_file(URL_FILE).as_deref() == Some(url.trim_end_matches('/')))
    };
    let token = token
        .map(str::to_owned)
        .or_else(read_dev_token)
        .context("ANNAL_TOKEN is not set; create a token with `annal token`")?;
    Ok((url, token))
}

/// Creates a client for the comma-separated querier URLs in `args`, or else for `annal dev`.
pub fn create_read_client(args: &HttpArgs) -> Result<Client> {
    let (urls, token) = resolve_endpoint(args, get_non_empty(&args.url))?;
    let client = Client::new(urls.split(','), &token).context("check ANNAL_URL and ANNAL_TOKEN")?;
    Ok(client.with_deadline(READ_TIMEOUT))
}

/// Creates a client for the gateway URL in `args`, else for its first querier URL, else for `annal dev`.
pub fn create_gateway_client(args: &HttpArgs) -> Result<GatewayClient> {
    let (urls, token) =
        resolve_endpoint(args, get_non_empty(&args.gateway_url).or(get_non_empty(&args.url)))?;
    GatewayClient::new(get_first_url(&urls), &token)
        .context("check ANNAL_URL, ANNAL_GATEWAY_URL and ANNAL_TOKEN")
}

/// Creates a client for the first URL in `args`, or else for `annal dev`.
pub fn create_forwarder_client(args: &HttpArgs) -> Result<ForwarderClient> {
    let (urls, token) = resolve_endpoint(args, get_non_empty(&args.url))?;
    ForwarderClient::new(get_first_url(&urls), &token)
        .context("check ANNAL_FORWARDER_URL, ANNAL_URL and ANNAL_TOKEN")
}

fn get_first_url(urls: &str) -> &str {
    urls.split_once(',').map_or(urls, |(first_url, _)| first_url)
}

/// Returns the `account` claim of ANNAL_TOKEN, without verifying the token. It is only a default for `--account`.
pub fn get_token_account(args: &HttpArgs) -> Option<String> {
    let token = get_non_empty(&args.token).filter(|_| args.data.is_none())?;
    let claims_json = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims_json).ok()?;
    claims["account"].as_str().map(str::to_owned)
}
