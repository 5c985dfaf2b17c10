//! Parses and validates each field of an entry.
//!
//! Malformed JSON aborts parsing. An invalid field is recorded and parsing continues, so that a producer receives
//! all validation errors at once.

use std::fmt::Display;
use std::str::FromStr;

use jiter::Peek;

use crate::json::JsonReader;
use crate::limits::{MAX_IDENTIFIER_BYTES, MAX_NAME_BYTES, MAX_RELATED_REFERENCES};
use crate::{
    Context, Entry, EntryId, InvalidValue, Json, Position, Reference, Time, ValidationError, ValidationErrors,
};

/// `Ok(None)` means that the field is null, or is invalid and its error has been recorded. `Err` means malformed
/// JSON.
type FieldResult<T> = Result<Option<T>, ValidationError>;

/// Parses the text of `created_at`, or returns the rule that the text violates.
pub(super) type TimeParser<'a> = &'a dyn Fn(&str) -> Result<Time, String>;

/// The valid fields of an entry, and the errors of the invalid ones.
pub(super) struct ParsedFields {
    pub id: Option<EntryId>,
    pub created_at: Option<Time>,
    pub entry: Entry,
    pub errors: Vec<ValidationError>,
    pub stack_fields: StackFields,
}

/// The fields that a stack adds when it serves an entry. They are not a part of the entry, and are never an error.
#[derive(Clone, Debug, Default)]
pub(super) struct StackFields {
    pub position: Option<Position>,
    pub received_at: Option<Time>,
    /// Whether the input had `"redacted": true`.
    pub is_redacted: bool,
}

/// Parses every field of the entry in `json`. Fails only if `json` is not a well-formed JSON object. Errors in its
/// fields are stored in the result. `is_stored` is whether a stack wrote `json`, possibly after a value redaction.
pub(super) fn parse_fields(
    json: &str,
    is_stored: bool,
    time_parser: Option<TimeParser<'_>>,
) -> Result<ParsedFields, ValidationErrors> {
    let entry = Entry::new(EntryId::MIN, "", "");
    let mut parsed_fields = ParsedFields {
        id: None,
        created_at: None,
        entry,
        errors: Vec::new(),
        stack_fields: StackFields::default(),
    };
    let mut reader = JsonReader::new(json);
    reader.allows_repeated_masked_keys = is_stored;
    if reader.peek_type()? != Peek::Object {
        reader.read_value()?;
        return Err(ValidationError::field("", "must be a JSON object").into());
    }
    let mut root_reader = FieldReader { reader: &mut reader, errors: &mut parsed_fields.errors };
    let entry = &mut parsed_fields.entry;
    let stack_fields = &mut parsed_fields.stack_fields;
    root_reader.read_members(|field_reader, key| {
        match key {
            "id" => parsed_fields.id = field_reader.parse_string(EntryId::parse_time_ordered)?,
            "created_at" => parsed_fields.created_at = field_reader.read_time(time_parser)?,
            "account" => {
                entry.account = field_reader.read_bounded_string(MAX_NAME_BYTES)?.unwrap_or_default()
            }
            "type" => entry.kind = field_reader.read_bounded_string(MAX_NAME_BYTES)?.unwrap_or_default(),
            "subject" => entry.subject = field_reader.read_reference()?,
            "actor" => entry.actor = field_reader.read_reference()?,
            "impersonator" => entry.impersonator = field_reader.read_reference()?,
            "related" => entry.related = field_reader.read_related()?,
            "summary" => entry.summary = field_reader.read_string()?,
            "details" => entry.details = field_reader.read_details()?,
            "outcome" => entry.outcome = field_reader.parse_string(str::parse)?,
            "context" => entry.context = field_reader.read_context()?,
            "correlation_id" => {
                entry.correlation_id = field_reader.read_bounded_string(MAX_IDENTIFIER_BYTES)?
            }
            "source" => entry.source = field_reader.read_bounded_string(MAX_IDENTIFIER_BYTES)?,
            "source_id" => entry.source_id = field_reader.read_string_or_integer()?,
            "position" => stack_fields.position = field_reader.parse_string_or_discard()?,
            "received_at" => stack_fields.received_at = field_reader.parse_string_or_discard()?,
            "redacted" => stack_fields.is_redacted = field_reader.reader.read_value()?.as_str() == "true",
            _ => entry.unknown_fields.push(key, &field_reader.reader.read_value()?),
        }
        Ok(())
    })?;
    // The root object's errors start at index 0.
    root_reader.require_field(0, "account", &entry.account);
    root_reader.require_field(0, "type", &entry.kind);
    reader.finish()?;
    entry.id = parsed_fields.id.unwrap_or(EntryId::MIN);
    Ok(parsed_fields)
}

/// Reads the next value of `reader` as one field, and appends its validation errors to `errors`.
struct FieldReader<'a, 'j> {
    reader: &'a mut JsonReader<'j>,
    errors: &'a mut Vec<ValidationError>,
}

impl<'j> FieldReader<'_, 'j> {
    /// Records that the current field violates `violated_rule`, and returns no value for the field.
    fn record_error<T>(&mut self, violated_rule: impl Display) -> FieldResult<T> {
        self.errors.push(ValidationError::field("", violated_rule));
        Ok(None)
    }

    /// Returns whether the next value has `expected_type`. Otherwise consumes the value and, unless it is null,
    /// records `violated_rule` as an error.
    fn expect_type(&mut self, expected_type: Peek, violated_rule: &str) -> Result<bool, ValidationError> {
        let actual_type = self.reader.peek_type()?;
        if actual_type == expected_type {
            return Ok(true);
        }
        self.reader.read_value()?;
        if actual_type != Peek::Null {
            self.errors.push(ValidationError::field("", violated_rule));
        }
        Ok(false)
    }

    /// Calls `read_member` for each member of an object, and prepends the key to the path of each error that it
    /// records.
    fn read_members(
        &mut self,
        mut read_member: impl FnMut(&mut FieldReader<'_, 'j>, &str) -> Result<(), ValidationError>,
    ) -> Result<(), ValidationError> {
        let errors = &mut *self.errors;
        self.reader.read_object(|reader, key| {
            let first_error_index = errors.len();
            read_member(&mut FieldReader { reader, errors }, key)?;
            prepend_path(&mut errors[first_error_index..], || key.to_owned());
            Ok(())
        })
    }

    /// Records that `key` is required if `value` is empty, unless an error at or after `first_error_index` already
    /// refers to `key`.
    fn require_field(&mut self, first_error_index: usize, key: &str, value: &str) {
        if value.is_empty() && self.errors[first_error_index..].iter().all(|error| error.field != key) {
            self.errors.push(ValidationError::field(key, "is required"));
        }
    }

    fn read_string(&mut self) -> FieldResult<String> {
        self.parse_string(|field_text| Ok(field_text.to_owned()))
    }

    /// Reads a string and converts it with `parse_text`. An error of `parse_text` is recorded as a validation error.
    fn parse_string<T>(
        &mut self,
        parse_text: impl FnOnce(&str) -> Result<T, InvalidValue>,
    ) -> FieldResult<T> {
        if !self.expect_type(Peek::String, "must be a string")? {
            return Ok(None);
        }
        parse_text(self.reader.read_string()?)
            .map(Some)
            .or_else(|violated_rule| self.record_error(violated_rule))
    }

    /// Reads a value of any type, and returns `None` without an error unless it is the text form of a `T`.
    fn parse_string_or_discard<T: FromStr>(&mut self) -> FieldResult<T> {
        if self.reader.peek_type()? != Peek::String {
            return self.reader.read_value().map(|_| None);
        }
        Ok(self.reader.read_string()?.parse().ok())
    }

    /// Reads an RFC 3339 string or, with a `time_parser`, any string or number that it accepts.
    fn read_time(&mut self, time_parser: Option<TimeParser<'_>>) -> FieldResult<Time> {
        let time = match time_parser {
            None => self.parse_string(str::parse)?,
            Some(parse_time) => {
                let time_text = if self.reader.peek_type()?.is_num() {
                    Some(self.reader.read_value()?.as_str().to_owned())
                } else {
                    self.read_string()?
                };
                time_text
                    .map(|time_text| parse_time(&time_text))
                    .transpose()
                    .or_else(|violated_rule| self.record_error(violated_rule))?
            }
        };
        if time.is_some_and(|time| time < Time::EPOCH) {
            return self.record_error("must not be before 1970");
        }
        Ok(time)
    }

    /// Reads a string of 1 to `max_bytes` bytes.
    fn read_bounded_string(&mut self, max_bytes: usize) -> FieldResult<String> {
        let field_text = self.read_string()?;
        self.check_length(field_text, max_bytes)
    }

    /// Reads an identifier. An integer is converted to a string of its digits.
    fn read_string_or_integer(&mut self) -> FieldResult<String> {
        if !self.reader.peek_type()?.is_num() {
            return self.read_bounded_string(MAX_IDENTIFIER_BYTES);
        }
        let json_number = self.reader.read_value()?;
        if json_number.as_str().contains(['.', 'e', 'E']) {
            return self.record_error("must be a string or an integer");
        }
        self.check_length(Some(json_number.as_str().to_owned()), MAX_IDENTIFIER_BYTES)
    }

    /// Returns `field_text`, or records an error if `field_text` is empty or longer than `max_bytes`.
    fn check_length(&mut self, field_text: Option<String>, max_bytes: usize) -> FieldResult<String> {
        match field_text.as_ref().map(String::len) {
            Some(0) => self.record_error("must not be empty"),
            Some(length_bytes) if length_bytes > max_bytes => {
                self.record_error(format_args!("is {length_bytes} bytes; the limit is {max_bytes}"))
            }
            _ => Ok(field_text),
        }
    }

    fn read_details(&mut self) -> FieldResult<Json> {
        if !self.expect_type(Peek::Object, "must be a JSON object")? {
            return Ok(None);
        }
        self.reader.read_value().map(Some)
    }

    fn read_reference(&mut self) -> FieldResult<Reference> {
        if !self.expect_type(Peek::Object, REFERENCE_RULE)? {
            return Ok(None);
        }
        let mut reference = Reference::new("", "");
        let first_error_index = self.errors.len();
        self.read_members(|field_reader, key| {
            match key {
                "type" => {
                    reference.kind = field_reader.read_bounded_string(MAX_NAME_BYTES)?.unwrap_or_default()
                }
                "id" => reference.id = field_reader.read_string_or_integer()?.unwrap_or_default(),
                "name" => reference.name = field_reader.read_string()?,
                _ => reference.unknown_fields.push(key, &field_reader.reader.read_value()?),
            }
            Ok(())
        })?;
        self.require_field(first_error_index, "type", &reference.kind);
        self.require_field(first_error_index, "id", &reference.id);
        Ok(Some(reference))
    }

    /// Reads the array `related`. Items after `MAX_RELATED_REFERENCES` are only counted, for the error message.
    fn read_related(&mut self) -> FieldResult<Vec<Reference>> {
        if !self.expect_type(Peek::Array, "must be an array of references")? {
            return Ok(None);
        }
        let mut related = Vec::new();
        let mut reference_count = 0;
        let errors = &mut *self.errors;
        self.reader.read_array(|reader, index| {
            reference_count += 1;
            if index >= MAX_RELATED_REFERENCES {
                return reader.read_value().map(drop);
            }
            let first_error_index = errors.len();
            if reader.peek_type()? == Peek::Null {
                errors.push(ValidationError::field("", REFERENCE_RULE));
            }
            let mut item_reader = FieldReader { reader, errors };
            if let Some(reference) = item_reader.read_reference()? {
                related.push(reference);
            }
            prepend_path(&mut errors[first_error_index..], || format!("[{index}]"));
            Ok(())
        })?;
        if reference_count > MAX_RELATED_REFERENCES {
            return self.record_error(format_args!(
                "has {reference_count} references; the limit is {MAX_RELATED_REFERENCES}"
            ));
        }
        Ok(Some(related))
    }

    fn read_context(&mut self) -> FieldResult<Context> {
        if !self.expect_type(Peek::Object, "must be an object with `ip` and `user_agent`")? {
            return Ok(None);
        }
        let mut context = Context::default();
        self.read_members(|field_reader, key| {
            match key {
                "ip" => context.ip = field_reader.read_string()?,
                "user_agent" => context.user_agent = field_reader.read_string()?,
                _ => context.unknown_fields.push(key, &field_reader.reader.read_value()?),
            }
            Ok(())
        })?;
        Ok(Some(context))
    }
}

/// The error text for a reference that is not a JSON object.
const REFERENCE_RULE: &str = "must be an object with `type` and `id`";

/// Prepends a segment to the path of each error. The segment is formatted only if there is an error.
fn prepend_path(errors: &mut [ValidationError], format_segment: impl Fn() -> String) {
    for error in errors {
        *error = error.clone().with_parent_path(&format_segment());
    }
}
