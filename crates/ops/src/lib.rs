//! Operator tasks on a stack: consistency checks, snapshots, recovery from halts, database grants, and the
//! rules for redacting entries and retrying rejects.
//!
//! This crate neither prints nor prompts; the `cli` crate does both.

mod check;
mod erasure;
mod error;
mod floor_preview;
mod grants;
mod progress;
mod recovery;
mod retry;
mod seeds;
mod selection;
pub mod snapshot;
mod source;
mod surviving_values;
mod value_redaction;

pub use check::{CheckCounts, CheckObserver, Difference, DifferenceKind, compare_stacks, verify_stack};
pub use erasure::{PlannedErasure, RedactionMatches, resolve_redaction};
pub use error::OpsError;
pub use floor_preview::{AccountCounts, FloorPreview};
pub use grants::{DatabaseRole, grant_privileges};
pub use progress::{NextOffsets, count_unavailable_offsets, wait_for_common_progress};
pub use recovery::{LogSwitch, OperatorDecision, accept_gaps, list_expired_partitions};
pub use retry::prepare_retry;
pub use seeds::{is_entry_topic_unused, start_proofs};
pub use selection::EntrySelection;
pub use source::{StackSource, check_lag};
pub use surviving_values::{SurvivalCounter, SurvivingValue, list_query_values};
pub use value_redaction::ValueOccurrences;
