//! The key or the partition that a generated record is published with.

use super::account::Account;

/// Selects the partition of a record.
#[derive(Clone, Copy)]
pub enum RecordRoute {
    /// The record's key is the account, as a correct producer sets it.
    Account(Account),
    /// The record has no key, and is published to this partition.
    Partition(i32),
}

impl RecordRoute {
    pub fn to_key_and_partition(self) -> (Option<String>, Option<i32>) {
        match self {
            Self::Account(account) => (Some(account.to_string()), None),
            Self::Partition(partition) => (None, Some(partition)),
        }
    }
}
