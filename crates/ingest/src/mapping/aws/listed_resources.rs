//! Reads the resources that a CloudTrail event lists, in `resources` or in the columns of the console's CSV.

use jaq_json::Val;

use super::get_member_text;
use super::identify::{EventScope, Resource};
use super::names::KeySuffix;

/// Identifies an item of `resources`: `{type, ARN}` in an event, or `{resourceType, resourceName}` in a CSV.
pub(super) fn identify_listed_item<'a>(scope: &EventScope<'a>, listed_item: &'a Val) -> Option<Resource<'a>> {
    let identifier =
        get_member_text(listed_item, "ARN").or_else(|| get_member_text(listed_item, "resourceName"))?;
    Some(identify_listed_value(scope, get_listed_type(listed_item).unwrap_or_default(), identifier))
}

pub(super) fn get_listed_type(listed_item: &Val) -> Option<&str> {
    get_member_text(listed_item, "type").or_else(|| get_member_text(listed_item, "resourceType"))
}

/// Identifies the resources in the columns `Resource type` and `Resource name`, which are comma-separated lists.
pub(super) fn identify_column_resources<'a>(
    scope: &EventScope<'a>,
    types_cell: &str,
    names_cell: &'a str,
) -> Vec<Resource<'a>> {
    let type_names = split_cell(types_cell);
    let resource_names = split_cell(names_cell);
    let identify_name = |(index, name): (usize, &&'a str)| {
        let type_name = match type_names.as_slice() {
            [type_name] => type_name,
            _ if type_names.len() == resource_names.len() => type_names[index],
            _ => "",
        };
        identify_listed_value(scope, type_name, name)
    };
    resource_names.iter().enumerate().map(identify_name).collect()
}

/// Splits `cell` at commas, and removes the suffix with which the console abbreviates a list: ` and 3 more`.
fn split_cell(cell: &str) -> Vec<&str> {
    let list_text = cell
        .strip_suffix(" more")
        .and_then(|abbreviated_list| abbreviated_list.rsplit_once(" and "))
        .map_or(cell, |(list_text, _)| list_text);
    list_text.split(',').map(str::trim).filter(|list_element| !list_element.is_empty()).collect()
}

/// Identifies `identifier`, an ARN, ID or name. `type_name` is like `AWS::EC2::Instance` or `EC2 Instance`, or is
/// empty.
fn identify_listed_value<'a>(scope: &EventScope<'a>, type_name: &str, identifier: &'a str) -> Resource<'a> {
    if let Some(resource) =
        scope.identify_arn(identifier).or_else(|| scope.identify_prefixed_id(identifier, None))
    {
        return resource;
    }
    let type_name = match type_name.split_once(' ') {
        Some((service, short_type_name)) => format!("AWS::{service}::{}", short_type_name.replace(' ', "")),
        None if type_name.is_empty() => "AWS::Resource".to_owned(),
        None => type_name.to_owned(),
    };
    let known_type = type_name.strip_prefix("AWS::").and_then(|name| name.split_once("::")).and_then(
        |(service, short_type_name)| scope.catalog.find_type_by_short_name(service, short_type_name),
    );
    let resource = scope.build_resource(known_type, "", identifier, KeySuffix::Name);
    if known_type.is_some() { resource } else { Resource { type_name: type_name.into(), ..resource } }
}
