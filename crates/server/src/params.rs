//! Strict parsing of query parameters: a parameter that the handler does not consume is an error.

use annal_shared::InvalidValue;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;

use crate::Problem;

/// The initial capacity of `known_names`, which avoids reallocation for most routes.
const KNOWN_NAMES_CAPACITY: usize = 16;

/// The query parameters that a handler has not yet consumed.
pub struct QueryParams {
    /// The decoded `(name, value)` pairs, in request order.
    pairs: Vec<(String, String)>,
    /// The names that the handler has requested, which the error for an unknown parameter lists.
    known_names: Vec<&'static str>,
}

impl<S: Sync> FromRequestParts<S> for QueryParams {
    type Rejection = Problem;

    async fn from_request_parts(request_parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        // Lossy UTF-8 decoding would change a filter's value, and the query would silently match nothing.
        let decode_component = |component: &str| {
            percent_decode_str(&component.replace('+', " ")).decode_utf8().map(String::from)
        };
        let pairs = request_parts
            .uri
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(|encoded_pair| !encoded_pair.is_empty())
            .map(|encoded_pair| {
                let (name, value) = encoded_pair.split_once('=').unwrap_or((encoded_pair, ""));
                let decoded_pair =
                    decode_component(name).and_then(|name| Ok((name, decode_component(value)?)));
                decoded_pair.map_err(|_| Problem::invalid_parameter(name, "must be percent-encoded UTF-8"))
            });
        Ok(Self {
            pairs: pairs.collect::<Result<_, _>>()?,
            known_names: Vec::with_capacity(KNOWN_NAMES_CAPACITY),
        })
    }
}

impl QueryParams {
    /// Removes and parses every value of a repeatable parameter.
    pub fn take_all<T>(
        &mut self,
        name: &'static str,
        parse_value: impl Fn(&str) -> Result<T, InvalidValue>,
    ) -> Result<Vec<T>, Problem> {
        self.known_names.push(name);
        let values = self.pairs.extract_if(.., |(key, _)| key == name);
        values
            .map(|(_, value)| parse_value(&value).map_err(|error| Problem::invalid_parameter(name, error)))
            .collect()
    }

    /// Removes and parses a parameter that may occur at most once.
    pub fn take_optional<T>(
        &mut self,
        name: &'static str,
        parse_value: impl Fn(&str) -> Result<T, InvalidValue>,
    ) -> Result<Option<T>, Problem> {
        let mut values = self.take_all(name, parse_value)?;
        if values.len() > 1 {
            Err(Problem::invalid_parameter(name, "may be specified only once"))
        } else {
            Ok(values.pop())
        }
    }

    /// Returns the first unconsumed value of the parameter `name`, so that it can be rewritten before it is parsed.
    pub fn get_value_mut(&mut self, name: &str) -> Option<&mut String> {
        self.pairs.iter_mut().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// Replaces every value of the parameter `name` with `value`.
    pub fn set_value(&mut self, name: &str, value: &str) {
        self.pairs.retain(|(key, _)| key != name);
        self.pairs.push((name.to_owned(), value.to_owned()));
    }

    /// The names of the unconsumed parameters, for routes that must report them instead of rejecting them.
    pub fn into_unused_names(self) -> Vec<String> {
        self.pairs.into_iter().map(|(name, _)| name).collect()
    }

    /// Fails if any parameter is unconsumed, because ignoring a misspelt filter would return every entry.
    pub fn reject_unused_parameters(self) -> Result<(), Problem> {
        let Some((name, _)) = self.pairs.first() else { return Ok(()) };
        let known_names =
            if self.known_names.is_empty() { "none".to_owned() } else { self.known_names.join(", ") };
        Err(Problem::invalid_parameter(
            name,
            format_args!("is not a parameter of this route, which accepts: {known_names}"),
        ))
    }
}
