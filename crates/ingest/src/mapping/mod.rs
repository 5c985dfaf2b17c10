//! Compiles and evaluates maps. A map is a TOML file whose jq expressions convert another system's event to an entry.
//!
//! An entry depends only on its event: an expression cannot read the clock, the environment or files.

mod aws;
mod cells;
mod compiled;
mod error;
mod escape_style;
mod event;
mod exposed_keys;
mod expression;
mod fast_path;
mod fields;
mod float_ids;
mod forms;
mod id_fields;
mod importer;
mod key_search;
mod optional_keys;
mod reduce;
mod referenced_keys;
mod repeated_keys;
mod required_paths;
mod template;
mod truncate;

pub use self::compiled::Mapping;
pub use self::error::MapError;
pub use self::escape_style::EscapeStyle;
pub(crate) use self::event::MAX_EVENT_BYTES;
pub use self::event::SourceEvent;
pub use self::fields::MappedFields;
pub(crate) use self::forms::RecordContent;
pub(crate) use self::importer::{EventImporter, ImportResult};
pub(crate) use self::key_search::KeySearch;
pub(crate) use self::reduce::{REDUCED_FIELD, Reductions, reduce_event};
pub use self::referenced_keys::ReferencedKeys;
pub(crate) use self::repeated_keys::{EventVersions, REDUCED_EVENT_DEPTH};
pub use self::required_paths::RequiredPaths;
pub(crate) use self::truncate::{TRUNCATION_MARKER, shrink_json};
