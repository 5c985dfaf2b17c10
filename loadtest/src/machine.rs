//! Reads the CPU time of the whole machine, which includes Kafka and PostgreSQL. It requires Linux.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// Returns the CPU time that all cores have spent outside idle and iowait since boot.
pub fn read_machine_cpu_time() -> Result<Duration> {
    /// Whether each column of `/proc/stat` is busy time: user, nice, system, idle, iowait, irq and softirq.
    const IS_BUSY: [bool; 7] = [true, true, true, false, false, true, true];
    /// The unit of `/proc/stat` (`USER_HZ` is 100).
    const TICK_MS: u64 = 10;
    let stat =
        fs::read_to_string("/proc/stat").context("cannot read /proc/stat; the benchmark needs Linux")?;
    let ticks = stat.split_whitespace().skip(1).zip(IS_BUSY).filter(|(_, is_busy)| *is_busy);
    let ticks = ticks.map(|(ticks, _)| ticks.parse::<u64>()).sum::<Result<u64, _>>()?;
    Ok(Duration::from_millis(ticks * TICK_MS))
}
