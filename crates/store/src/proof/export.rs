//! Streams an account's audit export, in steps that each use one short snapshot.
//!
//! The sizes of the entry trees are fixed at the start, and those of the erasure trees after the last entry, so that
//! the export has the notice of every erasure that commits meanwhile.

use std::collections::VecDeque;

use annal_audit::export::{ExportScope, ExportWriter, LeafContent};
use annal_audit::{SignerKey, TreeHead, TreeId};
use annal_shared::proof::{Leaf, TreeState};
use annal_shared::{Position, Role, Time};

use super::copies::LaterCopies;
use super::leaf_reader::LeafReader;
use super::{AccountTrees, Tree, TreeRecord};
use crate::{Connection, Result};

/// A concurrent change that makes an export unverifiable. A new export succeeds.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    #[error("a floor deleted leaves of the tree {0} during the export")]
    Expired(TreeId),
    #[error("a floor was cancelled during the export")]
    FloorCancelled,
    #[error("the record at {0} displaced an entry during the export")]
    Displaced(Position),
}

/// The records of one step, which [`AuditExportReader::write_step`] adds to the export.
pub struct ExportStep {
    next_cursor: ExportCursor,
    /// The tree that starts in this step, with its expired prefix.
    started_tree: Option<(TreeId, Option<TreeState>)>,
    /// Each record with its leaf, or with `None` if it is uncovered.
    records: Vec<(TreeRecord, Option<Leaf>)>,
}

/// How far an export has read. A step changes a copy, so that it can be repeated after an error.
#[derive(Clone)]
struct ExportCursor {
    /// The trees of the current role that are not complete.
    pending_trees: VecDeque<Tree>,
    /// The reader of the first of `pending_trees`, once it has started.
    leaf_reader: Option<LeafReader>,
    role: Role,
    tree_heads: Vec<TreeHead>,
    /// The highest floor that has hidden an exported record.
    max_hiding_floor: Time,
}

/// Reads and encodes one audit export.
pub struct AuditExportReader {
    scope: ExportScope,
    /// The trees at the start of the export.
    initial_trees: AccountTrees,
    cursor: ExportCursor,
    writer: ExportWriter,
}

impl AuditExportReader {
    /// `initial_trees` must be those of `scope.account`.
    pub fn new(scope: ExportScope, initial_trees: AccountTrees) -> Self {
        let cursor = ExportCursor {
            pending_trees: select_trees(&initial_trees, Role::Entries),
            leaf_reader: None,
            role: Role::Entries,
            tree_heads: Vec::new(),
            max_hiding_floor: Time::EPOCH,
        };
        Self { scope: scope.clone(), initial_trees, cursor, writer: ExportWriter::new(scope) }
    }

    pub fn is_finished(&self) -> bool {
        self.cursor.role == Role::Erasures && self.cursor.pending_trees.is_empty()
    }

    /// Reads the next records. `connection` must be in a snapshot transaction.
    pub async fn read_step(&self, connection: &mut Connection) -> Result<Result<ExportStep, ExportError>> {
        let mut step =
            ExportStep { next_cursor: self.cursor.clone(), started_tree: None, records: Vec::new() };
        let cursor = &mut step.next_cursor;
        let Some(mut tree) = cursor.pending_trees.pop_front() else {
            let final_trees = AccountTrees::load(connection, &self.scope.account).await?;
            // A hold lowers the account's floor, but not that of `*`, whose erasure trees are among `final_trees`.
            let own_tree = final_trees.trees.iter().find(|tree| *tree.account.name == *self.scope.account);
            let hiding_floor = own_tree.map(|tree| tree.account.hiding_floor);
            if hiding_floor.unwrap_or(Time::EPOCH) < cursor.max_hiding_floor {
                return Ok(Err(ExportError::FloorCancelled));
            }
            cursor.pending_trees = select_trees(&final_trees, Role::Erasures);
            cursor.role = Role::Erasures;
            return Ok(Ok(step));
        };
        tree.reload_floors(connection).await?;
        cursor.max_hiding_floor = cursor.max_hiding_floor.max(tree.account.hiding_floor);
        let expired_prefix = tree.find_expired_prefix(connection).await?;
        let mut leaf_reader = match cursor.leaf_reader.take() {
            Some(leaf_reader)
                if expired_prefix.as_ref().is_some_and(|prefix| prefix.size() > leaf_reader.size()) =>
            {
                return Ok(Err(ExportError::Expired(tree.get_id())));
            }
            Some(leaf_reader) => leaf_reader,
            None => {
                let mut leaf_reader = LeafReader::for_tree(&tree);
                if let Some(expired_prefix) = &expired_prefix {
                    leaf_reader.skip_prefix(expired_prefix.clone());
                }
                if let Some(state) = &tree.state {
                    cursor.tree_heads.push(TreeHead::from_state(tree.get_id(), state));
                    step.started_tree = Some((tree.get_id(), expired_prefix));
                }
                leaf_reader
            }
        };

        let mut later_copies = LaterCopies::default();
        let visit_record = |record: TreeRecord, state: Option<&TreeState>| {
            later_copies.add_record(&record);
            step.records.push((record, state.map(|state| state.last_leaf)));
        };
        leaf_reader.read_batch(connection, &tree, visit_record).await?;
        let entry_positions = later_copies.locate_entries(connection, &tree).await?;
        if cursor.role == Role::Entries
            && let Some(position) = entry_positions.into_iter().find(|position| !self.has_position(position))
        {
            return Ok(Err(ExportError::Displaced(position)));
        }
        if !leaf_reader.is_finished() {
            cursor.pending_trees.push_front(tree);
            cursor.leaf_reader = Some(leaf_reader);
        }
        Ok(Ok(step))
    }

    /// Whether the stack had applied `position` at the start of the export.
    fn has_position(&self, position: &Position) -> bool {
        self.initial_trees.partitions.iter().any(|coverage| {
            (&coverage.topic, coverage.partition) == (&position.topic, position.partition)
                && position.offset < coverage.next_offset
        })
    }

    /// Returns the number of entries whose content the lines of `step` disclose.
    pub fn count_entries(&self, step: &ExportStep) -> u64 {
        let is_disclosed = |record: &TreeRecord| {
            let entry = &record.positioned_entry.entry;
            let is_served = !record.is_hidden && !record.is_later_copy && entry.account == self.scope.account;
            is_served
                && self.scope.is_in_range(entry.id.time())
                && (self.scope.has_access_log || !entry.is_access_record())
        };
        step.records.iter().filter(|(record, _)| is_disclosed(record)).count() as u64
    }

    /// Advances past `step`, and returns its lines.
    pub fn write_step(&mut self, step: ExportStep) -> Vec<u8> {
        self.cursor = step.next_cursor;
        if let Some((tree_id, expired_prefix)) = &step.started_tree {
            self.writer.start_tree(tree_id, expired_prefix.as_ref());
        }
        for (record, leaf) in &step.records {
            match leaf {
                Some(leaf) => self.writer.write_leaf(leaf, select_content(record)),
                None if record.is_hidden => {}
                None => self.writer.write_uncovered_entry(&record.positioned_entry),
            }
        }
        self.writer.take_bytes()
    }

    /// Signs the manifest, and returns the last lines. [`Self::is_finished`] must be true.
    pub fn finish(self, signer_key: &SignerKey) -> Vec<u8> {
        self.writer.finish(&self.initial_trees.build_manifest(self.cursor.tree_heads), signer_key)
    }
}

/// Returns the trees of `role` that can have a record: those with a leaf, or with uncovered offsets.
fn select_trees(account_trees: &AccountTrees, role: Role) -> VecDeque<Tree> {
    let has_records = |tree: &&Tree| tree.state.is_some() || tree.coverage.is_uncovered(0);
    account_trees
        .trees
        .iter()
        .filter(|tree| tree.coverage.role == role)
        .filter(has_records)
        .cloned()
        .collect()
}

fn select_content(record: &TreeRecord) -> LeafContent<'_> {
    let positioned_entry = &record.positioned_entry;
    match positioned_entry.blinding.filter(|_| !record.is_hidden) {
        None => LeafContent::Expired,
        Some(_) if record.is_deleted() => LeafContent::Purged(positioned_entry.entry.id),
        Some(blinding) if record.is_later_copy => LeafContent::Copy(&positioned_entry.entry, blinding),
        Some(blinding) => LeafContent::Entry(positioned_entry, blinding),
    }
}
