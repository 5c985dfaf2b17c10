//! Converts one string of a CloudTrail event to the canonical reference of the resource that it identifies.

use std::borrow::Cow;

use super::catalog::{KnownType, ResourceCatalog, TypeRule};
use super::names::{
    Arn, KeySuffix, Operation, convert_to_pascal_case, convert_to_singular, split_key, strip_generic_word,
    strip_qualifier,
};

/// The minimum length of an ID after its prefix. EC2's IDs have 8 or 17 hexadecimal digits.
const MIN_ID_DIGIT_COUNT: usize = 8;

/// The kind of an identifier. If an event has several for one resource, the one whose kind sorts first is
/// canonical.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum IdentifierKind {
    /// An ARN or an ID with a known prefix. Its type does not depend on its key.
    SelfDescribing,
    Id,
    Name,
    /// The last segment of an ARN that nests a resource in another.
    NestedArn,
    /// The ID of a type with `by_name`, which requests identify by name instead.
    UnusedId,
}

/// A resource that an event mentions.
pub(super) struct Resource<'a> {
    pub type_name: Cow<'a, str>,
    pub id: Cow<'a, str>,
    /// `None` if the map does not list the type.
    pub type_rule: Option<&'a TypeRule>,
    pub kind: IdentifierKind,
}

impl Resource<'_> {
    /// Returns the last part of the type's name, such as `Instance`.
    pub fn get_noun(&self) -> &str {
        self.type_name.rfind(':').map_or(&*self.type_name, |offset| &self.type_name[offset + 1..])
    }
}

/// The properties of an event that determine what its strings identify.
pub(super) struct EventScope<'a> {
    pub catalog: &'a ResourceCatalog,
    pub service: Cow<'a, str>,
    pub operation: Operation<'a>,
    /// The AWS account that received the event. Empty if the event omits it, as is `region`.
    pub account: &'a str,
    pub region: &'a str,
}

impl<'a> EventScope<'a> {
    /// Identifies `value` if it is an ARN.
    pub fn identify_arn(&self, value: &'a str) -> Option<Resource<'a>> {
        let arn = Arn::parse(value)?;
        let service = self.catalog.get_service_name(arn.service_id);
        let known_type = self.catalog.find_type_by_short_name(&service, arn.noun);
        let type_rule = known_type.map(|known_type| &known_type.type_rule);
        // A name is unique only in its account, so the resource of another account keeps its ARN.
        let is_cross_account =
            !arn.account.is_empty() && !self.account.is_empty() && arn.account != self.account;
        if known_type.is_none()
            && let Some((noun, name)) = arn.find_child(&self.operation)
        {
            let id = if is_cross_account { value } else { name };
            let type_name = format_type_name(None, &service, noun);
            return Some(Resource { type_name, id: id.into(), type_rule, kind: IdentifierKind::NestedArn });
        }
        let id = match type_rule {
            Some(type_rule) if type_rule.keep_arn || type_rule.arn.is_some() => value,
            _ if is_cross_account => value,
            Some(type_rule) => {
                strip_random_suffix(extract_name(arn.name, type_rule), type_rule.suffix_length)
            }
            None => arn.name,
        };
        let type_name = format_type_name(known_type, &service, arn.noun);
        Some(Resource { type_name, id: id.into(), type_rule, kind: IdentifierKind::SelfDescribing })
    }

    /// Identifies `value` if it is an ID such as `i-0123abcd`, or a name such as `alias/backups`.
    pub fn identify_prefixed_id(&self, value: &'a str, suffix: Option<KeySuffix>) -> Option<Resource<'a>> {
        let prefix_length = value.find('/').or_else(|| value.rfind('-'))? + 1;
        let (prefix, digits) = value.split_at(prefix_length);
        let is_id = if prefix.ends_with('/') {
            suffix.is_some()
        } else {
            let is_ec2_id = suffix == Some(KeySuffix::Id) && self.service == "EC2";
            suffix != Some(KeySuffix::Name)
                && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
                && (is_ec2_id || digits.len() >= MIN_ID_DIGIT_COUNT)
        };
        let known_type = if is_id { self.catalog.find_type_by_prefix(prefix)? } else { return None };
        let resource = self.build_resource(Some(known_type), "", value, KeySuffix::Id);
        Some(Resource { kind: IdentifierKind::SelfDescribing, ..resource })
    }

    /// Identifies `value` by its `key`. `parent_key` is `None` at the top level of the request or the response.
    pub fn identify_by_key(
        &self,
        key: &str,
        parent_key: Option<&str>,
        value: &'a str,
    ) -> Option<Resource<'a>> {
        let key_parts = split_key(key);
        let suffix = key_parts.map_or(KeySuffix::Name, |(_, suffix)| suffix);
        if let Some(known_type) = self.catalog.find_type_by_key(key) {
            return Some(self.build_resource(Some(known_type), "", value, suffix));
        }
        let find_type = |noun: &str| self.catalog.find_type_by_short_name(&self.service, noun);
        let operation_noun = &*self.operation.noun;
        let (known_type, noun): (_, Cow<'_, str>) = match (key_parts, parent_key) {
            // `name` or `id` identifies the enclosing object, or else the object of the operation.
            (Some(("", _)), Some(parent_key)) => {
                let parent_noun = convert_to_singular(parent_key);
                let noun = strip_generic_word(&parent_noun);
                (find_type(&parent_noun).or_else(|| find_type(noun)), noun.to_owned().into())
            }
            (Some(("", _)), None) if !operation_noun.is_empty() => (
                self.operation.list_noun_prefixes().find_map(find_type),
                strip_generic_word(operation_noun).into(),
            ),
            (Some(("", _)), None) => return None,
            (Some((noun, _)), _) => {
                // `groupName` is a placement group in CreatePlacementGroup.
                let abbreviates_operation = self
                    .operation
                    .find_words(noun)
                    .is_some_and(|offset| offset > 0 && offset + noun.len() == operation_noun.len());
                let operation_type = if abbreviates_operation { find_type(operation_noun) } else { None };
                let known_type = operation_type
                    .or_else(|| find_type(noun))
                    .or_else(|| strip_qualifier(noun).and_then(find_type));
                (known_type, noun.into())
            }
            // A key without a suffix may contain any value, even a password, so it must be a listed noun, as `cluster` is.
            (None, None) if !value.contains(char::is_whitespace) => {
                (Some(find_type(&convert_to_singular(key))?), "".into())
            }
            (None, _) => return None,
        };
        if suffix == KeySuffix::Url && known_type.is_none() {
            return None;
        }
        Some(self.build_resource(known_type, &noun, value, suffix))
    }

    /// Builds the reference for `value`, a name or an ID. `noun` names the type if `known_type` is `None`.
    pub fn build_resource(
        &self,
        known_type: Option<&'a KnownType>,
        noun: &str,
        value: &'a str,
        suffix: KeySuffix,
    ) -> Resource<'a> {
        let type_rule = known_type.map(|known_type| &known_type.type_rule);
        let name = type_rule.map_or(value, |type_rule| extract_name(value, type_rule));
        let arn = type_rule.and_then(|type_rule| self.format_arn(type_rule.arn.as_ref()?, name));
        let kind = match suffix {
            KeySuffix::Id if type_rule.is_some_and(|type_rule| type_rule.by_name) => IdentifierKind::UnusedId,
            KeySuffix::Id => IdentifierKind::Id,
            KeySuffix::Name | KeySuffix::Url => IdentifierKind::Name,
        };
        let type_name = format_type_name(known_type, &self.service, noun);
        Resource { type_name, id: arn.map_or(name.into(), Cow::from), type_rule, kind }
    }

    /// Fills in `template`. Returns `None` if the event lacks a value that the template uses.
    fn format_arn(&self, template: &str, name: &str) -> Option<String> {
        let mut arn = String::with_capacity(template.len() + name.len());
        for (index, template_part) in template.split(['{', '}']).enumerate() {
            arn.push_str(match template_part {
                _ if index % 2 == 0 => template_part,
                "partition" if self.region.starts_with("cn-") => "aws-cn",
                "partition" if self.region.starts_with("us-gov-") => "aws-us-gov",
                "partition" => "aws",
                "region" if !self.region.is_empty() => self.region,
                "account" if !self.account.is_empty() => self.account,
                "name" => name.trim_start_matches('/'),
                _ => return None,
            });
        }
        Some(arn)
    }
}

fn format_type_name<'a>(known_type: Option<&'a KnownType>, service: &str, noun: &str) -> Cow<'a, str> {
    match known_type {
        Some(known_type) => known_type.name.as_str().into(),
        None if service.is_empty() => "AWS::Resource".into(),
        None if noun.is_empty() => format!("AWS::{service}::Resource").into(),
        None => format!("AWS::{service}::{}", convert_to_pascal_case(noun)).into(),
    }
}

/// Removes the path and the qualifier from `value`, as the `segment` and `end` of `type_rule` specify.
fn extract_name<'a>(value: &'a str, type_rule: &TypeRule) -> &'a str {
    let segment = type_rule.segment.and_then(|index| match usize::try_from(index) {
        Ok(index) => value.split('/').nth(index),
        Err(_) => value.rsplit('/').nth(index.unsigned_abs() - 1),
    });
    let name = segment.unwrap_or(value);
    // A function's name may be a partial ARN, such as `123456789012:function:resize`.
    let name = name.split_once(":function:").map_or(name, |(_, name)| name);
    type_rule.end.and_then(|terminator| name.split_once(terminator)).map_or(name, |(name, _)| name)
}

fn strip_random_suffix(name: &str, suffix_length: usize) -> &str {
    match name.split_at_checked(name.len().saturating_sub(suffix_length)) {
        Some((stem, suffix)) if suffix.starts_with('-') => stem,
        _ => name,
    }
}
