//! The entries from which the cases of one account are built.

use crate::workload::{Account, EntrySpec};

/// The expected entries of one account. `specs_newest_first` is never empty.
pub struct AccountEntries {
    /// The account's label in the report: `largest` or `tiny`.
    pub size_label: &'static str,
    pub account: Account,
    pub specs_newest_first: Vec<EntrySpec>,
}

impl AccountEntries {
    pub fn build_path(&self, route: &str) -> String {
        format!("accounts/{}/{route}", self.account)
    }

    pub fn get_oldest_spec(&self) -> EntrySpec {
        self.specs_newest_first[self.specs_newest_first.len() - 1]
    }
}
