//! Checks one segment against its catalogue rows and the stack's erasures, and reduces its entries to digests. This
//! module does no I/O.

use std::sync::Arc;

use annal_shared::ErasureSet;
use annal_store::rows::{AccountKey, EntryRow};
use annal_store::segment::{Ordinal, SegmentBuilder};
use annal_store::storage::{Part, Patch, SegmentContent};

use super::catalogue::CatalogueRows;
use super::difference::Difference;
use super::id_check::IdOccurrence;
use super::record_digest::EncodedDigest;
use super::stack_reader::StackInfo;

/// The account with which a row that no part covers is rebuilt. No account has this key.
const UNKNOWN_ACCOUNT: AccountKey = -1;

/// The inputs for checking one segment, and the results.
pub(super) struct SegmentCheck {
    pub catalogue_rows: CatalogueRows,
    pub digests: Vec<EncodedDigest>,
    pub id_occurrences: Vec<IdOccurrence>,
    pub differences: Vec<Difference>,
    /// Whether the entries could not be read.
    pub is_unreadable: bool,
    stack: Arc<StackInfo>,
    all_erasures: Arc<ErasureSet>,
}

impl SegmentCheck {
    pub fn new(catalogue_rows: CatalogueRows, stack: Arc<StackInfo>, all_erasures: Arc<ErasureSet>) -> Self {
        Self {
            catalogue_rows,
            digests: Vec::new(),
            id_occurrences: Vec::new(),
            differences: Vec::new(),
            is_unreadable: false,
            stack,
            all_erasures,
        }
    }

    /// Runs every check. `content` is the segment, or the reason why it cannot be read.
    pub fn check_segment(mut self, content: Result<SegmentContent, String>) -> Self {
        let decoded_content = content.and_then(|content| {
            let rows = content.decode_rows().filter(|rows| !rows.is_empty());
            Ok((rows.ok_or("its blocks of entries are malformed")?, content))
        });
        match decoded_content {
            Ok((rows, content)) => {
                let parts = std::mem::take(&mut self.catalogue_rows.parts);
                for part in &parts {
                    self.check_part(part, &rows);
                }
                self.catalogue_rows.parts = parts;
                self.compare_with_rebuilt_segment(&content, rows);
            }
            Err(reason) => {
                let entry_count: usize =
                    self.catalogue_rows.parts.iter().map(|part| part.ordinals.len()).sum();
                self.report_segment(&format!(
                    "is damaged, so its {entry_count} entries were not checked: {reason}"
                ));
                self.is_unreadable = true;
            }
        }
        self
    }

    fn report_segment(&mut self, predicate: &str) {
        let detail = format!("segment {} {predicate}", self.catalogue_rows.segment_key);
        self.differences.push(self.stack.build_inconsistency(&detail));
    }

    fn report_entry(&mut self, part: &Part, row: &EntryRow, detail: &str) {
        self.differences.push(Difference {
            position: Some(self.stack.get_position((row.topic_key, row.partition, row.offset))),
            account: Some(part.account_name.to_string()),
            id: Some(row.id),
            ..self.stack.build_inconsistency(&format!("{detail} (segment {})", part.segment_key))
        });
    }

    /// Checks the rows of `part`. `segment_rows` has all rows of the segment.
    fn check_part(&mut self, part: &Part, segment_rows: &[EntryRow]) {
        let part_rows = segment_rows.iter().skip(part.ordinals.start as usize).take(part.ordinals.len());
        // Reads use binary search on both.
        if !part_rows.clone().is_sorted_by_key(|row| row.id)
            || !part.patches.iter().is_sorted_by_key(|(id, _)| id)
        {
            self.report_segment("has a part whose entries or patches are not sorted by ID");
        }
        // A segment that has a lineage retains its displaced entries, and their patches.
        let is_pending =
            |(_, patch): (_, &Patch)| *patch != Patch::REMOVAL || !self.catalogue_rows.has_lineage();
        if part.patches.iter().any(is_pending) && !self.catalogue_rows.is_rewrite_requested() {
            self.report_segment(
                "has patches and is not marked for rewriting, so erased content may remain in it",
            );
        }
        for (row, ordinal) in part_rows.zip(part.ordinals.clone()) {
            self.check_entry(part, ordinal, row);
        }
    }

    fn check_entry(&mut self, part: &Part, ordinal: Ordinal, stored_row: &EntryRow) {
        let account = &*part.account_name;
        let id = stored_row.id;
        if stored_row.get_account_name() != account {
            self.report_entry(part, stored_row, "it belongs to another account than its part");
        }
        if self.stack.erasures.is_below_floor(account, id.retention_time()) {
            if !stored_row.is_tombstone() && !self.catalogue_rows.is_rewrite_requested() {
                self.report_entry(part, stored_row, "it is below a floor, and was not deleted");
            }
            return;
        }
        let Some(mut row) = part.patches.apply_to_row(stored_row.clone()) else {
            self.id_occurrences.push(IdOccurrence::from_removed_entry(part, stored_row));
            return;
        };
        if row.redaction > row.compute_redaction(account, &self.stack.erasures) {
            self.report_entry(part, &row, "it is redacted, but no erasure requests that");
        } else if row.apply_redactions(account, &self.stack.erasures) {
            self.report_entry(part, &row, "an erasure was not applied to it");
        }
        let mut digest = EncodedDigest::from_entry_row(account, &row);
        self.id_occurrences.push(IdOccurrence::from_entry(part, ordinal, &row, &digest));

        // The comparison is with the entry as it will be once this stack has applied `all_erasures`.
        if self.all_erasures.is_below_floor(account, id.retention_time()) {
            return;
        }
        if row.apply_redactions(account, &self.all_erasures) {
            digest = EncodedDigest::from_entry_row(account, &row);
        }
        self.digests.push(digest);
    }

    /// Builds a segment from `rows`, and compares the catalogue rows and the indexes of `content` with its.
    fn compare_with_rebuilt_segment(&mut self, content: &SegmentContent, rows: Vec<EntryRow>) {
        let mut row_accounts = vec![UNKNOWN_ACCOUNT; rows.len()];
        for part in &self.catalogue_rows.parts {
            for account in
                row_accounts.iter_mut().skip(part.ordinals.start as usize).take(part.ordinals.len())
            {
                *account = part.account;
            }
        }
        let mut builder = SegmentBuilder::default();
        for (account, row) in row_accounts.into_iter().zip(rows) {
            builder.add_row(account, row);
        }
        let rebuilt_segment = builder.finish_segment().expect("`rows` is not empty");
        if let Some(table) = self.catalogue_rows.find_incorrect_table(&rebuilt_segment, content.count_pages())
        {
            self.report_segment(&format!(
                "has a missing or incorrect row in `{table}`, so reads may miss its entries"
            ));
        }
        let rebuilt_content =
            SegmentContent::from_new_segment(&rebuilt_segment).expect("a new segment is valid");
        if let Some(section_name) = content.find_index_difference(&rebuilt_content) {
            self.report_segment(&format!(
                "has entries that its {section_name} does not match; run `annal reindex`"
            ));
        }
    }
}
