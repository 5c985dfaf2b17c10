//! Counts valid entries that Kafka acknowledged and that no stack will serve.

use annal_shared::{Position, Reason};
use annal_store::{Connection, Result};
use metrics::{Counter, counter};

use crate::floor_history::{DiscardedEntry, FloorHistory};

/// The entries lost in one transaction. Report them only after the commit, because an attempt may be rolled
/// back and repeated.
#[derive(Default)]
pub(crate) struct LostEntries {
    pub id_conflict_positions: Vec<Position>,
    pub below_floor: Vec<DiscardedEntry>,
}

impl LostEntries {
    /// Increments the loss counters. Of `below_floor`, only the entries that were appended after their floor
    /// are counted. It logs at most one line of each kind, so that a broken producer cannot flood the log.
    pub async fn report_metrics(
        &self,
        connection: &mut Connection,
        floor_history: &mut FloorHistory,
    ) -> Result<()> {
        if let Some(position) = self.id_conflict_positions.first() {
            get_id_conflict_counter().increment(self.id_conflict_positions.len() as u64);
            tracing::warn!(%position, reason = %Reason::IdConflict, "rejected a record; see `annal rejected list`");
        }
        report_late_entries(floor_history.count_late_entries(connection, &self.below_floor).await?);
        Ok(())
    }
}

/// Reports `entry_count` discarded entries that were appended after their floor.
pub(crate) fn report_late_entries(entry_count: usize) {
    if entry_count > 0 {
        get_below_floor_counter().increment(entry_count as u64);
        tracing::warn!(
            entry_count,
            "discarded entries that were published after a floor and are older than it"
        );
    }
}

/// Exports the counters as 0, because Prometheus's `increase` omits an increment before the first sample.
pub(crate) fn register_counters() {
    get_id_conflict_counter().increment(0);
    get_below_floor_counter().increment(0);
}

fn get_id_conflict_counter() -> Counter {
    counter!("annal_rejects_total", "reason" => Reason::IdConflict.as_str())
}

fn get_below_floor_counter() -> Counter {
    counter!("annal_entries_below_floor_total")
}
