//! Runs one of Annal's servers as a child process, and restarts it whenever it exits.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::{RwLock, mpsc, watch};
use tokio::task::JoinSet;

use crate::programs::Programs;

const RESTART_DELAY: Duration = Duration::from_millis(500);

/// Each supervisor task holds a read lock until it is dropped, which kills its process.
static SUPERVISOR_LOCK: RwLock<()> = RwLock::const_new(());

/// Waits until the processes of all dropped servers are killed. The supervisor tasks kill them, and would
/// not run after `main` has returned.
pub async fn wait_for_supervisors() {
    drop(SUPERVISOR_LOCK.write().await);
}

/// The state of a supervised server, which its supervisor task publishes.
#[derive(Clone, Copy, Default)]
pub struct ProcessState {
    pid: Option<u32>,
    /// The address of the HTTP API, once the process is listening.
    pub api_address: Option<SocketAddr>,
    /// The number of exits that `send_signal` did not cause.
    pub crash_count: u32,
}

/// The peak memory and the total CPU time of a process.
pub struct ResourceUsage {
    pub peak_rss_bytes: u64,
    pub cpu_time: Duration,
}

/// A server process that is restarted whenever it exits. Dropping this value kills the process.
pub struct SupervisedServer {
    pub name: String,
    pub state: watch::Receiver<ProcessState>,
    log_path: PathBuf,
    signal_sender: mpsc::Sender<Signal>,
    _supervisor: JoinSet<()>,
}

impl SupervisedServer {
    /// Starts the executable `program` on free loopback ports. Its stderr is appended to `<name>.log`.
    pub fn start(programs: &Programs, program: &str, name: &str) -> Result<Self> {
        let log_path = programs.directory.join(format!("{name}.log"));
        let mut log_file = File::options().create(true).append(true).open(&log_path)?;
        let mut command = programs.build_command(program);
        command.envs([("ANNAL_LISTEN", "127.0.0.1:0"), ("ANNAL_ADMIN_LISTEN", "127.0.0.1:0")]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
        let (state_sender, state) = watch::channel(ProcessState::default());
        let (signal_sender, mut signal_receiver) = mpsc::channel(4);
        let mut supervisor = JoinSet::new();
        supervisor.spawn(async move {
            let _read_guard = SUPERVISOR_LOCK.read().await;
            loop {
                let exit_result =
                    run_process(&mut command, &mut log_file, &state_sender, &mut signal_receiver).await;
                if let Err(error) = &exit_result {
                    _ = writeln!(log_file, "{error:#}");
                }
                state_sender.send_modify(|state| {
                    *state = ProcessState {
                        pid: None,
                        api_address: None,
                        crash_count: state.crash_count + u32::from(exit_result.is_err()),
                    };
                });
                tokio::time::sleep(RESTART_DELAY).await;
            }
        });
        Ok(Self { name: name.to_owned(), state, log_path, signal_sender, _supervisor: supervisor })
    }

    /// If the process is being restarted, the new process receives the signal.
    pub async fn send_signal(&self, signal: Signal) -> Result<()> {
        self.signal_sender
            .send(signal)
            .await
            .with_context(|| format!("the supervisor of {} has ended", self.name))
    }

    /// Runs `operation`, but fails if this server crashes, because a restart invalidates a measurement.
    pub async fn run_while_alive<T>(&self, operation: impl Future<Output = Result<T>>) -> Result<T> {
        let mut state = self.state.clone();
        tokio::select! {
            result = operation => result,
            _ = state.wait_for(|state| state.crash_count > 0) => bail!("{}", self.read_log_tail()),
        }
    }

    /// Returns the last 10 lines of the log, for an error message.
    pub fn read_log_tail(&self) -> String {
        let log = fs::read_to_string(&self.log_path).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        format!("the log of {} ends with:\n{}", self.name, lines[lines.len().saturating_sub(10)..].join("\n"))
    }

    /// Returns `None` if the process is not running, or if the system is not Linux.
    pub fn read_usage(&self) -> Option<ResourceUsage> {
        ResourceUsage::read_for_process(self.state.borrow().pid?)
    }
}

impl ResourceUsage {
    /// Reads the usage of process `pid` from `/proc`, which only Linux has.
    pub fn read_for_process(pid: u32) -> Option<Self> {
        const CLOCK_TICK: Duration = Duration::from_millis(10);
        let process_directory = Path::new("/proc").join(pid.to_string());
        let status = fs::read_to_string(process_directory.join("status")).ok()?;
        let peak_kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()?;
        let stat = fs::read_to_string(process_directory.join("stat")).ok()?;
        // `utime` and `stime` are the 12th and 13th fields after the parenthesized command name.
        let cpu_time_fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks = cpu_time_fields.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<u32>>()?;
        Some(Self { peak_rss_bytes: peak_kib * 1024, cpu_time: CLOCK_TICK * ticks })
    }
}

/// The log event in which a server reports the address of a listener.
#[derive(Deserialize)]
struct ListeningEvent<'a> {
    message: &'a str,
    listener: &'a str,
    address: SocketAddr,
}

/// Runs the process until it exits, copying its stderr to `log_file` and forwarding each signal from
/// `signal_receiver` to it. Succeeds only if a forwarded SIGKILL caused the exit.
async fn run_process(
    command: &mut Command,
    log_file: &mut File,
    state_sender: &watch::Sender<ProcessState>,
    signal_receiver: &mut mpsc::Receiver<Signal>,
) -> Result<()> {
    let mut child = command.spawn()?;
    state_sender.send_modify(|state| state.pid = child.id());
    let pid = child.id().and_then(|id| Pid::from_raw(id as i32)).context("the child has no process ID")?;
    let mut lines = BufReader::new(child.stderr.take().context("the child has no stderr")?).lines();
    let mut was_killed = false;
    loop {
        tokio::select! {
            // Signals are only sent before `wait`, because afterwards the process ID could be reused.
            Some(signal) = signal_receiver.recv(), if !was_killed => {
                was_killed = signal == Signal::KILL;
                kill_process(pid, signal)?;
            }
            line = lines.next_line() => {
                let Some(line) = line? else { break };
                writeln!(log_file, "{line}")?;
                if let Ok(ListeningEvent { message: "listening", listener: "api", address }) = serde_json::from_str(&line) {
                    state_sender.send_modify(|state| state.api_address = Some(address));
                }
            }
        }
    }
    let status = child.wait().await?;
    if was_killed { Ok(()) } else { bail!("the process exited unexpectedly with {status}") }
}
