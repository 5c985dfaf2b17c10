//! Reads JSON and CSV files, and splits them into chunks that worker threads convert to entries.

mod chunk;
mod conflicts;
mod converted;
mod directory;
mod escape_detection;
mod escapes;
mod format;
mod header;
mod input;
mod json;
mod oversized;
mod pagerduty;
mod preflight;
mod quotes;
mod reader;
mod rows;
mod standard_row;
mod unwrap;

pub use encoding_rs::Encoding;

pub use self::chunk::{Chunk, MAX_CHUNK_BYTES};
pub use self::conflicts::ConflictFilter;
pub use self::converted::{ConvertedChunk, LineError, RecordSummary, UnknownRecords};
pub use self::directory::expand_directories;
pub use self::format::InputFormat;
pub use self::input::{decode_input, open_input};
pub use self::preflight::{Preflight, PreflightError};
pub use self::reader::read_chunks;
