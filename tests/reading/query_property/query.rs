//! The generator's own query tree, and its text in the query language.

use std::fmt;
use std::net::IpAddr;

#[derive(Debug)]
pub enum Query {
    And(Vec<Query>),
    Or(Vec<Query>),
    Not(Box<Query>),
    /// Consecutive words in any value. With `is_prefix`, the last may be the start of a longer word.
    Phrase {
        words: Vec<String>,
        is_prefix: bool,
    },
    EmailAddress(&'static str),
    /// An address in any value.
    Network(Network),
    /// An entry's own ID, without a field name.
    EntryId(String),
    Field(&'static str, Condition),
}

#[derive(Debug)]
pub enum Condition {
    Present,
    Equal(String),
    Prefix(String),
    AtLeast(f64),
    LessThan(f64),
    Between(f64, f64),
    AtOrAfter(SampleTime),
    After(SampleTime),
    Network(Network),
}

/// A time on one fixed day, as a value or as the bound of a range.
#[derive(Clone, Copy, Debug)]
pub struct SampleTime {
    pub iso_text: &'static str,
    /// The local time of day.
    pub local_millis: i64,
    pub offset_minutes: Option<i64>,
    /// The duration of the smallest unit in `iso_text`.
    pub precision_millis: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Network {
    /// The notation in a query.
    pub query_text: &'static str,
    pub first_address: IpAddr,
    pub prefix_bits: u32,
}

impl Query {
    /// Formats the query as an operand of a conjunction or a negation.
    fn format_operand(&self) -> String {
        if matches!(self, Self::And(_) | Self::Or(_)) { format!("({self})") } else { self.to_string() }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query_text = match self {
            Self::And(children) => Vec::from_iter(children.iter().map(Self::format_operand)).join(" "),
            // The alternatives have no parentheses, because a space has a higher precedence than `OR`.
            Self::Or(children) => Vec::from_iter(children.iter().map(Self::to_string)).join(" OR "),
            Self::Not(child) if matches!(**child, Self::Not(_)) => format!("-({child})"),
            Self::Not(child) => format!("-{}", child.format_operand()),
            Self::Phrase { words, is_prefix } => {
                let phrase = words.join(" ") + if *is_prefix { "*" } else { "" };
                if words.len() == 1 { phrase } else { format!("\"{phrase}\"") }
            }
            Self::EmailAddress(address) => address.to_string(),
            // Without a field, an IPv6 address is equivalent to its /128 network.
            Self::Network(network) => network.query_text.trim_end_matches("/128").to_owned(),
            // For `ip`, two IPv6 groups and `*` are equivalent to their /32 network.
            Self::Field("ip", Condition::Network(network)) => {
                format!("ip:{}", network.query_text.replace("::/32", "::*"))
            }
            Self::EntryId(id) => id.clone(),
            Self::Field(field_name, condition) => format!("{field_name}:{condition}"),
        };
        formatter.write_str(&query_text)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Present => write!(formatter, "*"),
            Self::Equal(value) => write!(formatter, "{}", quote_value(value)),
            Self::Prefix(prefix) => write!(formatter, "{}*", quote_value(prefix)),
            Self::AtLeast(bound) => write!(formatter, ">={bound}"),
            Self::LessThan(bound) => write!(formatter, "<{bound}"),
            Self::Between(lower_bound, upper_bound) => write!(formatter, "{lower_bound}..{upper_bound}"),
            Self::AtOrAfter(bound) => write!(formatter, ">={}", bound.iso_text),
            Self::After(bound) => write!(formatter, ">{}", bound.iso_text),
            Self::Network(network) => write!(formatter, "{}", network.query_text),
        }
    }
}

/// Quotes `value`, unless it is a name such as `user.login` or `user:U1`.
fn quote_value(value: &str) -> String {
    let is_name = value.starts_with(char::is_alphabetic)
        && value.chars().all(|character| character.is_alphanumeric() || ".:".contains(character));
    if is_name {
        value.to_owned()
    } else {
        format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
    }
}
