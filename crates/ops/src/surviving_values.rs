//! Determines which of the values that selected a redaction's entries remain in them afterwards.

use std::collections::BTreeSet;

use annal_shared::query::{QueryField, QueryNode, ValueTest};
use annal_shared::values::{PseudonymSeed, ValueMatcher};
use annal_shared::{Entry, RedactionLevel, SearchQuery};

/// A value in a redaction's filters, and where it remains in the redacted entries.
pub struct SurvivingValue {
    pub value: String,
    pub entry_count: usize,
    /// The paths of the fields that still contain it, such as `actor.id`.
    pub field_paths: BTreeSet<String>,
    /// Whether some occurrence adjoins a letter or a digit.
    pub is_inside_word: bool,
    matcher: ValueMatcher,
}

/// Counts the occurrences of some values in entries, as those will be after a redaction.
pub struct SurvivalCounter {
    redaction_level: RedactionLevel,
    values: Vec<SurvivingValue>,
}

impl SurvivalCounter {
    /// Omits those of `filter_values` that a value redaction does not accept.
    pub fn new(filter_values: impl IntoIterator<Item = String>, redaction_level: RedactionLevel) -> Self {
        let create_counter = |value: String| {
            let create_matcher =
                |matches_whole_words| ValueMatcher::new(std::slice::from_ref(&value), matches_whole_words);
            let matcher = create_matcher(false).or_else(|_| create_matcher(true)).ok()?;
            Some(SurvivingValue {
                value,
                entry_count: 0,
                field_paths: BTreeSet::new(),
                is_inside_word: false,
                matcher,
            })
        };
        let values = BTreeSet::from_iter(filter_values).into_iter().filter_map(create_counter).collect();
        Self { redaction_level, values }
    }

    /// Counts `entry`, which is not redacted yet.
    pub fn add_entry(&mut self, entry: &Entry) {
        let mut redacted_entry = entry.clone();
        redacted_entry.apply_redaction(self.redaction_level);
        for value in &mut self.values {
            let record_match = value.matcher.match_entry(&redacted_entry, PseudonymSeed(0));
            value.entry_count += usize::from(!record_match.edits.is_empty());
            value.field_paths.extend(record_match.edits.iter().map(|edit| edit.format_path()));
            value.is_inside_word |= record_match.is_inside_word;
        }
    }

    /// Returns the values that remain in at least one entry.
    pub fn into_surviving_values(self) -> Vec<SurvivingValue> {
        self.values.into_iter().filter(|value| value.entry_count > 0).collect()
    }
}

/// Returns the words, phrases and field values that `query_text` searches for, as they were typed. It omits negated
/// terms, and the conditions on `type` and `outcome`, which identify no person.
pub fn list_query_values(query_text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let terms = query_text.split(|character: char| {
        is_quoted ^= character == '"';
        !is_quoted && (character.is_whitespace() || "()".contains(character))
    });
    let mut values = Vec::new();
    let mut is_negated = false;
    for term in terms.filter(|term| !term.is_empty()) {
        let follows_not = std::mem::replace(&mut is_negated, term == "NOT");
        if follows_not || ["AND", "OR", "NOT"].contains(&term) {
            continue;
        }
        match term.parse::<SearchQuery>().as_ref().map(SearchQuery::root) {
            Ok(QueryNode::Field(condition)) => {
                if let ValueTest::Equal(value) | ValueTest::Prefix(value) = &condition.test
                    && !matches!(condition.field, QueryField::Type | QueryField::Outcome)
                {
                    values.push(value.clone());
                    // A reference's value may be `type:id`.
                    if let Some((_, reference_id)) =
                        value.split_once(':').filter(|_| condition.field.is_reference())
                    {
                        values.push(reference_id.to_owned());
                    }
                }
            }
            Ok(QueryNode::Not(_)) | Err(_) => {}
            Ok(_) => values.push(term.trim_end_matches('*').trim_matches('"').to_owned()),
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn list_query_values_omits_operators_negations_and_types() {
        let query_text = r#"("Ada Lovelace" OR ada@example.com) type:login -bob NOT eve actor:user:U42 lov*"#;
        assert_eq!(
            list_query_values(query_text),
            ["Ada Lovelace", "ada@example.com", "user:U42", "U42", "lov"]
        );
    }
}
