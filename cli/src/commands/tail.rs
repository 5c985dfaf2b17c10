//! `annal tail`: follows the feed of one account or of all accounts, and delivers each page to standard output or to a program.

mod consumer;
mod cursor_file;

use std::ffi::OsString;
use std::path::PathBuf;

use annal_client::{Error, Feed, FeedGap, Served, Start};
use annal_server::{escape_text, install_shutdown_handler};
use annal_shared::limits::MAX_PAGE_ROWS;
use annal_store::DatabaseArgs;
use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio_util::sync::CancellationToken;

use self::consumer::run_consumer;
use self::cursor_file::{read_cursor_file, write_cursor_file};
use super::account_args::AccountArgs;
use super::entry_format::{
    ACCOUNT_COLUMN, ENTRY_COLUMNS, format_entry_row, format_ndjson, insert_account_cell,
};
use super::filter_args::FilterArgs;
use crate::output;
use crate::settings::HttpArgs;
use crate::source;

const EXAMPLES: &str = "\
Examples:
  annal tail --account acme --outcome failure
  annal tail --all-accounts --type user.login
  annal tail --account acme --from-start --cursor-file acme.cursor --exec ./load-batch audit";

/// The widths of `ENTRY_COLUMNS` in characters. They are fixed, because rows are printed before later rows are read.
/// A longer cell shifts the following columns.
const COLUMN_WIDTHS: [usize; 6] = [19, 14, 20, 14, 40, 0];
const ACCOUNT_COLUMN_WIDTH: usize = 14;

/// Prints entries as they arrive, in the order of the log: a table on a terminal, NDJSON in a pipe
///
/// It starts from now, misses no entry however late it arrives, and retries while the querier is unavailable.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Tail {
    #[command(flatten)]
    account_args: AccountArgs,
    /// Start at the beginning, as --since also does
    #[arg(long, visible_alias = "from-beginning", conflicts_with = "cursor")]
    from_start: bool,
    /// Resume at this cursor, from any region
    #[arg(long, allow_hyphen_values = true)]
    cursor: Option<String>,
    /// Store the cursor in this file, and resume from it if it exists; use --exec, not a pipe, for a consumer that
    /// can fail
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
    /// Run a program for each batch, with NDJSON on its standard input, and advance only if it exits with 0
    ///
    /// All following arguments are the program and its arguments, so pass this option last. No shell is used.
    #[arg(long, value_name = "COMMAND", num_args = 1.., allow_hyphen_values = true)]
    exec: Vec<OsString>,
    /// Stop at the end of the feed
    #[arg(long)]
    no_follow: bool,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    http_args: HttpArgs,
    #[command(flatten)]
    database: DatabaseArgs,
}

/// The pages of a feed, as `Client::follow` returns them.
type PageStream = BoxStream<'static, Result<annal_client::Answer<Feed<Served>>, Error>>;

impl Tail {
    pub async fn run(self) -> Result<()> {
        let query =
            self.filters.build_selection(self.account_args.get_account())?.query.page_size(MAX_PAGE_ROWS);
        let pages =
            source::require_querier(&self.http_args, &self.database)?.follow(&query, self.resolve_start()?);
        let mut cursor = None;
        let result = self.deliver_pages(pages, &mut cursor, &install_shutdown_handler()?).await;
        if let Some(cursor) = cursor.filter(|_| self.cursor_file.is_none()) {
            eprintln!("To resume from here, pass --cursor {}", escape_text(&cursor));
        }
        result
    }

    /// Returns the cursor in `--cursor-file`, else that of `--cursor`, else the beginning or the end of the feed.
    fn resolve_start(&self) -> Result<Start> {
        let saved_cursor = self.cursor_file.as_deref().map(read_cursor_file).transpose()?.flatten();
        let default_start =
            if self.from_start || self.filters.since.is_some() { Start::Beginning } else { Start::Now };
        Ok(saved_cursor.or(self.cursor.clone()).map_or(default_start, Start::Cursor))
    }

    /// Prints each of `pages`, or passes it to the `--exec` program. `cursor` always follows the last page that was
    /// delivered. `shutdown` takes effect only between pages, so a consumer never receives a truncated batch.
    async fn deliver_pages(
        &self,
        mut pages: PageStream,
        cursor: &mut Option<String>,
        shutdown: &CancellationToken,
    ) -> Result<()> {
        let is_table = output::is_terminal() && self.exec.is_empty();
        let mut is_unavailable = false;
        while let Some(page) = shutdown.run_until_cancelled(pages.next()).await.flatten() {
            let page = match page {
                // A querier that was never reached is more likely a wrong URL than an outage.
                Err(Error::Unavailable(cause)) if cursor.is_some() && !self.no_follow => {
                    if !is_unavailable {
                        is_unavailable = true;
                        eprintln!("{}; waiting for it.", escape_text(&cause.to_string()));
                    }
                    continue;
                }
                page => page?,
            };
            let has_reconnected = is_unavailable;
            is_unavailable = false;
            if has_reconnected || (cursor.is_none() && !self.no_follow) {
                let account_text = if self.account_args.all_accounts {
                    "all accounts"
                } else {
                    self.account_args.get_account()
                };
                eprintln!("Following {} at {}.", escape_text(account_text), page.region);
            }
            if is_table && cursor.is_none() {
                output::write_bytes(
                    self.format_row(ENTRY_COLUMNS.map(str::to_owned), ACCOUNT_COLUMN).as_bytes(),
                )?;
            }
            page.gaps.iter().for_each(warn_about_gap);
            let format_rows = || {
                page.entries
                    .iter()
                    .map(|entry| self.format_row(format_entry_row(entry), &entry.account))
                    .collect()
            };
            let batch = if is_table { format_rows() } else { format_ndjson(&page.entries) };
            match self.exec.split_first() {
                None => output::write_bytes(batch.as_bytes())?,
                Some(_) if batch.is_empty() => {}
                Some((program, arguments)) => run_consumer(program, arguments, &batch)
                    .await
                    .context("the cursor did not advance past this batch")?,
            }

            // The cursor is saved after delivery, so a crash in between repeats a page and loses none.
            if let Some(path) = &self.cursor_file
                && cursor.as_ref() != Some(&page.next_cursor)
            {
                write_cursor_file(path, &page.next_cursor)?;
            }
            *cursor = Some(page.value.next_cursor);
            if self.no_follow && page.value.caught_up {
                break;
            }
        }
        Ok(())
    }

    /// Formats one row of the table, which has `account_cell` only with `--all-accounts`.
    fn format_row(&self, cells: [String; 6], account_cell: &str) -> String {
        if !self.account_args.all_accounts {
            return format_aligned_row(cells, COLUMN_WIDTHS);
        }
        let column_widths = insert_account_cell(COLUMN_WIDTHS, ACCOUNT_COLUMN_WIDTH);
        format_aligned_row(insert_account_cell(cells, account_cell.to_owned()), column_widths)
    }
}

fn format_aligned_row<const N: usize>(cells: [String; N], column_widths: [usize; N]) -> String {
    let cells = cells
        .iter()
        .zip(column_widths)
        .map(|(cell_text, width)| format!("{:width$}", output::format_cell(cell_text)));
    cells.collect::<Vec<_>>().join("  ") + "\n"
}

fn warn_about_gap(FeedGap { topic, partition, from_offset, to_offset }: &FeedGap) {
    let offsets = output::format_offset_range(*from_offset, *to_offset);
    eprintln!(
        "warning: entries may be missing: this stack has a gap in {}:{partition} from offset {offsets}",
        escape_text(topic)
    );
}
