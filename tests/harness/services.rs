//! A Kafka or PostgreSQL server that belongs to one test, which may therefore stop or restore it.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::Program;

const SCRIPT_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/services");

/// A server started by `scripts/services` in a temporary directory. Dropping this value stops the server.
pub struct Service {
    service_name: &'static str,
    directory: TempDir,
    /// Kafka's brokers, or PostgreSQL's URL.
    pub address: String,
}

impl Service {
    pub async fn start_kafka() -> Self {
        Self::start("kafka", "ANNAL_KAFKA_BROKERS=").await
    }

    pub async fn start_postgres() -> Self {
        Self::start("postgres", "ANNAL_DATABASE_URL=").await
    }

    /// Starts the server, and reads its address from the output line that contains `address_prefix`.
    async fn start(service_name: &'static str, address_prefix: &str) -> Self {
        let mut service = Self { service_name, directory: TempDir::new().unwrap(), address: String::new() };
        let shell_exports = service.run_command("up").await;
        service.address =
            shell_exports.split_once(address_prefix).unwrap().1.lines().next().unwrap().to_owned();
        service
    }

    /// Runs `command` of `scripts/services` on this server, and returns its standard output.
    pub async fn run_command(&self, command: &str) -> String {
        let script = Program::new(SCRIPT_PATH).env("ANNAL_SERVICES_DIR", self.directory.path());
        script.args([command, self.service_name]).run().await.assert_success()
    }

    /// Returns the path of `name` in the server's directory: `data` is the data directory, and `backup` is
    /// the output of `backup postgres`.
    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory
            .path()
            .join(if self.service_name == "kafka" { "kafka/1" } else { "postgres/home" })
            .join(name)
    }

    /// Starts a hot standby that streams from this PostgreSQL.
    pub async fn start_standby(&self) -> Self {
        let standby = Self::start_postgres().await;
        let script = Program::new(SCRIPT_PATH).env("ANNAL_SERVICES_DIR", standby.directory.path());
        let script = script.env("ANNAL_SERVICES_PRIMARY_URL", &self.address);
        script.args(["replicate", "postgres"]).run().await.assert_success();
        standby
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = Command::new(SCRIPT_PATH).arg("down").env("ANNAL_SERVICES_DIR", self.directory.path()).status();
    }
}
