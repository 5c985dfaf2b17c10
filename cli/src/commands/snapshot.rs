//! `annal snapshot`: copies a stack to a file.

mod destination;

use std::path::{Path, PathBuf};

use annal_ops::snapshot;
use annal_store::{Database, DatabaseArgs};
use anyhow::{Result, ensure};

use super::snapshot_report::{format_record_counts, report_progress};
use crate::output::ProgressMeter;
use crate::settings::DEFAULT_DATA_DIRECTORY;

/// Copies a live stack to a file, with its positions, erasures, rejects and gaps
///
/// The file can be restored into any later version of Annal, on any version of PostgreSQL.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  annal snapshot east.snapshot\n  \
    annal snapshot - | annal restore - --database-url postgres://annal@shadow/annal")]
pub struct Snapshot {
    /// The output file, which replaces an existing snapshot at that path; - is standard output
    file: PathBuf,
    /// The data directory of an `annal dev` to copy; overrides the database settings [default, with nothing set:
    /// .annal]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Snapshot {
    pub async fn run(self) -> Result<()> {
        let database = self.resolve_database()?;
        let mut meter = ProgressMeter::start()?;
        let write_snapshot = async |output_file| {
            snapshot::create_snapshot(&database, output_file, &mut |progress| {
                report_progress(&mut meter, progress)
            })
            .await
        };
        let summary = destination::write_to_path(&self.file, write_snapshot).await?;
        eprintln!("Wrote {} in {:.1} s.", format_record_counts(summary), meter.into_elapsed_seconds());
        Ok(())
    }

    /// Returns the configured database, or that of `annal dev` if `--data` is set or no database is configured.
    fn resolve_database(&self) -> Result<Database> {
        let sqlite_path = self.data.as_deref().unwrap_or(Path::new(DEFAULT_DATA_DIRECTORY)).join("annal.db");
        if self.data.is_none() && (self.database.get_database()?.is_some() || !sqlite_path.exists()) {
            return self.database.require_database();
        }
        ensure!(
            sqlite_path.exists(),
            "there is no {}; pass the directory of an `annal dev` to --data",
            sqlite_path.display()
        );
        Ok(self.database.object_store.configure_database(Database::from_sqlite_path(&sqlite_path))?)
    }
}
