//! The arguments and startup of `annal-forwarder`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use annal_kafka::{KafkaArgs, KafkaError};
use annal_publisher::{Publisher, generate_id};
use annal_server::{
    AdminArgs, AuthArgs, ListenerArgs, Problem, Reloadable, build_api_router, install_shutdown_handler,
    parse_duration, run_server,
};
use annal_shared::settings::get_non_empty;
use annal_shared::{EntryId, Role, check_topic};
use anyhow::{Context, Result, bail, ensure};
use axum::extract::State;
use axum::routing::get;
use clap::Parser;
use xxhash_rust::xxh3::xxh3_128;

use crate::cipher::SecretCipher;
use crate::cluster::{Membership, MembershipSettings};
use crate::context::Deployment;
use crate::feed::{FeedClient, TokenSource};
use crate::service::{Forwarder, NetworkArgs};
use crate::state::StateStore;

/// The timeout for Kafka's acknowledgement of an entry that records a change.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_TAKEOVER_TIMEOUT: Duration = Duration::from_secs(1);
const HOST_NAME_FILE: &str = "/proc/sys/kernel/hostname";

/// Sends each account's entries to its destinations, and serves the routes that manage them.
#[derive(Parser)]
#[command(name = "annal-forwarder", version)]
#[command(
    after_help = "Example:\n  annal-forwarder --stack east --delivery-stacks east,west --url http://querier:8080 \\\n    \
    --token-file feed.token --destination-key keys/destination.key --public-key keys/public.key --kafka-brokers kafka:9092"
)]
struct ForwarderArgs {
    /// The address to listen on, as host:port
    #[arg(long, env = "ANNAL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8082")]
    listen: String,
    /// The name of the stack whose feed this forwarder reads
    #[arg(long, env = "ANNAL_STACK", value_name = "NAME", default_value = "default")]
    stack: String,
    /// The stacks that may deliver, by priority; a forwarder of any other stack delivers nothing
    #[arg(long, env = "ANNAL_DELIVERY_STACKS", value_name = "NAME[,NAME…]")]
    delivery_stacks: Option<String>,
    /// The URL of this stack's queriers
    #[arg(long, env = "ANNAL_URL", value_name = "URL")]
    url: Option<String>,
    /// A token for the queriers, with the account * and the scope read, and also admin to stream access records
    #[arg(long, env = "ANNAL_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file with that token, which is read again whenever it changes
    #[arg(long, env = "ANNAL_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<String>,
    /// Comma-separated keys for destinations' secrets; the first encrypts
    #[arg(long, env = "ANNAL_DESTINATION_KEY", value_name = "FILE[,FILE…]")]
    destination_key: Option<String>,
    /// The compacted topic for destinations and their cursors [default: the entry topic, then .destinations]
    #[arg(long, env = "ANNAL_DESTINATION_TOPIC", value_name = "NAME")]
    destination_topic: Option<String>,
    /// How long a forwarder or its stack may be down before another takes over
    #[arg(long, env = "ANNAL_TAKEOVER_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = parse_takeover_timeout)]
    takeover_timeout: Duration,
    #[command(flatten)]
    network_args: NetworkArgs,
    #[command(flatten)]
    admin_args: AdminArgs,
    #[command(flatten)]
    kafka_args: KafkaArgs,
    #[command(flatten)]
    auth: AuthArgs,
    #[command(flatten)]
    listener: ListenerArgs,
}

/// The `main` function of `annal-forwarder`.
pub fn run_forwarder() -> ExitCode {
    run_server("annal-forwarder", ForwarderArgs::parse().serve_requests())
}

impl ForwarderArgs {
    /// Reads the state from Kafka, and then delivers and serves the API until shutdown.
    async fn serve_requests(self) -> Result<()> {
        let verifier = self.auth.start_verifier()?;
        let kafka_settings = self.kafka_args.require_settings()?;
        let priority = self.get_priority()?;
        let feed = self.create_feed_client()?;
        let key_files = get_non_empty(&self.destination_key).context(
            "ANNAL_DESTINATION_KEY is not set; set it to the destination.key that `annal keygen` writes",
        )?;
        let key_paths: Vec<_> = key_files.split(',').map(str::trim).collect();
        let cipher = SecretCipher::from_key_files(&key_paths).context("ANNAL_DESTINATION_KEY")?;
        let default_topic = format!("{}.destinations", kafka_settings.get_topic_name(Role::Entries));
        let topic = get_non_empty(&self.destination_topic).unwrap_or(&default_topic);
        check_topic(topic).context("ANNAL_DESTINATION_TOPIC")?;

        let shutdown = install_shutdown_handler()?;
        let connect_kafka = async || {
            let publisher = Publisher::connect(&kafka_settings, DELIVERY_TIMEOUT).await?;
            Ok((publisher, StateStore::open_topic(&kafka_settings, topic).await?))
        };
        let startup_future = self.admin_args.start_listener_and_connect(
            &self.stack,
            &shutdown,
            KafkaError::is_transient,
            connect_kafka,
        );
        let Some((publisher, state)) = startup_future.await? else { return Ok(()) };
        let listener = self.listener.bind_listener(&self.listen).await?;
        let membership = Membership::new(MembershipSettings {
            forwarder_id: derive_forwarder_id(&self.stack, listener.address()),
            stack: self.stack,
            priority,
            takeover_timeout: self.takeover_timeout,
        });
        let forwarder = Forwarder::new(
            Deployment::Cluster(membership),
            state,
            feed,
            publisher,
            cipher,
            self.network_args,
        );
        let probe_route = get(check_readiness).with_state(forwarder.clone());
        let routes =
            forwarder.build_routes().route("/readyz", probe_route.clone()).route("/freshz", probe_route);
        let serve_future =
            listener.serve_until_shutdown(build_api_router(routes, verifier), shutdown.clone());
        let (serve_result, ()) = tokio::join!(serve_future, forwarder.run_until_shutdown(&shutdown));
        serve_result
    }

    /// Returns the index of `stack` in `delivery_stacks`, which has no default: a shadow would deliver with any.
    fn get_priority(&self) -> Result<Option<usize>> {
        let delivery_stacks = get_non_empty(&self.delivery_stacks).with_context(|| {
            format!("ANNAL_DELIVERY_STACKS is not set; list the stacks that may deliver by priority, such as `{}`", self.stack)
        })?;
        let priority = delivery_stacks.split(',').position(|stack| stack.trim() == self.stack);
        if priority.is_none() {
            tracing::warn!(
                stack = self.stack,
                delivery_stacks,
                "ANNAL_STACK is not in ANNAL_DELIVERY_STACKS, so this forwarder delivers nothing"
            );
        }
        Ok(priority)
    }

    fn create_feed_client(&self) -> Result<FeedClient> {
        let url_text =
            get_non_empty(&self.url).context("ANNAL_URL is not set; set it to this stack's queriers")?;
        ensure!(!url_text.contains(','), "ANNAL_URL must be one URL, of this stack's queriers only");
        let token_source = match (get_non_empty(&self.token_file), get_non_empty(&self.token)) {
            (Some(token_file), _) => {
                let token_path = PathBuf::from(token_file);
                TokenSource::File(Reloadable::load_and_watch_files("token", move || read_token(&token_path))?)
            }
            (None, Some(token)) => TokenSource::Fixed(token.to_owned()),
            (None, None) => {
                bail!("set ANNAL_TOKEN_FILE or ANNAL_TOKEN to a token with the account * and the scope read")
            }
        };
        FeedClient::new(url_text.parse().context("ANNAL_URL")?, token_source)
    }
}

fn read_token(token_path: &std::path::Path) -> Result<String> {
    let file_content = std::fs::read_to_string(token_path)
        .with_context(|| format!("ANNAL_TOKEN_FILE: cannot read {}", token_path.display()))?;
    ensure!(!file_content.trim().is_empty(), "ANNAL_TOKEN_FILE: {} is empty", token_path.display());
    Ok(file_content.trim().to_owned())
}

/// Derives an ID from the host's name and `address`, so that a forwarder that restarts replaces its own heartbeat
/// without waiting for the takeover timeout. The ID is random if the host's name is unknown.
fn derive_forwarder_id(stack: &str, address: SocketAddr) -> EntryId {
    match std::fs::read_to_string(HOST_NAME_FILE) {
        Ok(host_name) => {
            EntryId::from_u128(xxh3_128(format!("{stack} {host_name} {address}").as_bytes()) >> 16)
        }
        Err(_) => generate_id(),
    }
}

/// Handles `/readyz`, which succeeds while this forwarder can write the state and read it back.
async fn check_readiness(State(forwarder): State<Forwarder>) -> Result<&'static str, Problem> {
    match &forwarder.context.deployment {
        Deployment::Cluster(membership) if !membership.is_replica_current() => {
            Err(Problem::service_unavailable("this forwarder cannot write to its Kafka topic"))
        }
        _ => Ok("ok\n"),
    }
}

fn parse_takeover_timeout(duration_text: &str) -> Result<Duration, &'static str> {
    let takeover_timeout =
        parse_duration(duration_text).ok().filter(|timeout| *timeout >= MIN_TAKEOVER_TIMEOUT);
    takeover_timeout.ok_or("ANNAL_TAKEOVER_TIMEOUT must be a duration of at least 1s")
}
