//! The output and exit codes of `compare` and `verify`.

use std::process::ExitCode;

use annal_ops::{CheckCounts, CheckObserver, Difference};
use annal_server::escape_text;
use anyhow::{Result, ensure};

use crate::output::{self, ProgressMeter};

const EXIT_CODE_DIFFERENT: u8 = 1;
pub const EXIT_CODE_INCONCLUSIVE: u8 = 2;

/// Prints differences to standard output, and progress to standard error.
pub struct DifferencePrinter(ProgressMeter);

impl DifferencePrinter {
    pub fn start() -> Result<Self> {
        ProgressMeter::start().map(Self)
    }

    /// Prints the totals, and returns the exit code. `unchecked_reason` explains `unchecked_count`.
    pub fn print_summary(
        self,
        CheckCounts { checked_count, unchecked_count, difference_count, leaf_count, .. }: CheckCounts,
        unchecked_reason: &str,
    ) -> Result<ExitCode> {
        eprintln!(
            "Checked {checked_count} records in {:.1} s: {difference_count} differences.",
            self.0.into_elapsed_seconds()
        );
        if leaf_count > 0 {
            eprintln!("Checked {leaf_count} records against their Merkle trees.");
        }
        if unchecked_count > 0 {
            eprintln!("{unchecked_count} records are unchecked: {unchecked_reason}.");
        }
        ensure!(
            difference_count > 0 || checked_count + leaf_count > 0 || unchecked_count == 0,
            "no record could be checked"
        );
        Ok(if difference_count > 0 { EXIT_CODE_DIFFERENT.into() } else { ExitCode::SUCCESS })
    }
}

impl CheckObserver for DifferencePrinter {
    fn on_progress(&mut self, completed_count: u64, max_count: u64) {
        self.0.set_progress(completed_count, max_count, "records");
    }

    fn on_difference(&mut self, difference: &Difference) {
        // Write errors are ignored: the exit status must report differences even if standard output is closed.
        let _ = self.0.suspend_bar(|| {
            if output::is_terminal() {
                output::write_line(escape_text(&difference.to_string()))
            } else {
                output::write_json(difference)
            }
        });
    }
}
