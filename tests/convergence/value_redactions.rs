//! Generates value redactions, and models their effect without the product's code.

use annal_shared::{EntryId, Position};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

/// The spans overlap, and two pseudonyms compete for one ID. Some edits remove the only difference between two variants.
const EDITS: [&str; 9] = [
    "summary:0-1",
    "subject.name:0-3",
    "subject.name:2-99",
    "related.1.name:1-2",
    "type:5-6",
    "subject.id=redacted-0000000000000001",
    "subject.id=redacted-0000000000000002",
    "bytes:1-4",
    "bytes:3-6",
];

/// Generates a target of `id` that lists most positions of the entry topic, so that it omits a few records of `id`.
/// Without `id`, it lists one position.
pub fn generate_target(rng: &mut Xoshiro256PlusPlus, id: Option<EntryId>) -> Value {
    let mut records = Vec::new();
    let mut edits: Vec<_> = EDITS.sample(rng, 3).collect();
    for (partition, offset) in (0..3).flat_map(|partition| (0..20).map(move |offset| (partition, offset))) {
        if rng.random_bool(0.2) {
            let edit_count = rng.random_range(0..4);
            edits = EDITS.sample(rng, edit_count).collect();
        }
        if rng.random_bool(0.8) {
            records.push(json!({"position": format!("log:{partition}:{offset}"), "edits": edits}));
        }
    }
    if id.is_none() {
        records = vec![records.choose(rng).unwrap().clone()];
    }
    json!({"id": id, "records": records})
}

/// The combined effect of some targets on one record.
#[derive(Default)]
pub struct ValueEffect {
    edits: Vec<String>,
    /// Whether a target of the record's ID omits the record.
    pub is_omitted: bool,
}

impl ValueEffect {
    /// Adds the effect of `target` on the record with `id` at `position`.
    pub fn add_target(
        &mut self,
        target: &Value,
        id: Option<EntryId>,
        position: &Position,
        is_valid_entry: bool,
    ) {
        let records = target["records"].as_array().unwrap();
        let list_edits =
            |record: &Value| serde_json::from_value::<Vec<String>>(record["edits"].clone()).unwrap();
        let has_same_id = id.is_some() && target["id"] == json!(id);
        let is_reject_target = target["id"].is_null() && !is_valid_entry;
        match records.iter().find(|record| record["position"] == json!(position)) {
            Some(record) if has_same_id || is_reject_target => self.edits.extend(list_edits(record)),
            None if has_same_id => {
                self.is_omitted = true;
                if records.iter().flat_map(list_edits).any(|edit| edit.starts_with("type:")) {
                    self.edits.push("type:0-99".to_owned());
                }
            }
            _ => {}
        }
    }

    pub fn has_edits(&self) -> bool {
        !self.edits.is_empty()
    }

    /// Applies the edits to `record`, which is an entry, or a reject as `{"bytes": …}`. Every text is ASCII.
    pub fn apply_edits(&self, mut record: Value) -> Value {
        // In descending order, the lowest pseudonym is applied last.
        let mut sorted_edits = self.edits.clone();
        sorted_edits.sort_unstable_by(|left, right| right.cmp(left));
        for edit in sorted_edits {
            let (path, change) = edit.split_once([':', '=']).unwrap();
            let Some(Value::String(field_text)) = record.pointer_mut(&format!("/{}", path.replace('.', "/")))
            else {
                continue;
            };
            if path.ends_with(".id") {
                change.clone_into(field_text);
                continue;
            }
            let (start_text, end_text) = change.split_once('-').unwrap();
            let span = start_text.parse().unwrap()..end_text.parse::<usize>().unwrap();
            let mask_char = |(offset, character)| if span.contains(&offset) { '*' } else { character };
            *field_text = field_text.char_indices().map(mask_char).collect();
        }
        record
    }
}
