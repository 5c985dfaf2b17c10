//! `annal setup`: creates the topics, migrates the database and grants privileges to its roles.

mod topics;

use annal_kafka::{KafkaArgs, TopicPlan};
use annal_ops::DatabaseRole;
use annal_store::DatabaseArgs;
use anyhow::{Result, ensure};
use clap::value_parser;

use super::upgrade::upgrade_with_progress;
use crate::output;

/// Creates the topics and migrates the database; safe to repeat
///
/// It sets up whichever is configured: Kafka, the database, or both.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  annal setup --partitions 12 --creator-role annal_creator --querier-role annal_querier"
)]
pub struct Setup {
    /// The partition count of a new entry topic [default: 6]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// The replica count of new topics, which existing topics must also have [default: 3, or 1 on a cluster of one
    /// broker]
    #[arg(long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replicas: Option<i16>,
    /// Do not start proofs on a new entry topic; `annal audit start` can start them later
    #[arg(long)]
    without_proofs: bool,
    /// An existing PostgreSQL role to grant only the privileges that a creator needs
    #[arg(long, value_name = "ROLE")]
    creator_role: Option<String>,
    /// An existing PostgreSQL role to grant only read privileges
    #[arg(long, value_name = "ROLE")]
    querier_role: Option<String>,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    kafka_args: KafkaArgs,
}

impl Setup {
    pub async fn run(self) -> Result<()> {
        let roles =
            [(DatabaseRole::Creator, &self.creator_role), (DatabaseRole::Querier, &self.querier_role)];
        let roles: Vec<_> = roles
            .into_iter()
            .filter_map(|(database_role, role_name)| Some((database_role, role_name.as_deref()?)))
            .collect();
        ensure!(
            self.creator_role.is_none() || self.creator_role != self.querier_role,
            "--creator-role and --querier-role must be two different roles, but both are `{}`",
            self.creator_role.as_deref().unwrap_or_default()
        );
        let database = if roles.is_empty() {
            self.database.get_database()?
        } else {
            Some(self.database.require_database()?)
        };
        let kafka_settings = self.kafka_args.get_settings()?;
        ensure!(
            database.is_some() || kafka_settings.is_some(),
            "neither ANNAL_DATABASE_URL nor ANNAL_KAFKA_BROKERS is set; set both"
        );

        // Topics come first, so that a refused topic stops an upgrade before the schema changes.
        if let Some(kafka_settings) = &kafka_settings {
            let topic_plan =
                TopicPlan { partition_count: self.partitions, replica_count: self.replicas.map(Into::into) };
            topics::set_up_topics(kafka_settings, topic_plan, !self.without_proofs).await?;
        } else {
            output::write_line("topics: skipped, as ANNAL_KAFKA_BROKERS is not set")?;
        }

        if let Some(database) = &database {
            let schema_version = database.migrate_schema().await?;
            upgrade_with_progress(database).await?;
            output::write_line(format_args!("database: the schema is at version {schema_version}"))?;
            for (database_role, role_name) in roles {
                annal_ops::grant_privileges(database, database_role, role_name).await?;
                output::write_line(format_args!(
                    "role {role_name}: has the privileges of a {database_role}"
                ))?;
            }
        } else {
            output::write_line("database: skipped, as ANNAL_DATABASE_URL is not set")?;
        }

        Ok(())
    }
}
