//! `annal relay`: publishes the rows of a service's outbox table.

use annal_ingest::relay::{self, RelayError};
use annal_publisher::Outbox;
use annal_server::install_shutdown_handler;
use annal_shared::settings::get_non_empty;
use annal_store::{PasswordFileArgs, PostgresEndpoint};
use anyhow::{Context, Result, anyhow, ensure};

use super::capture::CaptureArgs;
use crate::output::{self, format_count};

/// Publishes the rows of a service's outbox table, and removes them once Kafka has acknowledged them
///
/// Several relays may run concurrently. An invalid row is moved to the table annal_outbox_faults.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  annal relay --print-schema | psql -1 postgres://localhost/shop\n  \
    annal relay --database-url postgres://localhost/shop --kafka-brokers localhost:9092")]
pub struct Relay {
    /// The service's own PostgreSQL, which has the outbox
    #[arg(long, env = "ANNAL_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: Option<String>,
    #[command(flatten)]
    password_file: PasswordFileArgs,
    /// Print the SQL that creates the outbox table, and exit
    #[arg(long)]
    print_schema: bool,
    /// Stop when the outbox is empty
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    capture: CaptureArgs,
}

impl Relay {
    pub async fn run(self) -> Result<()> {
        if self.print_schema {
            return output::write_bytes(Outbox::SCHEMA.as_bytes());
        }
        let url = get_non_empty(&self.database_url).context(
            "ANNAL_DATABASE_URL is not set; set it, or pass --database-url, to the database with the outbox",
        )?;
        let endpoint = PostgresEndpoint::parse(url)?.with_password_file(self.password_file.get_path());
        let kafka_settings = self.capture.kafka_args.require_settings()?;
        let mask = self.capture.mask.to_mask();
        let shutdown = install_shutdown_handler()?;
        let connect_relay = async || relay::Relay::connect(&endpoint, &kafka_settings, mask.clone()).await;
        let CaptureArgs { admin_args, stack, .. } = &self.capture;
        let relay = admin_args
            .start_listener_and_connect(stack, &shutdown, RelayError::is_transient, connect_relay)
            .await
            .map_err(append_relay_hint)?;
        if !self.once {
            if let Some(relay) = relay {
                relay.run_until_shutdown(&shutdown).await;
            }
            return Ok(());
        }
        let row_counts =
            relay.context("stopped before the relay had connected")?.drain_outbox(&shutdown).await?;
        output::write_json(&row_counts)?;
        ensure!(!shutdown.is_cancelled(), "stopped before the outbox was empty");
        ensure!(
            row_counts.invalid == 0,
            "moved {} to annal_outbox_faults",
            format_count(row_counts.invalid, "invalid row", "invalid rows")
        );
        Ok(())
    }
}

/// Appends the setting and command that resolve a missing outbox table. Other errors are returned unchanged.
fn append_relay_hint(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(RelayError::NoOutbox(_)) => anyhow!(
            "{error}; ANNAL_DATABASE_URL must name the service's own database, and `annal relay --print-schema` \
             prints the SQL to run there"
        ),
        _ => error,
    }
}
