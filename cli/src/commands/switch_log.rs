//! `annal switch-log`: moves a stack to new topics.

use annal_kafka::KafkaArgs;
use annal_shared::Role;
use annal_store::{ConnectionProfile, DatabaseArgs, read};
use anyhow::Result;

use super::decision_args::DecisionArgs;
use super::status::format_partition_table;
use crate::output;

/// Moves a stack to a new topic, after its log was truncated, re-created or lost
///
/// The new topic is --topic, on the cluster at --kafka-brokers. The stack's erasures are published there
/// again, so run this first on the stack that was furthest ahead.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  annal setup --topic annal.entries.v1b\n  annal switch-log --topic annal.entries.v1b --reason 'Cluster lost'"
)]
pub struct SwitchLog {
    #[command(flatten)]
    decision_args: DecisionArgs,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    kafka_args: KafkaArgs,
}

impl SwitchLog {
    pub async fn run(self) -> Result<()> {
        let kafka_settings = self.kafka_args.require_settings()?;
        let mut connection = self
            .database
            .require_database()?
            .connect_and_check_schema(ConnectionProfile::Admin, "annal switch-log")
            .await?;
        let switch = annal_ops::LogSwitch::prepare_switch(&mut connection, &kafka_settings).await?;
        let status = read::get_command_status(&mut connection, &self.database.stack).await?;
        let table = format_partition_table(status.partitions.iter().filter(|partition| partition.current));
        let topic = kafka_settings.get_topic_name(Role::Entries);
        let decision = self.decision_args.confirm_decision(&format!(
            "{table}\n\nThese are the partitions as the creator last sampled them. This stack will read no more entries or \
             erasures from these partitions, and will read {topic} from its start."
        ))?;
        switch.execute_switch(&mut connection, &decision).await?;
        output::write_line(format_args!(
            "Switched. Configure creators, gateways and producers with ANNAL_TOPIC={topic}, and the new brokers if they differ."
        ))
    }
}
