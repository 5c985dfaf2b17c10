//! The flags of the access log.

use std::net::IpAddr;
use std::time::Duration;

use annal_server::{AccessLogSecretArgs, parse_duration};
use annal_shared::settings::get_non_empty;
use anyhow::{Context, Result};
use ipnet::IpNet;

use super::AccessLog;
use super::gateway::build_gateway_publisher;

/// The flags of the access log that `annal dev` also has.
#[derive(clap::Args)]
#[command(next_help_heading = "Access log")]
pub struct AccessLogArgs {
    /// The interval over which a token's reads are summed into one access record
    #[arg(long, env = "ANNAL_ACCESS_LOG_INTERVAL", value_name = "TIME", default_value = "5m", value_parser = parse_interval)]
    pub(super) access_log_interval: Duration,
    /// Comma-separated addresses or networks of the proxies whose X-Forwarded-For is trusted
    #[arg(long, env = "ANNAL_TRUSTED_PROXIES", value_name = "CIDR", value_delimiter = ',', value_parser = parse_network)]
    pub(super) trusted_proxies: Vec<Option<IpNet>>,
}

/// The flags that connect a querier's access log to a gateway.
#[derive(clap::Args)]
#[command(next_help_heading = "Access log")]
pub(crate) struct AccessLogGatewayArgs {
    /// The base URL of the gateway that publishes access records [default: nothing is recorded]
    #[arg(long, env = "ANNAL_ACCESS_LOG_URL", value_name = "URL", hide_env_values = true)]
    access_log_url: Option<String>,
    /// Accept only this PEM certificate from the gateway, whatever names it has [default: the system's roots]
    #[arg(long, env = "ANNAL_ACCESS_LOG_GATEWAY_CERT", value_name = "FILE", hide_env_values = true)]
    access_log_gateway_cert: Option<String>,
    #[command(flatten)]
    secret_args: AccessLogSecretArgs,
    #[command(flatten)]
    access_log_args: AccessLogArgs,
}

impl AccessLogGatewayArgs {
    /// Starts the access log of `stack`, which is disabled without `access_log_url`.
    pub fn start_access_log(self, stack: &str) -> Result<AccessLog> {
        let Some(gateway_url) = get_non_empty(&self.access_log_url) else {
            tracing::warn!("reads and exports are not recorded; set ANNAL_ACCESS_LOG_URL to a gateway");
            return Ok(AccessLog::default());
        };
        let secret = self.secret_args.load_secret()?.context(
            "ANNAL_ACCESS_LOG_URL requires ANNAL_ACCESS_LOG_SECRET_FILE, with the same secret as the gateway's",
        )?;
        let certificate_path = get_non_empty(&self.access_log_gateway_cert).map(Into::into);
        let publisher = build_gateway_publisher(gateway_url, secret, certificate_path)?;
        Ok(AccessLog::start_recording(self.access_log_args, stack, publisher))
    }
}

fn parse_interval(interval_text: &str) -> Result<Duration, String> {
    parse_duration(interval_text).map_err(|error| format!("ANNAL_ACCESS_LOG_INTERVAL {error}"))
}

/// Parses a network or one address. An empty value, as from an empty variable, is `None`.
fn parse_network(network_text: &str) -> Result<Option<IpNet>, &'static str> {
    let network_text = network_text.trim();
    if network_text.is_empty() {
        return Ok(None);
    }
    let network = network_text.parse().or_else(|_| network_text.parse::<IpAddr>().map(IpNet::from));
    network.map(Some).or(Err("ANNAL_TRUSTED_PROXIES must list addresses or networks, such as 10.0.0.0/8"))
}
