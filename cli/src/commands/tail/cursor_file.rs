//! Reads and writes the file of `--cursor-file`.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::output::AtomicFile;

/// Returns the stored cursor, or `None` if `path` does not exist.
pub fn read_cursor_file(path: &Path) -> Result<Option<String>> {
    let content = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        content => content.with_context(|| format!("cannot read {}", path.display()))?,
    };
    // Starting from now instead would skip entries silently.
    ensure!(
        !content.trim().is_empty(),
        "{} contains no cursor; delete it to start without a cursor",
        path.display()
    );
    Ok(Some(content.trim().to_owned()))
}

/// Replaces the file at `path` atomically with `cursor`.
pub fn write_cursor_file(path: &Path, cursor: &str) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    writeln!(file, "{cursor}")?;
    file.commit()
}
