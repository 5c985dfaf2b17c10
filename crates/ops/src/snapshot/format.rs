//! The content of a snapshot's blocks: a sequence of items in postcard's encoding.
//!
//! These types define the file format. postcard encodes variants and fields by their order, so adding,
//! removing or reordering any requires a new [`VERSION`]. For that reason no type here is shared with the
//! schema or the API. Times are milliseconds since the Unix epoch; roles, reasons and halt causes are stored
//! by name.

use annal_shared::{Position, RedactionLevel};
use serde::{Deserialize, Serialize};

/// The format version that a snapshot's header states. Version 2 has no `Run` item, and adds the items after `End`.
pub(super) const VERSION: u32 = 2;

/// The tables that a snapshot is read from.
pub(super) const SOURCE_TABLES: &str = "accounts, topics, progress, partitions, gaps, erasures, unserved, segments, segment_parts, segment_pages, trees, tree_tiles";

/// One element of a snapshot. Each item follows those that it refers to.
#[derive(Serialize, Deserialize)]
pub(super) enum SnapshotItem<'a> {
    Start {
        created_at: i64,
        max_record_count: u64,
    },
    Topic(TopicItem),
    Partition(PartitionItem),
    Gap(GapItem),
    /// `json` is the erasure's log record. Its notice is a separate `Entry` item.
    Erasure {
        position: ItemPosition<'a>,
        received_at: i64,
        #[serde(with = "serde_bytes")]
        json: &'a [u8],
    },
    Entry {
        position: ItemPosition<'a>,
        received_at: i64,
        redaction: ItemRedaction,
        #[serde(with = "serde_bytes")]
        json: &'a [u8],
    },
    RejectedRecord {
        position: ItemPosition<'a>,
        received_at: i64,
        account: String,
        id: Option<u128>,
        reason: &'a str,
        detail: Option<String>,
        #[serde(borrow, with = "serde_bytes")]
        bytes: Option<&'a [u8]>,
    },
    /// Only in version 1, and ignored: the entries' positions determine the feed's order.
    Run(RunItem),
    /// Marks the end, so that a file truncated at a block boundary is detected.
    End,
    Seed(SeedItem),
    Tree(TreeItem),
    /// The encoded blinding value of the preceding `Entry`, which is in the same block.
    EntryBlinding(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Like `EntryBlinding`, for a `RejectedRecord`.
    CopyBlinding(#[serde(with = "serde_bytes")] &'a [u8]),
    /// What a tree needs of an entry below a floor.
    Tombstone {
        position: ItemPosition<'a>,
        received_at: i64,
        account: &'a str,
        id: u128,
        header_digest: [u8; 32],
    },
}

/// The seed of a `Partition`.
#[derive(Serialize, Deserialize)]
pub(super) struct SeedItem {
    pub topic: String,
    pub partition: i32,
    pub seed_bytes: [u8; 16],
    pub start_offset: i64,
}

/// A row of `trees`, or of `tree_tiles` if `is_tile` is set.
#[derive(Serialize, Deserialize)]
pub(super) struct TreeItem {
    pub account: String,
    pub topic: String,
    pub partition: i32,
    pub is_tile: bool,
    pub size: u64,
    #[serde(with = "serde_bytes")]
    pub state: Vec<u8>,
}

/// A record's position in the log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ItemPosition<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
}

/// A row of `topics`.
#[derive(Serialize, Deserialize)]
pub(super) struct TopicItem {
    pub name: String,
    pub role: String,
    pub is_current: bool,
    pub cluster_id: String,
    pub topic_id: String,
}

/// A partition's rows of `progress` and `partitions`.
#[derive(Serialize, Deserialize)]
pub(super) struct PartitionItem {
    pub topic: String,
    pub partition: i32,
    pub next_offset: i64,
    /// The offset and hash of the last applied record, used to detect a diverged log (G6).
    pub last_record: Option<(i64, i64)>,
    pub low_offset: i64,
    pub high_offset: i64,
    /// The `fresh_at` column of `partitions`: the time of the latest high watermark sample that was fully applied.
    pub fresh_at: i64,
    /// The halt's cause and detail. Some halt causes are detectable only temporarily, so a restored stack could
    /// not detect them again.
    pub halt: Option<(String, String)>,
}

/// A row of `gaps`.
#[derive(Serialize, Deserialize)]
pub(super) struct GapItem {
    pub topic: String,
    pub partition: i32,
    pub from_offset: i64,
    pub to_offset: Option<i64>,
    pub accepted_at: i64,
    pub accepted_by: String,
    pub reason: String,
}

/// How much of an entry has been redacted.
#[derive(Serialize, Deserialize)]
pub(super) enum ItemRedaction {
    Unredacted,
    Content,
    All,
    Values,
}

/// Entries of one account, in the order of their arrival on one partition.
#[derive(Serialize, Deserialize)]
pub(super) struct RunItem {
    account: String,
    topic: String,
    partition: i32,
    index_cost_bytes: i32,
    /// The ID, offset and broker time of each entry.
    arrivals: Vec<(u128, i64, i64)>,
}

impl From<ItemPosition<'_>> for Position {
    fn from(ItemPosition { topic, partition, offset }: ItemPosition<'_>) -> Self {
        Self { topic: topic.into(), partition, offset }
    }
}

impl From<Option<RedactionLevel>> for ItemRedaction {
    fn from(redaction: Option<RedactionLevel>) -> Self {
        match redaction {
            None => Self::Unredacted,
            Some(RedactionLevel::Values) => Self::Values,
            Some(RedactionLevel::Content) => Self::Content,
            Some(RedactionLevel::All) => Self::All,
        }
    }
}

impl From<ItemRedaction> for Option<RedactionLevel> {
    fn from(redaction: ItemRedaction) -> Self {
        match redaction {
            ItemRedaction::Unredacted => None,
            ItemRedaction::Values => Some(RedactionLevel::Values),
            ItemRedaction::Content => Some(RedactionLevel::Content),
            ItemRedaction::All => Some(RedactionLevel::All),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_item(snapshot_item: &SnapshotItem) -> Vec<u8> {
        let mut bytes = Vec::new();
        postcard::to_extend(snapshot_item, &mut bytes).unwrap();
        bytes
    }

    #[test]
    fn snapshot_item_start_has_the_version_1_encoding() {
        let snapshot_item = SnapshotItem::Start { created_at: 1, max_record_count: 300 };
        // The variant index, a zigzag varint, and a varint.
        assert_eq!(encode_item(&snapshot_item), [0, 2, 0xAC, 2]);
    }

    #[test]
    fn snapshot_item_end_has_the_version_1_variant_index() {
        assert_eq!(encode_item(&SnapshotItem::End), [8]);
    }
}
