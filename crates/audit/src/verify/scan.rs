//! Applies an export's lines in order: pairs each entry with its leaf, and records what must be checked at the end.

use std::collections::HashMap;
use std::io;

use annal_shared::proof::{Blinding, Digest, Leaf};
use annal_shared::{Entry, EntryId, Position, Time};
use sha2::{Digest as _, Sha256};

use super::finding::{Finding, FindingKind, FindingSink};
use super::ledger::ErasureClaim;
use super::parsed_line::{LineContent, ParsedLine};
use super::previous::Previous;
use super::records::{RecordKind, RecordSorter};
use super::served_entry::{ProvedFields, ServedEntry};
use super::tree_scan::TreeScan;
use crate::TreeId;
use crate::export::{ACCESS_LOG_TYPE, Disclosure, EndLine, ExportScope, LeafLine, ProofLine, TreeLine};

/// Bounds the memory that a file of tree lines can use. The line of a manifest cannot list more trees.
const MAX_TREE_COUNT: usize = 250_000;

/// The entry line that the last proof line has announced.
enum ExpectedEntry {
    Covered { id: EntryId, leaf: Leaf, blinding: Blinding, line_number: u64 },
    Uncovered,
}

/// A notice whose leaf has been checked.
pub(super) struct DisclosedNotice {
    pub notice: Entry,
    pub position: Position,
    pub received_at: Time,
}

/// The state after the lines that have been read.
pub(super) struct ExportScan<'a> {
    pub scope: ExportScope,
    pub previous: Option<Previous>,
    pub findings: FindingSink<'a>,
    pub finished_trees: HashMap<TreeId, TreeScan>,
    pub records: RecordSorter,
    pub notices: Vec<DisclosedNotice>,
    pub unproved_hasher: Sha256,
    pub end_line: Option<EndLine>,
    current_tree: Option<TreeScan>,
    expected_entry: Option<ExpectedEntry>,
    line_number: u64,
}

impl<'a> ExportScan<'a> {
    pub fn new(scope: ExportScope, previous: Option<Previous>, findings: FindingSink<'a>) -> Self {
        Self {
            scope,
            previous,
            findings,
            finished_trees: HashMap::new(),
            records: RecordSorter::default(),
            notices: Vec::new(),
            unproved_hasher: Sha256::new(),
            end_line: None,
            current_tree: None,
            expected_entry: None,
            line_number: 0,
        }
    }

    pub fn apply_line(&mut self, ParsedLine { line_number, content }: ParsedLine) -> io::Result<()> {
        self.line_number = line_number;
        match content {
            LineContent::Entry { served_entry, header_digest } => {
                self.apply_entry(&served_entry, header_digest)?
            }
            LineContent::Truncated if self.end_line.is_none() => {}
            LineContent::Proof(proof_line) if self.end_line.is_none() => self.apply_proof_line(proof_line)?,
            LineContent::Proof(_) | LineContent::Truncated => {
                self.report_invalid_line("it follows the manifest")
            }
            LineContent::Invalid { id } => {
                let detail = "it is neither a valid entry nor a proof line";
                let finding = match self.expected_entry.take_if(|expected| expected.may_have_id(id)) {
                    Some(ExpectedEntry::Covered { id, .. }) => {
                        Finding { id: Some(id), ..Finding::new(FindingKind::Changed, detail) }
                    }
                    _ => Finding {
                        id,
                        ..Finding::new(id.map_or(FindingKind::Invalid, |_| FindingKind::Added), detail)
                    },
                };
                self.report_on_line(finding);
            }
        }
        Ok(())
    }

    fn report_on_line(&mut self, finding: Finding) {
        self.findings.report_finding(finding.with_line(self.line_number));
    }

    fn report_invalid_line(&mut self, detail: &str) {
        self.report_on_line(Finding::new(FindingKind::Invalid, detail));
    }

    fn apply_proof_line(&mut self, proof_line: ProofLine) -> io::Result<()> {
        match (self.expected_entry.take(), &self.current_tree) {
            (Some(ExpectedEntry::Covered { id, leaf, line_number, .. }), Some(tree)) => {
                let finding = Finding::new(FindingKind::Removed, "its leaf is not followed by the entry");
                let position = tree.tree_id.to_position(leaf.offset);
                self.findings.report_finding(finding.with_record(Some(id), position).with_line(line_number));
            }
            (Some(_), _) => {
                self.report_on_line(Finding::new(FindingKind::Removed, "an uncovered entry is missing"))
            }
            (None, _) => {}
        }
        match proof_line {
            ProofLine::Export(_) => self.report_invalid_line("it repeats the export's first line"),
            ProofLine::Tree(tree_line) => self.start_tree(tree_line),
            ProofLine::Leaf(leaf_line) => self.apply_leaf(leaf_line)?,
            ProofLine::Uncovered {} => self.expected_entry = Some(ExpectedEntry::Uncovered),
            ProofLine::End(end_line) => {
                self.finish_tree();
                self.end_line = Some(end_line);
            }
        }
        Ok(())
    }

    fn finish_tree(&mut self) {
        if let Some(tree) = self.current_tree.take() {
            self.finished_trees.insert(tree.tree_id.clone(), tree);
        }
    }

    fn start_tree(&mut self, tree_line: TreeLine) {
        self.finish_tree();
        if self.finished_trees.contains_key(&tree_line.origin) || self.finished_trees.len() >= MAX_TREE_COUNT
        {
            let detail = format!("{} is repeated, or follows {MAX_TREE_COUNT} other trees", tree_line.origin);
            return self.report_invalid_line(&detail);
        }
        let previous_head =
            self.previous.as_ref().and_then(|previous| previous.manifest().find_tree(&tree_line.origin));
        match TreeScan::new(tree_line, previous_head.map(|head| head.size)) {
            Ok(tree) => self.current_tree = Some(tree),
            Err(finding) => self.report_on_line(finding),
        }
    }

    fn apply_leaf(&mut self, LeafLine { index, bytes, record }: LeafLine) -> io::Result<()> {
        let Some((leaf, mut tree)) =
            Leaf::from_bytes(&bytes.0).and_then(|leaf| Some((leaf, self.current_tree.take()?)))
        else {
            self.report_invalid_line("the leaf has an unknown version, or is in no tree");
            return Ok(());
        };
        let id = record.get_id();
        let position = tree.tree_id.to_position(leaf.offset);
        match tree.append_leaf(&leaf, index) {
            Some(finding) if finding.kind == FindingKind::Added => {
                self.report_on_line(finding.with_record(id, position.clone()));
            }
            Some(finding) => self.report_on_line(finding),
            None => {}
        }
        if let Some(previous) = &mut self.previous {
            previous.add_current_leaf(&tree.tree_id, &leaf, id)?;
        }
        match self.check_disclosure(record, &leaf, &mut tree) {
            Ok(Some((id, kind))) => self.records.add_record(id, &position, leaf.received_at, kind)?,
            Ok(None) => {}
            Err(detail) => {
                self.report_on_line(Finding::new(FindingKind::Removed, detail).with_record(id, position))
            }
        }
        self.current_tree = Some(tree);
        Ok(())
    }

    /// Returns the record that must be checked at the end, if any, or the reason why `leaf` cannot be disclosed so.
    fn check_disclosure(
        &mut self,
        disclosure: Disclosure,
        leaf: &Leaf,
        tree: &mut TreeScan,
    ) -> Result<Option<(EntryId, RecordKind)>, &'static str> {
        let account = &tree.tree_id.account;
        let id = disclosure.get_id().unwrap_or_else(|| EntryId::from_parts(leaf.created_at, 0));
        let has_header = |kind: &str, blinding: Blinding| {
            blinding.compute_header_digest(&Entry::new(id, account, kind)) == leaf.header_digest
        };
        let is_in_range = self.scope.is_in_range(leaf.created_at);
        let kind = match disclosure {
            Disclosure::Entry { blinding, .. } => {
                let line_number = self.line_number;
                self.expected_entry =
                    Some(ExpectedEntry::Covered { id, leaf: *leaf, blinding: blinding.0, line_number });
                return Ok(None);
            }
            Disclosure::Notice(notice_json) => {
                let notice = Entry::from_stored(notice_json.get().as_bytes())
                    .ok()
                    .filter(|notice| Blinding::NOTICE.compute_header_digest(notice) == leaf.header_digest)
                    .filter(|_| tree.tree_id.is_erasure_tree())
                    .ok_or("the notice differs from what was signed")?;
                // The export must have such a notice as an entry, unless it is a later copy.
                let copy_record = (is_in_range && *account == self.scope.account)
                    .then_some((notice.id, RecordKind::Copy(ProvedFields::All)));
                let position = tree.tree_id.to_position(leaf.offset);
                self.notices.push(DisclosedNotice { notice, position, received_at: leaf.received_at });
                return Ok(copy_record);
            }
            // A hidden notice could be the cancellation of a floor, or a legal hold.
            _ if tree.tree_id.is_erasure_tree() => return Err("a notice is not disclosed"),
            Disclosure::OutOfRange if is_in_range => {
                return Err("it is marked as out of range, but its time is in the export's range");
            }
            Disclosure::OutOfRange => {
                tree.out_of_range_count += 1;
                return Ok(None);
            }
            _ if id.time() != leaf.created_at => return Err("its ID differs from what was signed"),
            Disclosure::Expired => RecordKind::Expired,
            Disclosure::Purged { .. } => RecordKind::Purged,
            Disclosure::Copy { kind, blinding, .. } if has_header(&kind, blinding.0) => {
                RecordKind::Copy(blinding.0.into())
            }
            Disclosure::Copy { .. } => {
                return Err("it is marked as a copy, but its ID or type was not signed");
            }
            Disclosure::Withheld { blinding, .. } => {
                // A header digest would prove no type.
                let is_type_proved = ProvedFields::from(blinding.0) == ProvedFields::Header;
                if self.scope.has_access_log || !is_type_proved || !has_header(ACCESS_LOG_TYPE, blinding.0) {
                    return Err(
                        "it is withheld, but it is not an access log entry that the export's scope excludes",
                    );
                }
                RecordKind::Withheld
            }
        };
        Ok(Some((id, kind)))
    }

    fn apply_entry(&mut self, served_entry: &ServedEntry, header_digest: Option<Digest>) -> io::Result<()> {
        let id = served_entry.entry.id;
        let is_in_scope =
            served_entry.entry.account == self.scope.account && self.scope.is_in_range(id.time());
        let expected_entry = self.expected_entry.take_if(|expected| expected.may_have_id(Some(id)));
        let record_kind = match (expected_entry, &self.current_tree) {
            (Some(ExpectedEntry::Covered { leaf, blinding, .. }), Some(TreeScan { tree_id, .. })) => {
                let header_digest =
                    header_digest.unwrap_or_else(|| blinding.compute_header_digest(&served_entry.entry));
                let claim = ErasureClaim::new(served_entry, blinding);
                if let Some(difference) = served_entry.find_difference(&header_digest, &leaf, tree_id) {
                    Err(Finding::new(FindingKind::Changed, difference))
                } else if !is_in_scope {
                    Err(Finding::new(
                        FindingKind::Added,
                        "it is outside the export's account or range of time",
                    ))
                } else if !tree_id.is_erasure_tree() {
                    Ok(RecordKind::Entry(claim))
                } else if claim == ErasureClaim::NONE {
                    let notice = Entry::clone(&served_entry.entry);
                    let position = served_entry.position.clone();
                    self.notices.push(DisclosedNotice { notice, position, received_at: leaf.received_at });
                    Ok(RecordKind::Entry(claim))
                } else {
                    Err(Finding::new(FindingKind::Changed, "it is a notice, which no erasure can change"))
                }
            }
            (Some(ExpectedEntry::Uncovered), _) if is_in_scope && served_entry.is_in_served_form() => {
                Ok(RecordKind::Uncovered)
            }
            _ => Err(Finding::new(FindingKind::Added, "it does not follow a leaf with its ID")),
        };
        if let Ok(RecordKind::Uncovered | RecordKind::Entry(ErasureClaim { has_unproved_fields: true, .. })) =
            record_kind
        {
            let mut line_bytes = Vec::new();
            served_entry.write_response_json(&mut line_bytes);
            line_bytes.push(b'\n');
            self.unproved_hasher.update(line_bytes);
        }
        match record_kind {
            Ok(kind) => {
                self.records.add_record(id, &served_entry.position, served_entry.received_at, kind)?
            }
            Err(finding) => self.report_on_line(finding.with_record(Some(id), served_entry.position.clone())),
        }
        Ok(())
    }
}

impl ExpectedEntry {
    /// Returns whether a line with `line_id`, which is `None` if unknown, can be this entry.
    fn may_have_id(&self, line_id: Option<EntryId>) -> bool {
        match self {
            Self::Covered { id, .. } => line_id.is_none_or(|line_id| line_id == *id),
            Self::Uncovered => true,
        }
    }
}
