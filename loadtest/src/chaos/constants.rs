//! The topics, timeouts and limits that the parts of a chaos run share.

use std::time::Duration;

pub const ENTRY_TOPIC: &str = "chaos";
pub const ERASURE_TOPIC: &str = "chaos.redactions";
pub const PARTITION_COUNT: i32 = 6;
/// The index in `TestEnvironment::stacks` of the stack that has the standbys.
pub const REPLICATED_STACK_INDEX: usize = 0;
/// The interval between the starts of two faults. Most faults last longer, so they overlap.
pub const FAULT_INTERVAL: Duration = Duration::from_secs(2);
/// The timeout of any one step, including the time for which concurrent faults block it.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(300);
/// A year of 365.25 days, which is 8,766 hours.
pub const YEAR_MS: u64 = 8766 * 3_600_000;
/// The maximum age of a backdated entry's ID time.
pub const MAX_BACKDATING_MS: u64 = 10 * YEAR_MS;
