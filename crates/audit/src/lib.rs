//! The formats of Annal's proofs (G14), and their verifier. `docs/proofs.md` specifies every byte.
//!
//! This crate needs no database, Kafka or HTTP, so an auditor can verify with only a file and public keys.

pub mod api;
mod checkpoint;
mod encoding;
mod error;
pub mod export;
mod key;
mod manifest;
mod note;
pub mod sorter;
mod tree_id;
pub mod verify;

pub use checkpoint::Checkpoint;
pub use encoding::{Base64, BlindingText};
pub use error::FormatError;
pub use key::{SignerKey, VerifierKey};
pub use manifest::{Manifest, TreeHead, UncoveredRange};
pub use note::{SignatureError, SignedNote};
pub use tree_id::{TreeId, TreeSizes};
