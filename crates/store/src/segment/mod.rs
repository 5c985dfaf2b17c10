//! The format of a segment: an immutable sequence of compressed entries, with its own search index. This module does
//! no I/O; `storage` reads and writes the bytes.
//!
//! An entry's ordinal is its index in the segment. A part is the consecutive entries that have one account, topic and
//! partition, sorted by ID. `layout.rs` lists the sections, and `pages.rs` splits them into checksummed pages.

pub(crate) mod block_decoder;
pub(crate) mod blocks;
pub(crate) mod bloom_filter;
mod builder;
pub(crate) mod column;
mod decompress;
pub(crate) mod dictionary;
mod encoding;
mod indexer;
pub(crate) mod layout;
pub mod pages;
pub(crate) mod postings;
mod term_table;
pub(crate) mod terms;

pub use builder::{NewSegment, SegmentBuilder};
pub use decompress::decompress_segment;
pub use indexer::{FULL_SEGMENT_COST_BYTES, NewPart, estimate_row_cost_bytes};

/// A random number that identifies one segment's bytes.
pub type SegmentKey = i64;

/// An entry's index in its segment.
pub type Ordinal = u32;
