//! The state of `annal dev`: a directory with one file for each key.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annal_publisher::now;
use annal_server::write_private_file;
use anyhow::{Context, Result};
use tokio::sync::Mutex;

use super::replica::StateReplica;

/// A directory that only this process writes.
pub(super) struct StateDirectory {
    /// The lock orders the writes, so that the files and `replica` agree.
    path: Arc<Mutex<PathBuf>>,
    replica: Arc<StateReplica>,
}

impl StateDirectory {
    /// Applies each file in `path` to `replica`.
    pub fn open(path: &Path, replica: Arc<StateReplica>) -> Result<Self> {
        let read_files = || -> std::io::Result<()> {
            for directory_entry in std::fs::read_dir(path)? {
                let directory_entry = directory_entry?;
                let value = std::fs::read(directory_entry.path())?;
                replica.apply_record(&directory_entry.file_name().to_string_lossy(), Some(&value), now());
            }
            Ok(())
        };
        if path.exists() {
            read_files().with_context(|| format!("cannot read the destinations in {}", path.display()))?;
        }
        Ok(Self { path: Arc::new(Mutex::new(path.to_owned())), replica })
    }

    /// Replaces the file `key` with `value`, or removes it if `value` is `None`. Unless `should_sync`, a power loss may
    /// lose the file.
    pub async fn write_value(&self, key: String, value: Option<String>, should_sync: bool) -> Result<()> {
        let directory = self.path.clone().lock_owned().await;
        let replica = self.replica.clone();
        let write_task = tokio::task::spawn_blocking(move || {
            let file_path = directory.join(&key);
            if let Some(value) = &value {
                std::fs::create_dir_all(&*directory)?;
                write_file(&file_path, value, should_sync)?;
            } else if let Err(error) = std::fs::remove_file(&file_path)
                && error.kind() != ErrorKind::NotFound
            {
                return Err(error).with_context(|| format!("cannot remove {}", file_path.display()));
            }
            replica.apply_record(&key, value.as_deref().map(str::as_bytes), now());
            Ok(())
        });
        write_task.await?
    }
}

/// Replaces the file at `path` atomically.
fn write_file(path: &Path, value: &str, should_sync: bool) -> Result<()> {
    if should_sync {
        return write_private_file(path, value);
    }
    let temporary_path = path.with_added_extension("partial");
    std::fs::write(&temporary_path, value)
        .and_then(|()| std::fs::rename(&temporary_path, path))
        .with_context(|| format!("cannot write {}", path.display()))
}
