//! Normalizes the field values that a map produces for one event, and converts them to a draft entry.

use annal_shared::mask::Mask;
use annal_shared::{EntryDraft, Time, ValidationError, ValidationErrors};
use jaq_json::{Num, Val};

use super::event::{SourceEvent, get_member, get_string_bytes, new_string_value, write_json};
use crate::times::TimeParser;

/// The entry fields that a map produced for one event. The importer and the bridge may set further fields.
pub struct MappedFields<'m> {
    mask: &'m Mask,
    time_parser: &'m TimeParser,
    pub(super) values: Vec<(&'static str, Val)>,
}

impl<'m> MappedFields<'m> {
    pub(super) fn new(mask: &'m Mask, time_parser: &'m TimeParser) -> Self {
        Self { mask, time_parser, values: Vec::with_capacity(16) }
    }

    pub fn has_field(&self, field: &str) -> bool {
        self.get_value(field).is_some()
    }

    pub fn set_text(&mut self, field: &'static str, value: &str) {
        self.set_value(field, new_string_value(value));
    }

    /// Sets `field` to the parsed value of `json`.
    pub fn set_json(&mut self, field: &'static str, json: &str) -> Result<(), ValidationError> {
        let value = SourceEvent::parse(json.as_bytes())
            .map_err(|error| ValidationError { field: field.to_owned(), ..error })?;
        self.set_value(field, value.0);
        Ok(())
    }

    pub fn set_created_at(&mut self, time: Time) {
        self.set_text("created_at", &time.to_string());
    }

    /// Sets `field` to the normalized `value`, or removes the field if `value` represents no value.
    ///
    /// Sources represent a missing value as null or as an empty string. A reference with such an `id` is also
    /// removed, because not every event has an actor or a subject.
    pub(super) fn set_value(&mut self, field: &'static str, value: Val) {
        let value = match (field, value) {
            ("subject" | "actor" | "impersonator", reference) if is_empty_reference(&reference) => Val::Null,
            ("related", Val::Arr(items)) => {
                let references: Vec<_> =
                    items.iter().filter(|reference| !is_empty_reference(reference)).cloned().collect();
                if references.is_empty() { Val::Null } else { Val::Arr(references.into()) }
            }
            ("context", Val::Obj(members)) if members.values().all(is_null_or_empty) => Val::Null,
            ("account" | "type" | "summary" | "correlation_id", Val::Num(number)) => {
                new_string_value(&number.to_string())
            }
            ("source_id", id) => strip_zero_fraction(&id).unwrap_or(id),
            (_, value) => value,
        };
        self.values.retain(|(name, _)| *name != field);
        if !is_null_or_empty(&value) {
            self.values.push((field, value));
        }
    }

    pub(super) fn get_value(&self, field: &str) -> Option<&Val> {
        self.values.iter().find(|(name, _)| *name == field).map(|(_, value)| value)
    }

    /// Builds the draft entry, with its `details` masked. Invalid field values are reported later, when the draft
    /// is completed.
    pub fn build_draft(&self) -> Result<EntryDraft, ValidationErrors> {
        let mut json = Vec::with_capacity(2048);
        json.push(b'{');
        for (index, (field, value)) in self.values.iter().enumerate() {
            if index > 0 {
                json.push(b',');
            }
            json.push(b'"');
            json.extend_from_slice(field.as_bytes());
            json.extend_from_slice(b"\":");
            write_json(value, &mut json)
                .map_err(|error_message| ValidationError::field(field, error_message))?;
        }
        json.push(b'}');
        EntryDraft::parse_with_time_parser(&json, self.mask, &|time_text| {
            self.time_parser.parse_time(time_text)
        })
    }
}

pub(super) fn is_null_or_empty(value: &Val) -> bool {
    matches!(value, Val::Null) || get_string_bytes(value).is_some_and(<[u8]>::is_empty)
}

/// Converts `7.0` to `"7"`, and returns `None` for a value of any other form. Data frame libraries export integers
/// in that form, and only an integer `source_id` preserves the order of a table's rows.
fn strip_zero_fraction(value: &Val) -> Option<Val> {
    let digits = match value {
        Val::Num(Num::Dec(digits)) => digits.as_str(),
        _ => str::from_utf8(get_string_bytes(value)?).ok()?,
    };
    digits
        .strip_suffix(".0")
        .filter(|integer_digits| integer_digits.parse::<u64>().is_ok())
        .map(new_string_value)
}

fn is_empty_reference(reference: &Val) -> bool {
    match reference {
        // An object with no `id` key is kept, so that validation reports a map that misspells the key.
        Val::Obj(_) => get_member(reference, "id").is_some_and(is_null_or_empty),
        _ => is_null_or_empty(reference),
    }
}
