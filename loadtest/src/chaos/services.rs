//! Runs Kafka, PostgreSQL and an S3 server through `scripts/services`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::process::Command;
use url::Url;

use crate::programs::capture_stdout;

/// The servers in one state directory of the script.
#[derive(Clone)]
pub struct ServiceSet {
    script: PathBuf,
    pub state_directory: PathBuf,
}

/// The environment variables that the script's `up` command printed.
pub struct ExportedVariables(HashMap<String, String>);

impl ExportedVariables {
    pub fn get(&self, name: &str) -> Result<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .with_context(|| format!("the services script did not export {name}"))
    }
}

impl ServiceSet {
    /// `script` defaults to the checkout's `scripts/services`.
    pub fn new(script: Option<&Path>, state_directory: PathBuf) -> Result<Self> {
        let script = script.map_or_else(find_script, |script| Ok(std::path::absolute(script)?))?;
        Ok(Self { script, state_directory })
    }

    /// Runs the script's `up` command for `server`, which is `kafka`, `postgres` or `s3`.
    pub async fn start_server(
        &self,
        server: &str,
        variables: &[(&str, String)],
    ) -> Result<ExportedVariables> {
        let script_output =
            capture_stdout(self.build_command().args(["up", server]).envs(variables.to_vec())).await?;
        let assignments =
            script_output.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
        let exports = assignments.map(|(name, value)| (name.to_owned(), value.trim_matches('\'').to_owned()));
        Ok(ExportedVariables(exports.collect()))
    }

    /// Returns the URL of the server's default database.
    pub async fn start_postgres(&self) -> Result<Url> {
        Ok(self.start_server("postgres", &[]).await?.get("ANNAL_DATABASE_URL")?.parse()?)
    }

    /// Replaces the PostgreSQL server's data with a copy of the primary's, and starts it as a hot standby.
    pub async fn replicate_from(&self, primary_url: &Url) -> Result<()> {
        let mut command = self.build_command();
        command.args(["replicate", "postgres"]).env("ANNAL_SERVICES_PRIMARY_URL", primary_url.as_str());
        capture_stdout(&mut command).await.map(drop)
    }

    pub async fn run_script(&self, arguments: &[&str]) -> Result<()> {
        capture_stdout(self.build_command().args(arguments)).await.map(drop)
    }

    /// Runs each statement in a transaction of its own, and returns the values that they select.
    pub async fn run_sql(&self, url: &Url, statements: &[&str]) -> Result<String> {
        let mut command = self.build_postgres_command("psql");
        command.args([
            "--no-psqlrc",
            "--tuples-only",
            "--no-align",
            "--set=ON_ERROR_STOP=1",
            "--dbname",
            url.as_str(),
        ]);
        for statement in statements {
            command.args(["--command", statement]);
        }
        Ok(capture_stdout(&mut command).await?.trim().to_owned())
    }

    /// `program` is a PostgreSQL client program, which is run from the server's own installation.
    pub fn build_postgres_command(&self, program: &str) -> Command {
        Command::new(self.state_directory.join("postgres/bin").join(program))
    }

    fn build_command(&self) -> Command {
        let mut command = Command::new(&self.script);
        command.env("ANNAL_SERVICES_DIR", &self.state_directory);
        command
    }
}

/// All service sets of a run. The sets exist before any server starts, so an interrupted start is cleaned up.
pub struct RunServices {
    pub kafka_service: ServiceSet,
    pub s3_service: ServiceSet,
    /// The PostgreSQL primary of the stack `east`.
    pub east: ServiceSet,
    /// The PostgreSQL primary of the stack `west`.
    pub west: ServiceSet,
    pub standbys: [ServiceSet; 2],
    pub directory: TempDir,
}

impl RunServices {
    pub fn new(script: Option<&Path>) -> Result<Self> {
        // /tmp is often a tmpfs, which is too small for the databases and ignores fsync.
        let directory = TempDir::with_prefix_in("annal-chaos.", "/var/tmp")?;
        let create_service_set = |name| ServiceSet::new(script, directory.path().join(name));
        Ok(Self {
            kafka_service: create_service_set("log")?,
            s3_service: create_service_set("objects")?,
            east: create_service_set("east")?,
            west: create_service_set("west")?,
            standbys: [create_service_set("standby-1")?, create_service_set("standby-2")?],
            directory,
        })
    }

    /// Stops the servers and deletes their data. Annal's logs are retained unless `has_passed`.
    pub async fn tear_down(self, has_passed: bool) -> Result<()> {
        let service_sets =
            [&self.kafka_service, &self.s3_service, &self.east, &self.west].into_iter().chain(&self.standbys);
        let removals = service_sets.map(async |service_set| {
            service_set.run_script(&["down"]).await?;
            // The script leaves a directory that contains a dump file.
            _ = std::fs::remove_dir_all(&service_set.state_directory);
            anyhow::Ok(())
        });
        let result: Result<()> = join_all(removals).await.into_iter().collect();
        if !has_passed || result.is_err() {
            eprintln!("\nThe logs are in {}", self.directory.keep().display());
        }
        result
    }
}

/// Searches the ancestors of this executable, then the current directory.
fn find_script() -> Result<PathBuf> {
    let executable = std::env::current_exe()?;
    let current_directory = std::env::current_dir()?;
    let directories = executable.ancestors().chain([&*current_directory]);
    let script =
        directories.map(|directory| directory.join("scripts/services")).find(|script| script.is_file());
    script.context("cannot find scripts/services; run this in Annal's checkout, or pass --services")
}
