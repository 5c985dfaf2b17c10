//! An entry with its JSON representation.

use annal_shared::PositionedEntry;

/// The capacity that is reserved for the response fields that follow an array of entries.
const RESPONSE_SUFFIX_BYTES: usize = 128;
/// An estimate of how much longer an entry's JSON is than its packed body.
const JSON_OVERHEAD_BYTES: usize = 384;

/// An entry together with its JSON representation in API responses.
#[derive(Clone, Debug)]
pub struct SerializedEntry {
    pub positioned_entry: PositionedEntry,
    pub json: Vec<u8>,
}

impl SerializedEntry {
    /// `body_bytes` is the size of the packed entry.
    pub(super) fn new(positioned_entry: PositionedEntry, body_bytes: usize) -> Self {
        let mut json = Vec::with_capacity(body_bytes + JSON_OVERHEAD_BYTES);
        positioned_entry.write_response_json(&mut json);
        Self { positioned_entry, json }
    }

    /// Appends `entries` to `json_buffer` as a JSON array.
    pub fn write_array(entries: &[Self], json_buffer: &mut Vec<u8>) {
        json_buffer
            .reserve(entries.iter().map(|entry| entry.json.len() + 1).sum::<usize>() + RESPONSE_SUFFIX_BYTES);
        json_buffer.push(b'[');
        for (index, entry) in entries.iter().enumerate() {
            if index > 0 {
                json_buffer.push(b',');
            }
            json_buffer.extend_from_slice(&entry.json);
        }
        json_buffer.push(b']');
    }
}
