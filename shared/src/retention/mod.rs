//! Grace periods, retention rules and legal holds (G15).
//!
//! [`RetentionState`] consumes the erasure topic in order and returns the erasures that take effect. Deletions,
//! redactions and purges that have taken effect are cumulative, so their order relative to the entries is irrelevant.

mod account;
mod directive;
mod hold;
mod period;
mod report;
mod state;
#[cfg(test)]
mod tests;

pub use account::AccountFloors;
pub use directive::{Directive, HoldRequest, ReasonRequest, RuleRequest};
pub use period::Period;
pub use report::{DeferredErasure, Hold, PendingFloor, RecordOrigin, RetentionReport, RetentionRule};
pub use state::{ErasureEffects, RetentionState};
