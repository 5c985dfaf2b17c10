//! The error of parsing one value.

/// The rule that a value violates. The caller adds the name of the field or parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(pub &'static str);
