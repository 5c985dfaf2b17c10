//! The query builder, and the region-independent request that is built from it.

use std::time::Duration;

use annal_shared::{EntryId, Field, Order, Outcome, ReferenceKey, Time};

/// An account and the filters that select its entries. Different filters are combined with AND, and repetitions of
/// one filter with OR. `timeline`, `search`, `since` and `until` may each be set only once.
#[derive(Clone, Debug)]
#[must_use]
pub struct Query {
    account: String,
    filters: Vec<(&'static str, String)>,
    pub(crate) order: Option<Order>,
    pub(crate) page_size: Option<usize>,
}

impl Query {
    pub fn new(account: impl Into<String>) -> Self {
        Self { account: account.into(), filters: Vec::new(), order: None, page_size: None }
    }

    /// Selects entries that have this reference as their subject, a related reference or their impersonator.
    pub fn timeline(self, kind: impl Into<String>, id: impl Into<String>) -> Self {
        self.with_filter("timeline", format_reference_key(kind, id))
    }

    /// Selects entries whose subject is the reference with type `kind` and `id`.
    pub fn subject(self, kind: impl Into<String>, id: impl Into<String>) -> Self {
        self.field(Field::Subject, format_reference_key(kind, id))
    }

    /// Selects entries whose actor is the reference with type `kind` and `id`.
    pub fn actor(self, kind: impl Into<String>, id: impl Into<String>) -> Self {
        self.field(Field::Actor, format_reference_key(kind, id))
    }

    /// Selects entries that have a related reference with type `kind` and `id`.
    pub fn related(self, kind: impl Into<String>, id: impl Into<String>) -> Self {
        self.field(Field::Related, format_reference_key(kind, id))
    }

    /// Selects entries whose impersonator is the reference with type `kind` and `id`.
    pub fn impersonator(self, kind: impl Into<String>, id: impl Into<String>) -> Self {
        self.field(Field::Impersonator, format_reference_key(kind, id))
    }

    /// Selects entries whose `type` is `kind`. If `kind` ends in `*`, it is a prefix.
    pub fn kind(self, kind: impl Into<String>) -> Self {
        self.field(Field::Type, kind)
    }

    pub fn outcome(self, outcome: Outcome) -> Self {
        self.field(Field::Outcome, outcome.as_str())
    }

    /// Filters by any `field`. `value` has the syntax of that field's query parameter.
    pub fn field(self, field: Field, value: impl Into<String>) -> Self {
        self.with_filter(field.as_str(), value.into())
    }

    pub fn id(self, id: EntryId) -> Self {
        self.with_filter("id", id.to_string())
    }

    /// Sets a query in the language of `docs/queries.md`, such as `type:user.* -outcome:success "disk full"`.
    pub fn search(self, search_text: impl Into<String>) -> Self {
        self.with_filter("q", search_text.into())
    }

    /// Also selects the entries that a floor hides and has not deleted yet. Only lists accept it, and the token needs the
    /// scope `admin`.
    pub fn include_hidden(self) -> Self {
        self.with_filter("include_hidden", true.to_string())
    }

    /// Sets the inclusive lower bound of the time range.
    pub fn since(self, time: Time) -> Self {
        self.with_filter("since", time.to_string())
    }

    /// Sets the exclusive upper bound of the time range.
    pub fn until(self, time: Time) -> Self {
        self.with_filter("until", time.to_string())
    }

    /// Like [`Self::since`], for the time that is `age` before the first request. Every later page of the list or
    /// feed uses that same time.
    pub fn since_age(self, age: Duration) -> Self {
        self.with_filter("since", format_age(age))
    }

    /// Like [`Self::until`], for the time that is `age` before the first request.
    pub fn until_age(self, age: Duration) -> Self {
        self.with_filter("until", format_age(age))
    }

    /// Sets the sort order of lists and exports. The default is newest first.
    pub fn order(self, order: Order) -> Self {
        Self { order: Some(order), ..self }
    }

    /// Sets the maximum number of entries per page, from 1 to 1,000.
    pub fn page_size(self, entry_count: usize) -> Self {
        Self { page_size: Some(entry_count), ..self }
    }

    fn with_filter(mut self, name: &'static str, value: String) -> Self {
        self.filters.push((name, value));
        self
    }

    /// Builds a request for `/v1/accounts/{account}/{route}` with this query's filters.
    pub(crate) fn build_request(&self, route: &str) -> Request {
        Request { parameters: self.filters.clone(), ..Request::new(&["accounts", &self.account, route]) }
    }
}

fn format_age(age: Duration) -> String {
    format!("{}ms", age.as_millis())
}

fn format_reference_key(kind: impl Into<String>, id: impl Into<String>) -> String {
    ReferenceKey { kind: kind.into(), id: id.into() }.to_string()
}

/// The parts of an HTTP request that are the same for every region.
#[derive(Default)]
pub(crate) struct Request {
    /// The path segments after `/v1`.
    pub path: Vec<String>,
    pub parameters: Vec<(&'static str, String)>,
    /// The body of a POST request. Without one, the method is GET.
    pub body: Option<serde_json::Value>,
    /// How long a healthy region may delay its response while it has no new entries.
    pub long_poll_duration: Duration,
}

impl Request {
    pub fn new(path: &[&str]) -> Self {
        Self { path: path.iter().map(ToString::to_string).collect(), ..Self::default() }
    }

    /// Adds a query parameter, unless `value` is `None`.
    pub fn with_parameter(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value {
            self.parameters.push((name, value.to_string()));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_request_encodes_reference_types_and_omits_absent_parameters() {
        let query = Query::new("acme").actor("aws:iam", "arn:1").kind("create").kind("delete");

        let request = query
            .build_request("entries")
            .with_parameter("limit", Some(5))
            .with_parameter("cursor", None::<&str>);

        let parameters: Vec<_> =
            request.parameters.iter().map(|(name, value)| (*name, value.as_str())).collect();
        assert_eq!(request.path, ["accounts", "acme", "entries"]);
        assert_eq!(
            parameters,
            [("actor", "aws%3Aiam:arn:1"), ("type", "create"), ("type", "delete"), ("limit", "5")]
        );
    }
}
