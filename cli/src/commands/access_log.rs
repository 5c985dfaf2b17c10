//! `annal access-log`: lists who read or exported an account's entries.

use std::num::NonZeroUsize;

use annal_client::Served;
use annal_shared::access_log::ACCESS_RECORD_TYPE;
use anyhow::{Result, ensure};

use super::entry_format::{ACCOUNT_COLUMN, format_entry_row, insert_account_cell};
use super::list_args::ListArgs;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  annal access-log --account acme --since 7d
  annal access-log --all-accounts --exports
  annal access-log --account acme --actor reader:ada -q ip:203.0.113.0/24";
const COLUMNS: [&str; 6] = ["TIME (UTC)", "READER", "ADDRESS", "SUMMARY", "ROUTES", "FILTERS"];

/// Shows who read or exported entries: a table on a terminal, NDJSON in a pipe
///
/// The token needs the scopes read and admin. An export appears when it ends, and other reads within five minutes.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("kind", |arg| arg.hide(true)))]
pub struct AccessLog {
    /// Show only exports
    #[arg(long)]
    exports: bool,
    /// Stop after this many records [default: 50 on a terminal, all in a pipe]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    list_args: ListArgs,
}

impl AccessLog {
    pub async fn run(mut self) -> Result<()> {
        let filters = &mut self.list_args.filters;
        ensure!(
            filters.kind.is_empty(),
            "--type does not apply: every record has the type {ACCESS_RECORD_TYPE}"
        );
        filters.kind.push(ACCESS_RECORD_TYPE.to_owned());
        if self.exports {
            let user_query = filters.text.take().map(|query_text| format!("({query_text}) "));
            filters.text = Some(user_query.unwrap_or_default() + "details.action:export");
        }
        let format_table = if self.list_args.account_args.all_accounts {
            format_table_with_accounts
        } else {
            format_record_table
        };
        self.list_args.print_entries_with(self.limit, "raise --limit", format_table).await
    }
}

fn format_record_table(records: &[Served]) -> String {
    output::format_table(COLUMNS, records.iter().map(format_record_row))
}

fn format_table_with_accounts(records: &[Served]) -> String {
    let rows =
        records.iter().map(|record| insert_account_cell(format_record_row(record), record.account.clone()));
    output::format_table(insert_account_cell(COLUMNS, ACCOUNT_COLUMN), rows)
}

/// Returns the unescaped cells of `record`, in the order of `COLUMNS`.
fn format_record_row(record: &Served) -> [String; 6] {
    let [time, _, _, _, summary, _] = format_entry_row(record);
    let details_json = record.details.as_ref().map_or("", |details| details.as_str());
    let details: serde_json::Value = serde_json::from_str(details_json).unwrap_or_default();
    let iter_array = |key: &str| details[key].as_array().into_iter().flatten();
    let routes: Vec<_> = iter_array("routes")
        .filter_map(|route_count| route_count["route"].as_str())
        .map(|route| route.trim_start_matches("/v1/accounts/{account}/"))
        .collect();
    let filter_names: Vec<_> = iter_array("filters").filter_map(serde_json::Value::as_str).collect();
    [
        time,
        record.actor.as_ref().map(|actor| actor.id.clone()).unwrap_or_default(),
        record.context.as_ref().and_then(|context| context.ip.clone()).unwrap_or_default(),
        summary,
        routes.join(", "),
        filter_names.join(", "),
    ]
}
