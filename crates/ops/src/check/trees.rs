//! Checks all of a stack's history against its Merkle trees, including the records that Kafka no longer retains.

use annal_shared::Position;
use annal_shared::proof::TreeMismatch;
use annal_store::proof::{CheckCursor, CheckStep, TreeCheck, list_partition_coverage};
use annal_store::{ConnectionProfile, Database, StoreError, TransactionMode};
use anyhow::Result;

use super::difference::{Difference, DifferenceKind, DifferenceReporter};

impl From<TreeMismatch> for Difference {
    fn from(TreeMismatch { account, topic, partition, offset, detail }: TreeMismatch) -> Self {
        let position = Position { topic: topic.into(), partition, offset };
        Self {
            kind: DifferenceKind::TreeMismatch,
            position: Some(position),
            account: Some(account),
            id: None,
            detail,
        }
    }
}

/// Reports the first mismatch of each tree. It must run after the segments' check, which reports the damaged ones.
pub(super) async fn check_trees(database: &Database, reporter: &mut DifferenceReporter<'_>) -> Result<()> {
    let has_reported_damage = reporter.counts.difference_count > 0;
    let mut connection = database.connect_and_check_schema(ConnectionProfile::Admin, "annal check").await?;
    let partitions = list_partition_coverage(&mut connection).await?;
    let uncovered_partitions: Vec<_> = (partitions.iter())
        .filter(|coverage| coverage.start_offset.is_none())
        .map(|coverage| (coverage.topic_key, coverage.partition))
        .collect();
    let mut check = TreeCheck::new(CheckCursor::START);
    let mut repeated_cursor = None;
    loop {
        let cursor = check.cursor;
        // Each step has its own snapshot, because an erasure deletes the objects that an older one names.
        let mut transaction = connection.begin_transaction(TransactionMode::ReadOnlySnapshot).await?;
        let step = Box::pin(check.run_step(&mut transaction)).await;
        let step = transaction.finish_read(step).await?;
        reporter.counts.leaf_count += std::mem::take(&mut check.leaf_count);
        match step {
            CheckStep::Complete => return Ok(()),
            // Without a tree, this check finds only misplaced records, which the earlier checks have named.
            CheckStep::Altered(tree_key, _)
                if has_reported_damage
                    && uncovered_partitions.contains(&(tree_key.topic_key, tree_key.partition)) => {}
            CheckStep::Altered(_, mismatch) => reporter.report_difference(mismatch.into()),
            CheckStep::Corrupt(_, mismatch) if !has_reported_damage => {
                reporter.report_difference(mismatch.into())
            }
            CheckStep::Unchecked(error @ StoreError::Object(_)) if !has_reported_damage => {
                if repeated_cursor.replace(cursor) == Some(cursor) {
                    return Err(error.into());
                }
                check.cursor = cursor;
            }
            _ => {}
        }
    }
}
