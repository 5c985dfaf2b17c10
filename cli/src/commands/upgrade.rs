//! The database upgrade of `annal setup` and `annal dev`, with its progress on standard error.

use annal_creator::upgrade::{ConversionProgress, ConversionSummary, SkippedErasures, upgrade_database};
use annal_store::Database;
use anyhow::Result;

use crate::output::{ProgressMeter, format_count};

/// Migrates the schema of `database`, and converts its entries if schema version 1 stored them.
pub async fn upgrade_with_progress(database: &Database) -> Result<()> {
    let mut meter = ProgressMeter::start()?;
    let mut has_started = false;
    let mut report_progress = |ConversionProgress { completed_row_count, total_row_count, .. }| {
        if !std::mem::replace(&mut has_started, true) {
            meter.suspend_bar(|| {
                eprintln!(
                    "database: converting the rows of schema version 1, from row {completed_row_count} of \
                     {total_row_count}; after an interruption, this command resumes"
                );
            });
        }
        meter.set_progress(completed_row_count, total_row_count, "rows");
    };
    let Some(ConversionSummary { entry_count, corrupt_erasure_count, skipped_erasures, .. }) =
        upgrade_database(database, &mut report_progress).await?
    else {
        return Ok(());
    };
    let elapsed_seconds = meter.into_elapsed_seconds();
    eprintln!(
        "database: converted {} in {elapsed_seconds:.1} s",
        format_count(entry_count as usize, "entry", "entries")
    );
    if corrupt_erasure_count > 0 {
        let erasure_count_text =
            format_count(corrupt_erasure_count as usize, "corrupt erasure", "corrupt erasures");
        eprintln!("warning: no notice was derived for {erasure_count_text}; run `annal verify`");
    }
    report_skipped_erasures(skipped_erasures);
    Ok(())
}

/// Prints what a creator of schema version 1 did with the erasure records of version 2.
pub fn report_skipped_erasures(SkippedErasures { skipped_count, unsafe_count, .. }: SkippedErasures) {
    if skipped_count > 0 {
        let count_text = format_count(skipped_count as usize, "erasure record", "erasure records");
        eprintln!(
            "database: version 0.1.0 stored {count_text} as rejects; the creator applies them before the stack serves"
        );
    }
    if unsafe_count > 0 {
        eprintln!(
            "warning: version 0.1.0 applied {} against a legal hold or a retention rule, so this stack may lack retained \
             entries; restore it from a stack that was upgraded earlier",
            format_count(unsafe_count as usize, "erasure", "erasures")
        );
    }
}
