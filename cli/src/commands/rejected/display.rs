//! Prints lists of rejects, and single rejects with their bytes.

use annal_ops::StackSource;
use annal_server::escape_lines;
use annal_shared::limits::MAX_PAGE_ROWS;
use annal_shared::wire::Reject;
use anyhow::{Context, Result};

use crate::commands::entry_format::DEFAULT_TERMINAL_ROWS;
use crate::output;

/// Prints the newest rejects of `account` as a table on a terminal, or all of them as NDJSON in a pipe.
pub async fn list_rejects(mut source: StackSource, account: &str) -> Result<()> {
    if output::is_terminal() {
        let page = source.list_rejects(account, DEFAULT_TERMINAL_ROWS, None).await?;
        let truncation_note = if page.next_cursor.is_some() {
            "\nThere are more: pipe the output for all of them."
        } else {
            ""
        };
        return output::write_line(if page.rejects.is_empty() {
            "No rejects.".to_owned()
        } else {
            format_reject_table(&page.rejects) + truncation_note
        });
    }
    let mut cursor = None;
    loop {
        let page = source.list_rejects(account, MAX_PAGE_ROWS, cursor).await?;
        page.rejects.iter().try_for_each(output::write_json)?;
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(());
        }
    }
}

pub fn format_reject_table(rejects: &[Reject]) -> String {
    let rows = rejects.iter().map(|reject| {
        let detail = reject
            .detail
            .clone()
            .filter(|_| reject.bytes_base64.is_some())
            .unwrap_or_else(|| "(erased)".to_owned());
        [
            reject.position.to_string(),
            reject.received_at.to_string(),
            reject.account.clone().unwrap_or_default(),
            reject.reason.to_string(),
            detail,
        ]
    });
    output::format_table(["POSITION", "RECEIVED", "ACCOUNT", "REASON", "DETAIL"], rows)
}

/// Returns the bytes of `reject`. Fails if they were erased.
pub fn require_bytes(reject: &Reject) -> Result<Vec<u8>> {
    reject.bytes().with_context(|| format!("the bytes of {} were erased", reject.position))
}

/// Prints `reject`, or only its bytes if `is_raw` is set. On a terminal, control characters are escaped.
pub fn show_reject(reject: &Reject, is_raw: bool) -> Result<()> {
    let escape_bytes = |bytes: Vec<u8>| escape_lines(&String::from_utf8_lossy(&bytes));
    match (output::is_terminal(), is_raw) {
        (false, true) => output::write_bytes(&require_bytes(reject)?),
        (false, false) => output::write_json(reject),
        (true, true) => output::write_line(escape_bytes(require_bytes(reject)?)),
        (true, false) => output::write_line(format_args!(
            "{}\n\n{}",
            format_reject_table(std::slice::from_ref(reject)),
            reject.bytes().map(escape_bytes).unwrap_or_default()
        )),
    }
}
