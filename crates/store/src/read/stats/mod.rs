//! Exact entry counts, by time bucket and group (a value of the `group_by` field), and the completions that
//! are derived from such counts.

mod aggregator;
mod completions;
mod field_completions;
mod group_counts;
mod query;
mod scan;
mod value_completions;

use annal_shared::responses::Stats;

use self::aggregator::StatsAggregator;
pub use self::completions::CompletionQuery;
pub use self::field_completions::complete_fields;
pub use self::query::{GroupField, STATS_TIMEOUT, StatsLimitExceeded, StatsQuery};
pub use self::value_completions::complete_values;
use super::ReadRequirement;
use crate::{Connection, Result, TransactionMode};

/// Counts the entries of `query.account`, which may be `*`, that `query` selects. The outer error is a database failure. The
/// inner error means that the query must be narrowed.
pub async fn compute_stats(
    connection: &mut Connection,
    query: &StatsQuery,
    requirement: Option<&ReadRequirement>,
) -> Result<Result<Stats, StatsLimitExceeded>> {
    let mut aggregator = StatsAggregator::new(query);
    // During a long read, a merge would often delete a listed segment, so the read always uses a snapshot.
    let mut transaction = connection.begin_transaction(TransactionMode::Snapshot).await?;
    let result = aggregator.add_all_parts(&mut transaction, requirement).await;
    transaction.finish_read(result).await?;
    Ok(aggregator.into_stats())
}
