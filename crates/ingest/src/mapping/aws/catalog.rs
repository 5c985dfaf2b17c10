//! The `[aws_resources]` table of a map: the exceptions to AWS's naming conventions.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::names::convert_to_pascal_case;

/// How the resources of one type are identified. docs/importing.md describes each key.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TypeRule {
    /// The start of every ID of this type, such as `i-`.
    pub prefix: Option<String>,
    /// Other names of the type in the keys, ARNs and operations of its service. `service:noun` names another service.
    pub nouns: Vec<String>,
    /// Keys that contain a name of this type in every service.
    pub keys: Vec<String>,
    /// The template that converts a name to an ARN. It implies `keep_arn`.
    pub arn: Option<String>,
    /// Whether the reference's ID is the entire ARN, instead of the name in it.
    pub keep_arn: bool,
    /// Whether requests use the name of a resource that also has an ID.
    pub by_name: bool,
    /// Whether a resource of this type is the subject only if the event has no other resource.
    pub secondary: bool,
    /// The index of the name in a path that is split at `/`. A negative index counts from the end.
    pub segment: Option<isize>,
    /// The character that separates the name from a version or other qualifier.
    pub end: Option<char>,
    /// The length of the random suffix that an ARN adds to the name, including its `-`.
    pub suffix_length: usize,
}

/// A type that the map lists.
pub(super) struct KnownType {
    /// The full name, such as `AWS::EC2::Instance`.
    pub name: String,
    pub type_rule: TypeRule,
}

/// The `[aws_resources]` table as TOML, before it is indexed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CatalogFile {
    ignored_keys: Vec<String>,
    account_nouns: Vec<String>,
    caller_operations: Vec<String>,
    services: BTreeMap<String, String>,
    types: BTreeMap<String, TypeRule>,
}

/// The `[aws_resources]` table, indexed for lookups. A value of type `usize` is an index into `types`.
///
/// A noun is the last part of a type's name, such as `Instance` in `AWS::EC2::Instance`.
#[derive(Deserialize)]
#[serde(try_from = "CatalogFile")]
pub struct ResourceCatalog {
    /// Indexed by length, because each key of a request or response is looked up.
    ignored_keys_by_length: Vec<Vec<String>>,
    /// The nouns of operations whose subject is the AWS account, if the event names no resource.
    pub(super) account_nouns: Vec<String>,
    /// The operations whose subject is the caller, if the event names no resource.
    pub(super) caller_operations: Vec<String>,
    service_names: HashMap<String, String>,
    types: Vec<KnownType>,
    types_by_noun: HashMap<Vec<u8>, usize>,
    types_by_prefix: HashMap<String, usize>,
    types_by_key: Vec<(String, usize)>,
}

impl TryFrom<CatalogFile> for ResourceCatalog {
    type Error = String;

    fn try_from(file: CatalogFile) -> Result<Self, String> {
        let mut catalog = Self {
            ignored_keys_by_length: group_by_length(file.ignored_keys),
            account_nouns: file.account_nouns,
            caller_operations: file.caller_operations,
            service_names: file.services.into_iter().collect(),
            types: Vec::new(),
            types_by_noun: HashMap::new(),
            types_by_prefix: HashMap::new(),
            types_by_key: Vec::new(),
        };
        for (index, (name, type_rule)) in file.types.into_iter().enumerate() {
            let Some((service, noun)) = name.split_once("::") else {
                return Err(format!("type `{name}` must be a service and a noun, such as `EC2::Instance`"));
            };
            catalog.service_names.entry(service.to_ascii_lowercase()).or_insert_with(|| service.to_owned());
            catalog.types_by_noun.insert(build_noun_key(service, noun), index);
            for alias in &type_rule.nouns {
                let (service, noun) = alias.split_once(':').unwrap_or((service, alias));
                catalog.types_by_noun.insert(build_noun_key(service, noun), index);
            }
            if let Some(prefix) = &type_rule.prefix {
                catalog.types_by_prefix.insert(prefix.clone(), index);
            }
            catalog.types_by_key.extend(type_rule.keys.iter().map(|key| (key.clone(), index)));
            catalog.types.push(KnownType { name: format!("AWS::{name}"), type_rule });
        }
        Ok(catalog)
    }
}

impl ResourceCatalog {
    pub(super) fn is_ignored_key(&self, key: &str) -> bool {
        let ignored_keys = self.ignored_keys_by_length.get(key.len());
        ignored_keys.is_some_and(|keys| keys.iter().any(|ignored_key| ignored_key.eq_ignore_ascii_case(key)))
    }

    /// Returns the name that types use for `service_id`, which is from an ARN or an `eventSource`.
    pub(super) fn get_service_name(&self, service_id: &str) -> Cow<'_, str> {
        self.service_names
            .get(service_id)
            .map_or_else(|| convert_to_pascal_case(service_id).into(), Cow::from)
    }

    pub(super) fn find_type_by_short_name(&self, service: &str, noun: &str) -> Option<&KnownType> {
        self.types_by_noun.get(&build_noun_key(service, noun)).map(|index| &self.types[*index])
    }

    pub(super) fn find_type_by_prefix(&self, prefix: &str) -> Option<&KnownType> {
        self.types_by_prefix.get(prefix).map(|index| &self.types[*index])
    }

    pub(super) fn find_type_by_key(&self, key: &str) -> Option<&KnownType> {
        let (_, index) =
            self.types_by_key.iter().find(|(known_key, _)| known_key.eq_ignore_ascii_case(key))?;
        Some(&self.types[*index])
    }
}

/// Returns a vector in which the item at index `n` has the `keys` that are `n` bytes long.
fn group_by_length(keys: Vec<String>) -> Vec<Vec<String>> {
    let max_length = keys.iter().map(String::len).max().unwrap_or(0);
    let mut groups = vec![Vec::new(); max_length + 1];
    for key in keys {
        groups[key.len()].push(key);
    }
    groups
}

/// Joins `service` and `noun` without letter case or separators, so that `log-group` equals `logGroup`.
fn build_noun_key(service: &str, noun: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(service.len() + 1 + noun.len());
    key.extend_from_slice(service.as_bytes());
    key.push(b':');
    key.extend(noun.bytes().filter(u8::is_ascii_alphanumeric));
    key.make_ascii_lowercase();
    key
}
