//! Filters that select the entries of a read, and the terms by which entries are indexed.

use std::borrow::Cow;
use std::fmt;

use crate::macros::impl_named_enum;
use crate::{Entry, EntryId, InvalidValue, Outcome, Reference, ReferenceKey, SearchQuery, Time};

/// A field that entries can be filtered by. Its name is the name of the query parameter.
///
/// The enum is exhaustive, so that a new field does not compile until the store has its index code.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    Subject,
    Actor,
    Related,
    Impersonator,
    Type,
    Outcome,
    CorrelationId,
    SourceId,
    SubjectType,
    ActorType,
}

impl_named_enum!(Field);

/// The fields that put an entry on a reference's timeline.
const TIMELINE_FIELDS: [Field; 3] = [Field::Subject, Field::Related, Field::Impersonator];
/// The fields by which a timeline token finds entries. They omit the impersonator: such an entry records activity
/// under another user's identity, which a token for the impersonator's own history was not issued to reveal.
const TOKEN_SCOPE_FIELDS: [Field; 2] = [Field::Subject, Field::Related];

/// The sort order of a list, by entry ID.
///
/// The enum is exhaustive, because the store matches on it to compute ranges and cursors.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
pub enum Order {
    #[strum(serialize = "desc")]
    NewestFirst,
    #[strum(serialize = "asc")]
    OldestFirst,
}

impl_named_enum!(Order);

/// A field with one value: the unit of filtering and indexing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilterTerm<'a> {
    pub field: Field,
    /// The reference's type if `field` is a reference, and otherwise empty.
    pub kind: Cow<'a, str>,
    pub value: Cow<'a, str>,
}

impl FilterTerm<'static> {
    /// Parses `parameter_value`, the value of the query parameter for `field`.
    pub fn parse(field: Field, parameter_value: &str) -> Result<Self, InvalidValue> {
        match field {
            Field::Subject | Field::Actor | Field::Related | Field::Impersonator => {
                return Ok(Self::from_reference_key(field, parameter_value.parse()?));
            }
            Field::Outcome => drop(parameter_value.parse::<Outcome>()?),
            Field::Type | Field::CorrelationId | Field::SourceId | Field::SubjectType | Field::ActorType => {
                if parameter_value.is_empty() {
                    return Err(InvalidValue("must not be empty"));
                }
            }
        }
        Ok(Self { field, kind: "".into(), value: parameter_value.to_owned().into() })
    }

    fn from_reference_key(field: Field, reference_key: ReferenceKey) -> Self {
        Self { field, kind: reference_key.kind.into(), value: reference_key.id.into() }
    }
}

/// Formats the term in the syntax that [`FilterTerm::parse`] accepts.
impl fmt::Display for FilterTerm<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind.is_empty() {
            return formatter.write_str(&self.value);
        }
        ReferenceKey { kind: self.kind.to_string(), id: self.value.to_string() }.fmt(formatter)
    }
}

impl Entry {
    /// Returns every term that matches this entry. Both the indexes and the filters use this function.
    pub fn iter_filter_terms(&self) -> impl Iterator<Item = FilterTerm<'_>> {
        fn build_term(field: Field, reference: &Reference) -> FilterTerm<'_> {
            FilterTerm { field, kind: reference.kind.as_str().into(), value: reference.id.as_str().into() }
        }
        let string_fields = [
            (Field::Type, Some(self.kind.as_str())),
            (Field::Outcome, self.outcome.map(Outcome::as_str)),
            (Field::CorrelationId, self.correlation_id.as_deref()),
            (Field::SourceId, self.source_id.as_deref()),
            (Field::SubjectType, self.subject.as_ref().map(|subject| subject.kind.as_str())),
            (Field::ActorType, self.actor.as_ref().map(|actor| actor.kind.as_str())),
        ];
        let subject_terms = self.subject.iter().map(|subject| build_term(Field::Subject, subject));
        let related_terms = self.related.iter().flatten().map(|related| build_term(Field::Related, related));
        let actor_terms = self.actor.iter().map(|actor| build_term(Field::Actor, actor));
        let impersonator_terms =
            self.impersonator.iter().map(|impersonator| build_term(Field::Impersonator, impersonator));
        let string_terms = string_fields
            .into_iter()
            .filter_map(|(field, value)| Some(FilterTerm { field, kind: "".into(), value: value?.into() }));
        subject_terms.chain(related_terms).chain(actor_terms).chain(impersonator_terms).chain(string_terms)
    }
}

/// The conditions of a read. An entry matches if it is in the time range, is in `ids` (unless `ids` is empty), has
/// at least one term of every group, has no term of `excluded_terms`, and matches `search_query`.
#[derive(Clone, Debug, Default)]
pub struct EntryFilter {
    /// The conjunction of term groups. The terms within a group are alternatives.
    pub term_groups: Vec<Vec<FilterTerm<'static>>>,
    /// The terms that a matching entry must not have.
    pub excluded_terms: Vec<FilterTerm<'static>>,
    /// The `q` parameter, combined with the values of `type` if one of them is a prefix.
    pub search_query: Option<SearchQuery>,
    pub ids: Vec<EntryId>,
    /// The inclusive lower bound of the time range.
    pub since: Option<Time>,
    /// The exclusive upper bound of the time range.
    pub until: Option<Time>,
    /// The time from which `since` and `until` were resolved, if either was an age. Cursors retain it, so that every
    /// page has the same time range.
    pub age_origin: Option<Time>,
    /// The index in `term_groups` of the group that the caller's token is restricted to. No data of an entry outside that
    /// group may be exposed, even in a cursor.
    pub token_scope: Option<usize>,
    /// Whether access records can match. No other field makes them match.
    pub includes_access_log: bool,
    /// Whether a list also has the entries that a floor hides and has not deleted yet.
    pub includes_hidden: bool,
}

impl EntryFilter {
    /// Restricts the filter to entries whose `field` has any of `parameter_values`, unless there are none. A type
    /// that ends in `*` is a prefix.
    pub fn restrict_to_values(
        &mut self,
        field: Field,
        parameter_values: &[String],
    ) -> Result<(), InvalidValue> {
        let terms = parameter_values.iter().map(|parameter_value| FilterTerm::parse(field, parameter_value));
        let term_group = terms.collect::<Result<Vec<_>, _>>()?;
        if field == Field::Type && parameter_values.iter().any(|type_pattern| type_pattern.ends_with('*')) {
            self.restrict_to_query(SearchQuery::from_type_patterns(parameter_values));
        } else if !term_group.is_empty() {
            self.term_groups.push(term_group);
        }
        Ok(())
    }

    /// Restricts the filter to entries that match `added_query`, in addition to any earlier query.
    pub fn restrict_to_query(&mut self, added_query: SearchQuery) {
        self.search_query = Some(match self.search_query.take() {
            Some(earlier_query) => earlier_query.intersect_with(added_query),
            None => added_query,
        });
    }

    /// Restricts the filter to entries that have `reference_key` as their subject, a related reference or their
    /// impersonator.
    pub fn restrict_to_timeline(&mut self, reference_key: &ReferenceKey) {
        // A second group for one timeline would disable the store's fast path for timelines.
        if self.find_timeline_group(reference_key).is_none() {
            self.term_groups.push(build_reference_group(&TIMELINE_FIELDS, reference_key));
        }
    }

    /// Restricts the filter to the entries that a token for the timeline of `reference_key` authorizes: see
    /// [`TOKEN_SCOPE_FIELDS`].
    pub fn restrict_to_token_scope(&mut self, reference_key: &ReferenceKey) {
        let scope_index = self.find_timeline_group(reference_key).unwrap_or_else(|| {
            self.term_groups.push(Vec::new());
            self.term_groups.len() - 1
        });
        self.term_groups[scope_index] = build_reference_group(&TOKEN_SCOPE_FIELDS, reference_key);
        self.token_scope = Some(scope_index);
    }

    /// Returns the index in `term_groups` of the timeline of `reference_key`, or of the token scope for it.
    fn find_timeline_group(&self, reference_key: &ReferenceKey) -> Option<usize> {
        let timeline_groups = [
            build_reference_group(&TIMELINE_FIELDS, reference_key),
            build_reference_group(&TOKEN_SCOPE_FIELDS, reference_key),
        ];
        self.term_groups.iter().position(|term_group| timeline_groups.contains(term_group))
    }

    /// Returns whether `id` satisfies `since`, `until` and `ids`.
    pub fn matches_id(&self, id: EntryId) -> bool {
        self.since.is_none_or(|since| id.time() >= since)
            && self.until.is_none_or(|until| id.time() < until)
            && (self.ids.is_empty() || self.ids.contains(&id))
    }

    /// Returns whether `entry` satisfies every condition of the filter.
    pub fn matches(&self, entry: &Entry) -> bool {
        self.matches_id(entry.id)
            && (self.includes_access_log || !entry.is_access_record())
            && self
                .term_groups
                .iter()
                .all(|term_group| entry.iter_filter_terms().any(|term| term_group.contains(&term)))
            && (self.excluded_terms.is_empty()
                || !entry.iter_filter_terms().any(|term| self.excluded_terms.contains(&term)))
            && self.search_query.as_ref().is_none_or(|search_query| search_query.matches(entry))
    }
}

/// Returns the group that matches `reference_key` in any of `fields`.
fn build_reference_group(fields: &[Field], reference_key: &ReferenceKey) -> Vec<FilterTerm<'static>> {
    fields.iter().map(|field| FilterTerm::from_reference_key(*field, reference_key.clone())).collect()
}
