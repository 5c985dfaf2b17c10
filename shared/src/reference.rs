//! References to the resources that an entry is about.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::json::ObjectWriter;
use crate::{InvalidValue, UnknownFields};

/// The initial buffer size for serializing a list of references.
const INITIAL_LIST_CAPACITY_BYTES: usize = 256;

/// A user, an incident, a service or any other resource that has a timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The resource type, named `type` in JSON.
    pub kind: String,
    pub id: String,
    pub name: Option<String>,
    /// The fields that this version does not define.
    pub unknown_fields: UnknownFields,
}

impl Reference {
    pub fn new(kind: impl Into<String>, id: impl Into<String>) -> Self {
        Self { kind: kind.into(), id: id.into(), name: None, unknown_fields: UnknownFields::default() }
    }

    /// Sets the display name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Returns the type and ID, which identify the resource.
    pub fn key(&self) -> ReferenceKey {
        ReferenceKey { kind: self.kind.clone(), id: self.id.clone() }
    }

    /// Serializes `references` as a JSON array.
    pub fn list_to_json(references: &[Self]) -> String {
        let mut json_buffer = Vec::with_capacity(INITIAL_LIST_CAPACITY_BYTES);
        Self::write_json_list(references, true, &mut json_buffer);
        String::from_utf8(json_buffer).expect("every field of a reference is valid UTF-8")
    }

    pub(crate) fn write_json_list(references: &[Self], has_content: bool, json_buffer: &mut Vec<u8>) {
        json_buffer.push(b'[');
        for (index, reference) in references.iter().enumerate() {
            if index > 0 {
                json_buffer.push(b',');
            }
            reference.write_json(has_content, json_buffer);
        }
        json_buffer.push(b']');
    }

    /// Unless `has_content`, it writes only the fields that a redaction retains.
    pub(crate) fn write_json(&self, has_content: bool, json_buffer: &mut Vec<u8>) {
        let mut object_writer = ObjectWriter::new(json_buffer);
        object_writer.write_optional_string("type", Some(&self.kind));
        object_writer.write_optional_string("id", Some(&self.id));
        if !has_content {
            return object_writer.finish(&UnknownFields::default());
        }
        object_writer.write_optional_string("name", self.name.as_deref());
        object_writer.finish(&self.unknown_fields);
    }
}

/// The identity of a reference, formatted as `type:id`. A `:` or `%` in the type is percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReferenceKey {
    pub kind: String,
    pub id: String,
}

impl FromStr for ReferenceKey {
    type Err = InvalidValue;

    fn from_str(reference_text: &str) -> Result<Self, InvalidValue> {
        const INVALID_FORMAT: InvalidValue = InvalidValue("must be type:id, such as incident:PT4KHLK");
        let (kind, id) = reference_text
            .split_once(':')
            .filter(|(kind, id)| !kind.is_empty() && !id.is_empty())
            .ok_or(INVALID_FORMAT)?;
        let kind = percent_decode_str(kind).decode_utf8().map_err(|_| INVALID_FORMAT)?;
        Ok(Self { kind: kind.into_owned(), id: id.to_owned() })
    }
}

impl fmt::Display for ReferenceKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", encode_type(&self.kind), self.id)
    }
}

/// Percent-encodes the characters of `reference_type` that would make `type:id` ambiguous.
pub(crate) fn encode_type(reference_type: &str) -> String {
    reference_type.replace('%', "%25").replace(':', "%3A")
}

crate::macros::impl_serde_as_text!(ReferenceKey);
