//! Sorts an export's records by ID, to check each against the notices and to apply G4 to each ID.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use annal_shared::{EntryId, Position, Time};
use serde::{Deserialize, Serialize};

use super::finding::{Finding, FindingKind, FindingSink};
use super::ledger::{ErasureClaim, ErasureLedger};
use super::report::RecordCounts;
use super::served_entry::ProvedFields;
use crate::sorter::ExternalSorter;
use crate::{Manifest, TreeId};

/// Bounds the memory that a file of invented positions can use.
const MAX_PARTITION_COUNT: usize = 1_000_000;

/// What an export claims about a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum RecordKind {
    Entry(ErasureClaim),
    Withheld,
    Uncovered,
    Copy(ProvedFields),
    Purged,
    /// Only the time of its ID is known.
    Expired,
}

impl RecordKind {
    fn is_copy(self) -> bool {
        matches!(self, Self::Copy(_) | Self::Purged)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct SortedRecord {
    id_bytes: [u8; 16],
    received_at_millis: i64,
    partition_index: u32,
    offset: i64,
    kind: RecordKind,
}

struct Record {
    id: EntryId,
    /// The append time and the position. The lowest of an ID's records is its entry.
    rank: (Time, Position),
    kind: RecordKind,
}

impl Record {
    fn to_finding(&self, kind: FindingKind, detail: impl Into<String>) -> Finding {
        let id = (self.kind != RecordKind::Expired).then_some(self.id);
        Finding::new(kind, detail).with_record(id, self.rank.1.clone())
    }
}

#[derive(Default)]
pub(super) struct RecordSorter {
    sorter: ExternalSorter<SortedRecord>,
    partition_indexes: HashMap<(Arc<str>, i32), u32>,
}

/// What the records are checked against.
pub(super) struct RecordContext<'a> {
    pub manifest: &'a Manifest,
    pub ledger: &'a ErasureLedger,
    /// Returns whether a tree has the root that a trusted key has signed.
    pub is_authentic_tree: &'a dyn Fn(&TreeId) -> bool,
}

impl RecordSorter {
    pub fn add_record(
        &mut self,
        id: EntryId,
        position: &Position,
        received_at: Time,
        kind: RecordKind,
    ) -> io::Result<()> {
        let partition_count = self.partition_indexes.len();
        if partition_count > MAX_PARTITION_COUNT {
            return Err(io::Error::other(format!("the export has over {MAX_PARTITION_COUNT} partitions")));
        }
        let partition_key = (position.topic.clone(), position.partition);
        self.sorter.add_item(SortedRecord {
            id_bytes: id.to_bytes(),
            received_at_millis: received_at.millis(),
            partition_index: *self.partition_indexes.entry(partition_key).or_insert(partition_count as u32),
            offset: position.offset,
            kind,
        })
    }

    /// Reports each record that is not accounted for, and counts the others.
    pub fn check_records(
        self,
        context: &RecordContext<'_>,
        findings: &mut FindingSink<'_>,
    ) -> io::Result<RecordCounts> {
        let mut partitions: Vec<_> = self.partition_indexes.into_iter().collect();
        partitions.sort_by_key(|(_, partition_index)| *partition_index);
        let to_tree = |((topic, partition), _)| {
            let tree_id = TreeId { account: context.manifest.account().to_owned(), topic, partition };
            ((context.is_authentic_tree)(&tree_id), tree_id)
        };
        let trees: Vec<_> = partitions.into_iter().map(to_tree).collect();
        let mut counts = RecordCounts::default();
        let mut id_group = None::<IdGroup>;
        let mut sorted_records = self.sorter.into_sorted_items()?;
        while let Some(sorted_record) = sorted_records.read_next_item()? {
            let (is_authentic, tree_id) = &trees[sorted_record.partition_index as usize];
            let record = Record {
                id: EntryId::from_bytes(sorted_record.id_bytes),
                rank: (
                    Time::from_millis(sorted_record.received_at_millis),
                    tree_id.to_position(sorted_record.offset),
                ),
                kind: sorted_record.kind,
            };
            match check_record(&record, context, &mut counts) {
                Ok(count) => *count += u64::from(*is_authentic || record.kind == RecordKind::Uncovered),
                Err(finding) => findings.report_finding(finding),
            }
            match &mut id_group {
                _ if record.kind == RecordKind::Expired => {}
                Some(id_group) if id_group.first_record.id == record.id => {
                    id_group.add_record(record, findings)
                }
                _ => {
                    let next_group = IdGroup { first_record: record, has_copy: false };
                    if let Some(finished_group) = id_group.replace(next_group) {
                        finished_group.check_first_record(context, &mut counts, findings);
                    }
                }
            }
        }
        if let Some(finished_group) = id_group {
            finished_group.check_first_record(context, &mut counts, findings);
        }
        Ok(counts)
    }
}

/// Returns the member of `counts` that includes `record`, or a finding if no notice or uncovered range accounts for it.
fn check_record<'c>(
    record: &Record,
    RecordContext { manifest, ledger, .. }: &RecordContext<'_>,
    counts: &'c mut RecordCounts,
) -> Result<&'c mut u64, Finding> {
    let account = manifest.account();
    let position = &record.rank.1;
    let report_removal = |detail: &str| Err(record.to_finding(FindingKind::Removed, detail));
    match record.kind {
        RecordKind::Entry(ErasureClaim::NONE) => Ok(&mut counts.verified),
        RecordKind::Entry(claim) => match ledger.check_claim(account, record.id, position, claim) {
            Ok(()) if claim.has_unproved_fields => Ok(&mut counts.partly_verified),
            Ok(()) => Ok(&mut counts.redacted),
            Err(detail) => Err(record.to_finding(FindingKind::Changed, detail)),
        },
        RecordKind::Withheld => Ok(&mut counts.withheld),
        RecordKind::Uncovered if manifest.uncovered_ranges().iter().any(|range| range.contains(position)) => {
            Ok(&mut counts.not_covered)
        }
        RecordKind::Uncovered => Err(record
            .to_finding(FindingKind::Added, "it is marked as uncovered, but a tree covers its position")),
        RecordKind::Copy(ProvedFields::None)
            if ledger.get_fields_proved_after_value_redaction(account, record.id, position)
                != ProvedFields::None =>
        {
            report_removal("it is marked as a copy, but its ID is not proved")
        }
        RecordKind::Purged if !ledger.is_purged(account, position) => {
            report_removal("it is marked as purged, but no purge on record has its position")
        }
        RecordKind::Copy(_) | RecordKind::Purged => Ok(&mut counts.copies),
        RecordKind::Expired if ledger.is_expired(account, record.id.time()) => Ok(&mut counts.expired),
        RecordKind::Expired => report_removal(&format!(
            "it is marked as expired, but no floor in force covers its time, {}",
            record.id.time()
        )),
    }
}

/// The records of one ID. Only the first by rank is retained, because an ID can have any number of copies.
struct IdGroup {
    first_record: Record,
    has_copy: bool,
}

impl IdGroup {
    fn add_record(&mut self, mut record: Record, findings: &mut FindingSink<'_>) {
        if record.rank < self.first_record.rank {
            std::mem::swap(&mut record, &mut self.first_record);
        }
        self.has_copy |= record.kind.is_copy();
        if !record.kind.is_copy() {
            let detail =
                format!("the record at {} has the same ID, and is not later", self.first_record.rank.1);
            findings.report_finding(record.to_finding(FindingKind::Added, detail));
        }
    }

    fn check_first_record(
        self,
        RecordContext { manifest, ledger, .. }: &RecordContext<'_>,
        counts: &mut RecordCounts,
        findings: &mut FindingSink<'_>,
    ) {
        // A floor that commits during an export can hide an entry after its copy in another tree was written.
        if self.first_record.kind.is_copy()
            && !ledger.is_expired(manifest.account(), self.first_record.id.retention_time())
        {
            let detail =
                "it is marked as a later copy, but the export has no intact earlier record with its ID";
            findings.report_finding(self.first_record.to_finding(FindingKind::Removed, detail));
        } else if self.first_record.kind == RecordKind::Uncovered && self.has_copy {
            counts.not_covered_with_signed_copy += 1;
        }
    }
}
