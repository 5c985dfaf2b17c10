//! Verifies that a system under test stores exactly the entries that were published.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use ulid::Ulid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::workload::{Account, Workload};

/// A count and an order-independent checksum of `(account, ID)` pairs.
#[derive(Default, PartialEq, Eq)]
pub struct EntryChecksum {
    entry_count: u64,
    checksum: u64,
}

impl EntryChecksum {
    pub fn add_entry(&mut self, account: &str, id: Ulid) {
        self.entry_count += 1;
        self.checksum =
            self.checksum.wrapping_add(xxh3_64_with_seed(&id.to_bytes(), xxh3_64(account.as_bytes())));
    }
}

/// A summary of the published backlog.
pub struct PublishedEntries {
    entry_checksum: EntryChecksum,
    /// Each account's last entry in the log, most recently published first.
    pub last_entries: Vec<(Account, Ulid)>,
}

impl PublishedEntries {
    pub fn from_workload(workload: &Workload) -> Self {
        let mut entry_checksum = EntryChecksum::default();
        let mut last_by_account = HashMap::new();
        for (publish_index, entry_spec) in
            workload.generate_in_log_order(workload.options.entries).enumerate()
        {
            entry_checksum.add_entry(&entry_spec.account.to_string(), entry_spec.id);
            last_by_account.insert(entry_spec.account, (publish_index, entry_spec.id));
        }
        let mut last_entries_by_index: Vec<_> = last_by_account.into_iter().collect();
        last_entries_by_index.sort_unstable_by_key(|(_, last_entry)| *last_entry);
        let last_entries =
            last_entries_by_index.into_iter().rev().map(|(account, (_, id))| (account, id)).collect();
        Self { entry_checksum, last_entries }
    }

    /// Fails unless `stored_checksum` equals the published entries' checksum. The error names `system_name`.
    pub fn check_stored_checksum(&self, system_name: &str, stored_checksum: &EntryChecksum) -> Result<()> {
        ensure!(
            *stored_checksum == self.entry_checksum,
            "the {} entries in {system_name} do not match the {} published entries",
            stored_checksum.entry_count,
            self.entry_checksum.entry_count
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::padding::Padding;

    #[test]
    fn accepts_exactly_the_published_entries_in_any_order() {
        let (seed, entry_count, account_count, entry_bytes) = (1, 3, 10, 560);
        let workload = Workload::new(seed, entry_count, account_count, entry_bytes, Padding::Compressible);
        let is_accepted = |entry_numbers: &[u64]| {
            let mut stored_checksum = EntryChecksum::default();
            for entry_spec in entry_numbers.iter().map(|&entry_number| workload.generate_spec(entry_number)) {
                stored_checksum.add_entry(&entry_spec.account.to_string(), entry_spec.id);
            }
            PublishedEntries::from_workload(&workload)
                .check_stored_checksum("the test system", &stored_checksum)
                .is_ok()
        };
        assert!(is_accepted(&[2, 0, 1]));
        assert!(!is_accepted(&[0, 1]));
        assert!(!is_accepted(&[0, 1, 1]));
        assert!(!is_accepted(&[0, 1, 3]));
        assert!(!is_accepted(&[0, 1, 2, 2]));
    }
}
