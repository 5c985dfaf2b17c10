//! The audit export: NDJSON in which an account's entries, exactly as they are served, alternate with proof lines.
//!
//! ```text
//! {"export":{…}}       the version and the scope
//! {"tree":{…}}         starts each tree, with its expired prefix
//! {"leaf":{…}}         each leaf after that prefix, in order
//! {"id":…}             an entry, after its leaf
//! {"uncovered":{}}     precedes an entry that has no leaf
//! {"end":{…}}          the signed manifest and statement
//! ```

mod line;
mod statement;
mod writer;

pub use line::{Disclosure, EndLine, ExpiredPrefix, HeaderLine, LeafLine, ProofLine, TreeLine};
pub use statement::{ExportScope, Statement};
pub use writer::{ExportWriter, LeafContent};

/// The version of the export's format.
pub const FORMAT_VERSION: u32 = 1;
/// The type of the access log's entries, which are the only ones that an export may withhold.
pub const ACCESS_LOG_TYPE: &str = "annal.access";
