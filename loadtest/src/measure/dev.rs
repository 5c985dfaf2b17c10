//! `annal-loadtest dev`: measures the startup time and the ingest rate of `annal dev`.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::de::IgnoredAny;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use tokio::time::timeout;

use super::check::check_served_entries;
use super::http_publish::HttpPublishOptions;
use crate::api::ServerApiClient;
use crate::findings::Findings;
use crate::programs::Programs;
use crate::report::print_report_line;
use crate::server::ResourceUsage;
use crate::wait::run_until_interrupted;
use crate::workload::{Account, Workload, get_unix_time_ms};

const LAUNCH_COUNT: usize = 5;
const PROCESS_TIMEOUT: Duration = Duration::from_secs(120);

/// Measures the startup time and ingest rate of `annal dev`, and reads every entry back
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  annal-loadtest dev --entries 200000")]
#[command(mut_arg("entries", |arg| arg.default_value("200000")))]
pub struct Args {
    /// Keep the data directory, and print its path
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    publish_options: HttpPublishOptions,
}

pub async fn run_dev_command(args: &Args) -> Result<Findings> {
    // /tmp is often a tmpfs, where fsync has no effect.
    let directory = TempDir::with_prefix_in("annal-loadtest.", "/var/tmp")?;
    let programs = Programs::create_in_directory(directory.path()).await?;
    let findings = run_until_interrupted(measure_dev(&args.publish_options, &programs)).await?;
    if args.keep {
        println!(
            "\nThe data directory is retained. To serve it: annal dev --data {}",
            directory.keep().join("data").display()
        );
    }
    Ok(findings)
}

async fn measure_dev(publish_options: &HttpPublishOptions, programs: &Programs) -> Result<Findings> {
    let workload = Workload::from_options(publish_options.workload_options.clone(), get_unix_time_ms());
    print_report_line("workload", &workload);
    let entry_count = publish_options.workload_options.entries;
    measure_startup_time("an empty directory", programs, |launch_index| format!("empty-{launch_index}"))
        .await?;

    let dev_process = DevProcess::launch(programs, "data").await?;
    publish_options.publish_batches(&dev_process.api_client, &workload, || dev_process.read_usage()).await?;
    dev_process.stop().await?;
    measure_startup_time(&format!("{entry_count} entries"), programs, |_| "data".to_owned()).await?;

    let mut dev_process = DevProcess::launch(programs, "data").await?;
    let published_count = entry_count
        + publish_options
            .publish_single_entries(&dev_process.api_client, &workload, || dev_process.read_usage())
            .await?;
    // SIGKILL loses any entry that was acknowledged but not committed, which the check below then detects.
    dev_process.child.kill().await?;

    let dev_process = DevProcess::launch(programs, "data").await?;
    let redaction_count = 0;
    let findings =
        check_served_entries(&dev_process.api_client, &workload, published_count, redaction_count).await?;
    print_report_line("check", format!("{published_count} entries: {findings}"));
    dev_process.stop().await.map(|()| findings)
}

/// Reports the median and maximum startup time. `get_data_directory` maps a launch index to `--data`.
async fn measure_startup_time(
    label: &str,
    programs: &Programs,
    get_data_directory: impl Fn(usize) -> String,
) -> Result<()> {
    let mut startup_times_ms = Vec::new();
    for launch_index in 0..LAUNCH_COUNT {
        let dev_process = DevProcess::launch(programs, &get_data_directory(launch_index)).await?;
        startup_times_ms.push(dev_process.startup_time.as_millis());
        dev_process.stop().await?;
    }
    startup_times_ms.sort_unstable();
    let median_ms = startup_times_ms[LAUNCH_COUNT / 2];
    let slowest_ms = startup_times_ms[LAUNCH_COUNT - 1];
    print_report_line(
        "ready",
        format!("on {label}: median {median_ms} ms, slowest {slowest_ms} ms of {LAUNCH_COUNT} launches"),
    );
    Ok(())
}

/// A running `annal dev` process, and a client for it.
struct DevProcess {
    child: Child,
    api_client: ServerApiClient,
    /// The time from the launch until the first successful read.
    startup_time: Duration,
}

impl DevProcess {
    /// Starts `annal dev` on a free loopback port, and waits until it serves a read.
    async fn launch(programs: &Programs, data_directory: &str) -> Result<Self> {
        let log_path = programs.directory.join("dev.log");
        let mut command = programs.build_command("annal");
        command.args(["dev", "--data", data_directory, "--listen", "127.0.0.1:0"]).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log_path)?);
        let http_client = ServerApiClient::build_http_client()?;
        let started_at = Instant::now();
        let mut child = command.spawn()?;
        let mut stdout_lines =
            BufReader::new(child.stdout.as_mut().context("the child has no stdout")?).lines();
        let first_line = timeout(PROCESS_TIMEOUT, stdout_lines.next_line())
            .await
            .with_context(|| format!("`annal dev` did not start within {PROCESS_TIMEOUT:?}"))??;
        ensure!(first_line.is_some(), "`annal dev` exited: {}", fs::read_to_string(log_path)?);

        let read_file = |name| fs::read_to_string(programs.directory.join(data_directory).join(name));
        let address = read_file("url")?.trim().trim_start_matches("http://").parse()?;
        let api_client = ServerApiClient::from_address(http_client, address, read_file("token")?.trim());
        api_client.get_json::<IgnoredAny>(&format!("accounts/{}/entries", Account(1)), &[]).await?;
        Ok(Self { child, api_client, startup_time: started_at.elapsed() })
    }

    fn read_usage(&self) -> Option<ResourceUsage> {
        ResourceUsage::read_for_process(self.child.id()?)
    }

    /// Sends SIGTERM, and fails unless the process then exits with status 0.
    async fn stop(mut self) -> Result<()> {
        let pid =
            self.child.id().and_then(|id| Pid::from_raw(id as i32)).context("`annal dev` has exited")?;
        kill_process(pid, Signal::TERM)?;
        let status = timeout(PROCESS_TIMEOUT, self.child.wait())
            .await
            .with_context(|| format!("`annal dev` did not stop within {PROCESS_TIMEOUT:?}"))??;
        ensure!(status.success(), "`annal dev` exited with {status}");
        Ok(())
    }
}
