//! The styles in which a CSV or TSV file may escape quotes, delimiters and line breaks.

use std::str::FromStr;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error as ValueError;

/// What a backslash means in a CSV or TSV file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum EscapeStyle {
    /// A backslash is data, as in RFC 4180.
    None,
    /// A backslash starts an escape in any cell, as in MySQL's exports and PostgreSQL's text format.
    Backslash,
    /// A backslash escapes a quote or a backslash, in quoted cells only.
    Spark,
    /// A backslash is data, and a quote that follows it is not doubled, as `fputcsv` writes by default.
    Php,
}

impl FromStr for EscapeStyle {
    type Err = ValueError;

    fn from_str(style_name: &str) -> Result<Self, ValueError> {
        Self::deserialize(style_name.into_deserializer())
    }
}
