//! Reports a long command's progress on standard error: a bar on a terminal, otherwise a periodic line.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The minimum time between progress lines when standard error is not a terminal.
const LINE_INTERVAL: Duration = Duration::from_secs(10);
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

/// The progress display of one command. The bar is cleared when the meter is dropped.
pub struct ProgressMeter {
    progress_bar: ProgressBar,
    last_line_at: Instant,
}

impl ProgressMeter {
    pub fn start() -> Result<Self> {
        let style =
            ProgressStyle::with_template("{spinner} {elapsed} {wide_bar} {human_pos}/{human_len} {msg}")?;
        let progress_bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        progress_bar.enable_steady_tick(REDRAW_INTERVAL);
        Ok(Self { progress_bar, last_line_at: Instant::now() })
    }

    /// Shows `completed_count` of `max_count`. `unit_name` is a plural noun, such as "records".
    pub fn set_progress(&mut self, completed_count: u64, max_count: u64, unit_name: &'static str) {
        self.progress_bar.set_length(max_count.max(completed_count));
        self.progress_bar.set_position(completed_count);
        self.progress_bar.set_message(unit_name);
        if !std::io::stderr().is_terminal() && self.last_line_at.elapsed() > LINE_INTERVAL {
            self.last_line_at = Instant::now();
            eprintln!("{completed_count} of up to {} {unit_name}", max_count.max(completed_count));
        }
    }

    /// Hides the bar while `print` runs.
    pub fn suspend_bar<T>(&self, print: impl FnOnce() -> T) -> T {
        self.progress_bar.suspend(print)
    }

    /// Clears the bar, and returns the seconds since it started.
    pub fn into_elapsed_seconds(self) -> f64 {
        self.progress_bar.elapsed().as_secs_f64()
    }
}
