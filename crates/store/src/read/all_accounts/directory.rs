//! The list of accounts that the API serves.

use annal_shared::responses::{Account, Accounts};
use annal_shared::{EntryFilter, EntryId, Order, Time};

use super::cursor::AccountCursor;
use crate::read::{PageQuery, ReadRequirement, check_serving, read_page};
use crate::retention::HIDING_FLOOR;
use crate::{Connection, Result, Row, Sql, UserText, define_row};

/// The maximum number of accounts that one statement reads.
const MAX_ACCOUNTS_PER_CHUNK: usize = 4096;
/// UTF-8 never contains this byte, so a prefix followed by it is above every name that has the prefix.
const NON_UTF8_BYTE: u8 = 0xFF;

/// A request for up to `max_accounts` accounts whose names start with `name_prefix`.
#[derive(Clone, Debug)]
pub struct AccountQuery {
    pub name_prefix: String,
    pub max_accounts: usize,
    pub after_cursor: Option<AccountCursor>,
}

define_row! {
    /// An account, with the highest ID that it stores and one of its notices.
    struct AccountRow {
        name: UserText,
        floor: Time,
        max_id: Option<EntryId>,
        notice_id: Option<EntryId>,
    }
}

/// Reads one page of the accounts that have a readable entry, sorted by name. The other rows of `accounts` are
/// omitted, because they depend on a stack's history, or are named only by rejects.
pub async fn list_accounts(
    connection: &mut Connection,
    query: &AccountQuery,
    requirement: Option<&ReadRequirement>,
) -> Result<Accounts> {
    // The account `*` has the key 0. Only notices are stored from an erasure topic.
    let statement = format!(
        "SELECT name, {HIDING_FLOOR}, \
            (SELECT max_id FROM segment_parts WHERE account = a.key ORDER BY max_id DESC LIMIT 1), \
            (SELECT max_id FROM segment_parts WHERE account = a.key \
                AND log_topic IN (SELECT key FROM topics WHERE role = 'erasures') LIMIT 1) \
        FROM accounts a WHERE name >= $1 AND name < $2 AND key <> 0 ORDER BY name LIMIT $3"
    );
    // The name followed by NUL is the lowest value above the name.
    let get_successor = |name: &str| [name.as_bytes(), &[0]].concat();
    check_serving(connection, requirement).await?;
    let cursor_bound = query.after_cursor.as_ref().map(|AccountCursor(last_name)| get_successor(last_name));
    let mut lower_bound = query.name_prefix.as_bytes().to_vec().max(cursor_bound.unwrap_or_default());
    let upper_bound = [query.name_prefix.as_bytes(), &[NON_UTF8_BYTE]].concat();
    let mut accounts = Vec::new();
    // One extra account shows whether there is another page.
    let mut chunk_size = query.max_accounts + 1;
    while accounts.len() <= query.max_accounts {
        let sql = Sql::new(statement.clone())
            .bind(lower_bound.clone())
            .bind(&upper_bound[..])
            .bind(chunk_size as i64);
        let mut row_count = 0;
        let mut candidates = Vec::new();
        let handle_row = |row: Row| {
            let AccountRow { name, floor, max_id, notice_id } = row.decode()?;
            let name = name.into_string();
            row_count += 1;
            lower_bound = get_successor(&name);
            if notice_id.is_some() || max_id.is_some_and(|max_id| max_id.time() >= floor) {
                let needs_check = notice_id.is_none() && max_id.is_some_and(EntryId::may_be_access_record);
                candidates.push((name, needs_check));
            }
            Ok(())
        };
        connection.for_each_row(sql, handle_row).await?;
        for (name, needs_check) in candidates {
            if accounts.len() > query.max_accounts {
                break;
            } else if !needs_check || has_listed_entry(connection, &name, requirement).await? {
                accounts.push(Account { name });
            }
        }
        if row_count < chunk_size {
            break;
        }
        chunk_size = (chunk_size * 4).min(MAX_ACCOUNTS_PER_CHUNK);
    }
    let has_next_page = accounts.len() > query.max_accounts;
    accounts.truncate(query.max_accounts);
    let last_account = accounts.last().filter(|_| has_next_page);
    let next_cursor = last_account.map(|account| AccountCursor(account.name.clone()).to_string());
    Ok(Accounts { accounts, next_cursor })
}

/// Returns whether `account` has an entry other than access records. A read of a misspelt account leaves only those.
async fn has_listed_entry(
    connection: &mut Connection,
    account: &str,
    requirement: Option<&ReadRequirement>,
) -> Result<bool> {
    let mut query = PageQuery {
        account: account.to_owned(),
        filter: EntryFilter::default(),
        order: Order::NewestFirst,
        max_entries: 1,
        after_id: None,
        skip_count: 0,
    };
    loop {
        let page = Box::pin(read_page(connection, &query, requirement)).await?;
        if !page.entries.is_empty() || page.next_cursor.is_none() {
            return Ok(!page.entries.is_empty());
        }
        query.after_id = page.next_cursor;
    }
}
