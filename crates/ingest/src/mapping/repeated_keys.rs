//! Splits an event that repeats a key into versions that do not, so that the map and the mask see every value.

use annal_shared::mask::MASK_PLACEHOLDER;
use annal_shared::{Reason, ValidationError};
use jaq_json::Val;

use super::cells::{get_json_text, get_text, rewrite_children};
use super::event::{MAX_EVENT_BYTES, MAX_EVENT_DEPTH, SourceEvent, get_member, write_json};
use super::truncate::limit_depth;

/// The maximum number of earlier values of one key that are kept.
const MAX_EARLIER_VERSION_COUNT: usize = 15;
/// If an event exceeds `MAX_EVENT_DEPTH`, its arrays and objects below this depth are replaced by JSON strings.
/// The margin lets a map nest the event in `details`.
pub(crate) const REDUCED_EVENT_DEPTH: usize = MAX_EVENT_DEPTH - 16;

/// The versions of an event that [`SourceEvent::parse`] rejects for its depth or for a repeated key.
pub(crate) struct EventVersions {
    /// The event with the last value of each repeated key, which is the value that jq would read.
    pub last_version: SourceEvent,
    /// The event with the first value of each repeated key, then with the second, and so on.
    pub earlier_versions: Vec<SourceEvent>,
    pub is_too_deep: bool,
}

impl EventVersions {
    pub fn parse(json: &[u8]) -> Result<Self, ValidationError> {
        match Self::parse_shallow_json(json) {
            Err(error) if error.reason == Reason::TooDeep => Ok(Self {
                is_too_deep: true,
                ..Self::parse_shallow_json(&limit_depth(json, REDUCED_EVENT_DEPTH)?)?
            }),
            result => result,
        }
    }

    /// Like [`Self::parse`], but fails if `json` exceeds `MAX_EVENT_DEPTH`.
    fn parse_shallow_json(json: &[u8]) -> Result<Self, ValidationError> {
        // An index beyond the last repetition of a key selects its last value.
        let (last_version, repeat_count) = SourceEvent::parse_version(json, usize::MAX)?;
        // Each version is a parsed copy of the event, so a large event gets fewer versions.
        let max_version_count = (MAX_EVENT_BYTES / json.len()).clamp(1, MAX_EARLIER_VERSION_COUNT);
        let earlier_versions = (0..repeat_count.min(max_version_count))
            .map(|index| SourceEvent::parse_version(json, index).map(|(event, _)| event))
            .collect::<Result<_, _>>()?;
        Ok(Self { last_version, earlier_versions, is_too_deep: false })
    }

    /// Returns the versions of `row` in which each JSON cell is acceptable to `fromjson`. Returns `None` if no
    /// cell is too deep or repeats a key.
    pub fn from_json_cells(row: &SourceEvent) -> Option<Self> {
        let mut earlier_version_count = 0;
        let mut is_too_deep = false;
        let mut build_version = |index: usize| {
            let row = rewrite_children(&row.0, |_, cell| {
                let versions = Self::parse(get_json_text(cell)?).ok()?;
                if versions.earlier_versions.is_empty() && !versions.is_too_deep {
                    return None;
                }
                earlier_version_count = earlier_version_count.max(versions.earlier_versions.len());
                is_too_deep |= versions.is_too_deep;
                let mut json = Vec::new();
                write_json(
                    &versions.earlier_versions.get(index).unwrap_or(&versions.last_version).0,
                    &mut json,
                )
                .ok()?;
                Some(Val::utf8_str(json))
            });
            row.map(|row| (SourceEvent(row), earlier_version_count, is_too_deep))
        };
        // An index beyond `earlier_versions` selects the last version of each cell.
        let (last_version, earlier_version_count, is_too_deep) = build_version(usize::MAX)?;
        let earlier_versions =
            (0..earlier_version_count).filter_map(build_version).map(|(row, ..)| row).collect();
        Some(Self { last_version, earlier_versions, is_too_deep })
    }
}

/// Returns the parts of `earlier_value` that differ from `last_value`, under their keys. Omits each member that is
/// masked in `last_value`.
pub(super) fn subtract_value(earlier_value: &Val, last_value: Option<&Val>) -> Option<Val> {
    match (earlier_value, last_value) {
        (_, Some(last_value)) if earlier_value == last_value || get_text(last_value) == MASK_PLACEHOLDER => {
            None
        }
        (Val::Obj(members), Some(last_value @ Val::Obj(_))) => {
            let difference: jaq_json::Map = members
                .iter()
                .filter_map(|(key, value)| {
                    Some((key.clone(), subtract_value(value, get_member(last_value, get_text(key)))?))
                })
                .collect();
            (!difference.is_empty()).then(|| Val::obj(difference))
        }
        _ => Some(earlier_value.clone()),
    }
}
