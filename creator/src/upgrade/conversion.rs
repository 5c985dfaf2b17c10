//! Converts the rows of `version_1_entries` to segments.

use std::collections::{HashMap, VecDeque};

use annal_shared::Time;
use annal_store::read::Version1Entry;
use annal_store::rows::{ALL_ACCOUNTS_KEY, AccountKey};
use annal_store::segment::NewSegment;
use annal_store::storage::insert_segments;
use annal_store::{Connection, Result, TransactionMode, define_row};

use super::checkpoint::Checkpoint;
use super::{ConversionProgress, UpgradeError};
use crate::segment_pipeline::SegmentPipeline;

/// Stores every entry of `version_1_entries` that is served as segments, and returns their number. It omits the
/// notices, which the caller derives again.
pub(super) async fn convert_entries(
    connection: &mut Connection,
    on_progress: &mut (dyn FnMut(ConversionProgress) + Send),
) -> Result<u64, UpgradeError> {
    let stored_checkpoint = Checkpoint::load_or_create(connection).await?;
    let total_row_count: i64 =
        connection.fetch_all("SELECT count(*) FROM version_1_entries").await?.remove(0).decode()?;
    let end_address = connection.find_version_1_end_address().await?;
    let floors = Floors::load(connection).await?;
    let mut writer = SegmentWriter { stored_checkpoint, total_row_count, on_progress };
    writer.report_progress();

    let mut pipeline = SegmentPipeline::default();
    let mut checkpoint = stored_checkpoint;
    let mut previous_address = checkpoint.last_address;
    let mut unprocessed_entries = VecDeque::new();
    while previous_address < end_address {
        previous_address = connection
            .read_version_1_entries(previous_address, |entry| unprocessed_entries.push_back(entry))
            .await?;
        while let Some(entry) = unprocessed_entries.pop_front() {
            let is_converted = !entry.row.id.is_notice() && !floors.is_below_floor(&entry);
            checkpoint.advance_past(&entry, is_converted);
            if is_converted {
                pipeline.add_row(entry.account, entry.row);
            }
            if pipeline.is_batch_full()
                && let Some((segments, batch_checkpoint)) = pipeline.submit_batch(checkpoint).await
            {
                writer.commit_batch(connection, &segments, batch_checkpoint).await?;
            }
        }
    }
    if let Some((segments, batch_checkpoint)) = pipeline.submit_batch(checkpoint).await {
        writer.commit_batch(connection, &segments, batch_checkpoint).await?;
    }
    while let Some((segments, batch_checkpoint)) = pipeline.finish_oldest_build().await {
        writer.commit_batch(connection, &segments, batch_checkpoint).await?;
    }

    if checkpoint.row_count != total_row_count {
        checkpoint.discard_segments(connection).await?;
        return Err(UpgradeError::RowCountMismatch {
            found: checkpoint.row_count,
            expected: total_row_count,
        });
    }
    Ok(checkpoint.entry_count as u64)
}

/// Commits the batches, and reports each commit.
struct SegmentWriter<'a> {
    stored_checkpoint: Checkpoint,
    total_row_count: i64,
    on_progress: &'a mut (dyn FnMut(ConversionProgress) + Send),
}

impl SegmentWriter<'_> {
    async fn commit_batch(
        &mut self,
        connection: &mut Connection,
        segments: &[NewSegment],
        batch_checkpoint: Checkpoint,
    ) -> Result<(), UpgradeError> {
        let mut transaction = connection.begin_transaction(TransactionMode::Write).await?;
        self.stored_checkpoint.compare_and_set(&mut transaction, &batch_checkpoint).await?;
        insert_segments(&mut transaction, segments).await?;
        // A crash loses the segments and their checkpoint together.
        let commit_settings = transaction.get_asynchronous_commit_statements();
        transaction.commit_with_statements(commit_settings).await?;
        self.stored_checkpoint = batch_checkpoint;
        self.report_progress();
        Ok(())
    }

    fn report_progress(&mut self) {
        (self.on_progress)(ConversionProgress {
            completed_row_count: self.stored_checkpoint.row_count as u64,
            total_row_count: self.total_row_count as u64,
        });
    }
}

define_row! {
    /// An account's key and floor.
    struct FloorRow {
        account: AccountKey,
        floor: Time,
    }
}

/// The floor of `*`, and every floor that is higher. Version 1 hid the rows below a floor until it had deleted them.
struct Floors(HashMap<AccountKey, Time>);

impl Floors {
    async fn load(connection: &mut Connection) -> Result<Self> {
        let select_floors = "SELECT key, floor_at FROM accounts WHERE key = 0 OR floor_at > (SELECT floor_at FROM accounts WHERE key = 0)";
        let mut floors = HashMap::new();
        let floor_scan = connection.for_each_row(select_floors, |row| {
            let FloorRow { account, floor } = row.decode()?;
            floors.insert(account, floor);
            Ok(())
        });
        floor_scan.await?;
        Ok(Self(floors))
    }

    fn is_below_floor(&self, entry: &Version1Entry) -> bool {
        let floor = self.0.get(&entry.account).or_else(|| self.0.get(&ALL_ACCOUNTS_KEY));
        floor.is_some_and(|floor| entry.row.id.time() < *floor)
    }
}
