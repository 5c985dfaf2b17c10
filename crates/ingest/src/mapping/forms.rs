//! The `[[forms]]` of a map: the formats in which a service delivers its events, and how to unwrap each.

use annal_shared::ValidationError;
use jaq_core::ValT;
use serde::Deserialize;

use super::error::MapError;
use super::event::{SourceEvent, get_string_bytes, write_json};
use super::expression::Expression;
use super::referenced_keys::ReferencedKeys;
use crate::maps::SHARED_FORMS;

/// One `[[forms]]` table, before compilation. docs/importing.md describes each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FormFile {
    name: String,
    when: String,
    events: Option<String>,
}

/// A built-in file that a map's `include` names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SharedFormsFile {
    pub unwrap: Vec<String>,
    pub forms: Vec<FormFile>,
}

impl SharedFormsFile {
    pub fn load(name: &str) -> Result<Self, MapError> {
        let Some((_, toml_text)) = SHARED_FORMS.into_iter().find(|(shared_name, _)| *shared_name == name)
        else {
            let known_names = SHARED_FORMS.map(|(name, _)| name).join(", ");
            return Err(MapError::Key {
                key: "include".to_owned(),
                rule: format!("has `{name}`, expected one of: {known_names}"),
            });
        };
        Ok(toml::from_str(toml_text)?)
    }
}

/// A compiled `[[forms]]` table. `condition` is its `when`.
struct Form {
    name: String,
    condition: Expression,
    /// `None` if a record of this form is itself an event.
    events: Option<Expression>,
}

/// The compiled forms of a map, in the order in which they are tried.
pub struct Forms(Vec<Form>);

/// What a record of a file contains.
pub(crate) enum RecordContent {
    Event,
    /// Further records. Each payload is JSON text, or base64 of JSON text that may be compressed with gzip.
    Payloads(Vec<Vec<u8>>),
    UnknownForm,
}

impl Forms {
    /// Compiles `files`, and adds the keys that their `when` expressions read to `referenced_keys`.
    pub(super) fn compile(
        files: Vec<FormFile>,
        referenced_keys: &mut ReferencedKeys,
    ) -> Result<Self, MapError> {
        // A record has the keys of one form only, so no form's keys are required.
        let required_paths = std::mem::take(&mut referenced_keys.required_paths);
        let mut forms = Vec::new();
        for (index, FormFile { name, when, events }) in files.into_iter().enumerate() {
            let condition = Expression::from_code(&format!("forms[{index}].when"), &when, referenced_keys)?;
            let events_key = format!("forms[{index}].events");
            let events = events
                .map(|jq_code| Expression::from_code(&events_key, &jq_code, &mut ReferencedKeys::default()))
                .transpose()?;
            forms.push(Form { name, condition, events });
        }
        referenced_keys.required_paths = required_paths;
        Ok(Self(forms))
    }

    /// Returns whether any form contains other records.
    pub(crate) fn has_wrappers(&self) -> bool {
        self.0.iter().any(|record_form| record_form.events.is_some())
    }

    /// Applies the first form whose `when` is true for `record`. Without forms, every record is an event.
    pub(crate) fn unwrap_record(&self, record: &SourceEvent) -> Result<RecordContent, ValidationError> {
        if self.0.is_empty() {
            return Ok(RecordContent::Event);
        }
        // A `when` that fails has read a value of an unexpected type, so the record has another form.
        let is_match = |record_form: &&Form| matches!(record_form.condition.evaluate_optional(&record.0), Ok(Some(value)) if value.as_bool());
        let Some(record_form) = self.0.iter().find(is_match) else { return Ok(RecordContent::UnknownForm) };
        let Some(events) = &record_form.events else { return Ok(RecordContent::Event) };
        let mut payloads = Vec::new();
        for value in events.evaluate_all(&record.0)? {
            let mut payload = Vec::new();
            match get_string_bytes(&value) {
                Some(text) => payload.extend_from_slice(text),
                None => write_json(&value, &mut payload)
                    .map_err(|violated_rule| ValidationError::field("events", violated_rule))?,
            }
            payloads.push(payload);
        }
        Ok(RecordContent::Payloads(payloads))
    }

    /// Returns the error message for a record that matches no form. `wrapper_keys` is the map's `unwrap`.
    pub(crate) fn describe_unknown_form(&self, wrapper_keys: &[String]) -> String {
        let mut form_names: Vec<_> = self.0.iter().map(|record_form| record_form.name.as_str()).collect();
        form_names.dedup();
        let wrappers = match wrapper_keys {
            [] => String::new(),
            keys => format!(", also under `{}`", keys.join("`, `")),
        };
        format!(
            "unknown form of record; the map reads: {}{wrappers}. Use another map, or add the form to its `forms`",
            form_names.join(", ")
        )
    }
}
