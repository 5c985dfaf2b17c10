//! Encodes items into blocks, and sends them to the thread that compresses and writes them.

use std::time::SystemTime;

use annal_shared::proof::Blinding;
use tokio::sync::mpsc;

use super::blocks::TARGET_BLOCK_BYTES;
use super::format::SnapshotItem;
use super::summary::{SnapshotProgress, SnapshotSummary};

/// Accumulates the current block, and counts the records added so far.
pub(super) struct ItemEncoder<'a> {
    block: Vec<u8>,
    block_sender: mpsc::Sender<Vec<u8>>,
    summary: SnapshotSummary,
    max_record_count: u64,
    on_progress: &'a mut (dyn FnMut(SnapshotProgress) + Send),
}

impl<'a> ItemEncoder<'a> {
    /// Begins a snapshot with its `Start` item.
    pub fn new(
        block_sender: mpsc::Sender<Vec<u8>>,
        max_record_count: u64,
        on_progress: &'a mut (dyn FnMut(SnapshotProgress) + Send),
    ) -> Self {
        let summary = SnapshotSummary { created_at: SystemTime::now().into(), ..SnapshotSummary::default() };
        let mut encoder = Self { block: Vec::new(), block_sender, summary, max_record_count, on_progress };
        encoder.add_item(&SnapshotItem::Start { created_at: summary.created_at.millis(), max_record_count });
        encoder
    }

    /// Appends `snapshot_item`, and sends the block if it is full. Blocks the thread while the channel is full.
    pub fn add_item(&mut self, snapshot_item: &SnapshotItem<'_>) {
        self.add_record(snapshot_item, None);
    }

    /// Like [`Self::add_item`]. `blinding` is the blinding value of an entry or of a rejected record.
    pub fn add_record(&mut self, snapshot_item: &SnapshotItem<'_>, blinding: Option<Blinding>) {
        match snapshot_item {
            SnapshotItem::Entry { .. } => self.summary.entry_count += 1,
            SnapshotItem::RejectedRecord { .. } => self.summary.rejected_record_count += 1,
            SnapshotItem::Erasure { .. } => self.summary.erasure_count += 1,
            _ => {}
        }
        self.encode_item(snapshot_item);
        if let Some(blinding_bytes) = blinding.map(|blinding| blinding.to_bytes()) {
            self.encode_item(&match snapshot_item {
                SnapshotItem::Entry { .. } => SnapshotItem::EntryBlinding(&blinding_bytes),
                _ => SnapshotItem::CopyBlinding(&blinding_bytes),
            });
        }
        if self.block.len() >= TARGET_BLOCK_BYTES || matches!(snapshot_item, SnapshotItem::End) {
            let block = std::mem::replace(&mut self.block, Vec::with_capacity(2 * TARGET_BLOCK_BYTES));
            // The send fails only after the writer thread has failed, and that error ends the snapshot.
            let _ = tokio::task::block_in_place(|| self.block_sender.blocking_send(block));
            (self.on_progress)(SnapshotProgress::Records {
                completed_count: self.summary.count_records(),
                max_record_count: self.max_record_count,
            });
        }
    }

    fn encode_item(&mut self, snapshot_item: &SnapshotItem<'_>) {
        postcard::to_extend(snapshot_item, &mut self.block).expect("encoding into a Vec cannot fail");
    }

    /// Appends the `End` item, which sends the last block.
    pub fn finish(mut self) -> SnapshotSummary {
        self.add_item(&SnapshotItem::End);
        self.summary
    }
}
