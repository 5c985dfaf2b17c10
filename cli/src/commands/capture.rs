//! The settings that `relay` and `bridge` share.

use annal_kafka::KafkaArgs;
use annal_server::{AdminArgs, MaskArgs};

/// The mask, metrics and Kafka flags of a long-running command that publishes a database's changes.
#[derive(clap::Args)]
pub struct CaptureArgs {
    #[command(flatten)]
    pub mask: MaskArgs,
    /// A name for this process in its metrics
    #[arg(long, env = "ANNAL_STACK", value_name = "NAME", default_value = "default")]
    pub stack: String,
    #[command(flatten)]
    pub admin_args: AdminArgs,
    #[command(flatten)]
    pub kafka_args: KafkaArgs,
}
