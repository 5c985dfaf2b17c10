//! The arguments and startup of `annal-querier`.

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use annal_server::{
    AdminArgs, AuthArgs, CheckpointSigner, ListenerArgs, build_api_router, build_count_parser,
    install_shutdown_handler, parse_duration, run_server,
};
use annal_shared::settings::get_non_empty;
use annal_store::objects::ObjectStore;
use annal_store::{DatabaseArgs, StoreError, append_database_hint};
use anyhow::{Context, Result};
use clap::Parser;

use crate::access_log::AccessLogGatewayArgs;
use crate::browser::BrowserArgs;
use crate::router::build_router;
use crate::state::QuerierSettings;

const BYTES_PER_MIB: usize = 1024 * 1024;

/// Serves this stack's entries and timelines.
#[derive(Parser)]
#[command(name = "annal-querier", version)]
#[command(
    after_help = "Example:\n  annal-querier --public-key keys/public.key --database-url postgres://east/annal"
)]
struct QuerierArgs {
    /// The address to listen on, as host:port
    #[arg(long, env = "ANNAL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// The maximum number of concurrent database queries
    #[arg(long, env = "ANNAL_CONNECTIONS", value_name = "N", default_value = "8", value_parser = build_count_parser("ANNAL_CONNECTIONS"))]
    connections: NonZeroUsize,
    /// The size of the cache of segments, in MiB
    #[arg(long, env = "ANNAL_CACHE_MIB", value_name = "N", default_value = "256", value_parser = build_count_parser("ANNAL_CACHE_MIB"))]
    cache_mib: NonZeroUsize,
    /// The lag at which /freshz fails
    #[arg(long, env = "ANNAL_LAG_THRESHOLD", value_name = "TIME", default_value = "10s", value_parser = parse_lag_threshold)]
    lag_threshold: Duration,
    /// The public base URL of this API, for the `self` links of PagerDuty's routes [default: the request's host]
    #[arg(long, env = "ANNAL_PUBLIC_URL", value_name = "URL")]
    public_url: Option<url::Url>,
    /// This region's checkpoint.key from `annal keygen`, which signs manifests and proofs
    #[arg(long, env = "ANNAL_CHECKPOINT_KEY", value_name = "FILE", hide_env_values = true)]
    checkpoint_key: Option<String>,
    #[command(flatten)]
    browser: BrowserArgs,
    #[command(flatten)]
    admin_args: AdminArgs,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    auth: AuthArgs,
    #[command(flatten)]
    listener: ListenerArgs,
    #[command(flatten)]
    access_log: AccessLogGatewayArgs,
}

/// The `main` function of `annal-querier`.
pub fn run_querier() -> ExitCode {
    let args = QuerierArgs::parse();
    run_server("annal-querier", async { args.serve_requests().await.map_err(append_database_hint) })
}

impl QuerierArgs {
    /// Connects to the database, and serves the API until shutdown.
    async fn serve_requests(self) -> Result<()> {
        let verifier = self.auth.start_verifier()?;
        let checkpoint_signer = get_non_empty(&self.checkpoint_key)
            .map(|key_path| {
                CheckpointSigner::load_and_watch_files(key_path.into()).context("ANNAL_CHECKPOINT_KEY")
            })
            .transpose()?;
        if checkpoint_signer.is_none() {
            tracing::warn!(
                "this querier serves no proofs; set ANNAL_CHECKPOINT_KEY to a key from `annal keygen`"
            );
        }
        let database =
            self.database.require_database()?.with_cache_capacity(self.cache_mib.get() * BYTES_PER_MIB);
        let shutdown = install_shutdown_handler()?;
        let stack = self.database.stack;
        let max_connections = self.connections.get();
        let access_log = self.access_log.start_access_log(&stack)?;
        let settings = QuerierSettings {
            database,
            stack,
            max_connections,
            lag_threshold: self.lag_threshold,
            public_url: self.public_url,
            checkpoint_signer,
            access_log,
        };
        let connect_database = async || build_router(&settings, shutdown.clone()).await;
        let startup = self.admin_args.start_listener_and_connect(
            &settings.stack,
            &shutdown,
            StoreError::is_transient,
            connect_database,
        );
        let Some(routes) = startup.await? else { return Ok(()) };
        ObjectStore::register_counters();
        let listener = self.listener.bind_listener(&self.listen).await?;
        listener
            .serve_until_shutdown(self.browser.add_viewer(build_api_router(routes, verifier)), shutdown)
            .await?;
        settings.access_log.flush_records().await;
        Ok(())
    }
}

fn parse_lag_threshold(duration_text: &str) -> Result<Duration, String> {
    parse_duration(duration_text).map_err(|error| format!("ANNAL_LAG_THRESHOLD {error}"))
}
