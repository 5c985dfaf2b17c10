//! A query on the command line: how it is distinguished from a flag, and how its errors are shown.

use annal_server::escape_text;
use annal_shared::query::QueryError;

/// Parses an argument that is a query. It may start with a negation, as `-type:page.view` does.
///
/// Fails if the argument has the form of a flag. Otherwise `redact -q $UNSET --all` would search for `all`.
pub fn parse_query_argument(query_text: &str) -> Result<String, String> {
    let mut option_arguments = std::env::args_os().take_while(|argument| argument != "--");
    if is_flag(query_text) && option_arguments.any(|argument| argument == query_text) {
        return Err(format!(
            "expected a query, found a flag; to use it as the query, write --q={query_text}"
        ));
    }
    Ok(query_text.to_owned())
}

/// Returns whether `argument` has the form `-x`, `--name` or `--name=VALUE`.
fn is_flag(argument: &str) -> bool {
    match argument.strip_prefix("--") {
        Some(flag_text) => !flag_text.split('=').next().unwrap_or_default().contains(char::is_whitespace),
        None => argument.starts_with('-') && argument.len() == 2,
    }
}

/// Formats `error`, followed by `query_text` with a caret under the error's offset.
pub fn format_query_error(query_text: &str, error: &QueryError) -> String {
    let leading_text: String = query_text.chars().take(error.offset).collect();
    let indentation = " ".repeat(escape_text(&leading_text).chars().count());
    format!("the search query {error}\n  {}\n  {indentation}^", escape_text(query_text))
}
