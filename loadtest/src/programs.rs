//! Locates Annal's executables, and runs them with a specified set of environment variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::served::ListedReject;

/// Runs `command` to completion and returns its stdout. Fails with its stderr if the exit status is not 0.
pub async fn capture_stdout(command: &mut Command) -> Result<String> {
    let std_command = command.as_std();
    let arguments = [std_command.get_program()].into_iter().chain(std_command.get_args());
    let command_line = arguments.map(|argument| argument.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let process_output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let process_output = process_output.with_context(|| format!("cannot run `{command_line}`"))?;
    ensure!(
        process_output.status.success(),
        "`{command_line}` failed: {}",
        String::from_utf8_lossy(&process_output.stderr).trim()
    );
    Ok(String::from_utf8(process_output.stdout)?)
}

/// Returns this executable's directory if it contains `annal`, and otherwise the first such directory in `PATH`.
/// The servers must be in the same directory, so that one run never mixes two builds.
fn find_executable_directory() -> Result<PathBuf> {
    const INSTALL_HINT: &str =
        "run `cargo build --release` or `cargo install --locked --path cli` in Annal's checkout";
    let own_directory = std::env::current_exe()?.with_file_name("");
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = [own_directory.clone()].into_iter().chain(std::env::split_paths(&search_path));
    let directory = candidates.find(|directory| directory.join("annal").is_file()).with_context(|| {
        format!("there is no annal in {} or in PATH; {INSTALL_HINT}", own_directory.display())
    })?;
    // The path must be absolute, because the programs run in another directory.
    let directory = std::path::absolute(Path::new(".").join(directory))?;
    for server in ["annal-creator", "annal-gateway", "annal-querier"] {
        ensure!(
            directory.join(server).is_file(),
            "there is no {server} in {}; {INSTALL_HINT}",
            directory.display()
        );
    }
    if directory != own_directory {
        eprintln!("Using Annal's executables in {}", directory.display());
    }
    Ok(directory)
}

/// The location of Annal's executables, and the environment that they run in.
#[derive(Clone)]
pub struct Programs {
    pub executable_directory: PathBuf,
    /// The working directory, which contains the keys and the servers' logs.
    pub directory: PathBuf,
    /// Environment variables, by name.
    pub settings: BTreeMap<&'static str, String>,
    /// A token with every scope, for every account.
    pub token: String,
    /// Whether [`Self::run_setup`] leaves the entry topic without seed records.
    pub is_without_proofs: bool,
}

impl Programs {
    /// Locates the executables, generates a key pair in `directory` and signs a token.
    pub async fn create_in_directory(directory: &Path) -> Result<Self> {
        Self::create_for_build(directory, None).await
    }

    /// Like `create_in_directory`, with the executables in `build_directory` if it is set.
    pub async fn create_for_build(directory: &Path, build_directory: Option<&Path>) -> Result<Self> {
        let executable_directory = match build_directory {
            Some(build_directory) => std::path::absolute(build_directory)?,
            None => find_executable_directory()?,
        };
        let mut programs = Self {
            executable_directory,
            directory: directory.to_owned(),
            settings: BTreeMap::new(),
            token: String::new(),
            is_without_proofs: false,
        };
        capture_stdout(programs.build_command("annal").args(["keygen", "--out"]).arg(directory)).await?;
        programs.token = match programs.sign_token("read,publish,admin,erase").await {
            // Version 0.1.0, which is measured as a baseline, has no scope `erase`.
            Err(_) if build_directory.is_some() => programs.sign_token("read,publish,admin").await?,
            result => result?,
        };
        Ok(programs
            .with_setting("ANNAL_PUBLIC_KEY", directory.join("public.key").display())
            .with_setting("ANNAL_CHECKPOINT_KEY", directory.join("checkpoint.key").display()))
    }

    async fn sign_token(&self, scopes: &str) -> Result<String> {
        let mut command = self.build_command("annal");
        command.args(["token", "--account", "*", "--scope", scopes, "--ttl", "24h", "--key"]);
        Ok(capture_stdout(command.arg(self.directory.join("signing.key"))).await?.trim().to_owned())
    }

    /// Returns a copy in which the environment variable `name` is `value`.
    pub fn with_setting(&self, name: &'static str, value: impl ToString) -> Self {
        let mut programs = self.clone();
        programs.settings.insert(name, value.to_string());
        programs
    }

    pub fn with_kafka(&self, brokers: &str, properties_file: Option<&Path>) -> Result<Self> {
        let programs = self.with_setting("ANNAL_KAFKA_BROKERS", brokers);
        // The path must be absolute, because the programs run in another directory.
        Ok(match properties_file {
            Some(file) => programs.with_setting("ANNAL_KAFKA_CONFIG", std::path::absolute(file)?.display()),
            None => programs,
        })
    }

    /// Builds a command that runs `program` with `settings` as its only `ANNAL_*` variables. If `settings` has
    /// S3 credentials, the program also inherits no `AWS_*` variable.
    pub fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(self.executable_directory.join(program));
        // Inherited variables could point the program at a production stack.
        let has_own_s3_server = self.settings.contains_key("AWS_ACCESS_KEY_ID");
        for (name, _) in std::env::vars_os() {
            let name_bytes = name.as_encoded_bytes();
            if name_bytes.starts_with(b"ANNAL_") || (has_own_s3_server && name_bytes.starts_with(b"AWS_")) {
                command.env_remove(name);
            }
        }
        command.envs(&self.settings).current_dir(&self.directory);
        command
    }

    /// Runs `annal setup`, which creates the topics and the schema.
    pub async fn run_setup(&self, partition_count: i32) -> Result<()> {
        let mut command = self.build_command("annal");
        command.args(["setup", "--partitions", &partition_count.to_string()]);
        if self.is_without_proofs {
            command.arg("--without-proofs");
        }
        capture_stdout(&mut command).await?;
        Ok(())
    }

    /// Runs `annal compact` and returns its duration, or `None` if the build does not have that command.
    pub async fn run_compact(&self) -> Result<Option<Duration>> {
        if capture_stdout(self.build_command("annal").args(["compact", "--help"])).await.is_err() {
            return Ok(None);
        }
        let started_at = Instant::now();
        capture_stdout(self.build_command("annal").arg("compact")).await?;
        Ok(Some(started_at.elapsed()))
    }

    pub async fn list_rejects(&self) -> Result<Vec<ListedReject>> {
        let json_lines = capture_stdout(self.build_command("annal").args(["rejected", "list"])).await?;
        let rejects = json_lines.lines().map(serde_json::from_str).collect::<Result<_, _>>();
        rejects.context("cannot parse the output of `annal rejected list`")
    }
}
