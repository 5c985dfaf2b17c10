//! Writes a stack to a snapshot file, and restores a stack from one.
//!
//! The file contains records and positions, but nothing that a schema derives from them (segments or
//! indexes), so it can be restored into another version of the schema or of PostgreSQL.

mod blocks;
mod create;
mod decode;
mod encode;
mod entries;
mod format;
mod indexes;
mod load;
mod restore;
mod summary;
mod trees;

pub use blocks::is_snapshot;
pub use create::create_snapshot;
pub use restore::restore_snapshot;
pub use summary::{SnapshotProgress, SnapshotSummary};
