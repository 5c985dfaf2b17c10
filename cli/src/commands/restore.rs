//! `annal restore`: loads a new stack from a snapshot.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use annal_ops::snapshot;
use annal_store::DatabaseArgs;
use anyhow::{Context, Result, ensure};

use super::snapshot_report::{format_record_counts, report_progress};
use crate::output::ProgressMeter;

/// Loads a new stack from a snapshot
///
/// The database must be one that `annal setup` has prepared, and must contain no entries. Connect as the owner of its
/// tables. If the snapshot is truncated or corrupt, nothing is restored.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  annal setup && annal restore east.snapshot")]
pub struct Restore {
    /// The snapshot; - is standard input
    file: PathBuf,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let database = self.database.require_database()?;
        let snapshot_reader: Box<dyn Read + Send> = if self.file == Path::new("-") {
            ensure!(
                !std::io::stdin().is_terminal(),
                "standard input is a terminal; pass the snapshot's file"
            );
            Box::new(std::io::stdin())
        } else {
            Box::new(File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?)
        };
        let mut meter = ProgressMeter::start()?;
        let summary = snapshot::restore_snapshot(&database, snapshot_reader, &mut |progress| {
            report_progress(&mut meter, progress)
        })
        .await?;
        let elapsed_seconds = meter.into_elapsed_seconds();
        eprintln!(
            "Restored {} in {elapsed_seconds:.1} s, as of {}.",
            format_record_counts(summary),
            summary.created_at
        );
        super::upgrade::report_skipped_erasures(summary.skipped_erasures);
        eprintln!("The stack will serve once its creator has applied every erasure.");
        Ok(())
    }
}
