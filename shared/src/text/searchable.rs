//! Defines which values of an entry are searchable.

use std::net::Ipv4Addr;

use jiter::{Jiter, JiterResult, Peek};

use super::{PathValue, TokenizedText, WordBuffer, escapes, network};
use crate::{Entry, Outcome, UnknownFields};

const INITIAL_PATH_CAPACITY_BYTES: usize = 128;

/// What a searchable string is, where that matters for matching or indexing it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StringRole<'a> {
    /// A phrase may continue into it from the preceding string, which is the reference's type.
    ReferenceId,
    PathValue(PathValue<'a>),
    Other,
}

impl Entry {
    /// Calls `visit_string` with the decoded text of every value, other than the entry's own ID and its account.
    pub(super) fn visit_searchable_strings(&self, visit_string: &mut impl FnMut(&str, StringRole<'_>)) {
        let mut visitor = ValueVisitor { visit_string, details_path: None };
        let single_references = [&self.subject, &self.actor, &self.impersonator].into_iter().flatten();
        for reference in single_references.chain(self.related.iter().flatten()) {
            visitor.visit_value(&reference.kind);
            escapes::visit_decoded_forms(&reference.id, &mut |decoded_id, is_first_form| {
                (visitor.visit_string)(
                    decoded_id,
                    if is_first_form { StringRole::ReferenceId } else { StringRole::Other },
                )
            });
            reference.name.iter().for_each(|name| visitor.visit_value(name));
            visitor.visit_unknown_fields(&reference.unknown_fields);
        }
        let string_fields = [
            Some(self.kind.as_str()),
            self.summary.as_deref(),
            self.outcome.map(Outcome::as_str),
            self.correlation_id.as_deref(),
            self.source.as_deref(),
            self.source_id.as_deref(),
        ];
        string_fields.into_iter().flatten().for_each(|value| visitor.visit_value(value));
        if let Some(context) = &self.context {
            context.ip.iter().for_each(|ip_text| visitor.visit_ip(ip_text));
            context.user_agent.iter().for_each(|user_agent| visitor.visit_value(user_agent));
            visitor.visit_unknown_fields(&context.unknown_fields);
        }
        if let Some(details) = &self.details {
            visitor.details_path = Some(String::with_capacity(INITIAL_PATH_CAPACITY_BYTES));
            visitor.visit_json(details.as_str());
            visitor.details_path = None;
        }
        visitor.visit_unknown_fields(&self.unknown_fields);
    }

    /// Tokenizes all searchable values of the entry.
    pub fn tokenize_searchable_text(&self) -> TokenizedText {
        let mut words = TokenizedText::new();
        self.visit_searchable_strings(&mut |searchable_text, role| {
            if role != StringRole::ReferenceId {
                words.end_phrase();
            }
            words.append_text(searchable_text);
        });
        words
    }

    /// Appends the words of [`Self::tokenize_searchable_text`] to `word_buffer`, except the first word of each
    /// [`PathValue`]. That word, which may still be in upper case, is passed to `visit_path_word` with its value.
    pub fn collect_searchable_words(
        &self,
        word_buffer: &mut WordBuffer,
        mut visit_path_word: impl FnMut(&[u8], PathValue<'_>),
    ) {
        self.visit_searchable_strings(&mut |searchable_text, role| {
            let StringRole::PathValue(path_value) = role else {
                return word_buffer.append_text(searchable_text);
            };
            // A path value is ASCII, so its words need no normalization.
            let text_bytes = searchable_text.as_bytes();
            let Some(start_index) = text_bytes.iter().position(u8::is_ascii_alphanumeric) else { return };
            let word_length =
                text_bytes[start_index..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            visit_path_word(&text_bytes[start_index..][..word_length], path_value);
            word_buffer.append_text(&searchable_text[start_index + word_length..]);
        });
    }
}

/// Decodes values and passes them to the callback of [`Entry::visit_searchable_strings`].
struct ValueVisitor<'v, V> {
    visit_string: &'v mut V,
    /// While `details` is visited, the keys that lead to the current value, each followed by a dot.
    details_path: Option<String>,
}

impl<V: FnMut(&str, StringRole<'_>)> ValueVisitor<'_, V> {
    fn visit_value(&mut self, raw_text: &str) {
        if let Some(path_value) = self.details_path.as_deref().and_then(|path| PathValue::new(path, raw_text))
        {
            return (self.visit_string)(raw_text, StringRole::PathValue(path_value));
        }
        escapes::visit_decoded_forms(raw_text, &mut |decoded_text, _| {
            (self.visit_string)(decoded_text, StringRole::Other)
        });
    }

    /// Visits `context.ip`, and the canonical form of each address in it, so that its notation does not matter.
    fn visit_ip(&mut self, ip_text: &str) {
        self.visit_value(ip_text);
        if ip_text.parse::<Ipv4Addr>().is_err() {
            network::iter_addresses(ip_text)
                .map(|address| address.to_string())
                .filter(|canonical_text| canonical_text != ip_text)
                .for_each(|canonical_text| self.visit_value(&canonical_text));
        }
    }

    fn visit_unknown_fields(&mut self, unknown_fields: &UnknownFields) {
        if let Some(members_text) = unknown_fields.0.strip_prefix(',') {
            self.visit_json(&["{", members_text, "}"].concat());
        }
    }

    /// Visits each scalar, at any depth, of `json_text`. Keys are skipped.
    fn visit_json(&mut self, json_text: &str) {
        let mut parser = Jiter::new(json_text.as_bytes());
        // The error is ignored because `json_text` was validated when the entry was decoded.
        let _ =
            parser.peek().and_then(|value_type| self.visit_json_value(json_text, &mut parser, value_type));
    }

    /// Consumes the next value of `parser`, which reads `json_text`, and visits its scalars.
    fn visit_json_value(
        &mut self,
        json_text: &str,
        parser: &mut Jiter<'_>,
        value_type: Peek,
    ) -> JiterResult<()> {
        match value_type {
            Peek::String => self.visit_value(parser.known_str()?),
            Peek::Array => {
                let mut next_item = parser.known_array()?;
                while let Some(item_type) = next_item {
                    self.visit_json_value(json_text, parser, item_type)?;
                    next_item = parser.array_step()?;
                }
            }
            Peek::Object => {
                let parent_length = self.details_path.as_ref().map_or(0, String::len);
                let mut next_key = parser.known_object()?;
                while let Some(key) = next_key {
                    if let Some(path) = &mut self.details_path {
                        path.extend([key, "."]);
                    }
                    let member_type = parser.peek()?;
                    self.visit_json_value(json_text, parser, member_type)?;
                    if let Some(path) = &mut self.details_path {
                        path.truncate(parent_length);
                    }
                    next_key = parser.next_key()?;
                }
            }
            scalar_type => {
                let start_index = parser.current_index();
                parser.known_skip(scalar_type)?;
                self.visit_value(&json_text[start_index..parser.current_index()]);
            }
        }
        Ok(())
    }
}
