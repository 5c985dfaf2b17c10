//! `annal accounts`: lists the accounts that have entries.

use std::num::NonZeroUsize;

use annal_shared::limits::MAX_PAGE_ROWS;
use annal_store::DatabaseArgs;
use anyhow::Result;

use super::entry_format::DEFAULT_TERMINAL_ROWS;
use crate::output;
use crate::settings::HttpArgs;
use crate::source::{self, warn_if_stale};

const EXAMPLES: &str = "\
Examples:
  annal accounts --prefix acme
  annal accounts | jq -r .name";

/// Lists the accounts that have entries, by name: one a line on a terminal, NDJSON in a pipe
///
/// The token must have the account *.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Accounts {
    /// Only the names that start with this text, in the same letter case
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// Stop after this many accounts [default: 50 on a terminal, all in a pipe]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    http: HttpArgs,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Accounts {
    pub async fn run(self) -> Result<()> {
        let mut source = source::open_for_entries(&self.http, &self.database).await?;
        let name_prefix = self.prefix.unwrap_or_default();
        let is_terminal = output::is_terminal();
        let default_limit = if is_terminal { DEFAULT_TERMINAL_ROWS } else { usize::MAX };
        let max_account_count = self.limit.map_or(default_limit, NonZeroUsize::get);
        let mut printed_count = 0;
        let mut cursor = None;
        loop {
            let page_size = (max_account_count - printed_count).min(MAX_PAGE_ROWS);
            let (page, lag) = source.list_accounts(&name_prefix, page_size, cursor.as_deref()).await?;
            warn_if_stale(lag);
            for account in &page.accounts {
                if is_terminal {
                    output::write_line(output::format_cell(&account.name))?;
                } else {
                    output::write_json(account)?;
                }
            }
            printed_count += page.accounts.len();
            cursor = page.next_cursor;
            if cursor.is_none() || printed_count >= max_account_count {
                break;
            }
        }
        if is_terminal && cursor.is_some() {
            output::write_line("There are more: raise --limit, pass --prefix, or pipe the output.")?;
        } else if is_terminal && printed_count == 0 {
            output::write_line("No accounts.")?;
        }
        Ok(())
    }
}
