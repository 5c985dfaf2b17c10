//! Runs Debezium on Kafka Connect from examples/debezium, against a dedicated PostgreSQL server.

use std::path::PathBuf;

use annal_publisher::Outbox;
use rustix::process::Signal;
use tempfile::TempDir;
use url::Url;

use super::{get_example_path, read_example};
use crate::harness::{Database, Program, Server, Service, TestLog};

/// An application database with logical replication, and the Kafka Connect configuration that captures it.
pub struct DebeziumSource {
    pub database: Database,
    /// The change topic. The test creates it, so that the test also deletes it.
    pub change_log: TestLog,
    /// Contains the connectors' property files and Kafka Connect's offsets.
    directory: TempDir,
    /// The property files of the connectors that `add_connector` created.
    extra_connectors: Vec<PathBuf>,
    _postgres_service: Service,
}

impl DebeziumSource {
    /// `property_overrides` are lines that override those in changes.properties.
    pub async fn new(log: &TestLog, table: &str, property_overrides: &str) -> Self {
        let postgres_service = Service::start_postgres().await;
        let database = Database::create_on_server(&postgres_service.address).await;
        database.run_sql("ALTER SYSTEM SET wal_level = logical").await;
        postgres_service.run_command("stop").await;
        postgres_service.run_command("start").await;
        database.run_sql(&format!("{}{}", Outbox::SCHEMA, read_example("debezium/outbox.sql"))).await;

        let directory = TempDir::new().unwrap();
        let topic_prefix = &log.topic;
        let overrides =
            format!("topic.prefix={topic_prefix}\ntable.include.list=public.{table}\n{property_overrides}");
        std::fs::write(
            directory.path().join("changes.properties"),
            read_example("debezium/changes.properties") + &overrides,
        )
        .unwrap();
        let partition_count = 3;
        let change_log = TestLog::create_with_topic(
            &log.brokers,
            &format!("{topic_prefix}.public.{table}"),
            partition_count,
        )
        .await;
        Self {
            database,
            change_log,
            directory,
            extra_connectors: Vec::new(),
            _postgres_service: postgres_service,
        }
    }

    /// Adds a connector with its own slot and publication. `property_overrides` are lines that override those of the
    /// first connector.
    pub fn add_connector(&mut self, name: &str, property_overrides: &str) {
        let base_properties =
            std::fs::read_to_string(self.directory.path().join("changes.properties")).unwrap();
        let path = self.directory.path().join(format!("{name}.properties"));
        std::fs::write(
            &path,
            format!("{base_properties}\nname={name}\nslot.name={name}\npublication.name={name}\n{property_overrides}"),
        )
        .unwrap();
        self.extra_connectors.push(path);
    }

    /// Starts the change connectors and, if `has_outbox_router` is set, the outbox connector.
    pub async fn start_connect(&self, log: &TestLog, has_outbox_router: bool) -> Server {
        let url = Url::parse(&self.database.url).unwrap();
        // A replication slot stays active until PostgreSQL detects that its reader has disconnected.
        self.database.wait_for_row_count("pg_replication_slots WHERE active", 0).await;
        let connect_server = (log.build_program(get_example_path("debezium/connect").to_str().unwrap()))
            .args([self.directory.path(), &self.directory.path().join("changes.properties")])
            .args(&self.extra_connectors)
            .args(has_outbox_router.then(|| get_example_path("debezium/outbox.properties")))
            .env("PGHOST", url.host_str().unwrap())
            .env("PGPORT", url.port().unwrap().to_string())
            .env("PGUSER", url.username())
            .env("PGDATABASE", &url.path()[1..])
            .start();
        self.database
            .wait_for_row_count(
                "pg_stat_replication WHERE state = 'streaming'",
                1 + self.extra_connectors.len() + usize::from(has_outbox_router),
            )
            .await;
        connect_server
    }

    /// Stops Kafka Connect gracefully, so that it saves its offsets.
    pub async fn stop_connect(&self, connect_server: Server) {
        connect_server.send_signal(Signal::TERM);
        connect_server.wait_for_exit().await;
        self.database.wait_for_row_count("pg_replication_slots WHERE active", 0).await;
    }

    pub fn get_offsets_path(&self) -> PathBuf {
        self.directory.path().join("offsets")
    }

    pub fn build_bridge(&self, log: &TestLog, map_path: impl Into<PathBuf>) -> Program {
        log.build_annal_command(&["bridge", "--from", &self.change_log.topic, "--map"])
            .args([map_path.into()])
    }
}
