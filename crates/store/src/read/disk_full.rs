//! Reports the full disk of an SQLite stack. Such a stack cannot store a halt, so its writer creates an empty marker
//! file beside the database.

use std::path::Path;

use annal_shared::wire::Halt;

use crate::{Connection, Result};

/// The marker's path is the database's path followed by this suffix.
pub const DISK_FULL_MARKER_SUFFIX: &str = "-full";

impl Connection {
    /// Returns the path of an SQLite database's file.
    pub async fn get_sqlite_path(&mut self) -> Result<String> {
        self.fetch_all("SELECT file FROM pragma_database_list WHERE name = 'main'").await?.remove(0).decode()
    }
}

/// Returns a halt if the last write to the SQLite database of `connection` failed on a full disk.
pub(super) async fn read_full_disk_halt(connection: &mut Connection) -> Result<Option<Halt>> {
    let marker_path = connection.get_sqlite_path().await? + DISK_FULL_MARKER_SUFFIX;
    Ok(Path::new(&marker_path).exists().then(Halt::from_full_disk))
}
