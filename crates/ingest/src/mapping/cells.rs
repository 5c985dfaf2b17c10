//! Restores the types that the text cells of a CSV file lose: integer IDs, and JSON.

use annal_shared::ValidationError;
use annal_shared::limits::MAX_JSON_DEPTH;
use annal_shared::mask::{MASK_PLACEHOLDER, Mask};
use jaq_json::Val;

use super::event::{SourceEvent, get_string_bytes, new_string_value};
use super::exposed_keys::{has_exposed_key, matches_any_segment};
use super::float_ids::{FloatText, convert_float_id};

/// Returns a copy of the array or object `container` in which each child is replaced by the result of `rewrite`,
/// which also receives the child's key. Returns `None`, without copying, if `rewrite` returns `None` for every child.
pub(super) fn rewrite_children(
    container: &Val,
    mut rewrite: impl FnMut(&[u8], &Val) -> Option<Val>,
) -> Option<Val> {
    match container {
        Val::Obj(members) => {
            let mut rewritten_members = None;
            for (index, (key, value)) in members.iter().enumerate() {
                if let Some(value) = rewrite(get_string_bytes(key).unwrap_or_default(), value) {
                    rewritten_members.get_or_insert_with(|| (**members).clone())[index] = value;
                }
            }
            rewritten_members.map(Val::obj)
        }
        Val::Arr(elements) => {
            let mut rewritten_elements = None;
            for (index, element) in elements.iter().enumerate() {
                if let Some(element) = rewrite(b"", element) {
                    rewritten_elements.get_or_insert_with(|| elements.to_vec())[index] = element;
                }
            }
            rewritten_elements.map(|elements| Val::Arr(elements.into()))
        }
        _ => None,
    }
}

/// Returns whether `predicate` is true for `value` or any value in it. `predicate` also receives the value's key.
fn has_descendant(value: &Val, predicate: &impl Fn(&str, &Val) -> bool) -> bool {
    let matches_child = |key: &str, child: &Val| predicate(key, child) || has_descendant(child, predicate);
    match value {
        Val::Obj(members) => members.iter().any(|(key, child)| matches_child(get_text(key), child)),
        Val::Arr(elements) => elements.iter().any(|element| matches_child("", element)),
        _ => false,
    }
}

/// Returns the text of a string, and an empty string for any other value.
pub(super) fn get_text(value: &Val) -> &str {
    get_string_bytes(value).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
}

/// Returns the bytes of `value` if it is a string that starts like a JSON object or array.
pub(super) fn get_json_text(value: &Val) -> Option<&[u8]> {
    get_string_bytes(value)
        .filter(|json_text| matches!(json_text.trim_ascii_start().first(), Some(b'{' | b'[')))
}

/// Converts the floats under `id`, `user_id`, `orderId` and similar top-level keys to integers, so that the map
/// also sees integers when it builds a string from them. Returns `None` if `event` has no such float.
pub(super) fn convert_id_columns(event: &SourceEvent, float_text: FloatText) -> Option<SourceEvent> {
    let converted_event = rewrite_children(&event.0, |key, value| {
        let is_id_column =
            matches!(key, b"id" | [.., b'_' | b'-' | b' ', b'i', b'd'] | [.., b'I', b'd'] | [.., b'I', b'D']);
        // A rounded ID is an error only if it reaches an ID field of the entry.
        if is_id_column { convert_float_id("", value, float_text).ok()? } else { None }
    });
    converted_event.map(SourceEvent)
}

/// Parses each string in `value` that is an entire cell of `row` and is a JSON object or array. `depth` is the depth
/// of `value` in its entry. Returns `None` if there is no such string.
///
/// JSON that an entry cannot contain, because it repeats a key or is too deep, stays text.
pub(super) fn parse_json_cells(value: &Val, row: &SourceEvent, depth: usize) -> Option<Val> {
    let Some(json_text) = get_json_text(value) else {
        return rewrite_children(value, |_, child| parse_json_cells(child, row, depth + 1));
    };
    let Val::Obj(cells) = &row.0 else { return None };
    if !cells.values().any(|cell| cell == value) {
        return None;
    }
    let parsed_value = SourceEvent::parse(json_text).ok()?.0;
    (depth + measure_depth(&parsed_value) - 1 <= MAX_JSON_DEPTH).then_some(parsed_value)
}

/// Returns the maximum nesting depth of arrays and objects in `value`, which is 0 for a scalar.
pub(super) fn measure_depth(value: &Val) -> usize {
    match value {
        Val::Obj(members) => 1 + members.values().map(measure_depth).max().unwrap_or(0),
        Val::Arr(elements) => 1 + elements.iter().map(measure_depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Returns whether `details` contains the mask's placeholder, or will after `mask` is applied.
pub(super) fn has_masked_value(details: &Val, mask: &Mask) -> bool {
    has_descendant(details, &|key, value| {
        let cell_text = get_text(value);
        key.contains(MASK_PLACEHOLDER)
            || cell_text.contains(MASK_PLACEHOLDER)
            || (!mask.is_empty() && (mask.matches_key(key) || mask.mask_text(cell_text).is_some()))
    })
}

/// Masks each key in `value` that is a flattened path, such as `data.password`, of which `mask` matches a segment.
/// Returns `None` if there is no such key.
pub(super) fn mask_flattened_keys(value: &Val, mask: &Mask) -> Option<Val> {
    rewrite_children(value, |key, child| {
        let is_flattened = key.contains(&b'.') || key.contains(&b'[');
        if is_flattened && str::from_utf8(key).is_ok_and(|key| matches_any_segment(key, mask)) {
            Some(new_string_value(MASK_PLACEHOLDER))
        } else {
            mask_flattened_keys(child, mask)
        }
    })
}

/// Fails if `details` has a masked key in serialized text that `mask` cannot parse, such as `{'password': 'x'}`.
pub(super) fn check_maskable(details: &Val, mask: &Mask) -> Result<(), ValidationError> {
    if mask.is_empty() || !has_unmaskable_text(details, mask) {
        return Ok(());
    }
    Err(ValidationError::field(
        "details",
        "has a masked key in a cell that is not plain JSON, where the mask cannot find its value; export the cell \
         as JSON, without extra backslash escapes, or mask the entire column",
    ))
}

fn has_unmaskable_text(value: &Val, mask: &Mask) -> bool {
    match value {
        Val::Obj(members) => members
            .iter()
            .any(|(key, child)| !mask.matches_key(get_text(key)) && has_unmaskable_text(child, mask)),
        Val::Arr(elements) => elements.iter().any(|element| has_unmaskable_text(element, mask)),
        _ => {
            let cell_text = get_text(value);
            has_exposed_key(mask.mask_text(cell_text).as_deref().unwrap_or(cell_text), mask)
        }
    }
}
