//! The fields that a query can name, and their values in an entry.

use std::fmt;
use std::str::FromStr;

use super::error::QueryCursor;
use super::path::{self, ValueKind};
use super::quoting::{self, QUOTES};
use crate::{Entry, InvalidValue, Outcome, Reference};

/// A field of an entry, or a path into its `details`.
///
/// The enum is exhaustive, so that a new field does not compile until the store can plan it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum QueryField {
    Type,
    Actor,
    Subject,
    Related,
    Impersonator,
    /// Any of `actor`, `subject`, `related` and `impersonator`.
    Ref,
    Outcome,
    Ip,
    UserAgent,
    Summary,
    CorrelationId,
    Source,
    SourceId,
    Id,
    /// The keys of a path into `details`. The path is empty only in the condition `details:*`.
    Details(Vec<String>),
}

/// Every field other than `Details`.
static NAMED_FIELDS: [QueryField; 14] = {
    use QueryField::*;
    [
        Type,
        Actor,
        Subject,
        Related,
        Impersonator,
        Ref,
        Outcome,
        Ip,
        UserAgent,
        Summary,
        CorrelationId,
        Source,
        SourceId,
        Id,
    ]
};

impl QueryField {
    /// The name of every field other than `Details`.
    pub const NAMES: &[&str] = &{
        let mut names = [""; NAMED_FIELDS.len()];
        let mut field_index = 0;
        while field_index < names.len() {
            names[field_index] = NAMED_FIELDS[field_index].into_str();
            field_index += 1;
        }
        names
    };

    /// Returns whether the field's values are references.
    pub fn is_reference(&self) -> bool {
        matches!(self, Self::Actor | Self::Subject | Self::Related | Self::Impersonator | Self::Ref)
    }

    /// Calls `visit_value` with each value of the field in `entry`, including duplicates. A reference is formatted
    /// as `type:id`. A number, a Boolean or `null` is its JSON text. An object is not a value.
    pub fn visit_values(&self, entry: &Entry, visit_value: &mut impl FnMut(&str)) {
        self.visit_typed_values(entry, &mut |value, value_kind| {
            if value_kind != ValueKind::Container {
                visit_value(value);
            }
        });
    }

    /// Like [`Self::visit_values`], but also passes each value's kind, and also visits objects and arrays.
    pub(super) fn visit_typed_values(&self, entry: &Entry, visit_value: &mut impl FnMut(&str, ValueKind)) {
        let context = entry.context.as_ref();
        let string_value = match self {
            Self::Type => Some(entry.kind.as_str()),
            Self::Outcome => entry.outcome.map(Outcome::as_str),
            Self::Ip => context.and_then(|context| context.ip.as_deref()),
            Self::UserAgent => context.and_then(|context| context.user_agent.as_deref()),
            Self::Summary => entry.summary.as_deref(),
            Self::CorrelationId => entry.correlation_id.as_deref(),
            Self::Source => entry.source.as_deref(),
            Self::SourceId => entry.source_id.as_deref(),
            Self::Id => return visit_value(&entry.id.to_string(), ValueKind::String),
            Self::Actor | Self::Subject | Self::Related | Self::Impersonator | Self::Ref => {
                for reference in self.iter_references(entry) {
                    visit_value(&reference.key().to_string(), ValueKind::String);
                }
                return;
            }
            Self::Details(path_keys) => {
                if let Some(details) = &entry.details {
                    path::visit_path_values(details.as_str(), path_keys, visit_value);
                }
                return;
            }
        };
        if let Some(string_value) = string_value {
            visit_value(string_value, ValueKind::String);
        }
    }

    /// Iterates over the references of `entry` that are in this field.
    pub fn iter_references<'e>(&self, entry: &'e Entry) -> impl Iterator<Item = &'e Reference> {
        let includes_field = |field: Self| *self == field || *self == Self::Ref;
        let single_references = [
            entry.subject.as_ref().filter(|_| includes_field(Self::Subject)),
            entry.actor.as_ref().filter(|_| includes_field(Self::Actor)),
            entry.impersonator.as_ref().filter(|_| includes_field(Self::Impersonator)),
        ];
        let related_references = entry.related.as_ref().filter(|_| includes_field(Self::Related));
        single_references.into_iter().flatten().chain(related_references.into_iter().flatten())
    }

    /// Reads a field name or a path at `cursor`. If there is none, returns `None`, and `cursor` may have advanced.
    pub(super) fn read_name(cursor: &mut QueryCursor<'_>) -> Option<Self> {
        if !cursor.consume_prefix("details.") {
            let field_name = consume_unquoted_key(cursor);
            return NAMED_FIELDS.iter().find(|field| field.into_str() == field_name).cloned();
        }
        let mut path_keys = Vec::new();
        loop {
            path_keys.push(if cursor.remaining_text.starts_with(QUOTES) {
                quoting::read_quoted_value(cursor).ok()?
            } else {
                Some(consume_unquoted_key(cursor)).filter(|key| !key.is_empty())?.to_owned()
            });
            if !cursor.consume_prefix(".") {
                return Some(Self::Details(path_keys));
            }
        }
    }
}

/// Returns whether a key that contains `character` must be quoted in a path.
fn is_key_delimiter(character: char) -> bool {
    character.is_whitespace() || QUOTES.contains(&character) || ".:()*".contains(character)
}

fn consume_unquoted_key<'q>(cursor: &mut QueryCursor<'q>) -> &'q str {
    cursor.consume_bytes(cursor.remaining_text.find(is_key_delimiter).unwrap_or(cursor.remaining_text.len()))
}

impl FromStr for QueryField {
    type Err = InvalidValue;

    fn from_str(field_text: &str) -> Result<Self, InvalidValue> {
        static VALID_FIELDS_RULE: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
            format!("must be a path such as `details.role`, or one of: `{}`", QueryField::NAMES.join("` `"))
        });
        let mut cursor = QueryCursor::new(field_text);
        Self::read_name(&mut cursor)
            .filter(|_| cursor.remaining_text.is_empty() && field_text.len() <= super::MAX_QUERY_BYTES)
            .ok_or_else(|| InvalidValue(VALID_FIELDS_RULE.as_str()))
    }
}

impl fmt::Display for QueryField {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.into_str())?;
        let Self::Details(path_keys) = self else { return Ok(()) };
        path_keys.iter().try_for_each(|key| {
            if key.is_empty() || key.contains(is_key_delimiter) {
                write!(formatter, ".{}", quoting::add_quotes(key))
            } else {
                write!(formatter, ".{key}")
            }
        })
    }
}
