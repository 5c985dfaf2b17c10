//! The bridge's settings about the source table and its connector, and the preflight check of both.

use std::path::PathBuf;

use annal_ingest::bridge::{ChangeMap, ConnectorConfig, SourceAssumptions, check_tables};
use annal_server::retry_startup;
use annal_shared::settings::get_non_empty;
use annal_store::{PostgresEndpoint, StoreError};
use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;

/// The flags that describe the captured database and its Debezium connector.
#[derive(clap::Args)]
#[command(next_help_heading = "Source")]
pub struct SourceArgs {
    /// The captured PostgreSQL; refuse to start unless its tables log and publish every change in full
    #[arg(long, env = "ANNAL_BRIDGE_SOURCE_URL", value_name = "URL", hide_env_values = true)]
    source_url: Option<String>,
    /// The connector's properties or JSON; refuse to start if a setting falsifies or drops changes
    #[arg(long, env = "ANNAL_BRIDGE_CONNECTOR", value_name = "FILE", value_delimiter = ',')]
    connector: Vec<PathBuf>,
    /// If a record has no evidence either way, assume that it was written under REPLICA IDENTITY FULL
    #[arg(long, env = "ANNAL_BRIDGE_ASSUME_FULL_IDENTITY", value_parser = BoolishValueParser::new())]
    assume_full_identity: bool,
    /// If a record has no evidence either way, assume that no NULL was replaced with a column's default
    #[arg(long, env = "ANNAL_BRIDGE_ASSUME_NULLS_PRESERVED", value_parser = BoolishValueParser::new())]
    assume_nulls_preserved: bool,
}

impl SourceArgs {
    pub fn to_assumptions(&self) -> SourceAssumptions {
        SourceAssumptions {
            is_replica_identity_full: self.assume_full_identity,
            are_nulls_preserved: self.assume_nulls_preserved,
        }
    }

    /// Checks each `--connector`, and the tables of `routes` at `--source-url`. The error lists every problem.
    pub async fn run_preflight(&self, routes: &[(String, ChangeMap)]) -> Result<()> {
        let mut problems = Vec::new();
        for path in &self.connector {
            let load_config =
                || -> Result<_> { Ok(ConnectorConfig::parse(&std::fs::read_to_string(path)?)?) };
            let config = load_config().with_context(|| format!("--connector {}", path.display()))?;
            problems.extend(
                config.list_problems().iter().map(|problem| format!("{}: {problem}", path.display())),
            );
        }
        if let Some(url) = get_non_empty(&self.source_url) {
            let endpoint = PostgresEndpoint::parse(url).context("--source-url")?;
            let check_source_tables = async || check_tables(&endpoint, routes).await;
            problems.extend(
                retry_startup(StoreError::is_transient, check_source_tables).await.context("--source-url")?,
            );
        }
        ensure!(problems.is_empty(), "the source fails the preflight check:\n  {}", problems.join("\n  "));
        Ok(())
    }
}
