//! Runs a server as a child process, and reads its log and metrics.

use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{ApiClient, wait_until};

const PRINTED_LOG_LINE_COUNT: usize = 20;

/// A running server. Dropping this value sends SIGKILL, and prints the end of the log if the test is failing.
pub struct Server {
    child: Child,
    stdout_file: NamedTempFile,
    stderr_file: NamedTempFile,
}

impl Server {
    pub(super) fn start(mut command: Command) -> Self {
        let stdout_file = NamedTempFile::new().unwrap();
        let stderr_file = NamedTempFile::new().unwrap();
        command
            .stdin(Stdio::null())
            .stdout(stdout_file.reopen().unwrap())
            .stderr(stderr_file.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout_file, stderr_file }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn read_stdout(&self) -> String {
        read_text(&self.stdout_file)
    }

    /// Returns what the server has written to standard error so far.
    pub fn read_log(&self) -> String {
        read_text(&self.stderr_file)
    }

    /// Waits for a complete log line that contains all of `expected_substrings`, and returns that line.
    pub async fn wait_for_log_line(&self, expected_substrings: &[&str]) -> String {
        wait_until(&format!("a log line with {expected_substrings:?}"), async || {
            let log = self.read_log();
            let mut lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            let line =
                lines.find(|line| expected_substrings.iter().all(|substring| line.contains(substring)));
            assert!(
                line.is_some() || !log.lines().any(|line| line.starts_with("error: ")),
                "the server failed before it logged {expected_substrings:?}"
            );
            line.map(str::to_owned)
        })
        .await
    }

    /// Waits until the API listener is bound, and returns a client without a token.
    pub async fn wait_for_api(&self) -> ApiClient {
        self.wait_for_listener("api").await
    }

    pub async fn get_metrics(&self) -> String {
        self.wait_for_listener("admin").await.get("/metrics").await.assert_status(200).body_text
    }

    /// Waits until a series of the metric `name` with all of `labels` has a value that satisfies `predicate`.
    pub async fn wait_for_metric(
        &self,
        name: &str,
        labels: &[(&str, &str)],
        predicate: impl Fn(f64) -> bool,
    ) {
        let is_matching_series = |series_identifier: &str| {
            series_identifier.starts_with(&format!("{name}{{"))
                && labels
                    .iter()
                    .all(|(label, value)| series_identifier.contains(&format!("{label}=\"{value}\"")))
        };
        wait_until(&format!("the metric {name} {labels:?}"), async || {
            let metrics = self.get_metrics().await;
            let mut samples = metrics.lines().filter_map(|line| line.rsplit_once(' '));
            samples
                .any(|(series_identifier, value)| {
                    is_matching_series(series_identifier) && predicate(value.parse().unwrap())
                })
                .then_some(())
        })
        .await;
    }

    /// Reads the address of the listener `name` from the log, because the server binds to port 0.
    async fn wait_for_listener(&self, name: &str) -> ApiClient {
        let line = self.wait_for_log_line(&["listening", name]).await;
        // The servers log JSON, but `annal dev` may log plain text.
        let address = match serde_json::from_str::<Value>(&line) {
            Ok(fields) => fields["address"].as_str().unwrap().to_owned(),
            Err(_) => line.split_once("address=").expect(&line).1.trim().to_owned(),
        };
        ApiClient::new(&format!("http://{address}"))
    }

    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the process to exit. Returns its exit code (`None` if a signal killed it) and its log.
    pub async fn wait_for_exit(mut self) -> (Option<i32>, String) {
        let status =
            wait_until(&format!("process {} to exit", self.pid()), async || self.child.try_wait().unwrap())
                .await;
        (status.code(), self.read_log())
    }

    /// Sends SIGTERM, and asserts that the exit code is 0.
    pub async fn stop(self) {
        self.send_signal(Signal::TERM);
        let (exit_code, log) = self.wait_for_exit().await;
        assert_eq!(exit_code, Some(0), "{log}");
    }
}

fn read_text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into()
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.read_log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "-- process {} --\n{}",
                self.pid(),
                lines[lines.len().saturating_sub(PRINTED_LOG_LINE_COUNT)..].join("\n")
            );
        }
    }
}
