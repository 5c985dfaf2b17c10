//! Searches JSON events for the keys that a map requires.

use std::collections::BTreeSet;

use jaq_json::Val;

use super::compiled::Mapping;
use super::event::get_member;
use super::repeated_keys::EventVersions;
use super::required_paths::{KeyPath, format_path};

/// The state of the search. Its size is independent of the number of events.
pub(crate) struct KeySearch<'a> {
    mapping: &'a Mapping,
    /// The requirements that no event has met. Each is met by any one of its paths.
    unmet_requirements: Vec<&'a [KeyPath]>,
    /// The paths of unmet requirements whose parent has occurred with a value other than null. An optional key
    /// is included only after a probable replacement has occurred.
    missing_paths: BTreeSet<&'a KeyPath>,
}

impl<'a> KeySearch<'a> {
    pub fn new(mapping: &'a Mapping) -> Self {
        Self {
            mapping,
            unmet_requirements: mapping.referenced_keys().required_paths.list_requirements().collect(),
            missing_paths: BTreeSet::new(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.unmet_requirements.is_empty()
    }

    /// Records the paths in the event `json`. Ignores an event that is malformed.
    pub fn examine_json(&mut self, json: &[u8]) {
        if !str::from_utf8(json).is_ok_and(|json_text| self.may_change_result(json_text)) {
            return;
        }
        let Ok(EventVersions { last_version: event, .. }) = EventVersions::parse(json) else { return };
        let find_value =
            |path: &[String]| path.iter().try_fold(&event.0, |value, key| get_member(value, key));
        self.unmet_requirements.retain(|paths| paths.iter().all(|path| find_value(path).is_none()));
        for path in self.unmet_requirements.iter().copied().flatten() {
            let optional_keys = &self.mapping.optional_keys;
            let is_missing = if optional_keys.contains_path(path) {
                optional_keys.has_replacement(&path[0], &event, self.mapping.referenced_keys())
            } else {
                find_value(&path[..path.len() - 1]).is_some_and(|parent| !matches!(parent, Val::Null))
            };
            if is_missing {
                self.missing_paths.insert(path);
            }
        }
    }

    /// Returns whether `json` may contain a path that changes the state of the search. This substring test avoids
    /// parsing each event that precedes the first occurrence of a rare key.
    fn may_change_result(&self, json: &str) -> bool {
        let may_contain = |key: &String| {
            // Writers escape only punctuation and characters outside ASCII.
            let may_be_escaped =
                !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_- ".contains(&byte));
            json.contains(key.as_str()) || (may_be_escaped && json.contains('\\'))
        };
        self.unmet_requirements.iter().copied().flatten().any(|path| {
            // Until `path` is in `missing_paths`, an occurrence of its parent alone also changes the state.
            let searched_key_count = path.len() - usize::from(!self.missing_paths.contains(path));
            path[..searched_key_count].iter().all(may_contain)
        })
    }

    /// Returns the missing paths in jq syntax. A path whose parent is always null or missing is not listed: either
    /// that parent is listed, or the events have no value that a misspelled key could lose.
    pub fn list_missing_paths(&self) -> Vec<String> {
        let paths: BTreeSet<_> = self
            .unmet_requirements
            .iter()
            .filter(|paths| paths.last().is_some_and(|path| self.missing_paths.contains(path)))
            .flat_map(|paths| paths.iter().map(|path| format_path(path)))
            .collect();
        paths.into_iter().collect()
    }
}
