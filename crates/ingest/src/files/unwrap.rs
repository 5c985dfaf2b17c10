//! Replaces each record that wraps events with the records in it, as the map's `forms` specify.
//!
//! An unwrapped record is converted exactly like a record of the file itself, so it gets the same entry and ID.

use std::io::Read;
use std::vec;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::chunk::RawEvent;
use super::converted::{LineError, UnknownRecords};
use super::input::decode_input;
use super::json::read_json_items;
use super::oversized::TOO_LARGE_MESSAGE;
use crate::mapping::{Mapping, RecordContent, SourceEvent};

/// The limit on nested wrappers. It prevents infinite recursion if the `events` expression of an item of `forms`
/// returns its own input.
const MAX_WRAPPER_DEPTH: usize = 8;
/// The prefix of a JSON string that contains base64-encoded gzip data.
const COMPRESSED_PAYLOAD_PREFIX: &str = "\"H4sI";

/// The items of a chunk that remain to be converted, including those that were unwrapped.
pub(super) struct ItemQueue {
    file_items: vec::IntoIter<(usize, RawEvent)>,
    /// A stack of the items that were unwrapped from the current item of the file, each with its depth.
    unwrapped_items: Vec<(usize, RawEvent)>,
    /// The line number of the file's current item.
    line_number: usize,
    /// The number of wrappers around the last item from `pop_item`.
    depth: usize,
    /// Whether the last item from `pop_item` was replaced by other items.
    pub is_replaced: bool,
    /// The count of skipped records that match none of the map's `forms`, and the error for the first of them.
    pub unknown_records: Option<UnknownRecords>,
}

impl ItemQueue {
    pub fn new(raw_events: Vec<(usize, RawEvent)>) -> Self {
        Self {
            file_items: raw_events.into_iter(),
            unwrapped_items: Vec::new(),
            line_number: 0,
            depth: 0,
            is_replaced: false,
            unknown_records: None,
        }
    }

    /// Returns the next item with its line number. An unwrapped item has the line number of its wrapper.
    pub fn pop_item(&mut self, mapping: Option<&Mapping>) -> Option<(usize, RawEvent)> {
        self.is_replaced = false;
        loop {
            let raw_event;
            if let Some(unwrapped_item) = self.unwrapped_items.pop() {
                (self.depth, raw_event) = unwrapped_item;
            } else {
                (self.line_number, raw_event) = self.file_items.next()?;
                self.depth = 0;
            }
            let (RawEvent::UnknownForm, Some(mapping)) = (&raw_event, mapping) else {
                return Some((self.line_number, raw_event));
            };
            let unknown_records = self.unknown_records.get_or_insert_with(|| UnknownRecords {
                first_error: LineError {
                    line_number: self.line_number,
                    message: mapping.forms().describe_unknown_form(mapping.wrapper_keys()),
                },
                record_count: 0,
            });
            unknown_records.record_count += 1;
        }
    }

    /// Queues the content of `record`, the last item from `pop_item`. Returns `false` if `record` is itself an event.
    /// `earlier_versions` is empty unless `record` repeats a key.
    pub fn unwrap_record(
        &mut self,
        mapping: &Mapping,
        record: &SourceEvent,
        earlier_versions: &[SourceEvent],
        is_truncated: bool,
    ) -> bool {
        let first_new_index = self.unwrapped_items.len();
        let is_wrapper = read_wrapped_items(mapping, record, self.depth, &mut |raw_event| {
            self.unwrapped_items.push((self.depth + 1, raw_event));
            true
        });
        if is_wrapper {
            for version in earlier_versions {
                self.add_earlier_items(mapping, version, first_new_index);
            }
        }
        if is_wrapper && is_truncated {
            // Truncation has removed some of the wrapper's events.
            self.unwrapped_items.truncate(first_new_index);
            self.unwrapped_items.push((self.depth, RawEvent::Invalid(TOO_LARGE_MESSAGE.to_owned())));
        }
        self.unwrapped_items[first_new_index..].reverse();
        self.is_replaced = self.unwrapped_items.len() > first_new_index;
        is_wrapper
    }

    /// Pairs each record in `version`, an earlier version of a wrapper, with the corresponding item of the wrapper's
    /// last version. Those items start at `first_index` in `unwrapped_items`. An unpaired record is queued as a new item.
    fn add_earlier_items(&mut self, mapping: &Mapping, version: &SourceEvent, first_index: usize) {
        let mut item_index = first_index;
        read_wrapped_items(mapping, version, self.depth, &mut |earlier_item| {
            let last_version_item = self.unwrapped_items.get_mut(item_index).map(|(_, raw_event)| raw_event);
            item_index += 1;
            let RawEvent::Json(json) = earlier_item else { return true };
            match last_version_item {
                Some(RawEvent::Json(last_json) | RawEvent::Versions { last_json, .. })
                    if *last_json == json => {}
                Some(RawEvent::Versions { earlier_json, .. }) => earlier_json.push(json),
                Some(RawEvent::Json(last_json)) => {
                    let last_json = std::mem::take(last_json);
                    self.unwrapped_items[item_index - 1].1 =
                        RawEvent::Versions { last_json, earlier_json: vec![json] };
                }
                _ => self.unwrapped_items.push((self.depth + 1, RawEvent::Json(json))),
            }
            true
        });
    }
}

/// Returns whether `json` may wrap compressed records. The thread that reads the file unwraps those, because a
/// chunk's memory limit must apply to their decompressed size.
pub(super) fn has_compressed_payload(json: &[u8]) -> bool {
    str::from_utf8(json).is_ok_and(|json| json.contains(COMPRESSED_PAYLOAD_PREFIX))
}

/// Passes `raw_event` to `on_item`, or its content if it is a wrapper whose JSON satisfies `should_unwrap`. `depth` is
/// the number of wrappers around `raw_event`. Returns `false` when `on_item` does.
pub(super) fn unwrap_item(
    mapping: &Mapping,
    raw_event: RawEvent,
    depth: usize,
    should_unwrap: fn(&[u8]) -> bool,
    on_item: &mut dyn FnMut(RawEvent) -> bool,
) -> bool {
    let mut is_replaced = false;
    let mut should_continue = true;
    if let RawEvent::Json(json) = &raw_event
        && mapping.forms().has_wrappers()
        && should_unwrap(json)
        && let Ok(record) = SourceEvent::parse(json)
    {
        read_wrapped_items(mapping, &record, depth, &mut |inner_item| {
            is_replaced = true;
            should_continue =
                should_continue && unwrap_item(mapping, inner_item, depth + 1, should_unwrap, on_item);
            should_continue
        });
    }
    if is_replaced { should_continue } else { on_item(raw_event) }
}

/// Passes each item in `record` to `on_item`. Returns `false` if `record` is itself an event.
fn read_wrapped_items(
    mapping: &Mapping,
    record: &SourceEvent,
    depth: usize,
    on_item: &mut dyn FnMut(RawEvent) -> bool,
) -> bool {
    match mapping.forms().unwrap_record(record) {
        Ok(RecordContent::Event) => return false,
        Ok(RecordContent::UnknownForm) => _ = on_item(RawEvent::UnknownForm),
        Ok(RecordContent::Payloads(_)) if depth >= MAX_WRAPPER_DEPTH => {
            on_item(RawEvent::Invalid(format!(
                "the record is in more than {MAX_WRAPPER_DEPTH} nested forms"
            )));
        }
        Ok(RecordContent::Payloads(payloads)) => {
            for payload in payloads {
                if let Err(error) = read_payload(mapping, &payload, on_item) {
                    on_item(RawEvent::Invalid(format!("the record's payload is corrupt: {error:#}")));
                }
            }
        }
        Err(error) => _ = on_item(RawEvent::Invalid(error.to_string())),
    }
    true
}

/// Passes each JSON document in `payload` to `on_item`, after decoding base64 and gzip.
fn read_payload(mapping: &Mapping, payload: &[u8], on_item: &mut dyn FnMut(RawEvent) -> bool) -> Result<()> {
    let mut read_json = |input: &mut dyn Read| {
        read_json_items(input, Some(mapping.wrapper_keys().into()), |_, raw_event| on_item(raw_event))
    };
    let mut payload = payload.trim_ascii();
    if is_json_container(payload) {
        return read_json(&mut payload);
    }
    match STANDARD.decode(payload) {
        // The base64 of gzip data starts with `H4sI`.
        Ok(bytes) if payload.starts_with(b"H4sI") || is_json_container(&bytes) => {
            read_json(&mut decode_input(bytes.as_slice(), None)?)
        }
        _ => {
            on_item(RawEvent::UnknownForm);
            Ok(())
        }
    }
}

fn is_json_container(bytes: &[u8]) -> bool {
    matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'['))
}
