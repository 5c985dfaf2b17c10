//! Builds the target of one account and ID. It must list every record that is to remain, because a value redaction
//! removes the content of the others.

use std::collections::BTreeMap;

use annal_shared::values::{
    MAX_TARGET_EDITS, MAX_TARGET_RECORDS, Occurrence, RecordEdits, RecordMatch, ValueTarget,
};
use annal_shared::{EntryId, Position, Reason};

use super::ValueScanner;
use crate::rows::{AccountKey, PositionRow, REJECTED_RECORD_SELECT};
use crate::storage::EntryKey;
use crate::{Connection, Result, define_row};

/// The number of rejected records that are in memory at once. Each can have a megabyte.
const RECORDS_PER_LOAD: usize = 32;

/// Collects the records of one [`Occurrence`].
pub(super) struct OccurrenceBuilder {
    occurrence: Occurrence,
    edit_count: usize,
}

impl OccurrenceBuilder {
    pub fn new(account: &str, id: Option<EntryId>) -> Self {
        let target = ValueTarget { id, records: Vec::new() };
        let occurrence = Occurrence {
            account: account.to_owned(),
            is_in_entry: false,
            reject_count: 0,
            is_inside_word: false,
            target,
        };
        Self { occurrence, edit_count: 0 }
    }

    /// Adds the entry, which must be the first record, so that no limit omits it.
    pub fn add_entry(&mut self, position: Position, record_match: RecordMatch) {
        self.occurrence.is_in_entry = !record_match.edits.is_empty();
        self.add_record(position, record_match);
    }

    pub fn add_rejected_record(&mut self, position: Position, record_match: RecordMatch) {
        self.occurrence.reject_count += usize::from(!record_match.edits.is_empty());
        self.add_record(position, record_match);
    }

    fn add_record(&mut self, position: Position, RecordMatch { edits, is_inside_word }: RecordMatch) {
        self.occurrence.is_inside_word |= is_inside_word;
        if self.edit_count + edits.len() <= MAX_TARGET_EDITS {
            self.edit_count += edits.len();
            self.occurrence.target.records.push(RecordEdits { position, edits });
        }
    }

    pub fn into_occurrence(self) -> Occurrence {
        self.occurrence
    }
}

define_row! {
    /// The key and the position of a rejected record.
    struct KeyedPositionRow {
        account: AccountKey,
        id: EntryId,
        position: PositionRow,
    }
}

/// Adds the rejects and conflicting copies of each key to its builder, up to the limit of a target.
pub(super) async fn add_rejected_records(
    connection: &mut Connection,
    scanner: &ValueScanner,
    builders: &mut BTreeMap<EntryKey, OccurrenceBuilder>,
) -> Result<()> {
    // The test of `reason` is not a plain comparison, so that the planner cannot choose the indexes of rejects.
    let select_positions = connection.build_lookup(
        "unserved u",
        "u.account, u.id, u.log_topic, u.log_partition, u.log_offset",
        "u.account = account_key AND u.id = entry_id AND u.body IS NOT NULL AND u.reason || '' <> 'duplicate'",
    );
    let key_rows = builders.keys().map(|&(account, id)| [account.into(), id.into()]).collect();
    let mut positions_by_key = BTreeMap::<EntryKey, Vec<_>>::new();
    let lookup_future =
        connection.stream_with_rows(["account_key", "entry_id"], key_rows, &select_positions, |row| {
            let KeyedPositionRow { account, id, position } = row.decode()?;
            let positions = positions_by_key.entry((account, id)).or_default();
            if positions.len() < MAX_TARGET_RECORDS - 1 {
                positions.push(position.to_key());
            }
            Ok(())
        });
    lookup_future.await?;

    let select_records = connection.build_lookup(
        "unserved u",
        REJECTED_RECORD_SELECT,
        "u.log_topic = topic_key AND u.log_partition = partition_id AND u.log_offset = record_offset",
    );
    let positions: Vec<_> = positions_by_key.into_values().flatten().collect();
    for position_chunk in positions.chunks(RECORDS_PER_LOAD) {
        let position_rows = (position_chunk.iter())
            .map(|&(topic_key, partition, offset)| [topic_key.into(), partition.into(), offset.into()])
            .collect();
        let input_columns = ["topic_key", "partition_id", "record_offset"];
        for row in connection.fetch_with_rows(input_columns, position_rows, &select_records).await? {
            let account_key = row.decode::<crate::rows::RejectedRecordRow<'_>>()?.account_key;
            let record = connection.decode_rejected_record(&row).await?;
            // A pending redaction can turn a conflict into a duplicate.
            if record.reason != Reason::Duplicate
                && let Some(builder) = record.id.and_then(|id| builders.get_mut(&(account_key, id)))
            {
                let record_match = scanner.matcher.match_rejected_record(&record, scanner.pseudonym_seed);
                builder.add_rejected_record(record.position, record_match);
            }
        }
    }
    Ok(())
}
