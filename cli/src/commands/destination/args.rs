//! The flags of `annal destination` that select a forwarder and a destination, and that describe a new destination.

use std::path::PathBuf;

use annal_client::ForwarderClient;
use annal_shared::destination_settings::{DestinationFormat, DestinationKind, DestinationSettings};
use annal_shared::destinations::CreateDestinationRequest;
use annal_shared::settings::get_non_empty;
use annal_shared::{ALL_ACCOUNTS, EntryId};
use anyhow::{Context, Result};

use super::secret_args::SecretArgs;
use crate::commands::query_argument::parse_query_argument;
use crate::http::create_forwarder_client;
use crate::settings::{HttpArgs, parse_account};

/// Replaces `HttpArgs`, because `--url` is the destination's URL here.
#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct ForwarderArgs {
    /// The forwarder, if it differs from --api-url
    #[arg(long, env = "ANNAL_FORWARDER_URL", value_name = "URL")]
    forwarder_url: Option<String>,
    /// A URL that serves the whole API
    #[arg(long, env = "ANNAL_URL", value_name = "URL")]
    api_url: Option<String>,
    /// A bearer token with the scope admin
    #[arg(long, env = "ANNAL_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The data directory of an `annal dev` to use; overrides the other connection settings [default, with nothing
    /// set: .annal]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl ForwarderArgs {
    pub fn create_client(&self) -> Result<ForwarderClient> {
        let url = get_non_empty(&self.forwarder_url).or(get_non_empty(&self.api_url)).map(str::to_owned);
        create_forwarder_client(&HttpArgs {
            url,
            gateway_url: None,
            token: self.token.clone(),
            data: self.data.clone(),
        })
    }
}

/// One existing destination.
#[derive(clap::Args)]
pub struct DestinationArgs {
    /// The destination's ID, from `annal destination list`
    pub id: EntryId,
    /// The destination's account; required with a token for one account
    #[arg(long, value_parser = parse_account)]
    account: Option<String>,
    #[command(flatten)]
    forwarder_args: ForwarderArgs,
}

impl DestinationArgs {
    /// Returns a client, and the destination's account. Without `--account`, it searches all destinations.
    pub async fn resolve_account(&self) -> Result<(ForwarderClient, String)> {
        let client = self.forwarder_args.create_client()?;
        if let Some(account) = &self.account {
            return Ok((client, account.clone()));
        }
        let list_result = client.list_destinations(ALL_ACCOUNTS).await;
        let destinations =
            list_result.context("cannot list the destinations of all accounts; pass --account")?;
        let destination = destinations.into_iter().find(|destination| destination.id == self.id);
        Ok((client, destination.with_context(|| format!("no destination has the ID {}", self.id))?.account))
    }
}

#[derive(clap::Args)]
pub struct CreateArgs {
    /// The account whose entries are sent
    #[arg(long, value_parser = parse_account)]
    pub account: String,
    /// webhook, splunk, datadog, otlp or s3
    #[arg(long)]
    kind: DestinationKind,
    /// The receiver's URL; for s3, s3://BUCKET/PREFIX or the bucket's HTTPS URL
    #[arg(long)]
    url: String,
    /// annal (entries as served), ocsf, or for s3, parquet
    #[arg(long, default_value_t)]
    format: DestinationFormat,
    /// A label for lists
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Only the entries that match this query, and erasure notices
    #[arg(long = "q", short = 'q', visible_alias = "search", value_name = "QUERY")]
    #[arg(allow_hyphen_values = true, value_parser = parse_query_argument)]
    query: Option<String>,
    /// Also send the account's existing entries
    #[arg(long)]
    from_start: bool,
    /// Also send the account's signed manifests
    #[arg(long)]
    manifests: bool,
    /// For splunk: the index [default: the token's]
    #[arg(long, value_name = "NAME")]
    index: Option<String>,
    /// For s3: the bucket's region [default: the one in --url, or us-east-1]
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    #[command(flatten)]
    secret_args: SecretArgs,
    #[command(flatten)]
    pub forwarder_args: ForwarderArgs,
}

impl CreateArgs {
    pub fn build_request(&self) -> Result<CreateDestinationRequest> {
        Ok(CreateDestinationRequest {
            settings: DestinationSettings {
                kind: self.kind,
                url: self.url.clone(),
                format: self.format,
                index: self.index.clone(),
                region: self.region.clone(),
            },
            secrets: self.secret_args.read_secrets()?,
            name: self.name.clone(),
            query: self.query.clone(),
            from_start: self.from_start,
            manifests: self.manifests,
            unknown_members: Default::default(),
        })
    }
}
