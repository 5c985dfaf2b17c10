//! The hints that follow from a filter alone.

use annal_shared::EntryFilter;
use annal_shared::query::{FieldCondition, QueryField, QueryNode, ValueTest, quote_query_value};

use super::comparisons::check_comparison_operator;
use super::conditions::{Condition, list_conditions};
use super::{find_similar_name, limit_hints};

/// The parameters that have no field of the same name in a query.
const PARAMETER_NAMES: [&str; 6] = ["since", "until", "timeline", "account", "actor_type", "subject_type"];
/// Common names for an entry's own time, which only `since` and `until` select by.
const TIME_NAMES: [&str; 10] =
    ["created_at", "createdat", "created", "time", "timestamp", "ts", "date", "datetime", "before", "after"];

/// Returns the hints for an empty result of `filter` that need no database access.
pub fn list_syntax_hints(filter: &EntryFilter) -> Vec<String> {
    let mut hints = Vec::new();
    if filter.since.is_some() && filter.since == filter.until {
        hints.push(
            "`since` equals `until`, which is exclusive, so the range is empty. For one day, set `until` to the next day."
                .to_owned(),
        );
    }
    if let Some(search_query) = &filter.search_query {
        let query_text = search_query.to_string();
        let tokens = split_unquoted_tokens(&query_text);
        for (token_index, token) in tokens.iter().enumerate() {
            if let Some(next_token) = tokens.get(token_index + 1) {
                hints.extend(check_not_keyword(token, next_token, search_query.root()));
                hints.extend(check_operator(token, &tokens));
            }
            hints.extend(check_field_name(token));
        }
        hints.extend(check_contradiction(search_query.root()));
    }
    hints.extend(list_conditions(filter).into_iter().filter_map(check_literal));
    limit_hints(hints)
}

/// Splits `query_text` at white space, and removes parentheses and negations. Quoted text becomes `"…"`.
fn split_unquoted_tokens(query_text: &str) -> Vec<String> {
    let unescaped_text = query_text.replace("\\\\", "").replace("\\\"", "");
    let unquoted_parts: Vec<_> = unescaped_text.split(['"', '“', '”', '„']).step_by(2).collect();
    let masked_text = unquoted_parts.join("\"…\"");
    let tokens = masked_text.split_whitespace();
    tokens.map(|token| token.trim_start_matches(['(', '-']).trim_end_matches(')').to_owned()).collect()
}

/// Detects an operator in a form that the language reads as text.
fn check_operator(token: &str, all_tokens: &[String]) -> Option<String> {
    // `and` and `not` are common in pasted text, which has no field conditions.
    let has_colon = all_tokens.iter().any(|other_token| other_token.contains(':'));
    let operator = match token.to_ascii_lowercase().as_str() {
        "or" | "|" | "||" => "OR",
        "and" if has_colon => "AND",
        "not" if has_colon => "NOT",
        _ => return None,
    };
    (token != operator).then(|| format!("`{token}` is not an operator. Write `{operator}`, in upper case."))
}

/// Detects a `NOT` that the query `root` has as a word, because `next_token` is in upper case.
fn check_not_keyword(token: &str, next_token: &str, root: &QueryNode) -> Option<String> {
    let QueryNode::And(children) = root else { return None };
    let is_not_word =
        |child: &QueryNode| matches!(child, QueryNode::Text(clause) if clause.words.iter_words().eq(["not"]));
    let is_upper_case =
        next_token.starts_with(char::is_uppercase) && !next_token.contains(char::is_lowercase);
    (token == "NOT" && is_upper_case && children.iter().any(is_not_word)).then(|| {
        format!("`NOT` before an upper-case word was searched as text. To exclude the word, write `-{next_token}`.")
    })
}

/// Detects a token that resembles a field condition, but that the language reads as text.
fn check_field_name(token: &str) -> Option<String> {
    let name_end_index =
        token.find(|character: char| !character.is_alphanumeric() && !"_.-".contains(character))?;
    let (name, suffix) = token.split_at(name_end_index);
    if TIME_NAMES.contains(&name.to_lowercase().as_str())
        && suffix.len() > 1
        && suffix.starts_with([':', '=', '<', '>'])
    {
        return Some(format!(
            "`{name}` is not a field, so `{token}` was searched as text. To select by an entry's time, use the parameters `since` and `until`. For a key of `details`, write `details.{name}`."
        ));
    }
    let is_field = name.parse::<QueryField>().is_ok();
    if is_field && suffix.starts_with(['=', '!', '<', '>']) {
        let condition = match suffix.strip_prefix("!=") {
            Some(value) => format!("-{name}:{value}"),
            None => format!("{name}:{}", suffix.trim_start_matches('=')),
        };
        return Some(format!("`{token}` was searched as text. A condition has a colon: `{condition}`."));
    }
    let value = suffix.strip_prefix(':').filter(|value| !value.is_empty())?;
    if is_field || !name.starts_with(char::is_alphabetic) || token == "details:*" {
        return None;
    }
    let remedy = if PARAMETER_NAMES.contains(&name) {
        format!("`{name}` is a separate parameter.")
    } else if let Some(field_name) = find_similar_field(name) {
        format!("Did you mean `{field_name}:{value}`?")
    } else if value.contains(':') || value.starts_with(['/', '\\']) {
        // An ARN, a URL, a path or an IPv6 address is meant as text.
        return None;
    } else {
        let path = if name == "details" { "KEY" } else { name };
        format!(
            "For a key of `details`, write `details.{path}:{value}`. The fields are {}.",
            QueryField::NAMES.join(", ")
        )
    };
    Some(format!("`{name}` is not a field, so `{token}` was searched as text. {remedy}"))
}

/// Returns the field that `name` probably means, as for `tpye`, `actor.id`, `context.ip` and `detail.role`.
fn find_similar_field(name: &str) -> Option<String> {
    if let Some((first_key, path)) = name.split_once('.')
        && find_similar_name(first_key, ["details"]).is_some()
    {
        return Some(format!("details.{path}"));
    }
    let mut name_parts = std::iter::once(name).chain(name.split(['.', '_']));
    name_parts.find_map(|part| find_similar_name(part, QueryField::NAMES.iter().copied())).map(str::to_owned)
}

/// Detects two different required values for a field of which an entry has only one.
fn check_contradiction(root: &QueryNode) -> Option<String> {
    let QueryNode::And(children) = root else { return None };
    let equalities = children.iter().filter_map(|child| match child {
        QueryNode::Field(FieldCondition {
            field: QueryField::Ref | QueryField::Related | QueryField::Details(_),
            ..
        }) => None,
        QueryNode::Field(FieldCondition { field, test: ValueTest::Equal(value) }) => Some((field, value)),
        _ => None,
    });
    equalities.clone().find_map(|(field, value)| {
        // `actor:U1` and `actor:user:U1` can both match.
        let conflicts_with = |other_value: &str| !other_value.ends_with(value) && !value.ends_with(other_value);
        let (_, other_value) =
            equalities.clone().find(|(other_field, other_value)| *other_field == field && conflicts_with(other_value))?;
        Some(format!(
            "A space means AND, and an entry has only one `{field}`. For either value, write `{field}:{} OR {field}:{}`.",
            quote_query_value(value),
            quote_query_value(other_value)
        ))
    })
}

/// Detects syntax in a value, where it is literal text.
fn check_literal(condition: Condition<'_>) -> Option<String> {
    let literal = condition.get_literal()?;
    let field = condition.get_query_field().filter(|_| !condition.is_timeline())?;
    if matches!(field, QueryField::Details(_) | QueryField::Summary | QueryField::UserAgent) {
        return None;
    }
    if let Some(hint) = check_comparison_operator(condition) {
        return Some(hint);
    }
    let wildcard = if condition.is_prefix() { "*" } else { "" };
    let remedy = if let Some(excluded_value) = literal.strip_prefix(['-', '!']) {
        format!(
            "To exclude a value, use the query `-{field}:{}{wildcard}`.",
            quote_query_value(excluded_value)
        )
    } else if literal.contains([',', '|']) {
        let alternatives =
            literal.split([',', '|']).map(|value| format!("{field}:{}", quote_query_value(value.trim())));
        format!(
            "For any of several values, use the query `{}{wildcard}`.",
            Vec::from_iter(alternatives).join(" OR ")
        )
    } else if let Some(prefix) = literal.strip_suffix('*') {
        format!("For a prefix, use the query `{field}:{}*`.", quote_query_value(prefix))
    } else if literal.trim() != literal {
        "It starts or ends with white space.".to_owned()
    } else {
        return None;
    };
    Some(format!("The value `{literal}` of `{field}` is matched literally. {remedy}"))
}
