//! The `[optional_keys]` of a map: keys that every JSON event may lack, unless another key seems to replace them.

use std::collections::BTreeMap;

use annal_shared::mask::normalize_key;
use jaq_json::Val;
use serde::Deserialize;

use super::cells::get_text;
use super::event::SourceEvent;
use super::fields::is_null_or_empty;
use super::referenced_keys::ReferencedKeys;
use super::required_paths::KeyPath;

/// The largest edit distance at which a key counts as a misspelling of another.
const MAX_EDIT_DISTANCE: usize = 2;

/// For each optional key, the words that mark another key as its probable replacement.
#[derive(Default, Deserialize)]
pub(super) struct OptionalKeys(BTreeMap<String, Vec<String>>);

impl OptionalKeys {
    /// Returns whether `path` is an optional top-level key.
    pub fn contains_path(&self, path: &KeyPath) -> bool {
        matches!(path.as_slice(), [key] if self.0.contains_key(key))
    }

    /// Returns whether `event` has a non-empty member that probably replaces `optional_key`. Its key must equal a
    /// replacement word, or else be absent from `referenced_keys` and either contain a replacement word or be within
    /// `MAX_EDIT_DISTANCE` of `optional_key`.
    pub fn has_replacement(
        &self,
        optional_key: &str,
        event: &SourceEvent,
        referenced_keys: &ReferencedKeys,
    ) -> bool {
        let (Some(replacement_words), Val::Obj(members)) = (self.0.get(optional_key), &event.0) else {
            return false;
        };
        let resembles_optional_key = |key: &str| {
            let key = normalize_key(key);
            replacement_words.iter().any(|word| key.contains(&normalize_key(word)))
                || strsim::osa_distance(&key, &normalize_key(optional_key)) <= MAX_EDIT_DISTANCE
        };
        members.iter().filter(|(_, value)| !is_null_or_empty(value)).any(|(key, _)| {
            let key = get_text(key);
            replacement_words.iter().any(|word| word == key)
                || (!referenced_keys.has_definite_key(key) && resembles_optional_key(key))
        })
    }
}
