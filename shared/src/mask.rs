//! Masks the values of configured keys in `details`, so that those values are never written to the log.

use std::borrow::Cow;
use std::sync::Arc;

use caseless::Caseless;
use jiter::Jiter;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::{Entry, Json, ValidationError, ValidationErrors};

/// The string that replaces the value of a masked key.
pub const MASK_PLACEHOLDER: &str = "[masked]";

/// The maximum nesting of JSON that is encoded in a string of other JSON. Each level scans the text again.
const MAX_EMBEDDED_JSON_DEPTH: usize = 8;

/// A set of keys whose values are masked. `api_key` also matches `apiKey` and `API-Key`.
#[derive(Clone, Debug, Default)]
pub struct Mask {
    /// The keys, in the form that [`normalize_key`] returns.
    normalized_keys: Arc<[String]>,
}

/// Returns whether `character` separates the words of a key, and so is ignored when keys are compared.
fn is_separator(character: char) -> bool {
    matches!(character, '_' | '-' | ' ')
}

/// Case-folds `key_name` and removes `_`, `-` and spaces, so that all naming conventions compare equal.
pub fn normalize_key(key_name: &str) -> String {
    key_name.chars().filter(|character| !is_separator(*character)).default_case_fold().collect()
}

impl Mask {
    pub fn new(keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            normalized_keys: keys
                .into_iter()
                .map(|key_name| normalize_key(key_name.as_ref()))
                .filter(|normalized_key| !normalized_key.is_empty())
                .collect(),
        }
    }

    /// Returns a mask that has the keys of both `self` and `other_mask`.
    #[must_use]
    pub fn merge_with(&self, other_mask: &Self) -> Self {
        Self {
            normalized_keys: self
                .normalized_keys
                .iter()
                .chain(&*other_mask.normalized_keys)
                .cloned()
                .collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.normalized_keys.is_empty()
    }

    /// Returns whether the value of `key` must be masked. An ASCII key is compared without allocating.
    pub fn matches_key(&self, key: &str) -> bool {
        self.normalized_keys.iter().any(|normalized_key| {
            if !key.is_ascii() {
                return *normalized_key == normalize_key(key);
            }
            let key_bytes = key.bytes().filter(|byte| !is_separator(char::from(*byte)));
            key_bytes.map(|byte| byte.to_ascii_lowercase()).eq(normalized_key.bytes())
        })
    }

    /// Masks the matching keys at any depth of `entry.details`. Returns whether any key matched.
    pub fn mask_entry(&self, entry: &mut Entry) -> bool {
        if self.is_empty() {
            return false;
        }
        let Some(details) = &entry.details else { return false };
        let Some(masked_json) = self.mask_json(details.as_str(), MAX_EMBEDDED_JSON_DEPTH) else {
            return false;
        };
        let masked_details = RawValue::from_string(masked_json).and_then(|raw_value| Json::new(&raw_value));
        entry.details = Some(masked_details.expect("replacing a value with a string produces valid JSON"));
        true
    }

    /// Truncates the path of each error after its first masked key, because nested keys are part of the masked
    /// value.
    pub fn truncate_error_paths(&self, errors: ValidationErrors) -> ValidationErrors {
        ValidationErrors(errors.0.into_iter().map(|error| self.truncate_error_path(error)).collect())
    }

    fn truncate_error_path(&self, mut error: ValidationError) -> ValidationError {
        let mut segment_end = 0;
        for segment in error.field.split(['.', '[']) {
            segment_end += segment.len();
            if self.matches_key(segment) {
                error.field.truncate(segment_end);
                break;
            }
            // Skips the one-byte separator.
            segment_end += 1;
        }
        error
    }

    /// Masks the matching keys in `candidate_json` if it contains JSON, even truncated JSON. Returns `None` if no key
    /// matches.
    pub fn mask_text(&self, candidate_json: &str) -> Option<String> {
        self.mask_embedded_json(candidate_json, MAX_EMBEDDED_JSON_DEPTH)
    }

    /// Masks `candidate_json` if it starts like a JSON object or array and `remaining_depth` is not 0.
    fn mask_embedded_json(&self, candidate_json: &str, remaining_depth: usize) -> Option<String> {
        if remaining_depth == 0 || !candidate_json.trim_start().starts_with(['{', '[']) {
            return None;
        }
        self.mask_json(candidate_json, remaining_depth - 1)
    }

    /// Edits the text of `json` directly, so that the bytes of all other values are preserved. Returns `None` if no key
    /// matches.
    fn mask_json(&self, json: &str, remaining_depth: usize) -> Option<String> {
        let mut masked_json = String::new();
        // The part of `json` before `copied_offset` has already been written to `masked_json`.
        let mut copied_offset = 0;
        let mut offset = 0;
        while let Some(quote_offset) = json[offset..].find('"') {
            let literal_start = offset + quote_offset;
            offset = literal_start + measure_value_length(&json[literal_start..]);
            let literal = &json[literal_start..offset];
            if let Some(text_after_colon) = json[offset..].trim_start().strip_prefix(':') {
                if self.matches_key(&unquote_string(literal)) {
                    offset = json.len() - text_after_colon.len();
                    masked_json.extend([&json[copied_offset..offset], "\"", MASK_PLACEHOLDER, "\""]);
                    offset += measure_value_length(text_after_colon);
                    copied_offset = offset;
                }
            } else if literal.contains('\\')
                && let Some(masked_embedded_json) =
                    self.mask_embedded_json(&unquote_string(literal), remaining_depth)
            {
                masked_json.extend([
                    &json[copied_offset..literal_start],
                    &serde_json::Value::String(masked_embedded_json).to_string(),
                ]);
                copied_offset = offset;
            }
        }
        if copied_offset == 0 { None } else { Some(masked_json + &json[copied_offset..]) }
    }
}

/// Returns the length in bytes of the first value in `json`, or of all of `json` if that value is malformed.
fn measure_value_length(json: &str) -> usize {
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>();
    values.next().and_then(Result::ok).map_or(json.len(), |_| values.byte_offset())
}

/// Decodes a JSON string literal, so that `"p\u0061ssword"` also matches `password`.
fn unquote_string(literal: &str) -> Cow<'_, str> {
    if !literal.contains('\\') {
        return literal.trim_matches('"').into();
    }
    Jiter::new(literal.as_bytes()).next_str().unwrap_or_default().to_owned().into()
}
