//! Collects an entry's unknown fields, for export formats that have a column for each known field.

use super::ObjectWriter;
use crate::{Entry, UnknownFields};

impl Entry {
    /// Serializes only the unknown fields, as a JSON object with the entry's structure, or returns `None` if there
    /// are none. If any element of `related` has unknown fields, the array has one object for each element.
    pub fn unknown_fields_to_json(&self) -> Option<String> {
        let has_members = |unknown_fields: &UnknownFields| !unknown_fields.0.is_empty();
        let nested_objects = [
            ("subject", self.subject.as_ref().map(|subject| &subject.unknown_fields)),
            ("actor", self.actor.as_ref().map(|actor| &actor.unknown_fields)),
            ("impersonator", self.impersonator.as_ref().map(|impersonator| &impersonator.unknown_fields)),
            ("context", self.context.as_ref().map(|context| &context.unknown_fields)),
        ];
        let mut json_buffer = Vec::new();
        let mut object_writer = ObjectWriter::new(&mut json_buffer);
        let mut has_unknown_fields = has_members(&self.unknown_fields);
        for (key, unknown_fields) in nested_objects {
            if let Some(unknown_fields) = unknown_fields
                && has_members(unknown_fields)
            {
                has_unknown_fields = true;
                ObjectWriter::new(object_writer.write_key(key)).finish(unknown_fields);
            }
        }
        let related = self.related.as_deref().unwrap_or_default();
        if related.iter().any(|reference| has_members(&reference.unknown_fields)) {
            has_unknown_fields = true;
            let array_buffer = object_writer.write_key("related");
            for (index, reference) in related.iter().enumerate() {
                array_buffer.push(if index == 0 { b'[' } else { b',' });
                ObjectWriter::new(array_buffer).finish(&reference.unknown_fields);
            }
            array_buffer.push(b']');
        }
        if !has_unknown_fields {
            return None;
        }
        object_writer.finish(&self.unknown_fields);
        Some(String::from_utf8(json_buffer).expect("every field of an entry is valid UTF-8"))
    }
}
