//! Derives the ID of an imported entry. A map's `[id_entry]` keeps that ID stable when its `[entry]` changes.

use annal_publisher::now;
use annal_shared::mask::Mask;
use annal_shared::{EntryDraft, EntryId, ValidationErrors};
use jaq_json::{Map, Rc, Val};

use super::compiled::Mapping;
use super::event::{SourceEvent, get_member, get_string_bytes, new_string_value};
use super::fields::MappedFields;

impl Mapping {
    /// Like [`MappedFields::build_draft`], but with a deterministic ID, which is the same for every import of `event`.
    pub fn build_imported_draft(
        &self,
        fields: &MappedFields<'_>,
        event: &SourceEvent,
    ) -> Result<EntryDraft, ValidationErrors> {
        let time = fields.get_value("created_at");
        Ok(fields.build_draft()?.with_import_id(|masked_entry| match masked_entry {
            // If the entry contains a masked value, hash the entry, so that the ID does not depend on the secret.
            Some(entry) => {
                let mut entry =
                    SourceEvent::parse(entry.to_json().as_bytes()).expect("a serialized entry is valid JSON");
                self.apply_id_fields(&mut entry, event);
                entry.encode_canonical(&Mask::default(), time)
            }
            None => event.encode_canonical(self.mask(), time),
        }))
    }

    /// Replaces the fields of `entry` with those that `[id_entry]` produces for `event`. If they are invalid,
    /// `entry` is unchanged: the earlier map refused the event, so there is no ID to preserve.
    fn apply_id_fields(&self, entry: &mut SourceEvent, event: &SourceEvent) {
        if !self.id_fields.is_empty()
            && let Some(id_entry) = self.render_id_entry(event)
            && let Val::Obj(members) = &mut entry.0
        {
            let members = Rc::make_mut(members);
            for (name, _) in &self.id_fields {
                match get_member(&id_entry.0, name) {
                    Some(value) => members.insert(new_string_value(name), value.clone()),
                    None => members.swap_remove(&new_string_value(name)),
                };
            }
        }
    }

    /// Returns the fields of `[id_entry]`, normalized as in a serialized entry.
    fn render_id_entry(&self, event: &SourceEvent) -> Option<SourceEvent> {
        let mut fields = self.create_empty_fields();
        for (name, template) in &self.id_fields {
            if let Some(value) = template.render_value(&event.0).ok()? {
                fields.set_value(name, value);
            }
        }
        if let Some(normalized_fields) = normalize_text_fields(&fields.to_object()) {
            return Some(SourceEvent(normalized_fields));
        }
        // These required fields are set only to pass validation.
        fields.set_text("account", "placeholder");
        if !fields.has_field("type") {
            fields.set_text("type", "placeholder");
        }
        let entry = fields.build_draft().ok()?.into_entry(now(), |_| EntryId::MIN).ok()?;
        SourceEvent::parse(entry.to_json().as_bytes()).ok()
    }
}

/// Returns `value` without its null members, which is all that serializing an entry changes if each other leaf is
/// text. Returns `None` in any other case. This is faster than building an entry.
fn normalize_text_fields(value: &Val) -> Option<Val> {
    match value {
        Val::TStr(text) if !text.is_empty() => Some(value.clone()),
        Val::Arr(items) => items.iter().map(normalize_text_fields).collect(),
        Val::Obj(members) => {
            let mut normalized_members = Map::with_capacity_and_hasher(members.len(), Default::default());
            for (key, member) in members.iter() {
                // An entry keeps a null under any other key.
                let is_optional = matches!(get_string_bytes(key)?, b"name" | b"ip" | b"user_agent");
                if !(is_optional && matches!(member, Val::Null)) {
                    normalized_members.insert(key.clone(), normalize_text_fields(member)?);
                }
            }
            Some(Val::obj(normalized_members))
        }
        _ => None,
    }
}
