//! Reads each of a stack's segments and rejected records once, and sorts their digests by position and by ID.

use std::collections::VecDeque;
use std::sync::Arc;

use annal_audit::sorter::{ExternalSorter, SortedItems};
use annal_shared::{EntryId, ErasureSet, Position, Reason, RedactionLevel, Time};
use annal_store::rows::{AccountKey, PositionRow};
use annal_store::{Database, ParsedColumn, UserText, define_row};
use anyhow::{Context, Result};
use tokio::task::JoinHandle;

use super::catalogue::{CatalogueRows, SELECT_SEGMENT_KEYS};
use super::difference::DifferenceReporter;
use super::id_check::IdOccurrence;
use super::record_digest::{EncodedDigest, PositionKey, RecordDigest, RecordKind};
use super::segment_check::SegmentCheck;
use super::segment_reader::read_segment;
use super::stack_reader::{RECORDS_PER_LOAD, StackReader};

/// The number of segments that are checked in parallel, and so are in memory.
const MAX_CONCURRENT_CHECKS: usize = 2;

/// The database hashes the bodies, so that they are not transferred.
const SELECT_REJECTED_DIGESTS: &str = "SELECT log_topic, log_partition, log_offset, received_at, account, name, id, \
    sha256(body), reason, aged_at FROM unserved LEFT JOIN accounts ON key = account";

define_row! {
    /// The columns of [`SELECT_REJECTED_DIGESTS`].
    struct RejectedDigestRow<'r> {
        position: PositionRow,
        received_at: Time,
        account_key: AccountKey,
        account_name: UserText,
        id: Option<EntryId>,
        digest: Option<&'r [u8]>,
        reason: ParsedColumn<Reason>,
        retention_time: Time,
    }
}

/// The state of one stack's scan.
struct StackScan<'a, 'o> {
    database: &'a Database,
    stack: &'a mut StackReader,
    all_erasures: &'a Arc<ErasureSet>,
    reporter: &'a mut DifferenceReporter<'o>,
    digests: ExternalSorter<EncodedDigest>,
    id_occurrences: ExternalSorter<IdOccurrence>,
    /// The rejected records that an erasure targets, and whose bodies have not been loaded yet.
    erased_positions: Vec<PositionKey>,
}

/// Checks the internal consistency of `stack`, which is a view of `database`. Returns its records in position order,
/// as they will be once it has applied `all_erasures`.
pub(super) async fn scan_stack(
    database: &Database,
    stack: &mut StackReader,
    all_erasures: &Arc<ErasureSet>,
    reporter: &mut DifferenceReporter<'_>,
) -> Result<SortedItems<EncodedDigest>> {
    let mut scan = StackScan {
        database,
        stack,
        all_erasures,
        reporter,
        digests: ExternalSorter::new(),
        id_occurrences: ExternalSorter::new(),
        erased_positions: Vec::new(),
    };
    scan.scan_segments().await?;
    scan.scan_rejected_records().await?;
    scan.stack.check_ids(scan.id_occurrences.into_sorted_items()?, scan.reporter).await?;
    scan.stack.check_consistency(scan.reporter).await?;
    Ok(scan.digests.into_sorted_items()?)
}

impl StackScan<'_, '_> {
    async fn scan_segments(&mut self) -> Result<()> {
        let declare_cursor = format!("DECLARE segment_keys NO SCROLL CURSOR FOR {SELECT_SEGMENT_KEYS}");
        self.stack.connection.execute_raw(&declare_cursor).await?;
        let mut running_checks = VecDeque::<JoinHandle<SegmentCheck>>::new();
        while let Some(row) = self.stack.connection.fetch_optional("FETCH 1 FROM segment_keys").await? {
            let segment_key = row.decode()?;
            let catalogue_rows = CatalogueRows::load(&mut self.stack.connection, segment_key).await?;
            let content = read_segment(&mut self.stack.connection, self.database, segment_key).await;
            let content = content.context(self.stack.info.name)?;
            if running_checks.len() >= MAX_CONCURRENT_CHECKS
                && let Some(oldest_check) = running_checks.pop_front()
            {
                self.collect_results(oldest_check.await?)?;
            }
            let check = SegmentCheck::new(catalogue_rows, self.stack.info.clone(), self.all_erasures.clone());
            running_checks.push_back(tokio::task::spawn_blocking(move || check.check_segment(content)));
        }
        for running_check in running_checks {
            self.collect_results(running_check.await?)?;
        }
        Ok(())
    }

    fn collect_results(&mut self, check: SegmentCheck) -> Result<()> {
        if check.is_unreadable {
            for part in &check.catalogue_rows.parts {
                self.stack.unreadable_ranges.add_part(part);
            }
        }
        for difference in check.differences {
            self.reporter.report_difference(difference);
        }
        for digest in check.digests {
            self.digests.add_item(digest)?;
            self.reporter.advance_progress();
        }
        for occurrence in check.id_occurrences {
            self.id_occurrences.add_item(occurrence)?;
        }
        Ok(())
    }

    async fn scan_rejected_records(&mut self) -> Result<()> {
        let declare_cursor =
            format!("DECLARE rejected_records NO SCROLL CURSOR FOR {SELECT_REJECTED_DIGESTS}");
        self.stack.connection.execute_raw(&declare_cursor).await?;
        while let rows = self.stack.connection.fetch_all("FETCH 8192 FROM rejected_records").await?
            && !rows.is_empty()
        {
            for row in rows {
                self.add_rejected_record(row.decode()?).await?;
                self.reporter.advance_progress();
            }
        }
        self.add_erased_records().await
    }

    async fn add_rejected_record(&mut self, row: RejectedDigestRow<'_>) -> Result<()> {
        let stack_info = self.stack.info.clone();
        let position = stack_info.get_position(row.position.to_key());
        let reason = row.reason.0;
        let record = RecordDigest {
            position_key: row.position.to_key(),
            topic: position.topic.clone(),
            received_at: row.received_at,
            account: row.account_name.into_string(),
            id: row.id,
            kind: RecordKind::from_reason(reason),
            digest: row.digest.and_then(|digest| digest.try_into().ok()),
        };
        // The `aged_at` of a tombstone is later than the time of its ID.
        let tombstone_id = row.id.filter(|_| reason == Reason::Duplicate && row.digest.is_none());
        let retention_time = tombstone_id.map_or(row.retention_time, EntryId::retention_time);
        if reason.is_copy() && !stack_info.erasures.is_below_floor(&record.account, retention_time) {
            let is_unpurged_duplicate =
                reason == Reason::Duplicate && !stack_info.erasures.is_purged(&record.account, &position);
            self.id_occurrences.add_item(IdOccurrence::from_copy(
                row.account_key,
                &record,
                is_unpurged_duplicate,
            ))?;
        }
        if self.all_erasures.is_below_floor(&record.account, retention_time) {
            return Ok(());
        }
        if get_erasure_effect(self.all_erasures, &record.account, record.id, &position) == (None, false, 0) {
            return Ok(self.digests.add_item(record.into())?);
        }
        // The stored body may not be the one that reads return, so the database's hash is not used.
        self.erased_positions.push(record.position_key);
        if self.erased_positions.len() >= RECORDS_PER_LOAD {
            self.add_erased_records().await?;
        }
        Ok(())
    }

    /// Loads the records at `erased_positions`, and adds their digests after applying `all_erasures`.
    async fn add_erased_records(&mut self) -> Result<()> {
        for record in self.stack.load_rejected_records(&std::mem::take(&mut self.erased_positions)).await? {
            let get_effect =
                |erasures| get_erasure_effect(erasures, &record.account, record.id, &record.position);
            // The stack's own erasures are not applied again, so that a failure to apply one is reported.
            let erased_record = if get_effect(&self.stack.info.erasures) == get_effect(self.all_erasures) {
                Some(record)
            } else {
                self.all_erasures.apply_to_rejected_record(record, None)
            };
            if let Some(erased_record) = erased_record {
                self.digests.add_item(RecordDigest::from(erased_record).into())?;
            }
        }
        Ok(())
    }
}

/// Returns the redaction level of a rejected record under `erasures`, whether it is purged, and its number of value
/// targets.
fn get_erasure_effect(
    erasures: &ErasureSet,
    account: &str,
    id: Option<EntryId>,
    position: &Position,
) -> (Option<RedactionLevel>, bool, usize) {
    let redaction = id.and_then(|id| erasures.get_redaction(account, id));
    let value_target_count = erasures.list_record_targets(account, id, position).len();
    (redaction, erasures.is_purged(account, position), value_target_count)
}
