//! Recomputes a tree's leaves from its stored records, and compares the result with every stored state.

use std::ops::Range;

use annal_shared::proof::{TILE_LEAF_COUNT, TreeState};

use super::Tree;
use super::records::{TreeRecord, load_records};
use crate::storage::CachePolicy;
use crate::trees::list_tiles;
use crate::{Connection, Result};

/// Reads the records of one tree in a range of offsets, in batches. Each batch may use another snapshot.
#[derive(Clone, Debug)]
pub(super) struct LeafReader {
    /// The offsets that are not read yet.
    offsets: Range<i64>,
    /// The tree of the leaves that were read or skipped.
    state: Option<TreeState>,
    /// The state that the tree must have after the last of `offsets`.
    expected_end_state: Option<TreeState>,
    /// The last offset of the latest stored state that matched, or -1.
    verified_offset: i64,
    cache_policy: CachePolicy,
}

impl LeafReader {
    /// Creates a reader of the leaves after `start_state` up to `end_state`, which are stored states.
    pub fn for_tile(start_state: Option<TreeState>, end_state: TreeState, cache_policy: CachePolicy) -> Self {
        let verified_offset = start_state.as_ref().map_or(-1, |state| state.last_leaf.offset);
        Self {
            offsets: verified_offset.saturating_add(1)..end_state.last_leaf.offset.saturating_add(1),
            state: start_state,
            expected_end_state: Some(end_state),
            verified_offset,
            cache_policy,
        }
    }

    /// Creates a reader of all records of `tree` that the stack has applied, including the uncovered ones.
    pub fn for_tree(tree: &Tree) -> Self {
        Self {
            offsets: i64::MIN..tree.coverage.next_offset,
            state: None,
            expected_end_state: tree.state.clone(),
            verified_offset: -1,
            cache_policy: CachePolicy::Skip,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.offsets.is_empty()
    }

    /// The number of leaves that were read or skipped.
    pub fn size(&self) -> u64 {
        self.state.as_ref().map_or(0, TreeState::size)
    }

    /// Returns the size whose tile [`Self::seek_after`] may resume from without omitting a record.
    pub fn get_resume_size(&self) -> u64 {
        if self.offsets.start > self.verified_offset { self.size() } else { 0 }
    }

    /// Continues from the stored state `expired_prefix`. The records that remain in that prefix must be hidden.
    pub fn skip_prefix(&mut self, expired_prefix: TreeState) {
        self.verified_offset = expired_prefix.last_leaf.offset;
        self.state = Some(expired_prefix);
    }

    /// Omits the records before the start of coverage, which may be many more than a tile has.
    pub fn skip_uncovered_offsets(&mut self, tree: &Tree) {
        self.offsets.start = self.offsets.start.max(tree.coverage.start_offset.unwrap_or(0));
    }

    /// Continues after the stored state `tile_state`, without reading any earlier record.
    pub fn seek_after(&mut self, tile_state: TreeState) {
        self.offsets.start = tile_state.last_leaf.offset.saturating_add(1);
        self.skip_prefix(tile_state);
    }

    /// Calls `visit(record, state)` for each record of the next batch. `state` ends with the record's leaf, and is
    /// `None` for an uncovered record. A record is verified only by the end of its tile, which may be in a later batch.
    ///
    /// After an error the reader is invalid, so a caller that retries must use a clone.
    pub async fn read_batch(
        &mut self,
        connection: &mut Connection,
        tree: &Tree,
        mut visit: impl FnMut(TreeRecord, Option<&TreeState>),
    ) -> Result<()> {
        let mut records = Vec::new();
        if !self.is_finished() {
            records = load_records(connection, tree, &mut self.offsets, self.cache_policy).await?;
        }
        let mut tile_states = Vec::new();
        if !records.is_empty() {
            // The end of a former expired prefix may add a state between two tiles.
            let max_count = 2 * (records.len() / TILE_LEAF_COUNT as usize + 1);
            tile_states = list_tiles(connection, tree.get_key(), self.size(), max_count).await?;
        }
        let mut tile_states = tile_states.into_iter().peekable();
        for record in records {
            if !self.append_leaf(tree, &record)? {
                if tree.coverage.is_uncovered(record.positioned_entry.position.offset) {
                    visit(record, None);
                }
                continue;
            }
            let tile_state = tile_states.next_if(|tile_state| tile_state.size() == self.size());
            if tile_state.is_some() || self.size().is_multiple_of(TILE_LEAF_COUNT) {
                self.require_state(tree, tile_state.as_ref())?;
            }
            visit(record, self.state.as_ref());
        }
        if self.is_finished() {
            self.require_state(tree, self.expected_end_state.clone().as_ref())?;
        }
        Ok(())
    }

    /// Appends the leaf of `record`. Returns `false` if the record is uncovered or in the expired prefix.
    fn append_leaf(&mut self, tree: &Tree, record: &TreeRecord) -> Result<bool> {
        let positioned_entry = &record.positioned_entry;
        let entry = &positioned_entry.entry;
        let offset = positioned_entry.position.offset;
        let create_mismatch = |problem| tree.create_mismatch(offset, format!("entry {} {problem}", entry.id));
        let blinding = match (positioned_entry.blinding, tree.coverage.is_uncovered(offset)) {
            (None, true) => return Ok(false),
            (None, false) => {
                return Err(create_mismatch("is at a covered offset, and has no blinding value"));
            }
            (Some(_), true) => return Err(create_mismatch("precedes the first covered offset")),
            (Some(blinding), false) => blinding,
        };
        if let Some(TreeState { last_leaf, .. }) = &self.state
            && offset <= last_leaf.offset
        {
            if entry.id.retention_time() < tree.account.deletion_floor && offset <= self.verified_offset {
                return Ok(false);
            }
            return Err(create_mismatch("is not a leaf of the tree"));
        }
        let header_digest = blinding.compute_header_digest(entry);
        let received_at = positioned_entry.received_at;
        TreeState::append_record(&mut self.state, offset, received_at, entry.id.time(), header_digest);
        Ok(true)
    }

    /// Fails unless the recomputed state equals `stored_state`.
    fn require_state(&mut self, tree: &Tree, stored_state: Option<&TreeState>) -> Result<()> {
        let get_last_offset = |state: Option<&TreeState>| state.map_or(-1, |state| state.last_leaf.offset);
        let last_offset = get_last_offset(self.state.as_ref());
        if self.state.as_ref() == stored_state {
            self.verified_offset = last_offset;
            return Ok(());
        }
        let end_offset = last_offset.max(get_last_offset(stored_state));
        let problem = match stored_state {
            Some(state) => format!("do not match the stored state of size {}", state.size()),
            None => format!("have no stored state of size {}", self.size()),
        };
        let detail = format!("the stored entries from this offset to offset {end_offset} {problem}");
        Err(tree.create_mismatch(self.verified_offset.saturating_add(1), detail))
    }
}
