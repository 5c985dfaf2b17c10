//! Validation errors, and the reasons why a record is stored but not served.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::macros::impl_named_enum;

/// The reason why a record is stored but not served.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The record has no value, or only whitespace.
    Empty,
    TooLarge,
    NotUtf8,
    InvalidJson,
    TooDeep,
    RepeatedKey,
    InvalidField,
    /// The time in the ID is more than 24 hours after the append time.
    IdAhead,
    /// The producer set the record's timestamp, so the record cannot be ranked against others.
    NoAppendTime,
    /// An earlier record has the same account and ID, and different content.
    IdConflict,
    /// An earlier record has the same account and ID, and equal content. A duplicate is not a reject.
    Duplicate,
    /// A later copy of an entry, whose bytes were purged.
    Purged,
    /// A value that was added after this version was built.
    Unknown,
}

impl_named_enum!(Reason, Unknown);

impl Reason {
    /// Returns whether the record is a valid entry whose account and ID an earlier record already has.
    pub fn is_copy(self) -> bool {
        matches!(self, Self::Duplicate | Self::IdConflict | Self::Purged)
    }
}

/// One violated validation rule. The error may contain keys of the entry, so it must be shown only to the entry's
/// owner and never be logged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
// `Fault` is the public name of the schema.
#[schema(as = Fault, description = "One violated validation rule.")]
pub struct ValidationError {
    pub reason: Reason,
    /// The path of the field, such as `related[2].id`. Empty if the error applies to the whole entry.
    pub field: String,
    // The text of the violated rule, such as `must not be empty`. `rule` is a public JSON name.
    pub rule: String,
}

impl ValidationError {
    pub fn new(reason: Reason, field: &str, violated_rule: impl fmt::Display) -> Self {
        Self { reason, field: field.to_owned(), rule: violated_rule.to_string() }
    }

    /// Creates an error with the reason `InvalidField`.
    pub fn field(field: &str, violated_rule: impl fmt::Display) -> Self {
        Self::new(Reason::InvalidField, field, violated_rule)
    }

    /// Prepends `segment`, the enclosing key or `[index]`, to the path in `field`.
    pub(crate) fn with_parent_path(mut self, segment: &str) -> Self {
        const MAX_SEGMENT_CHARS: usize = 64;
        let separator = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        let segment: String = segment.chars().take(MAX_SEGMENT_CHARS).flat_map(char::escape_debug).collect();
        self.field = format!("{segment}{separator}{}", self.field);
        self
    }
}

impl fmt::Display for ValidationError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => write!(formatter, "the entry {}", self.rule),
            field => write!(formatter, "`{field}` {}", self.rule),
        }
    }
}

/// All validation errors of one entry, in the order of detection. The list is never empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(ValidationError::to_string).collect::<Vec<_>>().join("; "))]
pub struct ValidationErrors(pub(crate) Vec<ValidationError>);

impl ValidationErrors {
    /// Returns the reason of the first error.
    pub fn reason(&self) -> Reason {
        self.0[0].reason
    }

    pub fn into_vec(self) -> Vec<ValidationError> {
        self.0
    }
}

impl From<ValidationError> for ValidationErrors {
    fn from(error: ValidationError) -> Self {
        Self(vec![error])
    }
}
