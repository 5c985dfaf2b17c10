//! The arguments and startup of `annal-creator`.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use annal_kafka::KafkaArgs;
use annal_server::{AdminArgs, build_count_parser, install_shutdown_handler, run_server};
use annal_store::{DatabaseArgs, append_database_hint, get_database_hint};
use anyhow::{Context, Result, anyhow};
use clap::Parser;

use crate::tiering::TieringSettings;
use crate::tree_check::TreeCheckSettings;
use crate::{Creator, CreatorError, CreatorSettings};

/// Applies the log to this stack's database.
#[derive(Parser)]
#[command(name = "annal-creator", version)]
#[command(
    after_help = "Example:\n  annal-creator --kafka-brokers kafka:9092 --database-url postgres://east/annal"
)]
struct CreatorArgs {
    /// The number of connections that write entries concurrently; each uses about 80 MiB
    #[arg(long, env = "ANNAL_WRITERS", value_name = "N", default_value = "4", value_parser = build_count_parser("ANNAL_WRITERS"))]
    writers: NonZeroUsize,
    #[command(flatten)]
    admin_args: AdminArgs,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    tiering_settings: TieringSettings,
    #[command(flatten)]
    tree_check_settings: TreeCheckSettings,
    #[command(flatten)]
    kafka_args: KafkaArgs,
}

/// The `main` function of `annal-creator`.
pub fn run_creator() -> ExitCode {
    run_server("annal-creator", CreatorArgs::parse().run())
}

impl CreatorArgs {
    async fn run(self) -> Result<()> {
        let database = self.database.require_database().map_err(append_database_hint)?;
        let kafka_settings = self.kafka_args.require_settings()?;
        let shutdown = install_shutdown_handler()?;
        let settings = CreatorSettings {
            database,
            kafka_settings,
            stack: self.database.stack,
            worker_count: self.writers,
            tiering_settings: self.tiering_settings,
            tree_check_settings: self.tree_check_settings,
        };
        let connect_creator = async || Creator::connect(&settings, shutdown.clone()).await;
        let startup_future = self.admin_args.start_listener_and_connect(
            &settings.stack,
            &shutdown,
            CreatorError::is_transient,
            connect_creator,
        );
        let Some(creator) = startup_future.await.map_err(append_hint)? else { return Ok(()) };
        creator.run().await.context("the creator failed")
    }
}

/// Appends a hint to `error` that names the environment variable or command, if one applies.
fn append_hint(error: anyhow::Error) -> anyhow::Error {
    let hint = match error.downcast_ref() {
        Some(CreatorError::TopicMismatch { .. }) => {
            "correct ANNAL_TOPIC, or change the stack's topic with `annal switch-log`"
        }
        Some(CreatorError::ReadOnly) => "correct ANNAL_DATABASE_URL",
        Some(CreatorError::Store(cause)) if let Some(hint) = get_database_hint(cause) => hint,
        _ => return error,
    };
    anyhow!("{error:#}; {hint}")
}
