//! Alters the account `acme` in a database, with valid checksums, as someone with write access could.

use annal_shared::proof::{Blinding, TreeState};
use annal_shared::{Entry, EntryId, Reason, RedactionLevel, RejectedRecord, Time};
use annal_store::rows::{AccountKey, EntryRow, REJECTED_RECORD_COLUMNS, encode_rejected_record};
use annal_store::segment::SegmentBuilder;
use annal_store::storage::{SegmentScanner, insert_segments, list_parts_of_segments};
use annal_store::trees::{StoredTree, TREE_COLUMNS, TreeKey};
use annal_store::{Connection, Sql};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;

use crate::harness::get_entry_time;

const IS_ACME: &str = "account = (SELECT key FROM accounts WHERE name = $1)";

#[derive(Clone, Copy, Debug, strum::VariantArray)]
pub enum Alteration {
    ChangeSummary,
    ChangeAppendTime,
    ChangeSalt,
    RestoreRedactedSummary,
    DeleteEntry,
    DeleteNotice,
    DeleteLaterCopy,
    InsertCoveredEntry,
    InsertUncoveredEntry,
    InsertAfterLastOffset,
    InsertIntoExpiredPrefix,
    InsertIntoUnknownPartition,
    SwapOffsets,
    TruncateEntries,
    ForgeRedaction,
    ForgeTombstone,
    ForgeFloor,
    ForgeLaterCopy,
    ChangeTileState,
    DeleteTileState,
    DeleteCurrentState,
}

/// Every stored row with its patches applied, including the hidden ones.
pub struct StoredRows(pub Vec<(AccountKey, EntryRow)>);

impl StoredRows {
    pub async fn load(connection: &mut Connection) -> Self {
        let mut rows = Vec::new();
        for key_row in connection.fetch_all("SELECT key FROM segments").await.unwrap() {
            let parts = list_parts_of_segments(connection, &[key_row.decode().unwrap()]).await.unwrap();
            let mut scanner = SegmentScanner::new(parts, usize::MAX);
            while let Some((part, row)) = scanner.read_next_row(connection).await.unwrap() {
                rows.extend(part.patches.apply_to_row(row).map(|row| (part.account, row)));
            }
        }
        rows.sort_by_key(|(account, row)| (row.id, *account, row.offset));
        Self(rows)
    }

    /// Replaces all segments with these rows.
    pub async fn store(self, connection: &mut Connection) {
        let delete_segments = "DELETE FROM segments; DELETE FROM segment_parts; DELETE FROM segment_offsets; \
            DELETE FROM segment_pages; DELETE FROM unused_segments";
        connection.execute_raw(delete_segments).await.unwrap();
        insert_segments(connection, &SegmentBuilder::build_segments(self.0)).await.unwrap();
    }

    pub fn find_index(&self, entry_number: u32) -> usize {
        let id: EntryId = crate::harness::build_sample_id(entry_number).parse().unwrap();
        self.0.iter().position(|(_, row)| row.id == id).unwrap()
    }

    pub fn edit_entry(&mut self, row_index: usize, edit: impl FnOnce(Entry) -> Entry) {
        let (_, row) = &mut self.0[row_index];
        let entry = edit(Entry::from_packed_bytes(&row.body).unwrap());
        row.id = entry.id;
        row.body = entry.to_packed_bytes().into();
    }
}

/// Applies `alteration` at a random entry of the content that `populate_stack` publishes.
pub async fn apply_alteration(
    connection: &mut Connection,
    alteration: Alteration,
    rng: &mut Xoshiro256PlusPlus,
) {
    let mut rows = StoredRows::load(connection).await;
    let entry_number =
        *[300..400, 403..500, 502..699, 700..799].map(|range| rng.random_range(range)).choose(rng).unwrap();
    let row_index = rows.find_index(entry_number);
    let (account, original_row) = rows.0[row_index].clone();
    let mut insert_row = |edit_row: fn(&mut EntryRow)| {
        rows.0.push((account, original_row.clone()));
        let new_id = EntryId::from_parts(get_entry_time(entry_number), 1 << 40);
        rows.edit_entry(rows.0.len() - 1, |mut entry| {
            entry.id = new_id;
            entry
        });
        edit_row(&mut rows.0.last_mut().unwrap().1);
    };
    let build_sql = |statement_text: String| Sql::new(statement_text).bind(&b"acme"[..]);
    let mut statement = None;
    match alteration {
        Alteration::ChangeSummary => rows.edit_entry(row_index, |entry| entry.summary("Altered")),
        Alteration::ChangeAppendTime => {
            rows.0[row_index].1.received_at = Time::from_millis(original_row.received_at.millis() - 1)
        }
        Alteration::ChangeSalt => rows.0[row_index].1.blinding = Some(Blinding::Salt(rng.random())),
        Alteration::RestoreRedactedSummary => {
            rows.edit_entry(rows.find_index(rng.random_range(500..=501)), |entry| entry.summary("Invented"));
        }
        Alteration::DeleteEntry => drop(rows.0.remove(row_index)),
        Alteration::DeleteNotice => {
            let notice_indexes: Vec<_> =
                (0..rows.0.len()).filter(|index| rows.0[*index].1.id.is_notice()).collect();
            rows.0.remove(*notice_indexes.choose(rng).unwrap());
        }
        Alteration::DeleteLaterCopy => {
            let reason = ["duplicate", "id_conflict", "purged"].choose(rng).unwrap();
            statement =
                Some(build_sql(format!("DELETE FROM unserved WHERE {IS_ACME} AND reason = '{reason}'")));
        }
        Alteration::InsertCoveredEntry => insert_row(|_| {}),
        Alteration::InsertUncoveredEntry => insert_row(|row| row.blinding = None),
        Alteration::InsertAfterLastOffset => insert_row(|row| row.offset += 10_000),
        Alteration::InsertIntoExpiredPrefix => insert_row(|row| row.offset = 5),
        Alteration::InsertIntoUnknownPartition => insert_row(|row| row.partition = 99),
        Alteration::SwapOffsets => {
            rows.0[row_index].1.offset += 1;
            rows.0[row_index + 1].1.offset -= 1;
        }
        Alteration::TruncateEntries => rows.0.retain(|(_, row)| {
            (row.topic_key, row.partition) != (original_row.topic_key, original_row.partition)
                || row.id < original_row.id
        }),
        Alteration::ForgeRedaction => {
            let (redaction, redaction_code) =
                *[(RedactionLevel::Content, 1), (RedactionLevel::All, 2)].choose(rng).unwrap();
            rows.0[row_index].1.raise_redaction(Some(redaction));
            let sql = Sql::new("INSERT INTO redactions (account, id, redaction) VALUES ($1, $2, $3)");
            statement = Some(sql.bind(account).bind(original_row.id).bind(redaction_code));
        }
        Alteration::ForgeTombstone => {
            let entry = Entry::from_packed_bytes(&original_row.body).unwrap();
            rows.0[row_index].1.blinding =
                original_row.blinding.map(|blinding| blinding.apply_deletion(&entry));
            rows.edit_entry(row_index, |entry| Entry::new(entry.id, "acme", ""));
        }
        Alteration::ForgeFloor => {
            let assignments =
                ["hidden_before = $2", "hidden_before = $2, floor_at = $2"].choose(rng).unwrap();
            let sql = build_sql(format!("UPDATE accounts SET {assignments} WHERE name = $1"));
            statement = Some(sql.bind(get_entry_time(entry_number + 1)));
        }
        Alteration::ForgeLaterCopy => {
            rows.0.remove(row_index);
            let later_copy = RejectedRecord {
                position: connection.unpack_entry(&original_row).await.unwrap().position,
                received_at: original_row.received_at,
                account: "acme".to_owned(),
                id: Some(original_row.id),
                reason: Reason::Duplicate,
                detail: None,
                bytes: Some(original_row.body.to_vec()),
                blinding: original_row.blinding,
            };
            let records = [later_copy];
            let insertion = connection.insert_rows("unserved", REJECTED_RECORD_COLUMNS, &records, |record| {
                encode_rejected_record(account, record)
            });
            insertion.await.unwrap();
        }
        Alteration::ChangeTileState => {
            let select_state =
                build_sql(format!("SELECT state FROM tree_tiles WHERE {IS_ACME} AND size = 512"));
            let mut state_bytes: Vec<u8> =
                connection.fetch_all(select_state).await.unwrap()[0].decode().unwrap();
            let byte_index = rng.random_range(0..state_bytes.len());
            state_bytes[byte_index] ^= 1;
            let sql = build_sql(format!("UPDATE tree_tiles SET state = $2 WHERE {IS_ACME} AND size = 512"));
            statement = Some(sql.bind(state_bytes));
        }
        Alteration::DeleteTileState => {
            statement = Some(build_sql(format!("DELETE FROM tree_tiles WHERE {IS_ACME} AND size = 512")));
        }
        Alteration::DeleteCurrentState => {
            statement = Some(build_sql(format!("DELETE FROM trees WHERE {IS_ACME}")))
        }
    }
    if let Some(statement) = statement {
        assert!(connection.execute(statement).await.unwrap() > 0, "{alteration:?} changed no row");
    }
    rows.store(connection).await;
}

/// Deletes the entries from `first_deleted_number` onwards, and recomputes the tree, so that the database is
/// consistent. The account must have one tree of less than one tile.
pub async fn roll_back_tree(connection: &mut Connection, first_deleted_number: u32) {
    let mut rows = StoredRows::load(connection).await;
    rows.0.truncate(rows.find_index(first_deleted_number));
    let mut tree = None;
    for (_, row) in &rows.0 {
        let header_digest =
            row.blinding.unwrap().compute_header_digest(&Entry::from_packed_bytes(&row.body).unwrap());
        TreeState::append_record(&mut tree, row.offset, row.received_at, row.id.time(), header_digest);
    }
    let (account, EntryRow { topic_key, partition, .. }) = rows.0[0];
    let trees = [StoredTree { key: TreeKey { account, topic_key, partition }, state: tree.unwrap() }];
    connection.execute("DELETE FROM trees").await.unwrap();
    connection.insert_rows("trees", TREE_COLUMNS, &trees, |tree| tree.to_values()).await.unwrap();
    rows.store(connection).await;
}
