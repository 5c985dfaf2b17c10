//! Indexes the targets of value redactions in `value_redactions`, and loads those that affect a batch (G5).

use annal_shared::values::ValueTarget;
use annal_shared::{ErasureTarget, Position, RejectedRecord};
use annal_store::rows::{AccountKey, EncodedValueTarget, encode_position};
use annal_store::{Result, SqlValue, UserText, define_row};

use super::{BatchTransaction, EntryKey, KEY_COLUMNS, encode_key_rows};

/// The select list of [`ValueTargetRow`], from `value_redactions`.
const TARGET_SELECT: &str = "(SELECT name FROM accounts WHERE key = account) AS name, body";

define_row! {
    /// The columns of [`TARGET_SELECT`].
    struct ValueTargetRow<'r> {
        account: UserText,
        body: &'r [u8],
    }
}

impl BatchTransaction<'_> {
    /// Inserts each target, for its account.
    pub async fn insert_value_targets(&mut self, targets: &[(AccountKey, &ValueTarget)]) -> Result<()> {
        let columns = ["account", "id", "log_topic", "log_partition", "log_offset", "body"];
        let insert_future =
            self.connection.insert_rows("value_redactions", columns, targets, |(account, target)| {
                let [topic_key, partition, offset] = encode_position(&target.records[0].position);
                [
                    (*account).into(),
                    target.id.into(),
                    topic_key,
                    partition,
                    offset,
                    target.to_json_bytes().into(),
                ]
            });
        insert_future.await
    }

    /// Loads the targets of `keys`.
    pub async fn load_value_targets_by_key(&mut self, keys: &[EntryKey]) -> Result<()> {
        self.load_value_targets(KEY_COLUMNS, encode_key_rows(keys), "account = account_key AND id = entry_id")
            .await
    }

    /// Loads the targets without an ID that name one of `records`. Only a reject can have such a target.
    pub async fn load_value_targets_by_position(&mut self, records: &[&RejectedRecord]) -> Result<()> {
        let rejects = records.iter().filter(|record| !record.reason.is_copy());
        let positions: Vec<&Position> = rejects.map(|reject| &reject.position).collect();
        self.load_value_targets(
            ["topic_key", "partition_id", "reject_offset"],
            positions.into_iter().map(encode_position).collect(),
            "id IS NULL AND log_topic = topic_key AND log_partition = partition_id AND log_offset = reject_offset",
        )
        .await
    }

    async fn load_value_targets<const N: usize>(
        &mut self,
        input_columns: [&str; N],
        input_rows: Vec<[SqlValue<'_>; N]>,
        condition: &str,
    ) -> Result<()> {
        let statement = self.connection.build_lookup("value_redactions", TARGET_SELECT, condition);
        let lookup_future = self.connection.stream_with_rows(input_columns, input_rows, &statement, |row| {
            let ValueTargetRow { account, body } = row.decode()?;
            let target = EncodedValueTarget::decode_bytes(body)?;
            self.erasures.add_target(&account.into_string(), &ErasureTarget::Values(vec![target]));
            Ok(())
        });
        lookup_future.await
    }
}
