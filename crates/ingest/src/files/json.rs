//! Splits JSON input into events, one for each document.

use std::io::Read;

use annal_shared::{DocumentReader, JsonDocument};
use anyhow::{Result, bail};

use super::chunk::RawEvent;
use super::oversized::{TOO_LARGE_MESSAGE, truncate_json};
use crate::mapping::{MAX_EVENT_BYTES, SourceEvent};

/// Passes each JSON document of `input_stream` with its line number to `on_item`, until `on_item` returns `false`.
pub(super) fn read_json_items(
    input_stream: impl Read,
    wrapper_keys: Option<Vec<String>>,
    mut on_item: impl FnMut(usize, RawEvent) -> bool,
) -> Result<()> {
    let mut documents = match wrapper_keys {
        Some(keys) => DocumentReader::new(input_stream).with_wrapper_keys(keys),
        None => DocumentReader::new(input_stream),
    };
    while let Some(document) = documents.read_document()? {
        if !on_item(document.line_number, build_json_item(&document)?) {
            break;
        }
    }
    Ok(())
}

/// Converts `document` to an item. Returns an error if the rest of the file cannot be read safely.
fn build_json_item(document: &JsonDocument<'_>) -> Result<RawEvent> {
    let is_within_limit = document.bytes.len() <= MAX_EVENT_BYTES;
    Ok(match (document.is_complete, is_within_limit) {
        (true, true) => RawEvent::Json(document.bytes.to_vec()),
        (true, false) => match truncate_json(document.bytes) {
            Some(json) => RawEvent::Truncated(RawEvent::Json(json).into()),
            None => RawEvent::Invalid(TOO_LARGE_MESSAGE.to_owned()),
        },
        (false, true) => {
            let cause = match SourceEvent::parse(document.bytes) {
                Err(error) => error.to_string(),
                Ok(_) => "the entry is not valid JSON".to_owned(),
            };
            let last_line_number = document.last_line_number();
            RawEvent::Invalid(format!(
                "{cause}; everything from there to the end of line {last_line_number} was skipped"
            ))
        }
        // The following bytes may belong to the same value, whose nested objects would be mistaken for events.
        (false, false) => {
            bail!("line {}: {TOO_LARGE_MESSAGE}; the rest of the file was not read", document.line_number)
        }
    })
}
