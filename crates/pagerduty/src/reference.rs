//! Converts references to and from PagerDuty's format, `{"type": "user_reference", "summary": …}`.

use annal_shared::{JsonNode, Reference};

/// The suffix of a reference's `type` in PagerDuty's format.
pub(crate) const TYPE_SUFFIX: &str = "_reference";
/// A collection name with one of these endings forms its plural with `es` instead of `s`.
const ES_PLURAL_ENDINGS: [&str; 6] = ["sses", "tuses", "nches", "tches", "shes", "xes"];

/// Returns the singular of a URL's `collection` segment: `escalation_policy` for `escalation_policies`.
pub fn get_resource_type(collection: &str) -> String {
    if let Some(stem) = collection.strip_suffix("ies") {
        return format!("{stem}y");
    }
    let has_es_plural = ES_PLURAL_ENDINGS.iter().any(|ending| collection.ends_with(ending));
    let plural_suffix = if has_es_plural { "es" } else { "s" };
    collection.strip_suffix(plural_suffix).unwrap_or(collection).to_owned()
}

/// Removes the suffix `_reference` from `kind`, unless the result would be empty.
pub fn strip_reference_suffix(kind: &str) -> &str {
    kind.strip_suffix(TYPE_SUFFIX).filter(|stem| !stem.is_empty()).unwrap_or(kind)
}

/// Parses a PagerDuty reference. Returns `None` if `node` has no `id`.
///
/// PagerDuty sometimes omits `type`. The type is then inferred from the `self` URL, or else is `default_type`.
pub(crate) fn parse_reference(node: &JsonNode, default_type: &str) -> Option<Reference> {
    let id = node.get("id").as_text()?;
    let infer_type_from_url = || node.get("self").as_text()?.rsplit('/').nth(1).map(get_resource_type);
    let declared_type = node.get("type").as_text().map(|kind| strip_reference_suffix(kind).to_owned());
    let kind = declared_type
        .or_else(infer_type_from_url)
        .filter(|kind| !kind.is_empty())
        .unwrap_or_else(|| default_type.to_owned());
    let name = ["summary", "name", "title"].into_iter().find_map(|key| node.get(key).as_text());
    Some(Reference { name: name.map(str::to_owned), ..Reference::new(kind, id) })
}

/// Converts `reference` to PagerDuty's format. The URLs are null, because Annal has no routes for users, services
/// or incidents.
pub(crate) fn serialize_reference(reference: &Reference) -> JsonNode {
    JsonNode::from_members([
        ("id", reference.id.as_str().into()),
        ("type", format!("{}{TYPE_SUFFIX}", strip_reference_suffix(&reference.kind)).into()),
        ("summary", reference.name.as_deref().into()),
        ("self", JsonNode::Null),
        ("html_url", JsonNode::Null),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn get_resource_type_returns_the_singular() {
        assert_eq!(get_resource_type("users"), "user");
        assert_eq!(get_resource_type("services"), "service");
        assert_eq!(get_resource_type("escalation_policies"), "escalation_policy");
        assert_eq!(get_resource_type("statuses"), "status");
        assert_eq!(get_resource_type("team"), "team");
    }

    #[test]
    fn parse_reference_infers_a_missing_type_from_the_url() {
        let node = JsonNode::parse(r#"{"id":"P1","self":"https://example.com/teams/P1"}"#).unwrap();
        assert_eq!(parse_reference(&node, "resource").unwrap().kind, "team");
    }

    #[test]
    fn parse_reference_returns_none_without_an_id() {
        let node = JsonNode::parse(r#"{"type":"user_reference"}"#).unwrap();
        assert!(parse_reference(&node, "resource").is_none());
    }
}
