//! What an access record says about a request: who sent it, from where, and with which filters.

use std::net::IpAddr;
use std::sync::Arc;

use annal_shared::access_log::ACCESS_RECORD_TYPE;
use annal_shared::limits::MAX_IDENTIFIER_BYTES;
use annal_shared::{Context, Entry, EntryId, Field, Reference, Time};
use axum::extract::MatchedPath;
use axum::http::HeaderValue;
use serde_json::Value;

const MAX_USER_AGENT_BYTES: usize = 256;

/// The parameters that select entries, apart from those of [`Field`]. No other name is recorded, because an unknown
/// name is the client's own text.
const OTHER_FILTER_NAMES: [&str; 14] = [
    "q",
    "id",
    "timeline",
    "since",
    "until",
    "include_hidden",
    "prefix",
    "actions",
    "actor_id",
    "is_overview",
    "method_truncated_token",
    "method_type",
    "root_resource_types",
    "team_ids",
];

/// One token's use of one account from one address. Reads are summed for each `Reader`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Reader {
    /// The account whose access log receives the record. It is `*` for a read of all accounts.
    pub account: String,
    /// The token's `sub` claim.
    pub holder: String,
    /// The token's `jti` claim.
    pub token_id: Arc<str>,
    pub client_address: Option<IpAddr>,
}

/// The properties that may differ between the requests of one [`Reader`].
#[derive(Clone)]
pub(super) struct ReadRequest {
    pub received_at: Time,
    /// The route's pattern. The path itself may contain a person's ID.
    pub route: MatchedPath,
    pub filter_names: FilterNameSet,
    pub user_agent: Option<HeaderValue>,
}

/// A set of filter parameters, with one bit for each item of `iter_filter_names`.
#[derive(Clone, Copy, Default)]
pub(super) struct FilterNameSet(pub u64);

fn iter_filter_names() -> impl Iterator<Item = &'static str> {
    OTHER_FILTER_NAMES.into_iter().chain(Field::ALL.iter().map(|field| field.as_str()))
}

impl FilterNameSet {
    /// Adds `parameter_name` if it is a filter. PagerDuty's lists have the suffix `[]`.
    pub fn insert_parameter(&mut self, parameter_name: &str) {
        let parameter_name = parameter_name.trim_end_matches("[]");
        if let Some(bit_index) = iter_filter_names().position(|filter_name| filter_name == parameter_name) {
            self.0 |= 1 << bit_index;
        }
    }

    pub fn list_names(self) -> Vec<&'static str> {
        let indexed_names = iter_filter_names().enumerate();
        indexed_names.filter(|(bit_index, _)| self.0 & (1 << bit_index) != 0).map(|(_, name)| name).collect()
    }
}

/// Returns the start of `user_agent`. The copy releases the connection's read buffer, which the header refers to.
pub(super) fn truncate_user_agent(user_agent: Option<&HeaderValue>) -> Option<String> {
    let header_bytes = user_agent?.as_bytes();
    Some(String::from_utf8_lossy(&header_bytes[..header_bytes.len().min(MAX_USER_AGENT_BYTES)]).into_owned())
}

impl Reader {
    /// Builds an access record with a new ID, and adds `token_id` and `stack` to the object `details`. Every field is
    /// within the limits of an entry, so that the gateway refuses no batch.
    pub fn build_entry(
        &self,
        time: Time,
        user_agent: Option<String>,
        stack: &str,
        mut details: Value,
    ) -> Entry {
        let holder = &self.holder[..self.holder.floor_char_boundary(MAX_IDENTIFIER_BYTES)];
        let actor = Reference::new("reader", if holder.is_empty() { "(no sub)" } else { holder });
        details["token_id"] = (*self.token_id).into();
        details["stack"] = stack.into();
        let ip = self.client_address.map(|address| address.to_string());
        let entry =
            Entry::new(EntryId::new_access_record(time, rand::random()), &self.account, ACCESS_RECORD_TYPE);
        Entry { context: Some(Context { ip, user_agent, ..Context::default() }), ..entry }
            .actor(actor)
            .details(details)
    }
}

/// Formats `count` with the noun `singular` or `plural`.
pub(super) fn format_count(count: u64, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}
