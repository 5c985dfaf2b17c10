//! The request and response bodies of the route that finds the occurrences of values.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ValueTarget;

/// The values to find. They are in a request body, because proxies log URLs.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OccurrenceRequest {
    /// Each has a letter or a digit, and at least 3 bytes unless `whole_words` is set. It matches inside longer text, in
    /// any letter case.
    #[schema(min_items = 1, max_items = 32, example = json!(["ada@example.com"]))]
    pub values: Vec<String>,
    /// Whether to ignore an occurrence that adjoins a letter or a digit.
    #[serde(default)]
    pub whole_words: bool,
    /// The previous page's `next_cursor`. Do not store it: it contains the secret of this scan's pseudonyms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// One page of a scan. A page that is not the last may be empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Occurrences {
    pub occurrences: Vec<Occurrence>,
    /// The notices of erasures whose reason or actor contains a value. No erasure can change a notice.
    #[schema(value_type = Vec<String>)]
    pub notice_ids: Vec<crate::EntryId>,
    /// Null on the last page.
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// The records of one account and ID, of which at least one contains a value.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Occurrence {
    /// `*` for a reject that has no readable account.
    pub account: String,
    /// Whether the entry contains a value. Otherwise only rejects or later copies do.
    pub is_in_entry: bool,
    /// The number of rejects and conflicting copies that contain a value.
    pub reject_count: usize,
    /// Whether some occurrence adjoins a letter or a digit.
    pub is_inside_word: bool,
    /// What to send in the `targets` of a redaction.
    pub target: ValueTarget,
}
