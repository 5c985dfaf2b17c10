//! Formats entries as table rows or NDJSON.

use annal_client::Served;
use annal_shared::Reference;

use crate::output;

/// The number of rows that a list shows on a terminal, unless the user sets a limit.
pub const DEFAULT_TERMINAL_ROWS: usize = 50;
pub const ENTRY_COLUMNS: [&str; 6] = ["TIME (UTC)", "TYPE", "SUBJECT", "ACTOR", "SUMMARY", "ID"];
pub const ACCOUNT_COLUMN: &str = "ACCOUNT";

/// Returns the unescaped cells of `entry`, in the order of `ENTRY_COLUMNS`.
pub fn format_entry_row(entry: &Served) -> [String; 6] {
    let format_name =
        |reference: &Reference| reference.name.clone().unwrap_or_else(|| reference.key().to_string());
    [
        // The first 19 characters are `YYYY-MM-DD hh:mm:ss`.
        entry.created_at().to_string().replace('T', " ").chars().take(19).collect(),
        entry.kind.clone(),
        entry.subject.as_ref().map(|subject| subject.key().to_string()).unwrap_or_default(),
        entry.actor.as_ref().map(format_name).unwrap_or_default(),
        if entry.is_redacted { "(redacted)".to_owned() } else { entry.summary.clone().unwrap_or_default() },
        entry.id.to_string(),
    ]
}

pub fn format_entry_table(entries: &[Served]) -> String {
    output::format_table(ENTRY_COLUMNS, entries.iter().map(format_entry_row))
}

/// Like [`format_entry_table`], with each entry's account in the second column.
pub fn format_entry_table_with_accounts(entries: &[Served]) -> String {
    let rows =
        entries.iter().map(|entry| insert_account_cell(format_entry_row(entry), entry.account.clone()));
    output::format_table(insert_account_cell(ENTRY_COLUMNS, ACCOUNT_COLUMN), rows)
}

/// Inserts `account_cell` after the time, in a row that has the order of `ENTRY_COLUMNS`.
pub fn insert_account_cell<T>([time, kind, subject, actor, summary, id]: [T; 6], account_cell: T) -> [T; 7] {
    [time, account_cell, kind, subject, actor, summary, id]
}

pub fn format_ndjson(entries: &[Served]) -> String {
    entries.iter().flat_map(|entry| [entry.json(), "\n"]).collect()
}
