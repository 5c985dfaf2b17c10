//! The error of every parser in this crate.

/// A text violates its format. The message never contains the text, which may be a private key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {format_name}: {violated_rule}")]
pub struct FormatError {
    format_name: &'static str,
    violated_rule: String,
}

impl FormatError {
    pub(crate) fn new(format_name: &'static str, violated_rule: impl Into<String>) -> Self {
        Self { format_name, violated_rule: violated_rule.into() }
    }
}
