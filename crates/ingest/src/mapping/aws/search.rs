//! Collects the resources that a CloudTrail event mentions, and ranks them by their relevance to its operation.

use std::cmp::Reverse;

use annal_shared::limits::{MAX_IDENTIFIER_BYTES, MAX_NAME_BYTES};
use annal_shared::mask::Mask;
use jaq_json::Val;

use super::identify::{EventScope, IdentifierKind, Resource};
use super::names::{KeySuffix, split_key, strip_qualifier};
use crate::mapping::event::get_string_bytes;

/// The limit on candidates per event. It bounds the CPU time, because candidates are compared pairwise.
const MAX_CANDIDATE_COUNT: usize = 256;
/// The limit on `Location::depth`. More deeply nested identifiers describe a resource's configuration.
const MAX_SEARCH_DEPTH: usize = 4;
/// Keys that EC2 adds when it converts XML to JSON. Their values belong to the enclosing key.
const TRANSPARENT_KEYS: [&str; 3] = ["items", "item", "content"];

/// The part of an event that mentions a resource.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    /// The event's `resources`.
    Listed,
    Request,
    Response,
}

/// The position of a value in the request or the response.
#[derive(Clone, Copy)]
struct Location<'a> {
    origin: Origin,
    key: Option<&'a str>,
    parent_key: Option<&'a str>,
    /// The number of keys above `key`.
    depth: usize,
}

/// A resource that may become the subject or a related reference, with the properties that rank it.
pub(super) struct Candidate<'a> {
    pub resource: Resource<'a>,
    origin: Origin,
    depth: usize,
    /// The offset and the length of the resource's noun in the operation's noun, if it occurs there.
    operation_match: Option<(usize, Reverse<usize>)>,
    /// Whether the key marks one of several resources of the type, as `sourceSnapshotId` does.
    is_qualified: bool,
    /// Whether the resource belongs to the service that logged the event.
    belongs_to_event_service: bool,
}

impl Candidate<'_> {
    pub fn matches_operation(&self) -> bool {
        self.operation_match.is_some()
    }

    /// Returns whether only the suffix of its key suggests that the value identifies a resource.
    fn is_uncertain(&self) -> bool {
        self.resource.type_rule.is_none()
            && !matches!(self.resource.kind, IdentifierKind::SelfDescribing | IdentifierKind::NestedArn)
            && !self.matches_operation()
    }

    /// Returns whether `other_candidate` is a better identifier of what is probably the same resource.
    fn is_superseded_by(&self, other_candidate: &Self) -> bool {
        other_candidate.resource.kind < self.resource.kind
            && !self.is_qualified
            && !other_candidate.is_qualified
            && (other_candidate.origin != Origin::Request || other_candidate.depth <= self.depth)
            && other_candidate.resource.type_name == self.resource.type_name
    }

    /// Returns the sort key. The candidate with the smallest key is the subject.
    fn get_rank(&self) -> impl Ord + use<> {
        (
            self.resource.type_rule.is_some_and(|type_rule| type_rule.secondary),
            self.origin != Origin::Listed,
            // SetSecurityGroups changes a load balancer, not the groups.
            !self.belongs_to_event_service || self.is_uncertain(),
            self.operation_match.unwrap_or((usize::MAX, Reverse(0))),
            self.is_qualified,
            self.origin,
            self.depth,
            self.is_uncertain(),
            self.resource.kind != IdentifierKind::SelfDescribing,
        )
    }
}

/// Collects the candidates of one event, and skips the keys that `mask` matches.
pub(super) struct ResourceSearch<'a, 's> {
    scope: &'s EventScope<'a>,
    mask: &'s Mask,
    candidates: Vec<Candidate<'a>>,
}

impl<'a, 's> ResourceSearch<'a, 's> {
    pub fn new(scope: &'s EventScope<'a>, mask: &'s Mask) -> Self {
        Self { scope, mask, candidates: Vec::new() }
    }

    pub fn add_listed_resource(&mut self, resource: Resource<'a>) {
        self.add_candidate(
            resource,
            Location { origin: Origin::Listed, key: None, parent_key: None, depth: 0 },
        );
    }

    /// Adds the resources in `body`, which is `requestParameters` or `responseElements`.
    pub fn search_body(&mut self, body: &'a Val, origin: Origin) {
        self.visit_value(body, Location { origin, key: None, parent_key: None, depth: 0 });
    }

    fn visit_value(&mut self, value: &'a Val, location: Location<'a>) {
        match value {
            _ if self.candidates.len() >= MAX_CANDIDATE_COUNT => {}
            Val::Arr(elements) => elements.iter().for_each(|element| self.visit_value(element, location)),
            Val::Obj(members) => {
                for (key, member) in members.iter() {
                    if matches!(member, Val::TStr(_) | Val::Arr(_) | Val::Obj(_))
                        && let Some(key) = get_text(key)
                    {
                        self.visit_member(key, member, location);
                    }
                }
            }
            _ => {
                if let Some(resource) =
                    get_text(value).and_then(|value_text| self.identify_text(value_text, location))
                {
                    self.add_candidate(resource, location);
                }
            }
        }
    }

    fn visit_member(&mut self, key: &'a str, member: &'a Val, parent: Location<'a>) {
        // The value of a masked key must not reach the entry as a reference.
        if self.scope.catalog.is_ignored_key(key) || self.mask.matches_key(key) {
            return;
        }
        let is_envelope = parent.key.is_none()
            && matches!(member, Val::Obj(_))
            && key.starts_with(self.scope.operation.verb)
            && (key.ends_with("Request") || key.ends_with("Response"));
        let depth = parent.depth + usize::from(parent.key.is_some());
        if is_envelope || TRANSPARENT_KEYS.contains(&key) {
            self.visit_value(member, parent);
        } else if depth <= MAX_SEARCH_DEPTH {
            self.visit_value(member, Location { key: Some(key), parent_key: parent.key, depth, ..parent });
        }
    }

    fn identify_text(&self, value_text: &'a str, location: Location<'a>) -> Option<Resource<'a>> {
        let key = location.key?;
        if value_text.starts_with("arn:") {
            return self.scope.identify_arn(value_text).filter(|resource| !resource.id.contains('*'));
        }
        let suffix = split_key(key).map(|(_, suffix)| suffix);
        if let Some(resource) = self.scope.identify_prefixed_id(value_text, suffix) {
            return Some(resource);
        }
        let is_request_parameter = location.origin == Origin::Request && location.depth == 0;
        if (suffix.is_none() && !is_request_parameter)
            || value_text.contains(['{', '*', '\n'])
            || !value_text.contains(char::is_alphanumeric)
            || value_text == "HIDDEN_DUE_TO_SECURITY_REASONS"
            || (value_text.starts_with("https://") && suffix != Some(KeySuffix::Url))
        {
            return None;
        }
        let resource = self.scope.identify_by_key(key, location.parent_key, value_text)?;
        // PutResourcePolicy returns the `name` of the secret, so the operation does not determine the type of that key.
        let is_response_name =
            location.origin == Origin::Response && location.depth == 0 && key.eq_ignore_ascii_case("name");
        (resource.type_rule.is_some() || !is_response_name).then_some(resource)
    }

    fn add_candidate(&mut self, resource: Resource<'a>, location: Location<'a>) {
        let key = location.key.unwrap_or_default();
        let key_noun = split_key(key).map_or(key, |(noun, _)| noun);
        let aliases =
            resource.type_rule.into_iter().flat_map(|type_rule| &type_rule.nouns).map(String::as_str);
        let noun = resource.get_noun();
        let operation_match = [noun, key_noun]
            .into_iter()
            .chain(aliases)
            .filter_map(|noun| Some((self.scope.operation.find_words(noun)?, Reverse(noun.len()))))
            .min();
        let has_qualifier = strip_qualifier(key_noun).is_some() && !key_noun.eq_ignore_ascii_case(noun);
        // `serviceRoleArn` is not the ARN of the role that `roleName` names.
        let is_arn_of_other_resource = resource.kind == IdentifierKind::SelfDescribing
            && resource.type_rule.is_some_and(|type_rule| type_rule.by_name)
            && key_noun.len() > noun.len();
        let is_qualified = has_qualifier || is_arn_of_other_resource;
        let type_name_suffix =
            resource.type_name.strip_prefix("AWS::").and_then(|name| name.strip_prefix(&*self.scope.service));
        let belongs_to_event_service =
            type_name_suffix.is_some_and(|type_suffix| type_suffix.starts_with("::"));
        let Location { origin, depth, .. } = location;
        let candidate =
            Candidate { resource, origin, depth, operation_match, is_qualified, belongs_to_event_service };
        let is_eligible = !candidate.is_uncertain() || origin == Origin::Listed || depth == 0;
        let is_repeated = || {
            self.candidates.iter().any(|other_candidate| {
                other_candidate.resource.id == candidate.resource.id
                    && other_candidate.resource.type_name == candidate.resource.type_name
                    && other_candidate.resource.kind <= candidate.resource.kind
                    && other_candidate.get_rank() <= candidate.get_rank()
            })
        };
        if self.candidates.len() < MAX_CANDIDATE_COUNT
            && is_eligible
            && is_valid_reference(&candidate.resource.type_name, &candidate.resource.id)
            && !is_repeated()
        {
            self.candidates.push(candidate);
        }
    }

    /// Returns the candidates with the best identifier of each resource, most relevant first.
    pub fn rank_candidates(&self) -> Vec<&Candidate<'a>> {
        let is_superseded = |candidate: &Candidate<'_>| {
            self.candidates.iter().any(|other_candidate| candidate.is_superseded_by(other_candidate))
        };
        let mut ranked_candidates: Vec<_> =
            self.candidates.iter().filter(|candidate| !is_superseded(candidate)).collect();
        if ranked_candidates.len() <= 1 {
            return ranked_candidates;
        }
        if ranked_candidates.iter().any(|candidate| candidate.matches_operation()) {
            ranked_candidates
                .retain(|candidate| candidate.origin == Origin::Listed || !candidate.is_uncertain());
        }
        ranked_candidates.sort_by_key(|candidate| candidate.get_rank());
        // An uncertain candidate is kept only as the subject.
        let mut is_first = true;
        ranked_candidates.retain(|candidate| {
            std::mem::take(&mut is_first) || candidate.origin == Origin::Listed || !candidate.is_uncertain()
        });
        ranked_candidates
    }
}

/// Returns whether an entry may have a reference with `type_name` and `id`. An invalid one invalidates the entry.
pub(super) fn is_valid_reference(type_name: &str, id: &str) -> bool {
    type_name.len() <= MAX_NAME_BYTES && (1..=MAX_IDENTIFIER_BYTES).contains(&id.len())
}

/// Returns the text of `value` if it is a string that is not empty.
pub(super) fn get_text(value: &Val) -> Option<&str> {
    str::from_utf8(get_string_bytes(value)?).ok().filter(|value_text| !value_text.is_empty())
}
