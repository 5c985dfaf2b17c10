//! The accounts of one batch. They are loaded in the batch's transaction, because a cache would be stale
//! after a restore.

use std::collections::{HashMap, HashSet};

use annal_shared::{EntryId, Time};
use annal_store::retention::DELETION_FLOOR;
use annal_store::rows::{ALL_ACCOUNTS_KEY, AccountKey};
use annal_store::{Connection, Result, UserText, define_row};
use foldhash::fast::RandomState;

/// An account's name, and the summary of its erasures.
pub(super) struct AccountState {
    pub name: String,
    /// The deletion floor, including the one that the account inherits from `*`.
    pub floor: Time,
    /// The highest redacted ID. Higher IDs need no lookup in `redactions`.
    pub newest_redacted_id: Option<EntryId>,
    /// Whether this transaction has inserted the account, which then has no tree or entry to look up.
    pub is_new: bool,
}

/// Accounts, indexed by name and by key.
#[derive(Default)]
pub(super) struct BatchAccounts {
    keys_by_name: HashMap<String, AccountKey, RandomState>,
    pub by_key: HashMap<AccountKey, AccountState, RandomState>,
}

define_row! {
    /// The columns of `accounts` that a batch needs.
    struct AccountRow {
        key: AccountKey,
        name: UserText,
        floor: Time,
        newest_redacted_id: Option<EntryId>,
    }
}

impl BatchAccounts {
    /// Loads the accounts in `account_names`, and inserts those that do not exist. It locks their rows, so that two
    /// writers cannot both find that an ID is new (G4).
    pub async fn load_or_insert(connection: &mut Connection, account_names: Vec<&str>) -> Result<Self> {
        let account_names: HashSet<_, RandomState> = account_names.into_iter().collect();
        let mut account_names = Vec::from_iter(account_names);
        // Lock and insert in sorted order, so that two writers with the same accounts do not deadlock.
        account_names.sort_unstable();
        let mut accounts = Self::default();
        accounts.load_accounts(connection, &account_names).await?;
        account_names.retain(|name| !accounts.keys_by_name.contains_key(*name));
        // SQLite needs `WHERE true` to parse `ON CONFLICT` after a `SELECT`.
        let statement = format!(
            "INSERT INTO accounts (name) SELECT account_name FROM input_rows WHERE true ON CONFLICT (name) DO NOTHING \
             RETURNING key, name, (SELECT w.floor_at FROM accounts w WHERE w.key = {ALL_ACCOUNTS_KEY}), newest_redacted"
        );
        accounts.add_selected_accounts(connection, &account_names, &statement, true).await?;
        // Another writer has inserted the remaining accounts meanwhile.
        account_names.retain(|name| !accounts.keys_by_name.contains_key(*name));
        accounts.load_accounts(connection, &account_names).await?;
        Ok(accounts)
    }

    /// Also loads or inserts the accounts in `account_names`. The transaction must hold `LockMode::Exclusive`, because
    /// it then locks rows out of order.
    pub async fn add_accounts(
        &mut self,
        connection: &mut Connection,
        mut account_names: Vec<&str>,
    ) -> Result<()> {
        account_names.retain(|name| !self.keys_by_name.contains_key(*name));
        let new_accounts = Self::load_or_insert(connection, account_names).await?;
        self.keys_by_name.extend(new_accounts.keys_by_name);
        self.by_key.extend(new_accounts.by_key);
        Ok(())
    }

    /// Reads every loaded account again, after an erasure has changed its floor or `newest_redacted_id`.
    pub async fn reload_accounts(&mut self, connection: &mut Connection) -> Result<()> {
        let account_names: Vec<String> = self.keys_by_name.keys().cloned().collect();
        self.load_accounts(connection, &account_names.iter().map(String::as_str).collect::<Vec<_>>()).await
    }

    async fn load_accounts(&mut self, connection: &mut Connection, account_names: &[&str]) -> Result<()> {
        let statement = connection.build_lookup(
            "accounts a",
            &format!("key, name, {DELETION_FLOOR} AS deletion_floor, newest_redacted"),
            &format!("name = account_name {}", connection.get_row_lock_clause()),
        );
        self.add_selected_accounts(connection, account_names, &statement, false).await
    }

    /// Runs `statement` on `account_names`, and adds the [`AccountRow`]s that it returns.
    async fn add_selected_accounts(
        &mut self,
        connection: &mut Connection,
        account_names: &[&str],
        statement: &str,
        is_new: bool,
    ) -> Result<()> {
        let rows = account_names.iter().map(|name| [name.as_bytes().into()]).collect();
        let lookup_future = connection.stream_with_rows(["account_name"], rows, statement, |row| {
            let AccountRow { key, name, floor, newest_redacted_id } = row.decode()?;
            let name = name.into_string();
            self.keys_by_name.insert(name.clone(), key);
            self.by_key.insert(key, AccountState { name, floor, newest_redacted_id, is_new });
            Ok(())
        });
        lookup_future.await
    }

    /// Returns the key of the account `name`, and panics if that account has not been loaded.
    pub fn get_key(&self, name: &str) -> AccountKey {
        self.keys_by_name[name]
    }
}
