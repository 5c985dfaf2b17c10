//! Parses AWS's naming conventions: ARNs, the keys of identifiers, and the names of operations.

use std::borrow::Cow;

/// Words that follow a resource's noun without changing which resource is meant, as in `tableDescription`.
const GENERIC_WORDS: [&str; 14] = [
    "Attribute",
    "Config",
    "Configuration",
    "Description",
    "Detail",
    "Info",
    "Input",
    "List",
    "Metadata",
    "Set",
    "Setting",
    "Specification",
    "Status",
    "Summary",
];
/// Words that precede a resource's noun when a request has two resources of one type, as in `newUserName`.
const QUALIFIERS: [&str; 4] = ["new", "source", "target", "destination"];

/// The parts of `arn:partition:service:region:account:noun/name`.
pub(super) struct Arn<'a> {
    pub service_id: &'a str,
    pub account: &'a str,
    /// Empty for the ARN of a bucket, topic or queue.
    pub noun: &'a str,
    pub name: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(arn_text: &'a str) -> Option<Self> {
        let mut arn_fields = arn_text.strip_prefix("arn:")?.splitn(5, ':');
        let service_id = arn_fields.nth(1)?;
        let region = arn_fields.next()?;
        let account = arn_fields.next()?;
        let resource = arn_fields.next()?.trim_start_matches('/');
        let resource = match service_id {
            // The scope, `regional` or `global`, precedes the noun.
            "wafv2" => resource.split_once('/')?.1,
            _ => resource,
        };
        let (noun, name) = match resource.split_once(['/', ':']) {
            Some(_) if service_id == "s3" && region.is_empty() => ("object", resource),
            Some(_) if service_id == "sns" => ("subscription", resource),
            // The name of the session follows that of the role.
            Some((noun @ "assumed-role", path)) => (noun, path.split('/').next()?),
            Some(noun_and_name) => noun_and_name,
            None => ("", resource),
        };
        Some(Self { service_id, account, noun, name })
    }

    /// Returns the last noun and name of a nested path, such as `mesh/m1/virtualNode/n1`. A name may contain `/`
    /// too, so a segment counts as a noun only if it is in camel case or occurs in the noun of `operation`.
    pub fn find_child(&self, operation: &Operation<'_>) -> Option<(&'a str, &'a str)> {
        let (parent_path, name) = self.name.rsplit_once('/')?;
        let (_, noun) = parent_path.rsplit_once('/')?;
        let is_noun = |segment: &str| {
            segment.starts_with(char::is_lowercase)
                && segment.bytes().all(|byte| byte.is_ascii_alphabetic())
                && (segment.contains(char::is_uppercase) || operation.find_words(segment).is_some())
        };
        let has_whole_pairs = parent_path.split('/').count().is_multiple_of(2);
        (has_whole_pairs && parent_path.split('/').skip(1).step_by(2).any(is_noun)).then_some((noun, name))
    }
}

/// The last word of a key that contains an identifier.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeySuffix {
    Id,
    Name,
    Url,
}

/// Splits a key such as `roleName` or `flowLogIdSet` into its noun, which may be empty, and its suffix.
pub(super) fn split_key(key: &str) -> Option<(&str, KeySuffix)> {
    const SUFFIXES: [(&str, KeySuffix); 5] = [
        ("id", KeySuffix::Id),
        ("name", KeySuffix::Name),
        ("identifier", KeySuffix::Id),
        ("arn", KeySuffix::Name),
        ("url", KeySuffix::Url),
    ];
    let key = key.strip_suffix("Set").or_else(|| key.strip_suffix("List")).unwrap_or(key);
    let key = key.strip_suffix('s').unwrap_or(key);
    SUFFIXES.into_iter().find_map(|(word, suffix)| {
        let (noun, last_word) = key.split_at_checked(key.len().checked_sub(word.len())?)?;
        let is_suffix = last_word.eq_ignore_ascii_case(word)
            && (noun.is_empty() || noun.ends_with('_') || last_word.starts_with(char::is_uppercase));
        is_suffix.then(|| (noun.trim_end_matches('_'), suffix))
    })
}

/// Returns `noun` without its leading word from `QUALIFIERS`, or `None` if it has none.
pub(super) fn strip_qualifier(noun: &str) -> Option<&str> {
    QUALIFIERS.into_iter().find_map(|qualifier| {
        let (first_word, noun_suffix) = noun.split_at_checked(qualifier.len())?;
        (first_word.eq_ignore_ascii_case(qualifier) && noun_suffix.starts_with(char::is_uppercase))
            .then_some(noun_suffix)
    })
}

/// Returns `noun` without its last word from `GENERIC_WORDS`, unless that is its only word.
pub(super) fn strip_generic_word(noun: &str) -> &str {
    let stripped_noun = GENERIC_WORDS.into_iter().find_map(|word| noun.strip_suffix(word));
    stripped_noun.filter(|noun| !noun.is_empty()).unwrap_or(noun)
}

pub(super) fn convert_to_singular(noun: &str) -> Cow<'_, str> {
    if let Some(stem) = noun.strip_suffix("ies") {
        format!("{stem}y").into()
    } else if noun.ends_with("sses") {
        noun[..noun.len() - "es".len()].into()
    } else if ["ss", "us", "lias", "sis"].into_iter().any(|ending| noun.ends_with(ending)) {
        noun.into()
    } else {
        noun.strip_suffix('s').unwrap_or(noun).into()
    }
}

pub(super) fn convert_to_pascal_case(delimited_name: &str) -> String {
    let mut pascal_case_name = String::with_capacity(delimited_name.len());
    for word in delimited_name.split(['-', '_', '.']) {
        let mut characters = word.chars();
        pascal_case_name
            .extend(characters.next().map(|first_character| first_character.to_ascii_uppercase()));
        pascal_case_name.push_str(characters.as_str());
    }
    pascal_case_name
}

/// An `eventName` without its API version: `CreateFunction20150331v2` is the verb `Create` and the noun `Function`.
pub(super) struct Operation<'a> {
    pub verb: &'a str,
    /// The words after the verb, in the singular.
    pub noun: Cow<'a, str>,
}

impl<'a> Operation<'a> {
    pub fn parse(event_name: &'a str) -> Self {
        // An API version is a date, so it starts with `20`.
        let name = event_name
            .match_indices('2')
            .map(|(offset, _)| event_name.split_at(offset))
            .find(|(_, suffix)| suffix.starts_with("20"))
            .map_or(event_name, |(name, _)| name);
        let name = name.strip_prefix("Batch").or_else(|| name.strip_prefix("Admin")).unwrap_or(name);
        let second_word = name.char_indices().skip(1).find(|(_, character)| character.is_ascii_uppercase());
        let (verb, noun) = name.split_at(second_word.map_or(name.len(), |(index, _)| index));
        Self { verb, noun: convert_to_singular(noun) }
    }

    /// Returns the byte offset at which `words` occur as whole words in the operation's noun, in any letter case.
    pub fn find_words(&self, words: &str) -> Option<usize> {
        let noun = self.noun.as_bytes();
        if words.is_empty() {
            return None;
        }
        noun.windows(words.len()).enumerate().position(|(offset, window)| {
            let noun_suffix = &noun[offset + words.len()..];
            let noun_suffix = noun_suffix.strip_prefix(b"s").unwrap_or(noun_suffix);
            window[0].is_ascii_uppercase()
                && window.eq_ignore_ascii_case(words.as_bytes())
                && !noun_suffix.first().is_some_and(u8::is_ascii_lowercase)
        })
    }

    /// Returns the noun, and then each shorter sequence of its leading words.
    pub fn list_noun_prefixes(&self) -> impl Iterator<Item = &str> {
        let word_offsets = self.noun.rmatch_indices(char::is_uppercase).map(|(offset, _)| offset);
        [self.noun.len()]
            .into_iter()
            .chain(word_offsets)
            .filter(|end_offset| *end_offset > 0)
            .map(|end_offset| &self.noun[..end_offset])
    }
}
