//! The arguments and startup of `annal-gateway`.

use std::process::ExitCode;
use std::time::Duration;

use annal_kafka::{KafkaArgs, KafkaError};
use annal_publisher::Publisher;
use annal_server::{
    AccessLogSecretArgs, AdminArgs, AuthArgs, ListenerArgs, MaskArgs, build_api_router,
    install_shutdown_handler, run_server, spawn_supervised_task,
};
use anyhow::Result;
use axum::routing::get;
use clap::Parser;

use crate::access_records::build_access_record_route;
use crate::routes::build_token_routes;
use crate::seed_refresh::refresh_seeds_periodically;
use crate::state::GatewayState;

/// The timeout for Kafka's acknowledgement. It is short, so that during an outage a client receives an error
/// promptly.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

/// Publishes entries and erasures that arrive over HTTP.
#[derive(Parser)]
#[command(name = "annal-gateway", version)]
#[command(after_help = "Example:\n  annal-gateway --kafka-brokers kafka:9092 --public-key keys/public.key")]
struct GatewayArgs {
    /// The address to listen on, as host:port
    #[arg(long, env = "ANNAL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8081")]
    listen: String,
    /// The `stack` label of this gateway's metrics
    #[arg(long, env = "ANNAL_STACK", value_name = "NAME", default_value = "default")]
    stack: String,
    #[command(flatten)]
    mask: MaskArgs,
    #[command(flatten)]
    admin_args: AdminArgs,
    #[command(flatten)]
    kafka_args: KafkaArgs,
    #[command(flatten)]
    auth: AuthArgs,
    #[command(flatten)]
    listener: ListenerArgs,
    #[command(flatten)]
    access_log: AccessLogSecretArgs,
}

/// The `main` function of `annal-gateway`.
pub fn run_gateway() -> ExitCode {
    run_server("annal-gateway", GatewayArgs::parse().serve_requests())
}

impl GatewayArgs {
    /// Connects to Kafka, and serves the API until shutdown.
    async fn serve_requests(self) -> Result<()> {
        let verifier = self.auth.start_verifier()?;
        let access_log_secret = self.access_log.load_secret()?;
        let kafka_settings = self.kafka_args.require_settings()?;
        let shutdown = install_shutdown_handler()?;
        let connect_publisher = async || Publisher::connect(&kafka_settings, DELIVERY_TIMEOUT).await;
        let startup_future = self.admin_args.start_listener_and_connect(
            &self.stack,
            &shutdown,
            KafkaError::is_transient,
            connect_publisher,
        );
        let Some(publisher) = startup_future.await? else { return Ok(()) };
        let state = GatewayState::new(publisher, self.mask.to_mask());
        spawn_supervised_task("seed refresh", refresh_seeds_periodically(kafka_settings));
        // The publisher has read the floors, so the gateway is ready as soon as it listens.
        let routes = build_token_routes(state.clone())
            .merge(build_access_record_route(state, access_log_secret))
            .route("/readyz", get(async || "ok\n"))
            .route("/freshz", get(async || "ok\n"));
        self.listener
            .bind_listener(&self.listen)
            .await?
            .serve_until_shutdown(build_api_router(routes, verifier), shutdown)
            .await
    }
}
