//! Reduces mapped fields to the limits of an entry, and records why.
//!
//! Masking comes first, so that a masked value neither uses the entry's space nor loses its key to truncation.

use annal_shared::limits::{
    MAX_ENTRY_BYTES, MAX_IDENTIFIER_BYTES, MAX_JSON_DEPTH, MAX_NAME_BYTES, MAX_RELATED_REFERENCES,
};
use annal_shared::mask::Mask;
use annal_shared::{Reason, ValidationError};
use jaq_json::{Map, Val};
use sha2::{Digest, Sha256};

use super::cells::{get_text, measure_depth, rewrite_children};
use super::event::{SourceEvent, get_member, new_string_value, write_json};
use super::fields::MappedFields;
use super::repeated_keys::{EventVersions, subtract_value};
use super::truncate::{TRUNCATION_MARKER, limit_depth, shrink_json, truncate_text};

/// The entry field that lists the reasons for a reduction.
pub(crate) const REDUCED_FIELD: &str = "reduced";
/// The key of `details` for the values that a repeated key had before its last.
const EARLIER_VALUES_KEY: &str = "annal_earlier_values";
/// The key of `details` for the references that exceed the limit of `related`.
const MORE_RELATED_KEY: &str = "annal_more_related";
/// The fields that may be truncated freely, because no timeline or ID depends on them.
const CONTENT_FIELDS: [&str; 3] = ["summary", "context", "details"];
/// The bytes reserved for the ID, the `reduced` field, and the placeholders of a second masking.
const RESERVED_BYTES: usize = 512;
/// The bytes reserved for the `id` field alone, which is all that is added to an entry that is not reduced.
const ID_FIELD_BYTES: usize = 64;
/// The length of the SHA-256 prefix that is appended, in hexadecimal, to a shortened identifier.
const IDENTIFIER_HASH_BYTES: usize = 8;

/// The limits that an event exceeded.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Reductions {
    pub is_too_large: bool,
    pub is_too_deep: bool,
    pub has_repeated_key: bool,
}

impl Reductions {
    pub fn list_names(self) -> Vec<&'static str> {
        let reasons = [
            (self.is_too_large, Reason::TooLarge),
            (self.is_too_deep, Reason::TooDeep),
            (self.has_repeated_key, Reason::RepeatedKey),
        ];
        reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason.as_str()).collect()
    }
}

impl MappedFields<'_> {
    /// Returns the fields as one object.
    pub(super) fn to_object(&self) -> Val {
        Val::obj(self.values.iter().map(|(name, value)| (new_string_value(name), value.clone())).collect())
    }

    pub(super) fn mask_details(&mut self, mask: &Mask) -> Result<(), ValidationError> {
        if let Some(details) = self.get_value("details")
            && let Some(masked_json) = mask.mask_text(&serialize_value(details)?)
        {
            self.set_json("details", &masked_json)?;
        }
        Ok(())
    }

    /// Adds to `details` the values of each of `earlier_versions` that differ from `self`. Both must be masked.
    pub(super) fn add_earlier_values(&mut self, earlier_versions: &[Self]) {
        let last_version = self.to_object();
        let differences: Vec<_> = earlier_versions
            .iter()
            .filter_map(|fields| subtract_value(&fields.to_object(), Some(&last_version)))
            .collect();
        if !differences.is_empty() {
            self.add_to_details(EARLIER_VALUES_KEY, Val::Arr(differences.into()));
        }
    }

    fn add_to_details(&mut self, key: &str, value: Val) {
        let details = self.get_value("details").cloned().unwrap_or_else(|| Val::obj(Map::default()));
        self.set_value("details", insert_member(details, key, value));
    }

    /// Truncates each field that exceeds a limit, and adds those limits to `reductions`.
    pub(super) fn reduce_to_limits(&mut self, reductions: &mut Reductions) -> Result<(), ValidationError> {
        reductions.is_too_large |= self.limit_related();
        reductions.is_too_large |= self.limit_identifiers();
        if let Some(details) = self.get_value("details")
            && measure_depth(details) >= MAX_JSON_DEPTH
        {
            let json = limit_depth(serialize_value(details)?.as_bytes(), MAX_JSON_DEPTH - 1)?;
            self.set_value("details", SourceEvent::parse(&json)?.0);
            reductions.is_too_deep = true;
        }
        let is_reduced = *reductions != Reductions::default();
        let entry_bytes = serialize_value(&self.to_object())?.len();
        if entry_bytes + RESERVED_BYTES > MAX_ENTRY_BYTES
            && (is_reduced || entry_bytes + ID_FIELD_BYTES > MAX_ENTRY_BYTES)
        {
            self.limit_size()?;
            reductions.is_too_large = true;
        }
        Ok(())
    }

    /// Moves the references beyond `MAX_RELATED_REFERENCES` to `details`. Returns whether there were any.
    fn limit_related(&mut self) -> bool {
        let Some(Val::Arr(related)) = self.get_value("related").cloned() else { return false };
        if related.len() <= MAX_RELATED_REFERENCES {
            return false;
        }
        let (retained_references, excess_references) = related.split_at(MAX_RELATED_REFERENCES);
        self.set_value("related", Val::Arr(retained_references.to_vec().into()));
        self.add_to_details(MORE_RELATED_KEY, Val::Arr(excess_references.to_vec().into()));
        true
    }

    /// Shortens each type and ID that exceeds its limit. Returns whether any was shortened.
    fn limit_identifiers(&mut self) -> bool {
        let is_field_shortened = self.rewrite_fields(|name, value| match name {
            "type" => shorten_identifier(value, MAX_NAME_BYTES),
            "correlation_id" | "source_id" => shorten_identifier(value, MAX_IDENTIFIER_BYTES),
            _ => None,
        });
        let is_reference_shortened = self.rewrite_references(|_, key, value| match key {
            b"type" => shorten_identifier(value, MAX_NAME_BYTES),
            b"id" => shorten_identifier(value, MAX_IDENTIFIER_BYTES),
            _ => None,
        });
        is_field_shortened || is_reference_shortened
    }

    /// Truncates `CONTENT_FIELDS` and the text of references, so that the entry fits in `MAX_ENTRY_BYTES`.
    fn limit_size(&mut self) -> Result<(), ValidationError> {
        self.rewrite_references(|_, key, value| {
            let member_text = get_text(value);
            (key != b"id" && member_text.len() > MAX_IDENTIFIER_BYTES)
                .then(|| new_string_value(&truncate_text(member_text, MAX_IDENTIFIER_BYTES)))
        });
        let content: Map = self
            .values
            .extract_if(.., |(name, _)| CONTENT_FIELDS.contains(name))
            .map(|(name, value)| (new_string_value(name), value))
            .collect();
        let fixed_bytes = serialize_value(&self.to_object())?.len() + RESERVED_BYTES;
        let json = serialize_value(&Val::obj(content))?;
        let json = shrink_json(json.as_bytes(), MAX_ENTRY_BYTES.saturating_sub(fixed_bytes), MAX_JSON_DEPTH)?;
        let content = SourceEvent::parse(&json)?.0;
        for name in CONTENT_FIELDS {
            self.set_value(name, get_member(&content, name).cloned().unwrap_or_default());
        }
        Ok(())
    }
}

/// Reduces the text of an entire event to `max_bytes`, for a format that has no map and keeps the event as `details`.
pub(crate) fn reduce_event(
    json: &[u8],
    mask: &Mask,
    max_bytes: usize,
    reductions: &mut Reductions,
) -> Result<Vec<u8>, ValidationError> {
    let masked_json = str::from_utf8(json).ok().and_then(|json| mask.mask_text(json));
    let versions = EventVersions::parse(masked_json.as_ref().map_or(json, String::as_bytes))?;
    reductions.has_repeated_key |= !versions.earlier_versions.is_empty();
    let mut event = versions.last_version.0;
    let differences: Vec<_> = versions
        .earlier_versions
        .iter()
        .filter_map(|earlier_version| subtract_value(&earlier_version.0, Some(&event)))
        .collect();
    if !differences.is_empty() {
        event = insert_member(event, EARLIER_VALUES_KEY, Val::Arr(differences.into()));
    }
    reductions.is_too_deep |= measure_depth(&event) >= MAX_JSON_DEPTH;
    let json = limit_depth(serialize_value(&event)?.as_bytes(), MAX_JSON_DEPTH - 1)?;
    if json.len() <= max_bytes {
        return Ok(json);
    }
    reductions.is_too_large = true;
    shrink_json(&json, max_bytes, MAX_JSON_DEPTH - 1)
}

/// Inserts `key` into `json_object`. Any other value is returned unchanged, so that validation reports it.
fn insert_member(json_object: Val, key: &str, value: Val) -> Val {
    let Val::Obj(members) = json_object else { return json_object };
    let mut members = (*members).clone();
    members.insert(new_string_value(key), value);
    Val::obj(members)
}

fn serialize_value(value: &Val) -> Result<String, ValidationError> {
    let mut json = Vec::new();
    write_json(value, &mut json).map_err(|violated_rule| ValidationError::field("", violated_rule))?;
    Ok(String::from_utf8(json).expect("`write_json` writes only UTF-8"))
}

/// Truncates a string of over `max_bytes`, and appends a hash of it, so that distinct identifiers stay distinct.
fn shorten_identifier(value: &Val, max_bytes: usize) -> Option<Val> {
    let identifier = get_text(value);
    if identifier.len() <= max_bytes {
        return None;
    }
    let hash: String = Sha256::digest(identifier)[..IDENTIFIER_HASH_BYTES]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let prefix =
        &identifier[..identifier.floor_char_boundary(max_bytes - TRUNCATION_MARKER.len() - hash.len())];
    Some(new_string_value(&[prefix, TRUNCATION_MARKER, &hash].concat()))
}

impl MappedFields<'_> {
    /// Replaces each field for which `rewrite` returns a value. Returns whether any field was replaced.
    pub(super) fn rewrite_fields(
        &mut self,
        mut rewrite: impl FnMut(&'static str, &Val) -> Option<Val>,
    ) -> bool {
        let mut is_changed = false;
        for (name, value) in &mut self.values {
            if let Some(new_value) = rewrite(name, value) {
                *value = new_value;
                is_changed = true;
            }
        }
        is_changed
    }

    /// Like [`Self::rewrite_fields`], for each member of each reference. `rewrite` receives the field and the key.
    pub(super) fn rewrite_references(
        &mut self,
        mut rewrite: impl FnMut(&'static str, &[u8], &Val) -> Option<Val>,
    ) -> bool {
        self.rewrite_fields(|name, value| {
            let mut rewrite_reference =
                |reference: &Val| rewrite_children(reference, |key, member| rewrite(name, key, member));
            match name {
                "subject" | "actor" | "impersonator" => rewrite_reference(value),
                "related" => rewrite_children(value, |_, reference| rewrite_reference(reference)),
                _ => None,
            }
        })
    }
}
