//! The flags and environment variables that several programs share, and their value parsers.

use std::fmt::Display;
use std::num::{NonZeroU16, NonZeroUsize};
use std::time::Duration;

use annal_shared::InvalidValue;
use annal_shared::mask::Mask;
use annal_shared::settings::get_non_empty;
use anyhow::{Result, bail};
use clap::Args;
use tokio_util::sync::CancellationToken;

use crate::http::build_admin_router;
use crate::listener::{Certificate, Listener, ListenerLimits};
use crate::process::{retry_startup, set_shutdown_delay};
use crate::tasks::spawn_supervised_task;
use crate::verifier::TokenVerifier;

/// The flags of a server's API listener.
#[derive(Args)]
#[command(next_help_heading = "Connections")]
pub struct ListenerArgs {
    /// Serve HTTPS with this PEM certificate chain; a renewed certificate is reloaded without a restart
    #[arg(long, env = "ANNAL_TLS_CERT", value_name = "FILE", hide_env_values = true)]
    tls_cert: Option<String>,
    /// The certificate's PEM private key
    #[arg(long, env = "ANNAL_TLS_KEY", value_name = "FILE", hide_env_values = true)]
    tls_key: Option<String>,
    /// The maximum number of concurrent client connections; further connections receive a 503
    #[arg(long, env = "ANNAL_CLIENTS", value_name = "N", default_value = "10000", value_parser = build_count_parser("ANNAL_CLIENTS"))]
    clients: NonZeroUsize,
    /// After SIGTERM, how long to continue serving while /readyz fails, so that load balancers remove this server
    #[arg(long, env = "ANNAL_SHUTDOWN_DELAY", value_name = "TIME", default_value = "5s", value_parser = parse_shutdown_delay)]
    shutdown_delay: Duration,
}

impl ListenerArgs {
    /// Binds the API listener to `address`, and sets the process's shutdown delay.
    pub async fn bind_listener(&self, address: &str) -> Result<Listener> {
        let certificate = match (get_non_empty(&self.tls_cert), get_non_empty(&self.tls_key)) {
            (Some(chain_file), Some(key_file)) => {
                Some(Certificate::load_and_watch_files(chain_file.into(), key_file.into())?)
            }
            (None, None) => None,
            _ => bail!("HTTPS needs both ANNAL_TLS_CERT and ANNAL_TLS_KEY, and only one is set"),
        };
        let limits = ListenerLimits { max_connections: self.clients.get(), ..ListenerLimits::default() };
        let listener = Listener::bind_api(address, limits, certificate).await?;
        set_shutdown_delay(self.shutdown_delay);
        Ok(listener)
    }
}

/// Like [`parse_duration`], but also accepts zero.
fn parse_shutdown_delay(delay_text: &str) -> Result<Duration, &'static str> {
    match delay_text.trim() {
        "0" | "0s" => Ok(Duration::ZERO),
        delay_text => parse_duration(delay_text)
            .map_err(|_| "ANNAL_SHUTDOWN_DELAY must be a duration, such as 5s or 0s"),
    }
}

/// The flag of the admin listener, which serves metrics and the liveness probe.
#[derive(Args)]
pub struct AdminArgs {
    /// The address for /metrics and /healthz, as host:port
    #[arg(long, env = "ANNAL_ADMIN_LISTEN", value_name = "ADDR")]
    admin_listen: Option<String>,
}

impl AdminArgs {
    /// Starts the admin listener if `admin_listen` is set. `stack` is the `stack` label of every metric.
    pub async fn start_listener(&self, stack: &str) -> Result<()> {
        if let Some(address) = get_non_empty(&self.admin_listen) {
            spawn_supervised_task(
                "admin listener",
                Listener::bind_admin(address)
                    .await?
                    .serve_until_shutdown(build_admin_router(stack)?, CancellationToken::new()),
            );
        }
        Ok(())
    }

    /// Starts the admin listener first, so that a liveness probe passes while `connect` is retried. Returns `None`
    /// if `shutdown` is cancelled before `connect` succeeds.
    pub async fn start_listener_and_connect<T, E: Display + Into<anyhow::Error>>(
        &self,
        stack: &str,
        shutdown: &CancellationToken,
        is_transient: fn(&E) -> bool,
        connect: impl AsyncFn() -> Result<T, E>,
    ) -> Result<Option<T>> {
        self.start_listener(stack).await?;
        shutdown
            .run_until_cancelled(retry_startup(is_transient, connect))
            .await
            .transpose()
            .map_err(Into::into)
    }
}

/// The flags that select which tokens a server accepts.
#[derive(Args)]
#[command(next_help_heading = "Tokens")]
pub struct AuthArgs {
    /// Comma-separated public keys to trust; FILE:read+publish restricts a key's tokens to those scopes
    #[arg(long, env = "ANNAL_PUBLIC_KEY", value_name = "FILE", value_delimiter = ',')]
    public_key: Vec<String>,
    /// A file of token IDs (`jti`) to refuse, one per line
    #[arg(long, env = "ANNAL_DENIED_TOKENS", value_name = "FILE")]
    denied_tokens: Option<String>,
}

impl AuthArgs {
    /// Loads the public keys and the deny list, and reloads them in the background.
    pub fn start_verifier(&self) -> Result<TokenVerifier> {
        let key_files =
            self.public_key.iter().filter(|file| !file.trim().is_empty()).map(|file| file.as_str().into());
        TokenVerifier::load_and_watch_files(
            key_files.collect(),
            get_non_empty(&self.denied_tokens).map(Into::into),
        )
    }
}

/// The flag that selects the keys to mask.
#[derive(Args)]
pub struct MaskArgs {
    /// Keys of `details` to mask before publishing; matched at any depth, case-insensitively
    #[arg(long = "mask", env = "ANNAL_MASK", value_name = "KEY[,KEY…]", value_delimiter = ',')]
    masked_keys: Vec<String>,
}

impl MaskArgs {
    pub fn to_mask(&self) -> Mask {
        Mask::new(&self.masked_keys)
    }
}

/// Returns a parser for a positive count, whose error names the environment variable `variable_name`. clap names
/// only the flag, even if the value came from the environment.
pub fn build_count_parser(
    variable_name: &'static str,
) -> impl Fn(&str) -> Result<NonZeroUsize, String> + Clone {
    move |count_text| {
        count_text
            .parse::<NonZeroU16>()
            .map(Into::into)
            .map_err(|_| format!("{variable_name} must be an integer from 1 to {}", u16::MAX))
    }
}

/// Parses a positive duration such as `90s`, `1h`, `365d` or `7y`. Calendar units are measured back from now.
pub fn parse_duration(duration_text: &str) -> Result<Duration, InvalidValue> {
    let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let signed_duration = duration_text
        .parse::<jiff::Span>()
        .ok()
        .and_then(|span| span.negate().to_duration(&now).ok())
        .filter(|signed_duration| signed_duration.is_negative());
    signed_duration
        .map(|signed_duration| signed_duration.unsigned_abs())
        .ok_or(InvalidValue("must be a positive duration, such as 15m, 1h, 365d or 7y"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_duration_accepts_only_positive_durations() {
        assert_eq!(parse_duration("90s").ok(), Some(Duration::from_secs(90)));
        assert_eq!(parse_duration("2d").ok(), Some(Duration::from_secs(172_800)));
        for duration_text in ["0s", "-1h", "soon"] {
            assert!(parse_duration(duration_text).is_err(), "{duration_text}");
        }
    }
}
