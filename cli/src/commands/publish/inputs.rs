//! Checks the files of an import before anything is published, and spools the bytes that the check reads from a pipe.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annal_ingest::files::{self, Encoding, Preflight};
use annal_server::escape_text;
use anyhow::{Context, Result, anyhow};
use tempfile::SpooledTempFile;

use super::hints::add_flag_hint;

/// The memory that the spools of all pipes share before they use temporary files. It exceeds the JSON reader's
/// lookahead, so JSON whose first events have the map's keys is never written to disk.
const SPOOL_MEMORY_BYTES: usize = 33 * 1024 * 1024;

/// A file that has not been published yet.
pub struct PendingInput {
    pub path: Arc<Path>,
    /// Set if the file is a pipe that the preflight has read from.
    spool: Option<RefCell<PipeSpool>>,
}

impl PendingInput {
    /// Opens the file at its start.
    pub fn open_bytes(self) -> Result<Box<dyn Read>> {
        let Some(spool) = self.spool else { return files::open_input(&self.path) };
        let PipeSpool { pipe, mut spool_file, .. } = spool.into_inner();
        spool_file.rewind()?;
        Ok(Box::new(spool_file.chain(pipe)))
    }

    fn open_for_preflight(&self) -> io::Result<Box<dyn Read + '_>> {
        match &self.spool {
            Some(spool) => Ok(Box::new(SpoolReader { spool, offset: 0 })),
            None => files::open_input(&self.path).map_err(io::Error::other),
        }
    }

    /// Fails if a part of the pipe was lost. With `should_drain`, first copies the remainder of the pipe.
    fn finish_spool(&self, should_drain: bool) -> Result<()> {
        let Some(spool) = &self.spool else { return Ok(()) };
        let PipeSpool { pipe, spool_file, error } = &mut *spool.borrow_mut();
        let result = match error.take() {
            Some(error) => Err(error),
            None if should_drain => {
                spool_file.seek(SeekFrom::End(0)).and_then(|_| io::copy(pipe, spool_file)).map(drop)
            }
            None => Ok(()),
        };
        result.with_context(|| {
            format!("cannot copy {} to a temporary file; check TMPDIR, or import a file", self.path.display())
        })
    }
}

/// Returns whether `path` can be read only once.
pub fn is_pipe(path: &Path) -> bool {
    path == "-" || (path.exists() && !path.is_file() && !path.is_dir())
}

/// Runs `preflight`, if there is one, on each of `paths`. Returns the files in the same order.
pub fn check_inputs(
    paths: &[PathBuf],
    mut preflight: Option<Preflight<'_>>,
    encoding: Option<&'static Encoding>,
) -> Result<Vec<PendingInput>> {
    let pipe_count = paths.iter().filter(|path| is_pipe(path)).count();
    let mut remaining_pipe_count = pipe_count;
    let mut inputs = Vec::with_capacity(paths.len());
    for path in paths {
        let mut pending_input = PendingInput { path: path.as_path().into(), spool: None };
        if let Some(preflight) = &mut preflight {
            if is_pipe(path) {
                let spool_file = SpooledTempFile::new(SPOOL_MEMORY_BYTES / pipe_count.max(1));
                pending_input.spool =
                    Some(PipeSpool { pipe: files::open_input(path)?, spool_file, error: None }.into());
                remaining_pipe_count = remaining_pipe_count.saturating_sub(1);
            }
            let result =
                preflight.check_file(|| files::decode_input(pending_input.open_for_preflight()?, encoding));
            // One process may write the pipes in turn, and would block on this pipe while the next is opened.
            pending_input.finish_spool(result.is_ok() && remaining_pipe_count > 0)?;
            result.map_err(|error| build_preflight_error(&format!("{}: {error}", path.display())))?;
        }
        inputs.push(pending_input);
    }
    preflight
        .map(Preflight::finish)
        .transpose()
        .map_err(|error| build_preflight_error(&error.to_string()))?;
    Ok(inputs)
}

fn build_preflight_error(message: &str) -> anyhow::Error {
    anyhow!("{}; nothing was published", escape_text(&add_flag_hint(message)))
}

/// A pipe, with a copy of the bytes that have been read from it.
struct PipeSpool {
    pipe: Box<dyn Read>,
    spool_file: SpooledTempFile,
    /// The error after which `spool_file` is incomplete. The preflight ignores read errors, so the error is stored
    /// here.
    error: Option<io::Error>,
}

impl PipeSpool {
    /// Reads at `offset` from `spool_file`. At the end of `spool_file`, reads from `pipe` and appends those
    /// bytes to `spool_file`.
    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.spool_file.seek(SeekFrom::Start(offset))?;
        let mut byte_count = self.spool_file.read(buffer)?;
        if byte_count == 0 {
            byte_count = self.pipe.read(buffer)?;
            self.spool_file.write_all(&buffer[..byte_count])?;
        }
        Ok(byte_count)
    }
}

/// Reads a pipe from its start: first the copy, and then the pipe itself.
struct SpoolReader<'a> {
    spool: &'a RefCell<PipeSpool>,
    offset: u64,
}

impl Read for SpoolReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut spool = self.spool.borrow_mut();
        match spool.read_at(self.offset, buffer) {
            Ok(byte_count) => {
                self.offset += byte_count as u64;
                Ok(byte_count)
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Err(error),
            Err(error) => Err(spool.error.insert(error).kind().into()),
        }
    }
}
