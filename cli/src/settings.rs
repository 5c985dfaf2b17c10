//! Settings that several commands share. Each is a flag and an environment variable. The settings that the servers
//! also have are defined in the libraries.

use std::path::PathBuf;

use annal_kafka::KafkaArgs;
use annal_shared::{InvalidValue, check_account};
use annal_store::DatabaseArgs;
use clap::Args;

pub const DEFAULT_DATA_DIRECTORY: &str = ".annal";

/// The URLs and token with which a command connects to a querier, a gateway or `annal dev`.
#[derive(Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpArgs {
    /// The querier, or the gateway for a command that only writes
    #[arg(long, env = "ANNAL_URL", value_name = "URL")]
    pub url: Option<String>,
    /// The gateway's URL, if it differs from --url
    #[arg(long, env = "ANNAL_GATEWAY_URL", value_name = "URL")]
    pub gateway_url: Option<String>,
    /// The bearer token for --url and --gateway-url
    #[arg(long, env = "ANNAL_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// The data directory of an `annal dev` to use; overrides the other connection settings [default, with nothing
    /// set: .annal]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
}

/// The HTTP, database and Kafka settings, for commands that both read and write.
#[derive(Args)]
pub struct ConnectionArgs {
    #[command(flatten)]
    pub http_args: HttpArgs,
    #[command(flatten)]
    pub database: DatabaseArgs,
    #[command(flatten)]
    pub kafka_args: KafkaArgs,
}

/// Validates an account name for clap.
pub fn parse_account(account_text: &str) -> Result<String, InvalidValue> {
    check_account(account_text).map(|()| account_text.to_owned())
}

/// Returns the name of the user who runs the command, which is stored with erasures and recovery decisions.
pub fn get_operator_name() -> String {
    std::env::var("USER").ok().filter(|user| !user.is_empty()).unwrap_or_else(|| "operator".to_owned())
}
