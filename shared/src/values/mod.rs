//! Value redactions: finding a value in a record, and removing it without changing the rest.
//!
//! The erasure topic must not contain the value, so [`ValueMatcher`] converts its occurrences to [`FieldEdit`]s, which
//! name only fields and byte ranges. An edit preserves the length of its field, and so every other edit's offsets.
//! Edits therefore commute and are idempotent, which makes their result independent of their order (G3).

mod decoding;
mod edit;
mod field_path;
mod folding;
mod index;
mod masking;
mod matcher;
mod prefilter;
mod pseudonym;
mod target;
#[cfg(test)]
mod tests;
mod wire;

pub use edit::FieldEdit;
pub(crate) use index::ValueTargetIndex;
pub(crate) use masking::may_be_masked_key;
pub use matcher::{RecordMatch, ValueMatcher};
pub use prefilter::Prefilter;
pub use pseudonym::PseudonymSeed;
pub use target::{
    MAX_TARGET_EDITS, MAX_TARGET_RECORDS, MAX_TARGETS_BYTES, ProofLoss, RecordEdits, ValueTarget,
};
pub use wire::{Occurrence, OccurrenceRequest, Occurrences};
