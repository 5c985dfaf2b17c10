//! Stores erasures, and loads those that affect a batch (G5).

use std::collections::{BTreeMap, HashMap};

use annal_shared::retention::ErasureEffects;
use annal_shared::{EntryId, Erasure, ErasureTarget, Position, PositionedEntry, RejectedRecord, Time};
use annal_store::retention::RetentionStateReader;
use annal_store::rows::{ALL_ACCOUNTS_KEY, AccountKey, decode_redaction, encode_position, encode_redaction};
use annal_store::{Connection, Result, UserText, define_row};

use super::accounts::BatchAccounts;
use super::{BatchTransaction, EntryKey, KEY_COLUMNS, encode_key_rows};
use crate::locks::LockMode;
use crate::patching::mark_segments_with_purged_rows;

/// The entries and rejects that new erasures target. They may already be stored.
#[derive(Default)]
pub(super) struct ErasureTargets {
    /// Sorted and distinct.
    pub redacted_keys: Vec<EntryKey>,
    /// The positions of purges, and of the value targets that have no ID.
    pub purged_positions: Vec<Position>,
}

define_row! {
    /// A row of `redactions`.
    struct RedactionRow {
        account: AccountKey,
        id: EntryId,
        redaction_code: i32,
    }
}

define_row! {
    /// A row of `purges`, which lists the erased rejects, with its account's name.
    struct PurgeRow<'r> {
        topic: &'r str,
        partition: i32,
        offset: i64,
        account: UserText,
    }
}

/// Inserts `erasures` into the table `erasures`, without applying them.
pub async fn store_erasures(
    connection: &mut Connection,
    erasures: &[(Erasure, PositionedEntry)],
) -> Result<()> {
    let columns = ["log_topic", "log_partition", "log_offset", "received_at", "body"];
    let insert_future = connection.insert_rows("erasures", columns, erasures, |(erasure, notice)| {
        let [topic_key, partition, offset] = encode_position(&notice.position);
        let body = erasure.to_json().into_bytes();
        [topic_key, partition, offset, notice.received_at.into(), body.into()]
    });
    insert_future.await
}

/// Indexes every stored erasure in the open transaction of a restore, without applying it to stored records.
pub async fn index_stored_erasures(connection: &mut Connection) -> Result<()> {
    let mut transaction = BatchTransaction::new(connection, LockMode::Exclusive, BatchAccounts::default());
    transaction.index_new_erasures(&mut RetentionStateReader::default()).await.map(drop)
}

impl BatchTransaction<'_> {
    /// Inserts `erasures`, and indexes what takes effect. The caller applies that to the returned targets.
    pub async fn insert_erasures(
        &mut self,
        erasures: &[(Erasure, PositionedEntry)],
        state_reader: &mut RetentionStateReader,
    ) -> Result<ErasureTargets> {
        if erasures.is_empty() {
            return Ok(ErasureTargets::default());
        }
        // The effects of the erasures that are already stored were committed with them.
        state_reader.apply_new_erasures(self.connection, drop).await?;
        store_erasures(self.connection, erasures).await?;
        self.index_new_erasures(state_reader).await
    }

    /// Indexes the effects of the stored erasures that `state_reader` has not read.
    async fn index_new_erasures(
        &mut self,
        state_reader: &mut RetentionStateReader,
    ) -> Result<ErasureTargets> {
        let mut effects = ErasureEffects::default();
        state_reader.apply_new_erasures(self.connection, |new_effects| effects.extend(new_effects)).await?;
        let account_names = effects.targets.iter().map(|(account, _)| account).chain(effects.floors.keys());
        self.accounts.add_accounts(self.connection, account_names.map(String::as_str).collect()).await?;
        self.index_effects(&effects).await
    }

    /// Inserts `effects` into `redactions`, `value_redactions`, `purges` and `floors`, and updates their accounts.
    async fn index_effects(&mut self, effects: &ErasureEffects) -> Result<ErasureTargets> {
        let mut targets = ErasureTargets::default();
        let mut redactions = Vec::new();
        let mut purges = Vec::new();
        let mut value_targets = Vec::new();
        for (account_name, target) in &effects.targets {
            let account = self.accounts.get_key(account_name);
            match target {
                ErasureTarget::Entries { ids, redaction } => {
                    targets.redacted_keys.extend(ids.iter().map(|id| (account, *id)));
                    redactions.extend(
                        ids.iter()
                            .map(|id| [account.into(), (*id).into(), encode_redaction(*redaction).into()]),
                    );
                }
                ErasureTarget::Values(new_targets) => {
                    for value_target in new_targets {
                        match value_target.id {
                            Some(id) => targets.redacted_keys.push((account, id)),
                            None => targets.purged_positions.push(value_target.records[0].position.clone()),
                        }
                        value_targets.push((account, value_target));
                    }
                }
                ErasureTarget::Reject(position) => {
                    targets.purged_positions.push(position.clone());
                    purges.push([
                        (&*position.topic).into(),
                        position.partition.into(),
                        position.offset.into(),
                        account.into(),
                    ]);
                }
                ErasureTarget::Before(_) | ErasureTarget::Directive(_) => {}
            }
        }
        // SQLite needs `WHERE true` to parse `ON CONFLICT` after a `SELECT`.
        let build_insert_sql =
            |table| format!("INSERT INTO {table} SELECT * FROM input_rows WHERE true ON CONFLICT DO NOTHING");
        self.connection
            .execute_with_rows(
                ["account", "id", "redaction"],
                redactions,
                &build_insert_sql("redactions (account, id, redaction)"),
            )
            .await?;
        self.connection
            .execute_with_rows(
                ["topic", "log_partition", "log_offset", "account"],
                purges,
                &build_insert_sql("purges"),
            )
            .await?;
        self.insert_value_targets(&value_targets).await?;
        self.store_floors(&effects.floors).await?;
        mark_segments_with_purged_rows(self.connection, &targets.purged_positions).await?;

        // The map keeps the last value of each key, so after the sort it has each account's highest ID.
        targets.redacted_keys.sort_unstable();
        targets.redacted_keys.dedup();
        let newest_redacted_keys: Vec<EntryKey> =
            BTreeMap::from_iter(targets.redacted_keys.iter().copied()).into_iter().collect();
        let statement = "UPDATE accounts SET newest_redacted = entry_id FROM input_rows \
            WHERE key = account_key AND (newest_redacted IS NULL OR newest_redacted < entry_id)";
        self.connection
            .execute_with_rows(KEY_COLUMNS, encode_key_rows(&newest_redacted_keys), statement)
            .await?;
        self.accounts.reload_accounts(self.connection).await?;
        Ok(targets)
    }

    /// Loads the floors of the batch's accounts, and the redactions and value redactions of `keys`.
    pub async fn load_erasures(&mut self, mut keys: Vec<EntryKey>) -> Result<()> {
        let accounts = &self.accounts.by_key;
        let erasures = &mut self.erasures;
        // Each `floor` includes the inherited one, so the floor of `*` must not apply in addition.
        let has_all_accounts = accounts.contains_key(&ALL_ACCOUNTS_KEY);
        for account in accounts.values().filter(|account| has_all_accounts || account.floor > Time::EPOCH) {
            erasures.add_floor(&account.name, account.floor, true);
        }
        keys.retain(|(account, id)| Some(*id) <= accounts[account].newest_redacted_id);
        let statement = self.connection.build_lookup(
            "redactions",
            "account, id, redaction",
            "account = account_key AND id = entry_id",
        );
        let lookup_future =
            self.connection.stream_with_rows(KEY_COLUMNS, encode_key_rows(&keys), &statement, |row| {
                let RedactionRow { account, id, redaction_code } = row.decode()?;
                let erasure_target =
                    ErasureTarget::Entries { ids: vec![id], redaction: decode_redaction(redaction_code) };
                erasures.add_target(&accounts[&account].name, &erasure_target);
                Ok(())
            });
        lookup_future.await?;
        self.load_value_targets_by_key(&keys).await
    }

    /// Loads the purges in the offset range that `records` span in each partition, and the value targets that name
    /// only the position of one of them.
    pub async fn load_purges(&mut self, records: Vec<&RejectedRecord>) -> Result<()> {
        self.load_value_targets_by_position(&records).await?;
        let mut offset_ranges: HashMap<(&str, i32), (i64, i64)> = HashMap::new();
        for RejectedRecord { position, .. } in records {
            let (first_offset, last_offset) =
                offset_ranges.entry((&position.topic, position.partition)).or_insert((i64::MAX, 0));
            *first_offset = position.offset.min(*first_offset);
            *last_offset = position.offset.max(*last_offset);
        }
        let rows: Vec<_> = (offset_ranges.into_iter())
            .map(|((topic, partition), (first_offset, last_offset))| {
                [topic.into(), partition.into(), first_offset.into(), last_offset.into()]
            })
            .collect();
        let statement = self.connection.build_lookup(
            "purges",
            "topic, log_partition, log_offset, (SELECT name FROM accounts WHERE key = account) AS name",
            "topic = target_topic AND log_partition = target_partition AND log_offset BETWEEN first_offset AND last_offset",
        );
        let lookup_future = self.connection.stream_with_rows(
            ["target_topic", "target_partition", "first_offset", "last_offset"],
            rows,
            &statement,
            |row| {
                let PurgeRow { topic, partition, offset, account } = row.decode()?;
                let position = Position { topic: topic.into(), partition, offset };
                self.erasures.add_target(&account.into_string(), &ErasureTarget::Reject(position));
                Ok(())
            },
        );
        lookup_future.await
    }
}
