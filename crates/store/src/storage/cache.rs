//! A size-limited cache of segments' pages and decoded sections, which all connections to one database share.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use crate::segment::block_decoder::OwnedBlock;
use crate::segment::layout::{Layout, Section, SectionId};
use crate::segment::pages::PAGE_BYTES;
use crate::segment::{Ordinal, SegmentKey};
use crate::{Connection, Result};

/// The capacity of a process's cache unless it sets another.
pub const DEFAULT_CACHE_BYTES: usize = 32 * 1024 * 1024;
/// A shard has room for several of the largest sections, which are the columns of a full segment.
const MIN_SHARD_BYTES: usize = 16 * 1024 * 1024;
const MAX_SHARD_COUNT: usize = 64;
/// The estimated memory of a cached item, apart from its content.
const ITEM_OVERHEAD_BYTES: usize = 160;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ItemId {
    Page(u32),
    /// The block that starts at this ordinal.
    Block(Ordinal),
    Layout,
    Section(SectionId),
    AccessOrdinals,
}

#[derive(Clone)]
enum CachedItem {
    Page(Bytes),
    Block(Arc<OwnedBlock>),
    Layout(Layout),
    Section { section: Arc<dyn Any + Send + Sync>, memory_bytes: usize },
    AccessOrdinals(Arc<[Ordinal]>),
}

#[derive(Clone)]
struct MemoryWeighter;

impl Weighter<(SegmentKey, ItemId), CachedItem> for MemoryWeighter {
    fn weight(&self, _: &(SegmentKey, ItemId), item: &CachedItem) -> u64 {
        let content_bytes = match item {
            CachedItem::Page(payload) => payload.len(),
            CachedItem::Block(block) => block.estimate_memory_bytes(),
            CachedItem::Layout(_) => 0,
            CachedItem::AccessOrdinals(ordinals) => size_of_val(&**ordinals),
            CachedItem::Section { memory_bytes, .. } => *memory_bytes,
        };
        (content_bytes + ITEM_OVERHEAD_BYTES) as u64
    }
}

/// Verified pages, decompressed blocks and decoded sections, by segment.
pub struct SegmentCache(Cache<(SegmentKey, ItemId), CachedItem, MemoryWeighter>);

impl Connection {
    /// Evicts the cached items of the segments that are no longer in the catalogue, which may have erased text. Returns
    /// the number of those segments.
    pub async fn evict_replaced_segments(&mut self) -> Result<usize> {
        let mut segment_keys: HashSet<SegmentKey> =
            self.segment_cache.0.iter().map(|((segment_key, _), _)| segment_key).collect();
        let input_rows = segment_keys.iter().map(|key| [(*key).into()]).collect();
        let statement = self.build_lookup("segments", "key", "key = segment_key");
        for row in self.fetch_with_rows(["segment_key"], input_rows, &statement).await? {
            segment_keys.remove(&row.decode()?);
        }
        self.segment_cache.0.retain(|(segment_key, _), _| !segment_keys.contains(segment_key));
        Ok(segment_keys.len())
    }
}

impl SegmentCache {
    /// How often a server calls [`Connection::evict_replaced_segments`].
    pub const EVICTION_INTERVAL: Duration = Duration::from_secs(60);

    pub fn new(capacity_bytes: usize) -> Self {
        // The cache rejects an item that is larger than a shard.
        let shard_count = 1 << (capacity_bytes / MIN_SHARD_BYTES).clamp(1, MAX_SHARD_COUNT).ilog2();
        let options = OptionsBuilder::new()
            .shards(shard_count)
            .estimated_items_capacity((capacity_bytes / PAGE_BYTES).max(1))
            .weight_capacity(capacity_bytes as u64)
            .build()
            .expect("both capacities are set");
        Self(Cache::with_options(options, MemoryWeighter, Default::default(), Default::default()))
    }

    pub(super) fn get_page(&self, segment_key: SegmentKey, page_index: u32) -> Option<Bytes> {
        let CachedItem::Page(payload) = self.0.get(&(segment_key, ItemId::Page(page_index)))? else {
            return None;
        };
        Some(payload)
    }

    pub(super) fn insert_page(&self, segment_key: SegmentKey, page_index: u32, payload: Bytes) {
        self.0.insert((segment_key, ItemId::Page(page_index)), CachedItem::Page(payload));
    }

    pub(super) fn get_block(
        &self,
        segment_key: SegmentKey,
        first_ordinal: Ordinal,
    ) -> Option<Arc<OwnedBlock>> {
        let CachedItem::Block(block) = self.0.get(&(segment_key, ItemId::Block(first_ordinal)))? else {
            return None;
        };
        Some(block)
    }

    pub(super) fn insert_block(
        &self,
        segment_key: SegmentKey,
        first_ordinal: Ordinal,
        block: Arc<OwnedBlock>,
    ) {
        self.0.insert((segment_key, ItemId::Block(first_ordinal)), CachedItem::Block(block));
    }

    pub(super) fn get_layout(&self, segment_key: SegmentKey) -> Option<Layout> {
        let CachedItem::Layout(layout) = self.0.get(&(segment_key, ItemId::Layout))? else { return None };
        Some(layout)
    }

    pub(super) fn insert_layout(&self, segment_key: SegmentKey, layout: Layout) {
        self.0.insert((segment_key, ItemId::Layout), CachedItem::Layout(layout));
    }

    /// Returns the sorted ordinals of the segment's access records.
    pub(crate) fn get_access_ordinals(&self, segment_key: SegmentKey) -> Option<Arc<[Ordinal]>> {
        let CachedItem::AccessOrdinals(ordinals) = self.0.get(&(segment_key, ItemId::AccessOrdinals))? else {
            return None;
        };
        Some(ordinals)
    }

    pub(crate) fn insert_access_ordinals(&self, segment_key: SegmentKey, ordinals: Arc<[Ordinal]>) {
        self.0.insert((segment_key, ItemId::AccessOrdinals), CachedItem::AccessOrdinals(ordinals));
    }

    pub(super) fn get_section<S: Section>(&self, segment_key: SegmentKey) -> Option<Arc<S>> {
        let CachedItem::Section { section, .. } = self.0.get(&(segment_key, ItemId::Section(S::ID)))? else {
            return None;
        };
        section.downcast().ok()
    }

    pub(super) fn insert_section<S: Section>(&self, segment_key: SegmentKey, section: Arc<S>) {
        let memory_bytes = section.estimate_memory_bytes();
        self.0.insert((segment_key, ItemId::Section(S::ID)), CachedItem::Section { section, memory_bytes });
    }
}
