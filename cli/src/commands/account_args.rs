//! The flags that select the accounts of a command that reads entries.

use annal_shared::ALL_ACCOUNTS;

use crate::settings::parse_account;

/// One account, or all accounts.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct AccountArgs {
    /// The account to read
    #[arg(long, value_parser = parse_account)]
    account: Option<String>,
    /// Read every account; the token must have the account *
    #[arg(long)]
    pub all_accounts: bool,
}

impl AccountArgs {
    /// Returns the account to query, which is `*` with `--all-accounts`.
    pub fn get_account(&self) -> &str {
        self.account.as_deref().unwrap_or(ALL_ACCOUNTS)
    }
}
