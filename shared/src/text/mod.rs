//! Full-text search: the searchable values of an entry, and their tokenization.
//!
//! The search index stores the resulting words, so a change to tokenization requires a migration that rewrites
//! every segment.

mod address;
mod clause;
mod escapes;
pub(crate) mod network;
mod path_value;
mod searchable;
mod word_buffer;
mod words;

pub use clause::SearchClause;
pub(crate) use escapes::{MAX_EMBEDDED_JSON_DEPTH, is_json_container};
pub use path_value::PathValue;
pub use word_buffer::{Word, WordBuffer};
pub use words::TokenizedText;
