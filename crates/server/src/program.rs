//! The outermost layer of every program: the allocator, logging, the runtime and the exit code.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use crate::process::{LogFormat, init_logging};
use crate::terminal::escape_lines;
use crate::traces::TraceExporter;

/// Decoding frees memory on a different thread than the one that allocated it, which is slow in the system
/// allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs `server` with [`run_program`]. An error results in exit code 1.
pub fn run_server(service_name: &'static str, server: impl Future<Output = Result<()>>) -> ExitCode {
    run_program(LogFormat::Server, Some(service_name), async { server.await.map(|()| ExitCode::SUCCESS) })
        .unwrap_or(ExitCode::FAILURE)
}

/// Runs `program` on a new Tokio runtime. On an error, prints it and returns `None`. Traces are exported only if
/// `service_name` is set.
pub fn run_program(
    format: LogFormat,
    service_name: Option<&'static str>,
    program: impl Future<Output = Result<ExitCode>>,
) -> Option<ExitCode> {
    let result = service_name.map_or(Ok(None), TraceExporter::from_environment).and_then(|trace_exporter| {
        init_logging(format, trace_exporter.as_ref())?;
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(program);
        // A call that is waiting for a broker must not delay the exit.
        runtime.shutdown_background();
        result
    });
    if let Err(error) = &result {
        let _ = writeln!(std::io::stderr(), "error: {}", escape_lines(&format_error_chain(error)));
    }
    result.ok()
}

/// Joins the messages of `error` and its sources. It omits a source that an outer message already contains: errors
/// that are also logged include their source in their own message.
fn format_error_chain(error: &anyhow::Error) -> String {
    let mut message = error.to_string();
    for source in error.chain().skip(1).map(ToString::to_string) {
        if !message.contains(&source) {
            message.push_str(": ");
            message.push_str(&source);
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_error_chain_prints_each_cause_once() {
        let error = anyhow::anyhow!("timed out").context("no response (timed out)").context("cannot start");
        assert_eq!(format_error_chain(&error), "cannot start: no response (timed out)");
    }
}
