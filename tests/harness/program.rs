//! Runs a program as a child process, without the `ANNAL_*` variables of the developer's environment.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt;

use super::{Server, WAIT_TIMEOUT, get_executable_path};

/// Builds a command that runs `annal` with `args`.
pub fn build_annal_command(args: &[&str]) -> Program {
    Program::new("annal").args(args)
}

/// A command builder. `run` waits for the program to exit, and `start` runs the program as a background server.
#[must_use]
pub struct Program {
    command: Command,
    stdin: Vec<u8>,
    exit_timeout: Duration,
}

impl Program {
    /// Creates a command for the program `name`, which is one of Annal's binaries, or a program on `PATH`.
    pub fn new(name: &str) -> Self {
        let mut command = Command::new(match name {
            "annal" | "annal-creator" | "annal-forwarder" | "annal-gateway" | "annal-loadtest"
            | "annal-querier" => get_executable_path(name),
            tool => tool.to_owned(),
        });
        for (variable_name, _) in std::env::vars_os()
            .filter(|(variable_name, _)| variable_name.as_encoded_bytes().starts_with(b"ANNAL_"))
        {
            command.env_remove(variable_name);
        }
        // Requests to loopback must bypass any proxy that the developer has configured.
        command.env("NO_PROXY", "*");
        Self { command, stdin: Vec::new(), exit_timeout: WAIT_TIMEOUT }
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.command.current_dir(directory);
        self
    }

    /// Sets how long `run` waits for the program to exit.
    pub fn exit_timeout(self, exit_timeout: Duration) -> Self {
        Self { exit_timeout, ..self }
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: bytes.into(), ..self }
    }

    /// Runs the program until it exits, and captures its output.
    pub async fn run(self) -> ProgramOutput {
        let command_line =
            format!("{:?} {:?}", self.command.get_program(), self.command.get_args().collect::<Vec<_>>());
        let mut command = tokio::process::Command::from(self.command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command_line}: {error}"));
        let mut stdin_pipe = child.stdin.take().unwrap();
        // Write errors are ignored: a program may exit before it has read all of its input.
        let write_stdin = async move { stdin_pipe.write_all(&self.stdin).await.ok() };
        let exit_timeout = self.exit_timeout;
        let wait_for_exit = tokio::time::timeout(exit_timeout, async {
            tokio::join!(write_stdin, child.wait_with_output()).1
        });
        let process_output = wait_for_exit
            .await
            .unwrap_or_else(|_| panic!("{command_line} did not exit within {exit_timeout:?}"))
            .unwrap();
        let [stdout, stderr] = [process_output.stdout, process_output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into());
        ProgramOutput { command_line, exit_code: process_output.status.code(), stdout, stderr }
    }

    /// Starts the program with its listeners on ephemeral ports, and does not wait until they are bound.
    pub fn start(self) -> Server {
        Server::start(
            self.env("ANNAL_LISTEN", "127.0.0.1:0").env("ANNAL_ADMIN_LISTEN", "127.0.0.1:0").command,
        )
    }
}

/// The exit code and the output of a program that has exited.
#[derive(Debug)]
#[must_use]
pub struct ProgramOutput {
    command_line: String,
    /// The exit code, or `None` if a signal killed the process.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl ProgramOutput {
    #[track_caller]
    pub fn assert_exit_code(self, expected_code: i32) -> Self {
        assert_eq!(
            self.exit_code,
            Some(expected_code),
            "{}\n{}{}",
            self.command_line,
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that the exit code is 0, and returns standard output.
    #[track_caller]
    pub fn assert_success(self) -> String {
        self.assert_exit_code(0).stdout
    }

    /// Asserts that the exit code is 0, and parses standard output as NDJSON.
    #[track_caller]
    pub fn parse_json_lines(self) -> Vec<Value> {
        self.assert_success().lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// Asserts that the exit code is `expected_code`, and that each of `expected_substrings` is in standard output
    /// or standard error.
    #[track_caller]
    pub fn assert_output(self, expected_code: i32, expected_substrings: &[&str]) {
        let Self { command_line, stdout, stderr, .. } = self.assert_exit_code(expected_code);
        for expected_substring in expected_substrings {
            let is_printed = stdout.contains(expected_substring) || stderr.contains(expected_substring);
            assert!(is_printed, "{command_line} did not print `{expected_substring}`:\n{stdout}{stderr}");
        }
    }
}
