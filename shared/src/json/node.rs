//! A mutable JSON tree that preserves the text of numbers.
//!
//! `serde_json::Value` is not used, because it would round long numbers and reject `1e400`.

use std::collections::BTreeMap;

use jiter::{Jiter, Peek};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::limits::MAX_JSON_DEPTH;
use crate::{Reason, ValidationError};

/// A JSON value. Objects serialize with sorted keys, so equal objects produce identical text.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum JsonNode {
    Null,
    Bool(bool),
    Number(Box<RawValue>),
    String(String),
    Array(Vec<JsonNode>),
    Object(BTreeMap<String, JsonNode>),
}

impl JsonNode {
    /// Parses one JSON text. If an object repeats a key, the key's last value is retained.
    pub fn parse(json_text: &str) -> Result<Self, ValidationError> {
        let mut parser = Jiter::new(json_text.as_bytes());
        let value_type = parser.peek()?;
        let node = Self::parse_value(&mut parser, value_type, json_text, MAX_JSON_DEPTH)?;
        parser.finish()?;
        Ok(node)
    }

    /// Parses the next value, which has the type `value_type`. `parser` reads from `json_text`, and the value may
    /// contain up to `remaining_depth` levels of nesting.
    fn parse_value(
        parser: &mut Jiter,
        value_type: Peek,
        json_text: &str,
        remaining_depth: usize,
    ) -> Result<Self, ValidationError> {
        let build_depth_error = || {
            ValidationError::new(
                Reason::TooDeep,
                "",
                format_args!("is more than {MAX_JSON_DEPTH} levels deep"),
            )
        };
        let get_child_depth = || remaining_depth.checked_sub(1).ok_or_else(build_depth_error);
        Ok(match value_type {
            Peek::Null => parser.known_null().map(|()| Self::Null)?,
            Peek::True | Peek::False => Self::Bool(parser.known_bool(value_type)?),
            Peek::String => parser.known_str()?.into(),
            Peek::Array => {
                let mut array_items = Vec::new();
                let mut next_item = parser.known_array()?;
                while let Some(value_type) = next_item {
                    array_items.push(Self::parse_value(parser, value_type, json_text, get_child_depth()?)?);
                    next_item = parser.array_step()?;
                }
                Self::Array(array_items)
            }
            Peek::Object => {
                let mut members = BTreeMap::new();
                let mut next_key = parser.known_object()?.map(str::to_owned);
                while let Some(key) = next_key {
                    let value_type = parser.peek()?;
                    members
                        .insert(key, Self::parse_value(parser, value_type, json_text, get_child_depth()?)?);
                    next_key = parser.next_key()?.map(str::to_owned);
                }
                Self::Object(members)
            }
            _ => {
                let start_index = parser.current_index();
                parser.known_skip(value_type)?;
                let number_text =
                    RawValue::from_string(json_text[start_index..parser.current_index()].to_owned());
                Self::Number(
                    number_text.map_err(|_| {
                        ValidationError::new(Reason::InvalidJson, "", "has an invalid number")
                    })?,
                )
            }
        })
    }

    /// Creates an object from `(key, value)` pairs.
    pub fn from_members<const N: usize>(members: [(&str, Self); N]) -> Self {
        Self::Object(members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every object key is a string")
    }

    /// Returns the member `key`, or `Null` if the member is missing or `self` is not an object.
    pub fn get(&self, key: &str) -> &Self {
        match self {
            Self::Object(members) => members.get(key).unwrap_or(&Self::Null),
            _ => &Self::Null,
        }
    }

    /// Returns the member `key`, or `None` if the member is missing or `self` is not an object.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        match self {
            Self::Object(members) => members.get_mut(key),
            _ => None,
        }
    }

    /// Inserts or replaces the member `key`. Has no effect if `self` is not an object.
    pub fn set(&mut self, key: &str, value: impl Into<Self>) {
        if let Self::Object(members) = self {
            members.insert(key.to_owned(), value.into());
        }
    }

    /// Removes and returns the member `key`, if it exists and satisfies `predicate`.
    pub fn remove_if(&mut self, key: &str, predicate: impl FnOnce(&Self) -> bool) -> Option<Self> {
        let Self::Object(members) = self else { return None };
        if members.get(key).is_some_and(predicate) { members.remove(key) } else { None }
    }

    /// Returns the members of an object, or an empty map for any other value.
    pub fn into_members(self) -> BTreeMap<String, Self> {
        match self {
            Self::Object(members) => members,
            _ => BTreeMap::new(),
        }
    }

    /// Returns the items of an array, or an empty slice for any other value.
    pub fn as_items(&self) -> &[Self] {
        match self {
            Self::Array(array_items) => array_items,
            _ => &[],
        }
    }

    /// Returns a non-empty string or the source text of a number, and `None` for any other value.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::String(string_value) if !string_value.is_empty() => Some(string_value),
            Self::Number(number_text) => Some(number_text.get()),
            _ => None,
        }
    }
}

impl From<&str> for JsonNode {
    fn from(string_value: &str) -> Self {
        Self::String(string_value.to_owned())
    }
}

impl From<String> for JsonNode {
    fn from(string_value: String) -> Self {
        Self::String(string_value)
    }
}

impl<T: Into<JsonNode>> From<Option<T>> for JsonNode {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl FromIterator<JsonNode> for JsonNode {
    fn from_iter<I: IntoIterator<Item = JsonNode>>(array_items: I) -> Self {
        Self::Array(array_items.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_json_sorts_keys_and_preserves_numbers() {
        let node = JsonNode::parse(r#"{"b": 1e400, "a": [12345678901234567890123, 1.10]}"#).unwrap();
        assert_eq!(node.to_json(), r#"{"a":[12345678901234567890123,1.10],"b":1e400}"#);
    }
}
