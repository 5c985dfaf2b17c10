//! The files beside an SQLite database that handle a full disk: a reserve, whose space lets a floor commit, and a marker
//! from which the status reports the cause. Failures are ignored, because on a full disk they are expected.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use annal_store::read::DISK_FULL_MARKER_SUFFIX;
use annal_store::{Connection, Result};

/// The reserve's size is a multiple of this.
const GROWTH_STEP_BYTES: u64 = 1024 * 1024;
/// Suffices to checkpoint a full write-ahead log, and then to delete one segment.
const MAX_RESERVE_BYTES: u64 = 48 * 1024 * 1024;

/// The paths of one database's files.
pub(crate) struct ReserveFile {
    database_path: PathBuf,
    log_path: PathBuf,
    reserve_path: PathBuf,
    marker_path: PathBuf,
}

impl ReserveFile {
    pub async fn locate_files(connection: &mut Connection) -> Result<Self> {
        let database_path = connection.get_sqlite_path().await?;
        Ok(Self {
            log_path: format!("{database_path}-wal").into(),
            reserve_path: format!("{database_path}-reserve").into(),
            marker_path: format!("{database_path}{DISK_FULL_MARKER_SUFFIX}").into(),
            database_path: database_path.into(),
        })
    }

    /// Removes the marker, and grows the reserve with the database.
    pub fn record_successful_write(&self) {
        let _ = fs::remove_file(&self.marker_path);
        let needed_bytes = get_file_bytes(&self.log_path) + get_file_bytes(&self.database_path) / 4;
        let target_bytes = (needed_bytes + 1).next_multiple_of(GROWTH_STEP_BYTES).min(MAX_RESERVE_BYTES);
        let missing_bytes = target_bytes.saturating_sub(get_file_bytes(&self.reserve_path));
        if missing_bytes > 0
            && let Ok(mut file) = File::options().create(true).append(true).open(&self.reserve_path)
        {
            let _ = io::copy(&mut io::repeat(0).take(missing_bytes), &mut file);
        }
    }

    /// Creates the marker, which is empty and so needs no block.
    pub fn record_full_disk(&self) {
        let _ = File::create(&self.marker_path);
    }

    /// Deletes the reserve, and returns whether there was one.
    pub fn release_reserve(&self) -> bool {
        fs::remove_file(&self.reserve_path).is_ok()
    }
}

/// Returns 0 for a missing file.
fn get_file_bytes(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}
