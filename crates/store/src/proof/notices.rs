//! Decides whether an erasure on record justifies each redacted or deleted leaf. It trusts only the notices that match
//! the erasure trees, and not the tables that index them, so a deletion cannot pass as an erasure.

use annal_audit::verify::ErasureLedger;
use annal_shared::proof::{Blinding, TreeState};
use annal_shared::{PositionedEntry, Time};

use super::leaf_reader::LeafReader;
use super::{Tree, TreeAccount, TreeRecord, list_partition_coverage};
use crate::retention::list_erasure_partitions;
use crate::rows::{ALL_ACCOUNTS_KEY, AccountKey};
use crate::{Connection, Result};

/// A part of a tree whose content is gone or hidden, and which therefore needs a notice.
pub(super) enum ErasedLeaves {
    Record(TreeRecord),
    ExpiredPrefix { last_offset: i64, max_created_at: Time },
}

impl ErasedLeaves {
    /// Returns `None` if `record` is complete and served.
    pub fn from_record(record: TreeRecord) -> Option<Self> {
        let PositionedEntry { blinding, redaction, .. } = record.positioned_entry;
        let is_intact =
            matches!(blinding, Some(Blinding::Salt(_))) && redaction.is_none() && !record.is_hidden;
        (!is_intact).then_some(Self::Record(record))
    }

    /// Returns an offset and a description unless `ledger` has a notice that covers the leaves.
    fn find_violation(&self, account: &str, ledger: &ErasureLedger) -> Option<(i64, String)> {
        let record = match self {
            Self::Record(record) => record,
            Self::ExpiredPrefix { last_offset, max_created_at } => {
                let detail =
                    format!("the entries up to offset {last_offset} are deleted, and no floor is on record");
                return (*max_created_at >= ledger.get_deletion_floor(account)).then_some((0, detail));
            }
        };
        let positioned_entry = &record.positioned_entry;
        let id = positioned_entry.entry.id;
        let is_deleted = record.is_deleted();
        let problem = match positioned_entry.blinding {
            _ if record.is_hidden && !ledger.is_expired(account, id.time()) => {
                "is below a floor that is not on record".to_owned()
            }
            // A floor that only hides, as during its grace period or under a legal hold, justifies no deletion.
            _ if record.is_hidden && id.time() < ledger.get_deletion_floor(account) => return None,
            _ if is_deleted
                && record.is_later_copy
                && ledger.is_purged(account, &positioned_entry.position) =>
            {
                return None;
            }
            Some(blinding) if !is_deleted => {
                format!("is altered: {}", ledger.check_entry(positioned_entry, blinding).err()?)
            }
            _ => "is deleted, and no erasure is on record".to_owned(),
        };
        Some((positioned_entry.position.offset, format!("entry {id} {problem}")))
    }
}

/// The erasures of the most recently checked account.
#[derive(Default)]
pub(super) struct NoticeCache {
    ledger: Option<(AccountKey, ErasureLedger)>,
    /// Each erasure tree of `*` with its notices, which apply to every account.
    wildcard_notices: Vec<(Option<TreeState>, Vec<PositionedEntry>)>,
}

impl NoticeCache {
    /// Fails unless notices cover all of `erased_leaves`, which were read from `tree` in the current snapshot.
    pub async fn require_notices(
        &mut self,
        connection: &mut Connection,
        tree: &Tree,
        erased_leaves: &[ErasedLeaves],
    ) -> Result<()> {
        let find_violation = |ledger: &ErasureLedger| {
            erased_leaves.iter().find_map(|leaves| leaves.find_violation(&tree.account.name, ledger))
        };
        let cached_ledger = self.ledger.as_ref().filter(|(account, _)| *account == tree.account.key);
        if erased_leaves.is_empty()
            || cached_ledger.is_some_and(|(_, ledger)| find_violation(ledger).is_none())
        {
            return Ok(());
        }
        self.ledger = None;
        let ledger = self.load_ledger(connection, &tree.account).await?;
        let violation = find_violation(&ledger);
        self.ledger = Some((tree.account.key, ledger));
        violation.map_or(Ok(()), |(offset, detail)| Err(tree.create_mismatch(offset, detail)))
    }

    /// Applies the notices of `account` and of `*` in log order.
    async fn load_ledger(
        &mut self,
        connection: &mut Connection,
        account: &TreeAccount,
    ) -> Result<ErasureLedger> {
        let partitions = list_partition_coverage(connection).await?;
        let wildcard_trees =
            TreeAccount::load_wildcard(connection).await?.load_trees(connection, &partitions).await?;
        let account_trees = account.load_trees(connection, &partitions).await?;
        self.wildcard_notices.resize_with(partitions.len(), Default::default);
        let mut ledger = ErasureLedger::default();
        for partition_key in list_erasure_partitions(connection).await? {
            let tree_index = partitions
                .iter()
                .position(|coverage| (coverage.topic_key, coverage.partition) == partition_key);
            let Some(tree_index) = tree_index else { continue };
            let wildcard_tree = &wildcard_trees[tree_index];
            if self.wildcard_notices[tree_index].0 != wildcard_tree.state {
                let mut notices = Vec::new();
                visit_notices(connection, wildcard_tree, |notice| notices.push(notice)).await?;
                self.wildcard_notices[tree_index] = (wildcard_tree.state.clone(), notices);
            }
            let mut wildcard_notices = self.wildcard_notices[tree_index].1.iter().peekable();
            // A notice that cannot be parsed justifies no erasure.
            let mut add_notice =
                |notice: &PositionedEntry| _ = ledger.add_notice(&notice.entry, notice.received_at);
            if account.key != ALL_ACCOUNTS_KEY {
                let merge_notice = |notice: PositionedEntry| {
                    let offset = notice.position.offset;
                    while let Some(earlier_notice) =
                        wildcard_notices.next_if(|notice| notice.position.offset < offset)
                    {
                        add_notice(earlier_notice);
                    }
                    add_notice(&notice);
                };
                visit_notices(connection, &account_trees[tree_index], merge_notice).await?;
            }
            wildcard_notices.for_each(add_notice);
        }
        Ok(ledger)
    }
}

/// Calls `visit` with each leaf of the erasure tree `tree`. Fails if they do not match it.
async fn visit_notices(
    connection: &mut Connection,
    tree: &Tree,
    mut visit: impl FnMut(PositionedEntry),
) -> Result<()> {
    let mut reader = LeafReader::for_tree(tree);
    while tree.state.is_some() && !reader.is_finished() {
        reader.read_batch(connection, tree, |record, _| visit(record.positioned_entry)).await?;
    }
    Ok(())
}
