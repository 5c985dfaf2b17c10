//! The temporary topic, database and keys of one benchmark run.

use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;
use url::Url;

use super::manifest::MANIFEST_FILE;
use crate::cluster::KafkaCluster;
use crate::database::{DatabaseServer, forward_password_file};
use crate::programs::Programs;

/// The resources of one run, and the clients that manage them.
pub struct RunResources {
    /// The name of both the topic and the database.
    pub name: String,
    pub cluster: KafkaCluster,
    pub database_server: DatabaseServer,
    pub programs: Programs,
    directory: TempDir,
}

impl RunResources {
    /// Creates nothing on the servers, so that `delete_from_servers` can follow a failed `create_on_servers`.
    pub async fn new(args: &ServerArgs) -> Result<Self> {
        // The name does not depend on the seed, because two runs must never share a topic.
        Self::from_name(args, format!("annal_loadtest_{:012x}", rand::random::<u64>() >> 16)).await
    }

    /// Generates new keys for the topic and database `name`, which may already exist.
    pub async fn from_name(args: &ServerArgs, name: String) -> Result<Self> {
        let directory = TempDir::with_prefix("annal-loadtest.")?;
        let database_server = DatabaseServer(args.database_url.clone());
        let mut programs = Programs::create_for_build(directory.path(), args.build.as_deref())
            .await?
            .with_kafka(&args.kafka_brokers, args.kafka_config.as_deref())?
            .with_setting("ANNAL_TOPIC", &name)
            .with_setting("ANNAL_DATABASE_URL", database_server.get_database_url(&name))
            .with_setting("ANNAL_STACK", "loadtest");
        forward_password_file(&mut programs)?;
        let cluster = KafkaCluster::new(&args.kafka_brokers, args.kafka_config.as_deref())?;
        Ok(Self { name, cluster, database_server, programs, directory })
    }

    pub async fn create_on_servers(&self, partition_count: i32) -> Result<()> {
        self.database_server.create_database(&self.name).await?;
        self.programs.run_setup(partition_count).await
    }

    pub fn get_erasure_topic(&self) -> String {
        format!("{}.redactions", self.name)
    }

    pub async fn get_database_bytes(&self) -> Result<i64> {
        self.database_server.get_size_bytes(&self.name).await
    }

    pub async fn keep_or_delete(self, should_keep: bool) -> Result<()> {
        if should_keep { self.keep_and_print_settings() } else { self.delete_from_servers().await }
    }

    pub async fn delete_from_servers(self) -> Result<()> {
        let drop_result = self.database_server.drop_database(&self.name).await;
        let delete_result = self.cluster.delete_topics(&[&self.name, &self.get_erasure_topic()]).await;
        drop_result.and(delete_result)
    }

    /// Retains the temporary directory, and prints `export` lines that select this run's stack.
    pub fn keep_and_print_settings(self) -> Result<()> {
        let directory = self.directory.keep();
        println!(
            "\nThe topic and database are retained, with the keys and logs in {}. Annal's servers are stopped.",
            directory.display()
        );
        if directory.join(MANIFEST_FILE).exists() {
            println!("To measure reads on this stack: annal-loadtest queries {}", directory.display());
        }
        for (name, value) in self.programs.with_setting("ANNAL_TOKEN", &self.programs.token).settings {
            println!("export {name}='{}'", value.replace('\'', r"'\''"));
        }
        Ok(())
    }
}

/// The Kafka cluster and the PostgreSQL server that a benchmark runs on, and the build that it measures.
#[derive(Clone, Debug, clap::Args)]
pub struct ServerArgs {
    /// Kafka's bootstrap brokers; `scripts/services up` starts one
    #[arg(long, env = "ANNAL_KAFKA_BROKERS")]
    pub kafka_brokers: String,
    /// A librdkafka properties file, for TLS and SASL
    #[arg(long, env = "ANNAL_KAFKA_CONFIG")]
    pub kafka_config: Option<PathBuf>,
    /// PostgreSQL, as a role that may create databases; the database that it names is not changed
    #[arg(long, env = "ANNAL_DATABASE_URL", hide_env_values = true)]
    pub database_url: Url,
    /// Measure the executables in this directory [default: those beside the load tester, or else in PATH]
    #[arg(long, value_name = "DIRECTORY")]
    pub build: Option<PathBuf>,
}
