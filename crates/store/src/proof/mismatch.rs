//! Reads the results of the creator's background check of the trees.

use annal_shared::Time;
use annal_shared::proof::TreeMismatch;

use crate::rows::{ALL_ACCOUNTS_KEY, AccountKey};
use crate::{Connection, Result, Sql, UserText, define_row};

/// The maximum number of mismatches that one call returns.
const MAX_LISTED_MISMATCHES: usize = 100;

define_row! {
    /// A row of `tree_mismatches`, with the names of its account and topic.
    struct MismatchRow {
        account: UserText,
        topic: String,
        partition: i32,
        offset: i64,
        detail: String,
    }
}

/// Returns when the latest complete pass of the check started, by the database's clock, or `None` before the first.
pub async fn read_checked_at(connection: &mut Connection) -> Result<Option<Time>> {
    let row = connection.fetch_optional("SELECT checked_at FROM tree_check").await?;
    row.map_or(Ok(None), |row| row.decode())
}

/// Returns up to 100 recorded mismatches: those of `account` and of `*`, or those of every account if it is `None`.
pub async fn list_mismatches(
    connection: &mut Connection,
    account: Option<AccountKey>,
) -> Result<Vec<TreeMismatch>> {
    let mut sql = Sql::default();
    let condition = match account {
        Some(account) => format!("WHERE m.account IN ({ALL_ACCOUNTS_KEY}, {})", sql.add_parameter(account)),
        None => String::new(),
    };
    sql.statement_text = format!(
        "SELECT (SELECT name FROM accounts WHERE key = m.account), \
            coalesce((SELECT name FROM topics WHERE key = m.log_topic), 'unknown'), \
            m.log_partition, m.log_offset, m.detail \
         FROM tree_mismatches m {condition} ORDER BY m.account, m.log_topic, m.log_partition \
         LIMIT {MAX_LISTED_MISMATCHES}"
    );
    let mut mismatches = Vec::new();
    for row in connection.fetch_all(sql).await? {
        let MismatchRow { account, topic, partition, offset, detail } = row.decode()?;
        mismatches.push(TreeMismatch { account: account.into_string(), topic, partition, offset, detail });
    }
    Ok(mismatches)
}
