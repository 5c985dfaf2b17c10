//! `annal audit start`: starts proofs on an entry topic that already has records.

use annal_kafka::{ClusterClient, KafkaArgs};
use annal_shared::Role;
use anyhow::Result;

use crate::output::{self, ConfirmationArgs};

/// Starts proofs for the entries that are published from now on; safe to repeat
///
/// It publishes a seed record to every partition. Run it once every stack has been upgraded from 0.1.0, and after
/// adding partitions. `annal setup` does the same for a new topic.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  annal audit start --yes")]
pub struct Start {
    #[command(flatten)]
    confirmation_args: ConfirmationArgs,
    #[command(flatten)]
    kafka_args: KafkaArgs,
}

impl Start {
    pub async fn run(self) -> Result<()> {
        let kafka_settings = self.kafka_args.require_settings()?;
        let topic = kafka_settings.get_topic_name(Role::Entries);
        let cluster = ClusterClient::connect_without_group(&kafka_settings).await?;
        cluster.check_topic(&topic, Role::Entries).await?;
        self.confirmation_args.require_confirmation(&format!(
            "This starts proofs on {topic}. Every stack that reads it must be newer than 0.1.0: an older one would \
             miss the seeds, and have to be restored from another stack."
        ))?;
        for position in annal_ops::start_proofs(&cluster, &kafka_settings).await?.iter() {
            output::write_line(format_args!(
                "{position}: seeded; proofs cover the later entries of this partition"
            ))?;
        }
        Ok(())
    }
}
