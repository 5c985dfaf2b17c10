//! The program that `annal tail --exec` runs for each batch of entries.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Runs `program` directly, without a shell, and writes `batch` to its standard input.
/// Returns `Ok` only if the write succeeded and the program exited with 0.
pub async fn run_consumer(program: &OsString, arguments: &[OsString], batch: &str) -> Result<()> {
    let program_name = program.display();
    let mut child =
        Command::new(program).args(arguments).stdin(Stdio::piped()).spawn().with_context(|| {
            format!("cannot run `{program_name}`; --exec expects a program and then its arguments as separate words")
        })?;
    let mut stdin = child.stdin.take().expect("standard input is piped");
    let write_result = stdin.write_all(batch.as_bytes()).await;
    drop(stdin);
    let status = child.wait().await.with_context(|| format!("cannot wait for `{program_name}`"))?;
    ensure!(status.success(), "`{program_name}` failed with {status}");
    write_result.with_context(|| format!("`{program_name}` exited before reading all of its standard input"))
}
