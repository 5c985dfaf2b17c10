//! The entry format, and the rules that every region applies to entries.
//!
//! This crate performs no I/O and reads no clock. Callers pass in the time and random numbers, so that every region
//! computes the same result from the same records.

pub mod access_log;
pub mod completions;
pub mod destination_settings;
pub mod destinations;
mod documents;
mod draft;
mod entry;
mod erasure;
mod filter;
mod id;
mod interval;
mod invalid_value;
mod json;
pub mod limits;
mod macros;
pub mod mask;
mod packed;
mod position;
pub mod proof;
pub mod query;
mod record;
mod reference;
pub mod responses;
pub mod retention;
mod rules;
pub mod schema;
pub mod settings;
#[cfg(test)]
mod tests;
pub mod text;
mod time;
mod time_bound;
mod validation_error;
pub mod values;
pub mod wire;

pub use documents::{DocumentReader, JsonDocument};
pub use draft::{EntryDraft, StackMetadata};
pub use entry::{ALL_ACCOUNTS, Context, Entry, Outcome, RedactionLevel, check_account};
pub use erasure::{Erasure, ErasureRequest, ErasureTarget};
pub use filter::{EntryFilter, Field, FilterTerm, Order};
pub use id::{EntryId, IdGenerator};
pub use interval::{Interval, parse_time_zone};
pub use invalid_value::InvalidValue;
pub use json::{Json, JsonNode, UnknownFields};
pub use position::{Position, PositionSpec, Positions, check_topic, get_erasure_topic};
pub use query::SearchQuery;
pub use record::{DecodedRecord, LogRecord, PositionedEntry, RejectedRecord, Role};
pub use reference::{Reference, ReferenceKey};
pub use rules::{ErasureSet, Resolution, resolve_conflicts};
pub use time::Time;
pub use time_bound::TimeBound;
pub use validation_error::{Reason, ValidationError, ValidationErrors};
