//! One change to one field. Its text form is `summary:3-18` for a span, and `actor.id=redacted-…` for a pseudonym.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::field_path::FieldPath;
use super::pseudonym::Pseudonym;
use crate::InvalidValue;

/// A half-open range of byte offsets in a field's stored text.
pub(super) type Span = Range<usize>;

/// A change that removes a value from one field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldEdit {
    pub(super) path: FieldPath,
    pub(super) change: FieldChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FieldChange {
    Mask {
        start_offset: usize,
        end_offset: usize,
    },
    /// The only change to a reference's ID. It alters the field's length, so it would not commute with a span.
    Replace(Pseudonym),
}

impl FieldEdit {
    pub(super) fn from_span(path: FieldPath, span: Span) -> Self {
        Self { path, change: FieldChange::Mask { start_offset: span.start, end_offset: span.end } }
    }

    /// Returns the path of the changed field, such as `actor.name`.
    pub fn format_path(&self) -> String {
        self.path.to_string()
    }
}

/// Returns the sorted and disjoint spans that `edits` mask in the field at `path`.
pub(super) fn collect_spans(edits: &[FieldEdit], path: FieldPath) -> Vec<Span> {
    let get_span = |edit: &FieldEdit| match edit.change {
        FieldChange::Mask { start_offset, end_offset } if edit.path == path => Some(start_offset..end_offset),
        _ => None,
    };
    let mut spans = edits.iter().filter_map(get_span).collect();
    merge_spans(&mut spans, 0);
    spans
}

/// Sorts `spans`, and joins those that overlap or are at most `max_gap_bytes` apart.
pub(super) fn merge_spans(spans: &mut Vec<Span>, max_gap_bytes: usize) {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|span, previous_span| {
        let is_joined = span.start <= previous_span.end.saturating_add(max_gap_bytes);
        if is_joined {
            previous_span.end = previous_span.end.max(span.end);
        }
        is_joined
    });
}

impl fmt::Display for FieldEdit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.change {
            FieldChange::Mask { start_offset, end_offset } => {
                write!(formatter, "{}:{start_offset}-{end_offset}", self.path)
            }
            FieldChange::Replace(pseudonym) => write!(formatter, "{}={pseudonym}", self.path),
        }
    }
}

impl FromStr for FieldEdit {
    type Err = InvalidValue;

    fn from_str(edit_text: &str) -> Result<Self, InvalidValue> {
        const INVALID_FORMAT: InvalidValue =
            InvalidValue("must be FIELD=PSEUDONYM for a reference's ID, and otherwise FIELD:START-END");
        let (path_text, change_text) = edit_text.split_once([':', '=']).ok_or(INVALID_FORMAT)?;
        let path: FieldPath = path_text.parse()?;
        if path.is_reference_id() {
            return Ok(Self { path, change: FieldChange::Replace(change_text.parse()?) });
        }
        let parse_span = || {
            let (start_text, end_text) = change_text.split_once('-')?;
            Some(start_text.parse::<u32>().ok()? as usize..end_text.parse::<u32>().ok()? as usize)
        };
        let span = parse_span().filter(|span| !span.is_empty()).ok_or(INVALID_FORMAT)?;
        Ok(Self::from_span(path, span))
    }
}

crate::macros::impl_serde_as_text!(FieldEdit);
