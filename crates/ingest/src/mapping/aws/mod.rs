//! Finds the subject and the related resources of a CloudTrail event, for a map that has `[aws_resources]`.
//!
//! AWS has thousands of operations, so the search relies on naming conventions, and the map lists only the
//! exceptions. It is not written in jq because it visits every value of each request and response.

mod catalog;
mod identify;
mod listed_resources;
mod names;
mod search;

use annal_shared::limits::MAX_RELATED_REFERENCES;
use annal_shared::mask::Mask;
use bytes::Bytes;
use jaq_json::{Map, Val};

pub use self::catalog::ResourceCatalog;
use self::identify::EventScope;
use self::listed_resources::{get_listed_type, identify_column_resources, identify_listed_item};
use self::names::Operation;
use self::search::{Candidate, Origin, ResourceSearch, get_text, is_valid_reference};
use super::event::{SourceEvent, get_member, get_string_bytes, new_string_value};
use super::fields::MappedFields;

/// The verbs of operations whose resource does not exist before the request.
const CREATING_VERBS: [&str; 3] = ["Create", "Run", "Allocate"];
/// The verbs that mark a write in an event that has no `readOnly`.
const WRITING_VERBS: [&str; 20] = [
    "Add",
    "Associate",
    "Attach",
    "Create",
    "Delete",
    "Deregister",
    "Detach",
    "Disable",
    "Disassociate",
    "Enable",
    "Modify",
    "Put",
    "Register",
    "Remove",
    "Reset",
    "Run",
    "Set",
    "Start",
    "Stop",
    "Update",
];

/// The type and the ID of a reference.
type Reference<'a> = (&'a str, &'a str);

impl ResourceCatalog {
    /// Sets `subject` and `related` in `fields` to the resources of `event`, unless an expression has set them.
    pub(super) fn set_references(&self, event: &Val, mask: &Mask, fields: &mut MappedFields<'_>) {
        let get_field = |key| get_member_text(event, key);
        let identity = get_member(event, "userIdentity").unwrap_or(&Val::Null);
        let event_name = get_field("eventName").unwrap_or_default();
        let service_id = get_field("eventSource").and_then(|host| host.split('.').next()).unwrap_or_default();
        // The keys that contain `_` are the columns of the console's CSV.
        let account = get_field("recipientAccountId")
            .or_else(|| get_field("recipient_account_id"))
            .or_else(|| get_member_text(identity, "accountId"));
        let scope = EventScope {
            catalog: self,
            service: self.get_service_name(service_id),
            operation: Operation::parse(event_name),
            account: account.unwrap_or_default(),
            region: get_field("awsRegion").or_else(|| get_field("aws_region")).unwrap_or_default(),
        };
        let get_unmasked_member = |key| get_member(event, key).filter(|_| !mask.matches_key(key));
        let resources = get_unmasked_member("resources");
        let parsed_cell = resources.and_then(get_string_bytes).map(SourceEvent::parse);
        let listed_items = match (&parsed_cell, resources) {
            (Some(Ok(SourceEvent(Val::Arr(items)))), _) | (_, Some(Val::Arr(items))) => items.as_slice(),
            _ => &[],
        };

        let mut search = ResourceSearch::new(&scope, mask);
        for resource in
            listed_items.iter().filter_map(|listed_item| identify_listed_item(&scope, listed_item))
        {
            search.add_listed_resource(resource);
        }
        if let Some(request) = get_unmasked_member("requestParameters") {
            search.search_body(request, Origin::Request);
        } else if let Some(names_cell) = get_unmasked_member("resource_name").and_then(get_text) {
            let types_cell = get_unmasked_member("resource_type").and_then(get_text).unwrap_or_default();
            for resource in identify_column_resources(&scope, types_cell, names_cell) {
                search.add_listed_resource(resource);
            }
        }
        if let Some(response) = get_unmasked_member("responseElements") {
            search.search_body(response, Origin::Response);
        }
        let candidates = search.rank_candidates();

        let is_account_operation =
            || self.account_nouns.iter().any(|noun| scope.operation.find_words(noun).is_some());
        let subject = match candidates.first() {
            // A failed RunInstances has no instance, and its image or subnet is not its subject.
            Some(top_candidate)
                if !top_candidate.matches_operation() && is_failed_creation(&scope, event) =>
            {
                None
            }
            Some(top_candidate) => Some(get_reference(top_candidate, listed_items)),
            None if self.caller_operations.iter().any(|name| name == event_name) => {
                get_caller(identity, &scope)
            }
            None if is_account_operation() || is_successful_write(&scope, event) => get_account(&scope),
            None => None,
        };
        let canonical_references = candidates.iter().map(|candidate| get_reference(candidate, listed_items));
        // The ARN in `resources` has a timeline too, which distinguishes equal names in different AWS accounts.
        let listed_references = listed_items.iter().filter_map(|listed_item| {
            Some((
                get_member_text(listed_item, "type").unwrap_or("AWS::Resource"),
                get_member_text(listed_item, "ARN")?,
            ))
        });
        let mut related = Vec::new();
        for reference in canonical_references.chain(listed_references) {
            if related.len() < MAX_RELATED_REFERENCES
                && Some(reference) != subject
                && !related.contains(&reference)
                && is_valid_reference(reference.0, reference.1)
            {
                related.push(reference);
            }
        }
        if let Some(subject) = subject
            && !fields.has_field("subject")
        {
            fields.set_value("subject", build_reference(subject));
        }
        if !related.is_empty() && !fields.has_field("related") {
            fields.set_value("related", related.into_iter().map(build_reference).collect());
        }
    }
}

/// Returns the reference of `candidate`. A type that the map does not list has the letter case of `listed_items`.
fn get_reference<'a>(candidate: &'a Candidate<'_>, listed_items: &'a [Val]) -> Reference<'a> {
    let resource = &candidate.resource;
    if resource.type_rule.is_some() {
        return (&resource.type_name, &resource.id);
    }
    let listed_type = listed_items
        .iter()
        .filter_map(get_listed_type)
        .find(|name| name.eq_ignore_ascii_case(&resource.type_name));
    (listed_type.unwrap_or(&resource.type_name), &resource.id)
}

/// Returns whether `event` is a write operation without `errorCode` or `errorMessage`. A sign-in is not read-only, but changes nothing.
fn is_successful_write(scope: &EventScope<'_>, event: &Val) -> bool {
    let is_write = match get_member(event, "readOnly").or_else(|| get_member(event, "read_only")) {
        Some(Val::Bool(is_read_only)) => !is_read_only,
        Some(cell @ Val::TStr(_)) => get_text(cell).is_some_and(|text| text.eq_ignore_ascii_case("false")),
        _ => WRITING_VERBS.contains(&scope.operation.verb),
    };
    is_write
        && !scope.service.eq_ignore_ascii_case("signin")
        && ["errorCode", "errorMessage"].into_iter().all(|key| get_member_text(event, key).is_none())
}

/// Returns whether `event` failed to create a resource of a type that the map lists.
fn is_failed_creation(scope: &EventScope<'_>, event: &Val) -> bool {
    CREATING_VERBS.contains(&scope.operation.verb)
        && get_member_text(event, "errorCode").is_some()
        && scope
            .catalog
            .find_type_by_short_name(&scope.service, &scope.operation.noun)
            .is_some_and(|known_type| !known_type.type_rule.secondary)
}

fn get_caller<'a>(identity: &'a Val, scope: &EventScope<'a>) -> Option<Reference<'a>> {
    match get_member_text(identity, "type")? {
        "IAMUser" => Some(("AWS::IAM::User", get_member_text(identity, "userName")?)),
        "Root" => get_account(scope),
        _ => None,
    }
}

fn get_account<'a>(scope: &EventScope<'a>) -> Option<Reference<'a>> {
    (!scope.account.is_empty()).then_some(("AWS::Organizations::Account", scope.account))
}

fn build_reference((type_name, id): Reference<'_>) -> Val {
    let mut reference = Map::with_capacity_and_hasher(2, Default::default());
    reference.insert(Val::utf8_str(Bytes::from_static(b"type")), new_string_value(type_name));
    reference.insert(Val::utf8_str(Bytes::from_static(b"id")), new_string_value(id));
    Val::obj(reference)
}

fn get_member_text<'a>(json_object: &'a Val, key: &str) -> Option<&'a str> {
    get_text(get_member(json_object, key)?)
}
