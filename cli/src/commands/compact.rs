//! `annal compact`: completes compaction and retention, and frees their space.

use std::path::PathBuf;

use annal_creator::compaction::{MergeUrgency, complete_compaction, measure_database_bytes, reclaim_space};
use annal_creator::tiering::{TieringSettings, synchronize_object_store};
use annal_store::{ConnectionProfile, Database, DatabaseArgs, StoreError};
use anyhow::Result;
use indicatif::DecimalBytes;
use serde::Serialize;

use super::dev::open_stopped_database;
use crate::output::{self, ProgressMeter, format_count};

/// Merges segments, removes erased entries from them, moves old ones to the object store, and frees the space
///
/// It returns once that is complete for everything that the stack had applied when it started. A creator may run
/// meanwhile. Connect as the owner of the tables, which alone may vacuum them.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  annal compact --database-url postgres://annal@db/annal\n  annal compact --data .annal"
)]
pub struct Compact {
    /// The data directory of a stopped `annal dev`; overrides --database-url
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    tiering_settings: TieringSettings,
}

/// The command's result, which is printed as JSON in a pipe.
#[derive(Serialize)]
struct CompactionReport {
    replaced_segments: u64,
    bytes_before: i64,
    bytes_after: i64,
    is_space_reclaimed: bool,
    seconds: f64,
}

impl Compact {
    pub async fn run(self) -> Result<()> {
        let (database, _lock_file) = match &self.data {
            Some(directory) => {
                let (database, lock_file) = open_stopped_database(directory)?;
                (self.database.object_store.configure_database(database)?, Some(lock_file))
            }
            None => (self.database.require_database()?, None),
        };
        let mut meter = ProgressMeter::start()?;
        let bytes_before = measure_database_bytes(&database).await?;
        let replaced_segments = match compact_database(&database, self.tiering_settings, &mut meter).await {
            // The segments below floors were deleted first, and their space may suffice for the other jobs.
            Err(error) if error.is_disk_full() => {
                reclaim_space(&database, |_, _| {}).await?;
                compact_database(&database, self.tiering_settings, &mut meter).await?
            }
            result => result?,
        };
        let report_progress =
            |completed_count, max_count| meter.set_progress(completed_count, max_count, "blocks");
        let obstacle = reclaim_space(&database, report_progress).await?;
        let report = CompactionReport {
            replaced_segments,
            bytes_before,
            bytes_after: measure_database_bytes(&database).await?,
            is_space_reclaimed: obstacle.is_none(),
            seconds: meter.into_elapsed_seconds(),
        };
        if let Some(obstacle) = obstacle {
            eprintln!("The space is not free yet: {obstacle}.");
        }
        if !output::is_terminal() {
            return output::write_json(&report);
        }
        output::write_line(format_args!(
            "Compacted {} in {:.1} s. The database was {}, and is now {}.",
            format_count(replaced_segments as usize, "segment", "segments"),
            report.seconds,
            DecimalBytes(bytes_before as u64),
            DecimalBytes(report.bytes_after as u64)
        ))
    }
}

/// Completes retention, compaction and tiering, and returns the number of replaced segments.
async fn compact_database(
    database: &Database,
    tiering_settings: TieringSettings,
    meter: &mut ProgressMeter,
) -> Result<u64, StoreError> {
    let mut connection = database.connect_and_check_schema(ConnectionProfile::Admin, "annal compact").await?;
    let report_progress =
        |completed_count, max_count| meter.set_progress(completed_count, max_count, "segments");
    let replaced_count =
        complete_compaction(&mut connection, MergeUrgency::Complete, report_progress).await?;
    while annal_creator::run_retention_step(&mut connection).await? {}
    synchronize_object_store(&mut connection, tiering_settings).await?;
    Ok(replaced_count)
}
