//! Builds a database filter and a querier request that select the same entries.

use annal_client::Query;
use annal_shared::query::QueryError;
use annal_shared::{EntryFilter, EntryId, Field, InvalidValue, ReferenceKey, Time, TimeBound};

/// The entries to read from a [`StackSource`](crate::StackSource). Different filters are combined with AND.
#[must_use]
pub struct EntrySelection {
    pub(crate) account: String,
    pub(crate) filter: EntryFilter,
    /// The querier request that is equivalent to `account` and `filter`.
    pub query: Query,
}

impl EntrySelection {
    pub fn new(account: &str) -> Self {
        Self { account: account.to_owned(), filter: EntryFilter::default(), query: Query::new(account) }
    }

    /// Selects entries that have any of `ids`. An empty list does not restrict the selection.
    pub fn with_ids(mut self, ids: &[EntryId]) -> Self {
        self.filter.ids.extend(ids);
        Self { query: ids.iter().copied().fold(self.query, Query::id), ..self }
    }

    /// Sets the inclusive lower bound of the time range. A database read resolves an age against `now`. A querier
    /// receives the age itself, so that a cursor from an earlier run continues with its original range.
    pub fn with_start_time(mut self, since: TimeBound, now: Time) -> Self {
        self.filter.since = Some(since.resolve_time(now));
        let query = match since {
            TimeBound::Age(age) => self.query.since_age(age),
            _ => self.query.since(since.resolve_time(now)),
        };
        Self { query, ..self }
    }

    /// Like [`Self::with_start_time`], for the exclusive upper bound.
    pub fn with_end_time(mut self, until: TimeBound, now: Time) -> Self {
        self.filter.until = Some(until.resolve_time(now));
        let query = match until {
            TimeBound::Age(age) => self.query.until_age(age),
            _ => self.query.until(until.resolve_time(now)),
        };
        Self { query, ..self }
    }

    /// Also selects the entries that a floor hides and has not deleted yet.
    pub fn with_hidden_entries(mut self) -> Self {
        self.filter.includes_hidden = true;
        Self { query: self.query.include_hidden(), ..self }
    }

    /// Selects entries that match the query `search_text`.
    pub fn with_search(mut self, search_text: &str) -> Result<Self, QueryError> {
        self.filter.restrict_to_query(search_text.parse()?);
        self.filter.includes_access_log |= self.filter.names_access_record_type();
        Ok(Self { query: self.query.search(search_text), ..self })
    }

    /// Selects entries whose `field` has any of `values`. An empty list does not restrict the selection.
    pub fn with_field(mut self, field: Field, values: &[String]) -> Result<Self, InvalidValue> {
        self.filter.restrict_to_values(field, values)?;
        self.filter.includes_access_log |= self.filter.names_access_record_type();
        Ok(Self { query: values.iter().fold(self.query, |query, value| query.field(field, value)), ..self })
    }

    /// Selects entries that have the reference `key` as their subject, a related reference or their impersonator.
    pub fn with_timeline(mut self, key: &ReferenceKey) -> Self {
        self.filter.restrict_to_timeline(key);
        Self { query: self.query.timeline(&key.kind, &key.id), ..self }
    }
}
