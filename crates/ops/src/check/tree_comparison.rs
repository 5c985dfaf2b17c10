//! Compares the Merkle trees of two stacks, which must sign the same roots for the offsets that both have applied.

use std::collections::VecDeque;

use annal_shared::Position;
use annal_shared::proof::TreeState;
use annal_store::proof::{PartitionCoverage, TreeAccount, list_partition_coverage};
use annal_store::{Connection, StoreError, define_row};
use anyhow::Result;

use super::difference::{Difference, DifferenceKind, DifferenceReporter};

define_row! {
    /// Identifies a tree in every stack.
    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
    struct TreeName {
        account_name: Vec<u8>,
        topic_key: i32,
        partition: i32,
    }
}

define_row! {
    /// A row of `trees`, with its account's name.
    #[derive(PartialEq, Eq)]
    struct TreeRow {
        name: TreeName,
        size: i64,
        state_bytes: Vec<u8>,
    }
}

/// Reads a stack's trees in the order of their names.
struct TreeScanner<'a> {
    connection: &'a mut Connection,
    partitions: Vec<PartitionCoverage>,
    buffered_rows: VecDeque<TreeRow>,
}

impl<'a> TreeScanner<'a> {
    async fn open(connection: &'a mut Connection) -> Result<Self> {
        let declare_cursor = "DECLARE tree_states NO SCROLL CURSOR FOR SELECT name, log_topic, log_partition, size, state \
            FROM trees JOIN accounts ON key = account ORDER BY 1, 2, 3";
        connection.execute_raw(declare_cursor).await?;
        let partitions = list_partition_coverage(connection).await?;
        Ok(Self { connection, partitions, buffered_rows: VecDeque::new() })
    }

    async fn peek_name(&mut self) -> Result<Option<TreeName>> {
        if self.buffered_rows.is_empty() {
            for row in self.connection.fetch_all("FETCH 1024 FROM tree_states").await? {
                self.buffered_rows.push_back(row.decode()?);
            }
        }
        Ok(self.buffered_rows.front().map(|row| row.name.clone()))
    }

    fn find_partition(&self, topic_key: i32, partition: i32) -> Option<&PartitionCoverage> {
        self.partitions
            .iter()
            .find(|coverage| (coverage.topic_key, coverage.partition) == (topic_key, partition))
    }

    /// Returns the state of a tree before `end_offset`, which is `Some(None)` if it is empty there. Returns `None` if
    /// that state is inside the expired prefix.
    async fn compute_state(
        &mut self,
        name: &TreeName,
        end_offset: i64,
    ) -> Result<Option<Option<TreeState>>, StoreError> {
        let account_name = String::from_utf8_lossy(&name.account_name);
        let Some(account) = TreeAccount::find_by_name(self.connection, &account_name).await? else {
            return Ok(Some(None));
        };
        let mut trees = account.load_trees(self.connection, &self.partitions).await?;
        trees.retain(|tree| {
            (tree.coverage.topic_key, tree.coverage.partition) == (name.topic_key, name.partition)
        });
        let Some(tree) = trees.pop() else { return Ok(Some(None)) };
        let expired_prefix = tree.find_expired_prefix(self.connection).await?;
        if expired_prefix.is_some_and(|prefix| prefix.last_leaf.offset >= end_offset) {
            return Ok(None);
        }
        tree.compute_state_before(self.connection, end_offset).await.map(Some)
    }
}

/// Reports each tree that differs. Both connections must be in snapshot transactions.
pub(super) async fn compare_trees(
    first_connection: &mut Connection,
    second_connection: &mut Connection,
    reporter: &mut DifferenceReporter<'_>,
) -> Result<()> {
    let mut first_scanner = TreeScanner::open(first_connection).await?;
    let mut second_scanner = TreeScanner::open(second_connection).await?;
    // The topic key and the last common position of each partition whose coverage is the same in both stacks.
    let mut comparable_partitions = Vec::new();
    for first_coverage in &first_scanner.partitions {
        let PartitionCoverage { topic, topic_key, partition, .. } = first_coverage.clone();
        let Some(second_coverage) = second_scanner.find_partition(topic_key, partition) else { continue };
        let end_offset = first_coverage.next_offset.min(second_coverage.next_offset);
        let [first_start, second_start] = [first_coverage, second_coverage]
            .map(|coverage| coverage.start_offset.unwrap_or(i64::MAX).min(end_offset));
        let position = Position { topic, partition, offset: first_start.min(second_start) };
        if first_start == second_start {
            comparable_partitions.push((topic_key, Position { offset: end_offset - 1, ..position }));
        } else {
            let detail = "only one stack's trees cover this offset, so the stacks sign different manifests";
            reporter.report_difference(build_difference(position, None, detail));
        }
    }

    while let Some(name) =
        first_scanner.peek_name().await?.into_iter().chain(second_scanner.peek_name().await?).min()
    {
        let [first_row, second_row] = [&mut first_scanner, &mut second_scanner]
            .map(|scanner| scanner.buffered_rows.pop_front_if(|row| row.name == name));
        let comparable_partition = (comparable_partitions.iter()).find(|(topic_key, position)| {
            (*topic_key, position.partition) == (name.topic_key, name.partition)
        });
        let Some((_, last_position)) = comparable_partition.filter(|_| first_row != second_row) else {
            continue;
        };
        let first_state = first_scanner.compute_state(&name, last_position.offset + 1).await;
        let second_state = second_scanner.compute_state(&name, last_position.offset + 1).await;
        let account = Some(String::from_utf8_lossy(&name.account_name).into_owned());
        match first_state.and_then(|first_state| Ok(first_state.zip(second_state?))) {
            Ok(Some((first_state, second_state))) if first_state != second_state => {
                let detail = "the stacks' trees differ at or before this offset";
                reporter.report_difference(build_difference(last_position.clone(), account, detail));
            }
            Ok(_) => {}
            Err(StoreError::TreeMismatch(mismatch)) => reporter.report_difference((*mismatch).into()),
            Err(error @ StoreError::Corrupt(_)) => {
                reporter.report_difference(build_difference(
                    last_position.clone(),
                    account,
                    &error.to_string(),
                ));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn build_difference(position: Position, account: Option<String>, detail: &str) -> Difference {
    let kind = DifferenceKind::TreeMismatch;
    Difference { kind, position: Some(position), account, id: None, detail: detail.to_owned() }
}
