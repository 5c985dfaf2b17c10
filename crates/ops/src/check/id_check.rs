//! Checks that each ID has one entry, that the entry is the earliest record, and that its later copies are classified
//! correctly (G4).

use std::collections::HashMap;

use annal_audit::sorter::SortedItems;
use annal_shared::{Entry, EntryId, Time};
use annal_store::rows::{AccountKey, EntryRow};
use annal_store::segment::{Ordinal, SegmentKey};
use annal_store::storage::{Part, load_stored_rows};
use annal_store::{Sql, UserText};
use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::difference::{Difference, DifferenceReporter};
use super::record_digest::{EncodedDigest, PositionKey, RecordDigest, to_position_key};
use super::stack_reader::{RECORDS_PER_LOAD, StackReader};

/// The first bytes of a body's SHA-256.
type DigestPrefix = [u8; 8];
/// The location of a stored entry.
type EntryAddress = (SegmentKey, Ordinal);

/// How a record is stored. An ID's entry sorts before its other records.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum StoredForm {
    Entry(EntryAddress),
    /// A segment's row that a patch removes.
    RemovedEntry(SegmentKey),
    Copy {
        is_unpurged_duplicate: bool,
    },
}

/// One stored record that has an entry's ID. The order of the fields is the sort order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct IdOccurrence {
    account: AccountKey,
    id_bytes: [u8; 16],
    form: StoredForm,
    received_at_millis: i64,
    position_key: PositionKey,
    digest_prefix: Option<DigestPrefix>,
}

impl IdOccurrence {
    pub fn from_removed_entry(part: &Part, row: &EntryRow) -> Self {
        Self {
            account: part.account,
            id_bytes: row.id.to_bytes(),
            form: StoredForm::RemovedEntry(part.segment_key),
            received_at_millis: row.received_at.millis(),
            position_key: (row.topic_key, row.partition, row.offset),
            digest_prefix: None,
        }
    }

    pub fn from_entry(part: &Part, ordinal: Ordinal, row: &EntryRow, record: &EncodedDigest) -> Self {
        Self {
            form: StoredForm::Entry((part.segment_key, ordinal)),
            digest_prefix: record.digest.and_then(|digest| digest.first_chunk().copied()),
            ..Self::from_removed_entry(part, row)
        }
    }

    pub fn from_copy(account: AccountKey, record: &RecordDigest, is_unpurged_duplicate: bool) -> Self {
        Self {
            account,
            id_bytes: record.id.map(EntryId::to_bytes).unwrap_or_default(),
            form: StoredForm::Copy { is_unpurged_duplicate },
            received_at_millis: record.received_at.millis(),
            position_key: record.position_key,
            digest_prefix: record.digest.and_then(|digest| digest.first_chunk().copied()),
        }
    }
}

impl StackReader {
    /// Reports each of `occurrences` that contradicts the entry with its account and ID.
    pub(super) async fn check_ids(
        &mut self,
        mut occurrences: SortedItems<IdOccurrence>,
        reporter: &mut DifferenceReporter<'_>,
    ) -> Result<()> {
        let stack_info = self.info.clone();
        let get_rank = |occurrence: &IdOccurrence| {
            (
                Time::from_millis(occurrence.received_at_millis),
                stack_info.get_position(occurrence.position_key),
            )
        };
        let mut current_entry: Option<(IdOccurrence, EntryAddress)> = None;
        let mut pending_copies = HashMap::new();
        while let Some(occurrence) = occurrences.read_next_item()? {
            current_entry.take_if(|(entry, _)| {
                (entry.account, entry.id_bytes) != (occurrence.account, occurrence.id_bytes)
            });
            let detail = match (occurrence.form, current_entry) {
                (StoredForm::Entry(address), None) => {
                    current_entry = Some((occurrence, address));
                    continue;
                }
                (StoredForm::Entry((segment_key, _)), Some((_, (other_segment_key, _)))) => {
                    format!("it is served twice, from the segments {other_segment_key} and {segment_key}")
                }
                // A rebuilt notice replaces a row that has the same position.
                (StoredForm::RemovedEntry(_), Some((entry, _)))
                    if get_rank(&entry) <= get_rank(&occurrence) =>
                {
                    continue;
                }
                (StoredForm::RemovedEntry(segment_key), _) => {
                    format!("a patch removes it, but no earlier record is the entry (segment {segment_key})")
                }
                (StoredForm::Copy { is_unpurged_duplicate }, Some((entry, address)))
                    if get_rank(&entry) < get_rank(&occurrence) =>
                {
                    // The common case, a duplicate with the entry's bytes, needs neither body.
                    if !is_unpurged_duplicate || occurrence.digest_prefix != entry.digest_prefix {
                        pending_copies.insert(occurrence.position_key, address);
                    }
                    if pending_copies.len() >= RECORDS_PER_LOAD {
                        self.check_copies(std::mem::take(&mut pending_copies), reporter).await?;
                    }
                    continue;
                }
                (StoredForm::Copy { .. }, _) => {
                    "it is stored as a later copy, but no earlier record is the entry".to_owned()
                }
            };
            let select_name = Sql::new("SELECT name FROM accounts WHERE key = $1").bind(occurrence.account);
            let name_row = self.connection.fetch_optional(select_name).await?;
            let account = name_row.map(|row| row.decode().map(UserText::into_string)).transpose()?;
            let may_have_unreadable_entry = current_entry.is_none()
                && account.as_ref().is_some_and(|name| self.unreadable_ranges.contains_account(name));
            if !may_have_unreadable_entry {
                reporter.report_difference(Difference {
                    position: Some(stack_info.get_position(occurrence.position_key)),
                    account,
                    id: Some(EntryId::from_bytes(occurrence.id_bytes)),
                    ..stack_info.build_inconsistency(&detail)
                });
            }
        }
        self.check_copies(pending_copies, reporter).await
    }

    /// Classifies the copy at each position of `entry_addresses` again, against the entry at its address.
    async fn check_copies(
        &mut self,
        entry_addresses: HashMap<PositionKey, EntryAddress>,
        reporter: &mut DifferenceReporter<'_>,
    ) -> Result<()> {
        let mut distinct_addresses = Vec::from_iter(entry_addresses.values().copied());
        distinct_addresses.sort_unstable();
        distinct_addresses.dedup();
        let entry_rows: HashMap<_, _> =
            load_stored_rows(&mut self.connection, &distinct_addresses).await?.into_iter().collect();
        let positions = Vec::from_iter(entry_addresses.keys().copied());
        for later_copy in self.load_rejected_records(&positions).await? {
            let mut entry_row = entry_rows[&entry_addresses[&to_position_key(&later_copy.position)]].clone();
            entry_row.apply_redactions(&later_copy.account, &self.info.erasures);
            let entry = Entry::from_packed_bytes(&entry_row.body);
            let expected_copy =
                self.info.erasures.apply_to_rejected_record(later_copy.clone(), entry.as_ref());
            if expected_copy.is_some_and(|expected_copy| expected_copy != later_copy) {
                let detail = "this later copy is misclassified, or an erasure was not applied to it";
                reporter.report_difference(Difference {
                    position: Some(later_copy.position),
                    account: Some(later_copy.account),
                    id: later_copy.id,
                    ..self.info.build_inconsistency(detail)
                });
            }
        }
        Ok(())
    }
}
