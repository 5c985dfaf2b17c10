//! Describes what a redaction of whole fields leaves.

use std::fmt::Write;

use annal_ops::SurvivingValue;
use annal_server::escape_text;
use annal_shared::RedactionLevel;
use annal_shared::values::ValueMatcher;

use crate::output::{format_count, quote_for_shell};

/// Describes the fields that `redaction_level` retains, and the command that removes each of `surviving_values`.
pub fn describe_remainder(
    account: &str,
    reason: &str,
    redaction_level: RedactionLevel,
    surviving_values: &[SurvivingValue],
) -> String {
    let retained_fields = if redaction_level == RedactionLevel::All {
        "ID and type"
    } else {
        "ID, type, outcome, source, source ID and correlation ID, and the type and ID of each reference"
    };
    let mut description = format!(
        "It leaves their {retained_fields}. It changes no other entry: `annal redact --value` removes a value from all."
    );
    for SurvivingValue { value, entry_count, field_paths, is_inside_word, .. } in surviving_values {
        let field_list = Vec::from_iter(field_paths.iter().map(String::as_str)).join(", ");
        let matcher = ValueMatcher::new(std::slice::from_ref(value), !is_inside_word);
        let safe_reason =
            if matcher.is_ok_and(|matcher| matcher.matches_text(reason)) { "REASON" } else { reason };
        let command = format!(
            "annal redact {} {}{} {}",
            format_option("account", account),
            format_option("value", value),
            if *is_inside_word { "" } else { " --whole-word" },
            format_option("reason", safe_reason)
        );
        let entry_count_text = format_count(*entry_count, "entry", "entries");
        _ = write!(
            description,
            "\nwarning: `{}` remains in {entry_count_text} ({field_list}). To remove it everywhere, run:\n  {}",
            escape_text(value),
            escape_text(&command)
        );
    }
    description
}

/// Formats `--name value` for a POSIX shell.
fn format_option(name: &str, value: &str) -> String {
    // After a space, a value that starts with `-` would be parsed as an option.
    let separator = if value.starts_with('-') { '=' } else { ' ' };
    format!("--{name}{separator}{}", quote_for_shell(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_option_quotes_shell_syntax() {
        assert_eq!(format_option("value", "ada@example.com"), "--value 'ada@example.com'");
        assert_eq!(format_option("value", "-O'Neil $(id)"), r"--value='-O'\''Neil $(id)'");
    }
}
