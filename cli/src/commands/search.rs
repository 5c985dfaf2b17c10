//! `annal search`: lists the entries that match a query.

use std::num::NonZeroUsize;

use anyhow::Result;

use super::list_args::ListArgs;
use super::query_argument::parse_query_argument;

const EXAMPLES: &str = "\
Queries:
  disk \"disk full\" check*          Words, phrases and prefixes, in any value
  type:user.* actor:U42            A field's exact value or prefix
  details.amount:>=100             A path into details, with a value or a range
  203.0.113.0/24                   An address in a network
  impersonator:*                   Entries that have the field
  (a OR b) -c                      Boolean logic; a space is AND

Fields:
  type, actor, subject, related, impersonator, ref, outcome, ip, user_agent,
  summary, correlation_id, source, source_id, id, details.PATH

Examples:
  annal search --all-accounts ip:203.0.113.0/24 --since 7d
  annal search --account acme ada@example.com
  annal search --account acme 'type:user.* outcome:failure -ip:10.0.0.0/8' --since 7d";

/// Finds entries by a query: a table on a terminal, NDJSON in a pipe
///
/// Words match in every value, and ignore case and accents. A field's value must match exactly.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("text", |arg| arg.short(None).hide(true)))]
pub struct Search {
    /// The query; quote all of it for the shell
    #[arg(value_name = "QUERY", required_unless_present = "text")]
    #[arg(allow_hyphen_values = true, value_parser = parse_query_argument)]
    query_start: Option<String>,
    /// The remainder of a query that is not quoted. It is a separate argument, because `allow_hyphen_values` on a
    /// list would consume every later flag.
    #[arg(value_name = "QUERY", hide = true)]
    query_remainder: Vec<String>,
    /// Stop after this many entries [default: 50 on a terminal, all in a pipe]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    list_args: ListArgs,
}

impl Search {
    pub async fn run(mut self) -> Result<()> {
        let query_parts: Vec<_> = self.query_start.into_iter().chain(self.query_remainder).collect();
        let positional_query = query_parts.join(" ");
        self.list_args.filters.text = Some(match self.list_args.filters.text.take() {
            None => positional_query,
            Some(flag_query) if query_parts.is_empty() => flag_query,
            // Without the parentheses, an `OR` in one query would split the other.
            Some(flag_query) => format!("({positional_query}) ({flag_query})"),
        });
        self.list_args.print_entries(self.limit, "raise --limit").await
    }
}
