//! Imports PagerDuty events, with the same masking and timestamp parsing as events that a map converts.

use annal_publisher::PreparedRecord;
use annal_shared::limits::MAX_ENTRY_BYTES;
use annal_shared::mask::Mask;
use annal_shared::{Entry, EntryDraft, Json, Reason, Time, ValidationError, ValidationErrors};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::converted::ConvertedEvent;
use crate::mapping::{REDUCED_FIELD, Reductions, reduce_event};
use crate::times::TimeParser;

/// The sizes to which an event is reduced, in turn. An entry repeats parts of its event, such as the summary.
const REDUCED_EVENT_BYTES: [usize; 2] = [MAX_ENTRY_BYTES * 15 / 16, MAX_ENTRY_BYTES * 7 / 16];

/// The timestamp of an audit record or of a log entry, as a slice of the event's JSON text.
#[derive(Default, Deserialize)]
struct TimestampFields<'a> {
    #[serde(borrow)]
    execution_time: Option<&'a RawValue>,
    #[serde(borrow)]
    created_at: Option<&'a RawValue>,
}

/// Converts the `json` of one log entry or audit record to a record of `account`, in a reduced form if it exceeds a
/// limit. `is_truncated` specifies whether the file's reader has already truncated it.
pub(super) fn convert_event(
    account: &str,
    json: &[u8],
    mask: &Mask,
    time_parser: &TimeParser,
    is_truncated: bool,
) -> Result<ConvertedEvent, ValidationErrors> {
    let convert_json = |json: &[u8], reductions: Reductions| {
        let mut entry = build_entry(account, json, mask, time_parser)?;
        let is_reduced = reductions != Reductions::default();
        if is_reduced {
            entry
                .unknown_fields
                .push(REDUCED_FIELD, &Json::from(serde_json::Value::from(reductions.list_names())));
        }
        let record = PreparedRecord::from_draft(EntryDraft::parse(entry.to_json().as_bytes())?, mask)?;
        Ok::<_, ValidationErrors>(ConvertedEvent {
            record,
            was_redacted: false,
            is_reduced,
            has_content_id: false,
        })
    };
    let mut reductions = Reductions { is_too_large: is_truncated, ..Reductions::default() };
    let mut result = convert_json(json, reductions);
    for max_bytes in REDUCED_EVENT_BYTES {
        if result.is_err()
            && let Ok(reduced_json) = reduce_event(json, mask, max_bytes, &mut reductions)
            && reductions != Reductions::default()
        {
            result = convert_json(&reduced_json, reductions);
        }
    }
    result
}

/// Converts the event `json` to a masked entry of `account`.
fn build_entry(
    account: &str,
    json: &[u8],
    mask: &Mask,
    time_parser: &TimeParser,
) -> Result<Entry, ValidationErrors> {
    let json = str::from_utf8(json).map_err(|error| {
        ValidationError::new(
            Reason::NotUtf8,
            "",
            format_args!("must be UTF-8, and byte {} is not", error.valid_up_to()),
        )
    })?;
    let import_json = |json: &str| {
        annal_pagerduty::import_entry(account, json).map_err(|errors| mask.truncate_error_paths(errors))
    };
    let mut entry = match import_json(json) {
        Ok(entry) => entry,
        Err(errors) => match normalize_timestamp(json, time_parser)? {
            Some(normalized_json) => import_json(&normalized_json)?,
            None => return Err(errors),
        },
    };
    if mask.mask_entry(&mut entry)
        && let Some(masked_event) = &entry.details
    {
        // Derive the ID from the masked event. A hash of the original would allow guessing the masked value.
        entry.id = import_json(masked_event.as_str())?.id;
    }
    Ok(entry)
}

/// Returns `json` with its timestamp rewritten as RFC 3339, which PagerDuty's clients require. Returns `None` if
/// the timestamp is missing or is already in that format.
fn normalize_timestamp(json: &str, time_parser: &TimeParser) -> Result<Option<String>, ValidationError> {
    let (key, raw_value) = match serde_json::from_str::<TimestampFields<'_>>(json).unwrap_or_default() {
        TimestampFields { execution_time: Some(value), .. } => ("execution_time", value.get()),
        TimestampFields { created_at: Some(value), .. } => ("created_at", value.get()),
        _ => return Ok(None),
    };
    let time_text: String = serde_json::from_str(raw_value).unwrap_or_else(|_| raw_value.to_owned());
    if time_text.parse::<Time>().is_ok() {
        return Ok(None);
    }
    let time = time_parser
        .parse_time(&time_text)
        .map_err(|error_message| ValidationError::field(key, error_message))?;
    let formatted_time = time.to_string().replace(".000Z", "Z");
    // `raw_value` is a slice of `json`, so the difference of their addresses is its byte offset.
    let start_offset = raw_value.as_ptr().addr() - json.as_ptr().addr();
    let end_offset = start_offset + raw_value.len();
    Ok(Some([&json[..start_offset], "\"", &formatted_time, "\"", &json[end_offset..]].concat()))
}
