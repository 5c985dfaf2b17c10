//! Decodes a snapshot's blocks into records, on a dedicated thread.

use std::io::Read;
use std::sync::Arc;

use annal_shared::proof::{Blinding, SeedKind, SeedRecord};
use annal_shared::{Entry, EntryId, Erasure, Position, PositionedEntry, Reason, RejectedRecord, Time};
use annal_store::rows::EntryRow;
use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::blocks::{BlockReader, MAX_QUEUED_BLOCKS};
use super::format::{GapItem, PartitionItem, SeedItem, SnapshotItem, TopicItem, TreeItem};

const BLINDING_ERROR: &str =
    "the snapshot has a blinding value that is malformed or follows no record; create another";

/// The items of one block, grouped by kind.
#[derive(Default)]
pub(super) struct DecodedBlock {
    /// In the first block only: the snapshot's creation time, and an upper bound on its record count.
    pub start_item: Option<(Time, u64)>,
    pub topics: Vec<TopicItem>,
    pub partitions: Vec<PartitionItem>,
    pub gaps: Vec<GapItem>,
    /// Each erasure with its notice.
    pub erasures: Vec<(Erasure, PositionedEntry)>,
    pub entries: Vec<EntryRow>,
    pub tombstones: Vec<EntryRow>,
    pub seeds: Vec<SeedItem>,
    pub trees: Vec<TreeItem>,
    pub rejected_records: Vec<RejectedRecord>,
    /// Whether this is the last block, in which case the entire snapshot has been verified.
    pub is_last: bool,
}

/// The receiving end of the decoder thread, which exits when this value is dropped.
pub(super) struct BlockDecoder(mpsc::Receiver<Result<DecodedBlock>>);

impl BlockDecoder {
    pub fn spawn(snapshot_input: impl Read + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_BLOCKS);
        std::thread::spawn(move || {
            if let Err(error) =
                decode_blocks(snapshot_input, |decoded_block| sender.blocking_send(Ok(decoded_block)).is_ok())
            {
                let _ = sender.blocking_send(Err(error));
            }
        });
        Self(receiver)
    }

    pub async fn receive_block(&mut self) -> Result<DecodedBlock> {
        self.0.recv().await.context("the snapshot's reader has stopped")?
    }
}

/// Passes each decoded block to `on_block`, until the snapshot ends or `on_block` returns false.
fn decode_blocks(snapshot_input: impl Read, mut on_block: impl FnMut(DecodedBlock) -> bool) -> Result<()> {
    let mut reader = BlockReader::new(snapshot_input)?;
    loop {
        let block = reader.read_block()?;
        let mut decoded_block = DecodedBlock::default();
        let mut remaining_bytes = block.as_slice();
        while !remaining_bytes.is_empty() {
            let snapshot_item;
            (snapshot_item, remaining_bytes) = postcard::take_from_bytes(remaining_bytes)
                .with_context(|| reader.build_error("is corrupt"))?;
            decoded_block.add_item(snapshot_item)?;
        }
        let is_last = decoded_block.is_last;
        if is_last {
            reader.ensure_end_of_input()?;
        }
        if !on_block(decoded_block) || is_last {
            return Ok(());
        }
    }
}

fn decode_blinding(blinding_bytes: &[u8]) -> Result<Blinding> {
    Blinding::from_bytes(blinding_bytes).context(BLINDING_ERROR)
}

impl DecodedBlock {
    fn add_item(&mut self, snapshot_item: SnapshotItem<'_>) -> Result<()> {
        // The block's hash was valid, so an unparsable record was already corrupt in the source stack.
        let describe_corruption = |position: &Position| {
            format!(
                "the record at {position} was corrupt before the snapshot was created; run `annal verify` on that \
                 stack, and create a snapshot of an intact stack"
            )
        };
        match snapshot_item {
            SnapshotItem::Start { created_at, max_record_count } => {
                self.start_item = Some((Time::from_millis(created_at), max_record_count));
            }
            SnapshotItem::Topic(topic) => self.topics.push(topic),
            SnapshotItem::Partition(partition) => self.partitions.push(partition),
            SnapshotItem::Gap(gap) => self.gaps.push(gap),
            SnapshotItem::Erasure { position, received_at, json } => {
                let position = position.into();
                let received_at = Time::from_millis(received_at);
                let erasure = Erasure::from_record(json, received_at)
                    .ok()
                    .with_context(|| describe_corruption(&position))?;
                let notice = PositionedEntry {
                    entry: Arc::new(erasure.to_notice()),
                    position,
                    received_at,
                    redaction: None,
                    blinding: Some(Blinding::NOTICE),
                };
                self.erasures.push((erasure, notice));
            }
            SnapshotItem::Entry { position, received_at, redaction, json } => {
                let position = position.into();
                let entry =
                    Arc::new(Entry::from_stored(json).ok().with_context(|| describe_corruption(&position))?);
                let received_at = Time::from_millis(received_at);
                let redaction = redaction.into();
                let positioned_entry =
                    PositionedEntry { entry, position, received_at, redaction, blinding: None };
                self.entries.push(EntryRow::new(&positioned_entry));
            }
            // A creator of version 0.1.0 stores these as rejects. They have no effect before proofs start.
            SnapshotItem::RejectedRecord { bytes: Some(bytes), .. }
                if SeedRecord::from_value(bytes)
                    .is_some_and(|seed_record| seed_record.kind == SeedKind::Refresh) => {}
            SnapshotItem::RejectedRecord { position, received_at, account, id, reason, detail, bytes } => {
                let position = position.into();
                let reason: Reason = reason.parse().ok().with_context(|| describe_corruption(&position))?;
                // A later copy is JSON in a snapshot, but packed in the database.
                let to_stored_bytes = |bytes: &[u8]| {
                    if reason.is_copy() {
                        Ok(Entry::from_stored(bytes)
                            .ok()
                            .with_context(|| describe_corruption(&position))?
                            .to_packed_bytes())
                    } else {
                        anyhow::Ok(bytes.to_vec())
                    }
                };
                self.rejected_records.push(RejectedRecord {
                    bytes: bytes.map(to_stored_bytes).transpose()?,
                    reason,
                    position,
                    received_at: Time::from_millis(received_at),
                    account,
                    id: id.map(EntryId::from_u128),
                    detail,
                    blinding: None,
                });
            }
            SnapshotItem::EntryBlinding(blinding_bytes) => {
                self.entries.last_mut().context(BLINDING_ERROR)?.blinding =
                    Some(decode_blinding(blinding_bytes)?);
            }
            SnapshotItem::CopyBlinding(blinding_bytes) => {
                self.rejected_records.last_mut().context(BLINDING_ERROR)?.blinding =
                    Some(decode_blinding(blinding_bytes)?);
            }
            SnapshotItem::Tombstone { position, received_at, account, id, header_digest } => {
                self.tombstones.push(EntryRow::new(&PositionedEntry {
                    entry: Arc::new(EntryRow::create_tombstone_entry(EntryId::from_u128(id), account)),
                    position: position.into(),
                    received_at: Time::from_millis(received_at),
                    redaction: None,
                    blinding: Some(Blinding::HeaderDigest(header_digest)),
                }));
            }
            SnapshotItem::Seed(seed) => self.seeds.push(seed),
            SnapshotItem::Tree(tree) => self.trees.push(tree),
            SnapshotItem::Run(_) => {}
            SnapshotItem::End => self.is_last = true,
        }
        Ok(())
    }
}
