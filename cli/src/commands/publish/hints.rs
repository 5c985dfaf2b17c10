//! Adds the command's flags to error messages, in which the library names only a setting.

use annal_ingest::files::ConvertedChunk;
use anyhow::{Result, anyhow};

/// Each pair is a substring of an error message, and the hint to append to that message.
const HINTS: [(&str, &str); 7] = [
    ("set `time_zone`", "pass --time-zone"),
    ("set `date_order`", "pass --date-order"),
    ("set `repeated_hour`", "pass --repeated-hour"),
    ("set `escape`", "pass --escape"),
    ("name the file's encoding", "pass --encoding"),
    ("such as CSV, with a map", "run `annal import --map`"),
    ("no row of the table produces an actor", "to import it without actors, pass --allow-no-actor"),
];

/// Adds a hint to each error of `chunk_result`, which is a chunk or the error that ended the reading of a file.
pub fn add_flag_hints(chunk_result: Result<ConvertedChunk>) -> Result<ConvertedChunk> {
    let mut converted_chunk = chunk_result.map_err(|error| anyhow!(add_flag_hint(&format!("{error:#}"))))?;
    for record_error in &mut converted_chunk.errors {
        record_error.message = add_flag_hint(&record_error.message);
    }
    Ok(converted_chunk)
}

/// Appends the hint for the first substring of `HINTS` that `message` contains, if there is one.
pub fn add_flag_hint(message: &str) -> String {
    match HINTS.into_iter().find(|(substring, _)| message.contains(substring)) {
        Some((_, hint)) => format!("{message} ({hint})"),
        None => message.to_owned(),
    }
}
