//! Process start-up and shutdown: logging, start-up retries and signal handling.

use std::fmt::Display;
use std::io::IsTerminal;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::{FilterExt, LevelFilter, dynamic_filter_fn};
use tracing_subscriber::prelude::*;

use crate::{TraceExporter, spawn_supervised_task};

/// How long `retry_startup` retries. It allows for dependencies that start concurrently, and still reports an
/// incorrect address promptly.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
/// The delay between start-up attempts. Jitter multiplies it by a factor from 1 to 2.
const MIN_RETRY_DELAY: Duration = Duration::from_millis(700);

// The shutdown state is global because signals apply to the entire process.
static SHUTDOWN_DELAY: OnceLock<Duration> = OnceLock::new();
static IS_STOPPING: AtomicBool = AtomicBool::new(false);

/// The output format and the default level of a program's logs.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogFormat {
    /// JSON lines, or text on a terminal.
    Server,
    /// Text, with only warnings and errors.
    Command,
}

/// Logs to standard error, at the level in `ANNAL_LOG`, and sends spans to `trace_exporter`.
pub fn init_logging(format: LogFormat, trace_exporter: Option<&TraceExporter>) -> Result<()> {
    let default_directives = match format {
        LogFormat::Server => "info,sqlx=warn",
        // A command reports Kafka's errors itself, once.
        LogFormat::Command => "warn,librdkafka=off,rdkafka=off",
    };
    let configured_directives = std::env::var("ANNAL_LOG").ok().filter(|value| !value.trim().is_empty());
    let directives = configured_directives.as_deref().unwrap_or(default_directives);
    // `EnvFilter` would parse a bare word that is not a level as a module name, which would disable all other
    // logs.
    let is_unambiguous = directives
        .split(',')
        .all(|directive| directive.contains('=') || directive.parse::<LevelFilter>().is_ok());
    let filter = EnvFilter::try_new(directives).ok().filter(|_| is_unambiguous).context(
        "ANNAL_LOG must be error, warn, info, debug or trace, or a list such as `info,annal_creator=debug`",
    )?;
    let is_terminal = std::io::stderr().is_terminal();
    let log_layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(is_terminal);
    // The layer would report a failed write with `eprintln!`, which panics once standard error is closed.
    let log_layer = log_layer.log_internal_errors(false);
    let log_layer = if format == LogFormat::Server && !is_terminal {
        log_layer.json().flatten_event(true).boxed()
    } else {
        log_layer.boxed()
    };
    // A negative `log_enabled!`, which rdkafka calls for each new client, leaves a per-layer filter's thread-local
    // state disabled, and the thread's next event is dropped. A dynamic filter is evaluated again for each event.
    let filter = filter.and(dynamic_filter_fn(|_, _| true).with_max_level_hint(LevelFilter::TRACE));
    tracing_subscriber::registry()
        .with(trace_exporter.map(TraceExporter::build_layer))
        .with(log_layer.with_filter(filter))
        .init();
    Ok(())
}

/// Returns a token that SIGINT cancels immediately, and SIGTERM after the delay from [`set_shutdown_delay`].
pub fn install_shutdown_handler() -> Result<CancellationToken> {
    let mut terminate_signal = signal(SignalKind::terminate())?;
    let mut interrupt_signal = signal(SignalKind::interrupt())?;
    let shutdown = CancellationToken::new();
    let shutdown_trigger = shutdown.clone();
    spawn_supervised_task("signal handler", async move {
        let delay = tokio::select! {
            _ = terminate_signal.recv() => SHUTDOWN_DELAY.get().copied().unwrap_or_default(),
            _ = interrupt_signal.recv() => Duration::ZERO,
        };
        IS_STOPPING.store(true, Ordering::Relaxed);
        tracing::info!(delay_seconds = delay.as_secs_f64(), "stopping");
        let _ = tokio::time::timeout(delay, interrupt_signal.recv()).await;
        shutdown_trigger.cancel();
    });
    Ok(shutdown)
}

/// After SIGTERM, the readiness probes fail for `delay` while all other requests are still served. A load
/// balancer continues to send requests until it detects the failed probe, and a closed port would fail them.
pub fn set_shutdown_delay(delay: Duration) {
    SHUTDOWN_DELAY.get_or_init(|| delay);
}

/// Whether the process has received SIGTERM or SIGINT.
pub(crate) fn is_stopping() -> bool {
    IS_STOPPING.load(Ordering::Relaxed)
}

/// Retries a start-up `operation` about once a second while its error `is_transient`, for up to `STARTUP_TIMEOUT`.
pub async fn retry_startup<T, E: Display>(
    is_transient: impl Fn(&E) -> bool,
    operation: impl AsyncFn() -> Result<T, E>,
) -> Result<T, E> {
    // backon's `with_total_delay` would count only the delays, and not the duration of each `operation`.
    let deadline = Instant::now() + STARTUP_TIMEOUT;
    let backoff = ConstantBuilder::new().with_delay(MIN_RETRY_DELAY).with_jitter().without_max_times();
    (|| operation())
        .retry(backoff)
        .when(|error| is_transient(error) && Instant::now() < deadline)
        .notify(|error, _| tracing::warn!(%error, "waiting to start"))
        .await
}
