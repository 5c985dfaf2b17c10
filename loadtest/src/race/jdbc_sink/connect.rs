//! Runs a standalone Kafka Connect worker as a child process. It hosts Debezium's JDBC sink, with
//! which Annal is compared.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use tokio::process::{Child, Command};

use crate::programs::capture_stdout;
use crate::race::state::ComparisonBenchmark;
use crate::server::ResourceUsage;

/// The throughput-oriented garbage collector, and half of the heap that Connect's start script allows.
const JVM_OPTIONS: [&str; 3] = ["-Xms256m", "-Xmx1g", "-XX:+UseParallelGC"];
/// The timeout of each request to Connect's REST API.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);

/// Downloads the JDBC sink's jars unless they are cached, and returns the directory that contains them.
pub async fn fetch_jars(directory: &Path) -> Result<PathBuf> {
    let pom = directory.join("pom.xml");
    let script = directory.join("fetch-jars");
    fs::write(&pom, include_str!("../../../peer/pom.xml"))?;
    fs::write(&script, include_str!("../../../peer/fetch-jars"))?;
    let jar_directory = capture_stdout(Command::new("bash").arg(script).arg(pom)).await;
    Ok(jar_directory.context("cannot fetch the peer's jars, which requires Maven")?.trim().into())
}

/// A running Kafka Connect worker. Dropping it kills the JVM.
pub struct ConnectWorker {
    jvm: Child,
    client: Client,
    url: String,
    /// The JVM's output. Log4j has no configuration, so it logs only errors.
    log_path: PathBuf,
    /// The timeout of each `wait_until` call.
    wait_timeout: Duration,
}

impl ConnectWorker {
    pub async fn start(benchmark: &ComparisonBenchmark<'_>, jar_directory: &Path) -> Result<Self> {
        let directory = &benchmark.resources.programs.directory;
        let servers = &benchmark.args.servers;
        fs::write(directory.join("worker.properties"), include_str!("../../../peer/worker.properties"))?;
        let url = format!("http://{}", TcpListener::bind("127.0.0.1:0")?.local_addr()?);
        let percent_decode = |encoded_text| percent_decode_str(encoded_text).decode_utf8_lossy().into_owned();
        let log_path = directory.join("connect.log");
        let log_file = File::create(&log_path)?;
        let jvm = Command::new("java")
            .args(JVM_OPTIONS)
            .arg("-cp")
            .arg(jar_directory.join("*"))
            .args(["org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties"])
            .envs([("PEER_BROKERS", &servers.kafka_brokers), ("PEER_URL", &url)])
            .env("PEER_USER", percent_decode(servers.database_url.username()))
            .env("PEER_PASSWORD", percent_decode(servers.database_url.password().unwrap_or_default()))
            .current_dir(directory)
            .stdin(Stdio::null())
            .stdout(log_file.try_clone()?)
            .stderr(log_file)
            .kill_on_drop(true)
            .spawn()
            .context("cannot run `java`; the peer needs Java 25")?;
        let client = Client::builder().no_proxy().timeout(REQUEST_TIMEOUT).build()?;
        let worker = Self { jvm, client, url, log_path, wait_timeout: benchmark.get_catch_up_timeout() };
        let check_health =
            async || Ok(send_request(worker.client.get(format!("{}/health", worker.url))).await.ok());
        worker.wait_until(Duration::from_millis(200), check_health).await?;
        Ok(worker)
    }

    /// Starts a connector at the beginning of its topic, and returns its URL.
    pub async fn create_connector(&self, settings: &Value) -> Result<String> {
        // The name is random because it determines the consumer group, which must have no committed offsets.
        let connector_url = format!("{}/connectors/annal-loadtest-{:016x}", self.url, rand::random::<u64>());
        send_request(self.client.put(format!("{connector_url}/config")).json(settings)).await?;
        Ok(connector_url)
    }

    pub async fn delete_connector(&self, connector_url: &str) -> Result<()> {
        send_request(self.client.delete(connector_url)).await
    }

    /// Fails if the JVM has exited.
    pub fn read_usage(&self) -> Result<ResourceUsage> {
        let usage = self.jvm.id().and_then(ResourceUsage::read_for_process);
        usage.with_context(|| format!("Kafka Connect has exited: {}", self.read_log_head()))
    }

    /// Calls `probe` every `poll_interval` until it returns a value. Fails if the JVM or one of its tasks
    /// fails.
    pub async fn wait_until<T>(
        &self,
        poll_interval: Duration,
        mut probe: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let started_at = Instant::now();
        loop {
            if let Some(value) = probe().await? {
                return Ok(value);
            }
            // `read_usage` fails if the JVM has exited.
            self.read_usage()?;
            let log_head = self.read_log_head();
            ensure!(!log_head.contains("ERROR"), "the peer has failed: {log_head}");
            ensure!(
                started_at.elapsed() < self.wait_timeout,
                "timed out after {} s waiting for the peer",
                self.wait_timeout.as_secs()
            );
            tokio::time::sleep(poll_interval).await;
        }
    }

    /// Returns the first 4,000 characters of the JVM's output.
    fn read_log_head(&self) -> String {
        fs::read_to_string(&self.log_path).unwrap_or_default().chars().take(4000).collect()
    }
}

async fn send_request(request: RequestBuilder) -> Result<()> {
    let response = request.send().await?;
    let status = response.status();
    ensure!(status.is_success(), "Kafka Connect returned status {status}: {}", response.text().await?);
    Ok(())
}
