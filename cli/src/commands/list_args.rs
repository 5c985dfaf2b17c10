//! The arguments and output that `timeline`, `search` and `export` share.

use std::num::NonZeroUsize;

use annal_client::Served;
use annal_ops::StackSource;
use annal_shared::limits::MAX_PAGE_ROWS;
use annal_shared::{Order, PositionSpec};
use annal_store::DatabaseArgs;
use anyhow::{Result, bail};
use futures_util::{StreamExt, TryStreamExt};

use super::account_args::AccountArgs;
use super::entry_format::{
    DEFAULT_TERMINAL_ROWS, format_entry_table, format_entry_table_with_accounts, format_ndjson,
};
use super::filter_args::FilterArgs;
use crate::output;
use crate::settings::HttpArgs;
use crate::source::{self, print_hints, warn_if_stale};

/// The arguments of every command that lists entries.
#[derive(clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    pub account_args: AccountArgs,
    /// desc for newest first, asc for oldest first
    #[arg(long, default_value = "desc")]
    pub order: Order,
    /// Wait until the stack has applied these positions
    #[arg(long, value_name = "POSITION", value_delimiter = ',')]
    pub at_least: Vec<PositionSpec>,
    #[command(flatten)]
    pub filters: FilterArgs,
    #[command(flatten)]
    pub http: HttpArgs,
    #[command(flatten)]
    pub database: DatabaseArgs,
}

impl ListArgs {
    /// Prints up to `max_entry_count` entries. `truncation_hint` is printed below a truncated table.
    pub async fn print_entries(
        &self,
        max_entry_count: Option<NonZeroUsize>,
        truncation_hint: &str,
    ) -> Result<()> {
        let format_table = if self.account_args.all_accounts {
            format_entry_table_with_accounts
        } else {
            format_entry_table
        };
        self.print_entries_with(max_entry_count, truncation_hint, format_table).await
    }

    /// Like [`Self::print_entries`], with `format_table` for a terminal.
    pub async fn print_entries_with(
        &self,
        max_entry_count: Option<NonZeroUsize>,
        truncation_hint: &str,
        format_table: fn(&[Served]) -> String,
    ) -> Result<()> {
        let selection = self.filters.build_selection(self.account_args.get_account())?;
        let source = match source::open_for_entries(&self.http, &self.database).await? {
            StackSource::Querier(client) => {
                StackSource::Querier(client.at_least(self.at_least.iter().cloned()))
            }
            source if self.at_least.is_empty() => source,
            _ => bail!("--at-least needs a querier; set ANNAL_URL"),
        };
        let read_entries = |max_entry_count: usize| {
            source
                .stream_entries(
                    selection,
                    self.order,
                    max_entry_count.min(MAX_PAGE_ROWS),
                    warn_if_stale,
                    print_hints,
                )
                .take(max_entry_count)
        };

        if !output::is_terminal() {
            let mut batches = read_entries(max_entry_count.map_or(usize::MAX, NonZeroUsize::get))
                .ready_chunks(MAX_PAGE_ROWS);
            while let Some(batch) = batches.next().await {
                output::write_bytes(
                    format_ndjson(&batch.into_iter().collect::<Result<Vec<_>>>()?).as_bytes(),
                )?;
            }
            return Ok(());
        }
        let max_entry_count = max_entry_count.map_or(DEFAULT_TERMINAL_ROWS, NonZeroUsize::get);
        let rows: Vec<_> = read_entries(max_entry_count.saturating_add(1)).try_collect().await?;
        match rows.len() {
            0 => output::write_line("No entries."),
            entry_count if entry_count <= max_entry_count => output::write_line(format_table(&rows)),
            _ => output::write_line(format_args!(
                "{}\nThere are more: {truncation_hint}, or pipe the output.",
                format_table(&rows[..max_entry_count])
            )),
        }
    }
}
