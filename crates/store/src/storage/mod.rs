//! Reads and writes segments. The catalogue is the tables `segments`, `segment_parts` and `segment_offsets`: it says
//! which segments form the stack's content, and one statement reads it consistently.
//!
//! A segment's bytes never change, so the cache needs no invalidation. A merge can delete a segment after a reader has
//! listed it; the reader then gets [`StoreError::SegmentReplaced`](crate::StoreError::SegmentReplaced).

mod cache;
mod catalogue;
mod fetch;
mod inspection;
mod load;
mod lookup;
mod parts;
mod patches;
mod scanner;
mod sections;
mod tiers;

pub use cache::{DEFAULT_CACHE_BYTES, SegmentCache};
pub use catalogue::{insert_catalogue_rows, insert_pages, insert_segments, select_level};
pub(crate) use fetch::{ByteRange, CachePolicy, read_ranges};
pub use inspection::{SegmentContent, load_stored_rows};
pub(crate) use load::load_rows_with_policy;
pub use load::{EntryLocation, load_rows};
pub use lookup::{EntryKey, FoundEntry, find_entries, find_possible_parts};
pub(crate) use parts::{ACCOUNT_SELECT, AccountColumns, PART_SELECT, PartRow, decode_joined_parts};
pub use parts::{Part, list_parts_of_segments};
pub use patches::{Patch, Patches};
pub use scanner::SegmentScanner;
pub(crate) use sections::{SegmentMap, load_layouts, load_sections};
pub use tiers::{SegmentObject, load_segment_object};

/// Evaluates `$read`, which uses `$connection`. If a merge has replaced a segment meanwhile, it evaluates `$read`
/// again in a snapshot transaction, which costs two more round trips and cannot fail in that way.
macro_rules! retry_in_snapshot {
    ($connection:ident, $read:expr) => {
        match $read {
            Err($crate::StoreError::SegmentReplaced { .. }) => {
                let mut transaction =
                    $connection.begin_transaction($crate::TransactionMode::Snapshot).await?;
                let $connection = &mut *transaction;
                let result = $read;
                transaction.finish_read(result).await
            }
            result => result,
        }
    };
}
pub(crate) use retry_in_snapshot;
