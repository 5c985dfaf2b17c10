//! The Merkle trees of G14, as pure functions of the log. `docs/proofs.md` specifies every byte.
//!
//! Each account has one tree for each topic and partition. Its leaves are the account's valid records in offset order,
//! including later copies and erased entries, so a tree does not depend on other partitions.

mod blinding;
mod leaf;
pub mod merkle;
mod mismatch;
mod seed;
mod tree_state;

pub use blinding::{Blinding, Salt};
pub use leaf::Leaf;
pub use merkle::{Digest, Frontier};
pub use mismatch::TreeMismatch;
pub use seed::{PartitionSeed, SeedKind, SeedRecord};
pub use tree_state::{TILE_LEAF_COUNT, TreeState};
