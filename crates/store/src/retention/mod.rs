//! The stored erasures, and the floors that result from them.

mod erasure_reader;
mod state_reader;

pub use erasure_reader::{ErasureReader, StoredErasure, TopicPartition, list_erasure_partitions};
pub use state_reader::RetentionStateReader;

/// Expands to the SQL expression for the floor in `$column` that applies to the row `a` of `accounts`. The account `*`
/// has the key 0.
macro_rules! build_floor_expression {
    ($column:literal) => {
        concat!(
            "CASE WHEN a.inherits_floors AND a.",
            $column,
            " < (SELECT ",
            $column,
            " FROM accounts WHERE key = 0) ",
            "THEN (SELECT ",
            $column,
            " FROM accounts WHERE key = 0) ELSE a.",
            $column,
            " END"
        )
    };
}
pub(crate) use build_floor_expression;

/// The SQL expression for the time before which reads omit the records of `accounts a`.
pub const HIDING_FLOOR: &str = build_floor_expression!("hidden_before");
/// The SQL expression for the time before which the stack deletes the records of `accounts a`.
pub const DELETION_FLOOR: &str = build_floor_expression!("floor_at");
