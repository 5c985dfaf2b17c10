//! Writes a snapshot to standard output, or to a file that is renamed only once it is complete and synced.

use std::fs::File;
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::path::Path;

use annal_ops::snapshot::is_snapshot;
use annal_server::install_shutdown_handler;
use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use crate::output::AtomicFile;

/// Calls `write_snapshot` with the destination for `path`, where `-` is standard output. An existing, non-empty file is
/// replaced only if it is a snapshot.
pub async fn write_to_path<T>(path: &Path, write_snapshot: impl AsyncFnOnce(File) -> Result<T>) -> Result<T> {
    if path == Path::new("-") {
        let stdout = std::io::stdout().as_fd().try_clone_to_owned()?;
        return write_snapshot(reject_terminal(stdout.into())?).await;
    }
    let has_content = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
    ensure!(
        !has_content || File::open(path).is_ok_and(is_snapshot),
        "{} exists and is not a snapshot, so it was not replaced; pass another path",
        path.display()
    );
    // Signals are handled so that the temporary file is deleted. A pipe has no such file, and a write to it may
    // block indefinitely.
    let is_stream = path.exists() && !path.is_file();
    let shutdown = if is_stream { CancellationToken::new() } else { install_shutdown_handler()? };
    let file = AtomicFile::create(path)?;
    let result = shutdown.run_until_cancelled(write_snapshot(reject_terminal(file.try_clone_file()?)?)).await;
    let result = result.context("stopped, and no snapshot was written")??;
    file.commit()?;
    Ok(result)
}

/// Returns `file`, unless it is a terminal.
fn reject_terminal(file: File) -> Result<File> {
    ensure!(!file.is_terminal(), "a snapshot is not text; pass a file, or pipe it to a program");
    Ok(file)
}
