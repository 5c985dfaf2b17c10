//! The consistency checks that need no segment's content: unused pages, retention deletion of rejected records, and
//! the erasure indexes.

use annal_shared::retention::{AccountFloors, ErasureEffects};
use annal_shared::{EntryId, ErasureSet, ErasureTarget, Position, Time};
use annal_store::retention::{DELETION_FLOOR, HIDING_FLOOR};
use annal_store::rows::{EncodedValueTarget, decode_redaction};
use annal_store::segment::SegmentKey;
use annal_store::{DeferredColumns, UserText, define_row};
use anyhow::Result;

use super::difference::{Difference, DifferenceReporter};
use super::stack_reader::StackReader;

define_row! {
    /// The account and entry that a consistency query reports.
    struct InconsistencyRow {
        account: UserText,
        id: Option<EntryId>,
    }
}

define_row! {
    /// A row of `redactions` or `purges`. The columns of the other table are `NULL`.
    struct ErasureTargetRow<'r> {
        account: UserText,
        id: Option<EntryId>,
        redaction_code: DeferredColumns<'r, i32>,
        topic: DeferredColumns<'r, &'r str>,
        partition: DeferredColumns<'r, i32>,
        offset: DeferredColumns<'r, i64>,
    }
}

define_row! {
    /// An account, and the floors that apply to it.
    struct AccountFloorsRow {
        account: UserText,
        hiding_floor: Time,
        deletion_floor: Time,
        is_independent: bool,
    }
}

define_row! {
    /// A row of `value_redactions`, with its account's name.
    struct ValueTargetRow<'r> {
        account: UserText,
        body: &'r [u8],
    }
}

impl StackReader {
    /// Runs every check of this module.
    pub(super) async fn check_consistency(&mut self, reporter: &mut DifferenceReporter<'_>) -> Result<()> {
        self.check_unused_pages(reporter).await?;
        self.check_retention(reporter).await?;
        self.check_floors(reporter).await?;
        self.check_erasure_indexes(reporter).await
    }

    /// Reports each account whose floors differ from those that the stored erasures, holds and rules produce (G15).
    async fn check_floors(&mut self, reporter: &mut DifferenceReporter<'_>) -> Result<()> {
        let select_floors =
            format!("SELECT name, {HIDING_FLOOR}, {DELETION_FLOOR}, NOT inherits_floors FROM accounts a");
        let template =
            self.info.build_inconsistency("its floor does not match the stored erasures, holds and rules");
        let scan = self.connection.for_each_row(select_floors, |row| {
            let AccountFloorsRow { account, hiding_floor, deletion_floor, is_independent } = row.decode()?;
            let account = account.into_string();
            if self.info.retention_state.get_floors(&account)
                != (AccountFloors { hiding_floor, deletion_floor, is_independent })
            {
                reporter.report_difference(Difference { account: Some(account), ..template.clone() });
            }
            Ok(())
        });
        Ok(scan.await?)
    }

    /// Reports pages that compaction will never delete, and pages in use that it will.
    async fn check_unused_pages(&mut self, reporter: &mut DifferenceReporter<'_>) -> Result<()> {
        let select_orphaned = "SELECT DISTINCT segment FROM segment_pages p \
            WHERE NOT EXISTS (SELECT FROM segments WHERE key = p.segment) \
                AND NOT EXISTS (SELECT FROM segment_parts WHERE segment = p.segment) \
                AND NOT EXISTS (SELECT FROM unused_segments WHERE key = p.segment)";
        for (sql, predicate) in [
            (select_orphaned, "has pages and is not in the catalogue, so no read or erasure reaches it"),
            (
                "SELECT key FROM segments JOIN unused_segments USING (key)",
                "is in use and also in `unused_segments`, so compaction will delete its pages",
            ),
        ] {
            let scan = self.connection.for_each_row(sql, |row| {
                let segment_key: SegmentKey = row.decode()?;
                reporter.report_difference(
                    self.info.build_inconsistency(&format!("segment {segment_key} {predicate}")),
                );
                Ok(())
            });
            scan.await?;
        }
        Ok(())
    }

    /// Reports rejected records that remain below a floor after retention deletion has finished. The record comparison
    /// excludes them.
    async fn check_retention(&mut self, reporter: &mut DifferenceReporter<'_>) -> Result<()> {
        // Account key 0 is `*`, whose floor the other accounts inherit.
        let select_undeleted = "SELECT a.name, u.id FROM unserved u JOIN accounts a ON a.key = u.account \
            WHERE u.aged_at >= 0 AND EXISTS (SELECT FROM accounts f \
                WHERE f.key IN (CASE WHEN a.inherits_floors THEN 0 END, u.account) AND u.aged_at < f.floor_at AND NOT f.sweeping AND NOT a.sweeping)";
        self.report_matching_rows(select_undeleted, "it is below a floor, and was not deleted", reporter)
            .await
    }

    /// Reports an inconsistency with `detail` for each `(account name, ID)` row that `sql` returns.
    async fn report_matching_rows(
        &mut self,
        sql: &str,
        detail: &str,
        reporter: &mut DifferenceReporter<'_>,
    ) -> Result<()> {
        let template = self.info.build_inconsistency(detail);
        let scan = self.connection.for_each_row(sql, |row| {
            let InconsistencyRow { account, id } = row.decode()?;
            reporter.report_difference(Difference { account: account.0, id, ..template.clone() });
            Ok(())
        });
        Ok(scan.await?)
    }

    /// Compares `redactions`, `value_redactions`, `purges`, `floors` and `accounts` with the stored erasures. A stack that has
    /// lost an index row would serve erased content if it were published again.
    async fn check_erasure_indexes(&mut self, reporter: &mut DifferenceReporter<'_>) -> Result<()> {
        let select_indexed = "SELECT name, id, redaction, topic, log_partition, log_offset FROM ( \
                SELECT account, id, redaction, NULL AS topic, NULL::integer AS log_partition, NULL::bigint AS log_offset \
                    FROM redactions \
                UNION ALL SELECT account, NULL, NULL, topic, log_partition, log_offset FROM purges \
            ) indexed JOIN accounts ON key = account";
        // `check_floors` compares the floors.
        let mut indexed_erasures = ErasureSet::default();
        indexed_erasures
            .add_effects(&ErasureEffects { floors: self.info.floors.clone(), ..ErasureEffects::default() });
        let scan = self.connection.for_each_row(select_indexed, |row| {
            let row: ErasureTargetRow<'_> = row.decode()?;
            let erasure_target = match row.id {
                Some(id) => ErasureTarget::Entries {
                    ids: vec![id],
                    redaction: decode_redaction(row.redaction_code.decode()?),
                },
                None => ErasureTarget::Reject(Position {
                    topic: row.topic.decode()?.into(),
                    partition: row.partition.decode()?,
                    offset: row.offset.decode()?,
                }),
            };
            indexed_erasures.add_target(&row.account.into_string(), &erasure_target);
            Ok(())
        });
        scan.await?;
        let select_value_targets = "SELECT name, body FROM value_redactions JOIN accounts ON key = account";
        let scan = self.connection.for_each_row(select_value_targets, |row| {
            let ValueTargetRow { account, body } = row.decode()?;
            // A corrupt row is omitted, and so is reported as a difference.
            let targets = EncodedValueTarget::decode_bytes(body).into_iter().collect();
            indexed_erasures.add_target(&account.into_string(), &ErasureTarget::Values(targets));
            Ok(())
        });
        scan.await?;
        if indexed_erasures != self.info.erasures {
            reporter.report_difference(
                self.info.build_inconsistency("the indexes of erasures do not match the stored erasures"),
            );
        }
        // A deletion floor that is not in `floors` was not set by the creator.
        let select_mismatched_accounts = "SELECT name, NULL::uuid FROM accounts a \
            WHERE (floor_at > 0 AND NOT EXISTS (SELECT FROM floors WHERE floor_at = a.floor_at AND account IN (0, key))) \
                OR newest_redacted IS DISTINCT FROM (SELECT id FROM redactions WHERE account = key \
                    UNION ALL SELECT id FROM value_redactions WHERE account = key AND id IS NOT NULL ORDER BY id DESC LIMIT 1)";
        self.report_matching_rows(
            select_mismatched_accounts,
            "its floor or its newest redaction does not match the stored erasures",
            reporter,
        )
        .await
    }
}
