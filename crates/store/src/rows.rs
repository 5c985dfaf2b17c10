//! The stored forms of entries and rejected records. `unserved` is the stored name of the table of rejects and
//! duplicates, and its column `aged_at` is a record's retention time.

mod pending_redaction;
mod tombstone;
mod value_targets;

use annal_shared::proof::Blinding;
use annal_shared::{Entry, EntryId, Position, PositionedEntry, Reason, RedactionLevel, RejectedRecord, Time};
use bytes::Bytes;
pub use pending_redaction::PendingRedaction;
pub use value_targets::EncodedValueTarget;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Connection, ParsedColumn, Result, Row, SqlValue, StoreError, UserText, define_row};

/// An account's surrogate key. It differs between databases.
pub type AccountKey = i32;

/// The key of the account `*`, which is the same in every database.
pub const ALL_ACCOUNTS_KEY: AccountKey = 0;

/// Hashes a topic's name into the key that `log_topic` columns store. Changing the hash requires a migration.
pub fn compute_topic_key(name: &str) -> i32 {
    xxh3_64(name.as_bytes()) as i32
}

/// Returns the value that `redaction` columns store.
pub fn encode_redaction(redaction: RedactionLevel) -> i32 {
    match redaction {
        RedactionLevel::Content => 1,
        RedactionLevel::All => 2,
        RedactionLevel::Values => 3,
    }
}

/// The inverse of [`encode_redaction`]. An unknown `redaction_code` is decoded as [`RedactionLevel::All`].
pub fn decode_redaction(redaction_code: i32) -> RedactionLevel {
    let lower_levels = [RedactionLevel::Values, RedactionLevel::Content];
    lower_levels
        .into_iter()
        .find(|level| encode_redaction(*level) == redaction_code)
        .unwrap_or(RedactionLevel::All)
}

/// The columns in which a table stores a record's position.
pub const POSITION_COLUMNS: [&str; 3] = ["log_topic", "log_partition", "log_offset"];

/// Returns the values in the order of [`POSITION_COLUMNS`].
pub fn encode_position(position: &Position) -> [SqlValue<'static>; 3] {
    [compute_topic_key(&position.topic).into(), position.partition.into(), position.offset.into()]
}

/// An entry as a segment stores it. `Body` is a slice while the row is borrowed from a block.
#[derive(Clone, Debug)]
pub struct EntryRow<Body = Bytes> {
    pub id: EntryId,
    pub topic_key: i32,
    pub partition: i32,
    pub offset: i64,
    pub received_at: Time,
    pub redaction: Option<RedactionLevel>,
    /// `None` if no tree covers the record.
    pub blinding: Option<Blinding>,
    /// The entry in its packed binary format.
    pub body: Body,
}

impl EntryRow {
    pub fn new(
        PositionedEntry { entry, position, received_at, redaction, blinding }: &PositionedEntry,
    ) -> Self {
        Self {
            id: entry.id,
            topic_key: compute_topic_key(&position.topic),
            partition: position.partition,
            offset: position.offset,
            received_at: *received_at,
            redaction: *redaction,
            blinding: *blinding,
            body: entry.to_packed_bytes().into(),
        }
    }

    /// Returns the name of the entry's account, which is empty if the body is corrupt.
    pub fn get_account_name(&self) -> &str {
        Entry::read_packed_account(&self.body).unwrap_or_default()
    }

    /// Returns the key by which a segment's rows are sorted. All of it but the ID identifies the row's part.
    pub fn get_sort_key(&self, account: AccountKey) -> (AccountKey, i32, i32, bool, EntryId) {
        (account, self.topic_key, self.partition, self.id.is_notice(), self.id)
    }

    /// Applies `redaction`, unless the row already has that level.
    pub fn raise_redaction(&mut self, redaction: Option<RedactionLevel>) {
        if let Some(level) = redaction
            && redaction > self.redaction
        {
            // A corrupt body may still contain the erased text, so only its ID is retained.
            let blinding = self.blinding.take();
            let body =
                Entry::from_packed_bytes(&self.body).map_or(self.id.to_bytes().to_vec(), |mut entry| {
                    self.blinding = blinding.map(|blinding| blinding.apply_redaction(&entry, level));
                    entry.apply_redaction(level);
                    entry.to_packed_bytes()
                });
            self.body = body.into();
            self.redaction = redaction;
        }
    }
}

impl EntryRow<&[u8]> {
    pub(crate) fn to_owned_row(&self) -> EntryRow {
        let Self { id, topic_key, partition, offset, received_at, redaction, blinding, body } = *self;
        let body = Bytes::copy_from_slice(body);
        EntryRow { id, topic_key, partition, offset, received_at, redaction, blinding, body }
    }
}

/// The columns of `unserved` that [`encode_rejected_record`] fills.
pub const REJECTED_RECORD_COLUMNS: [&str; 11] = [
    "log_topic",
    "log_partition",
    "log_offset",
    "received_at",
    "account",
    "id",
    "reason",
    "detail",
    "body",
    "aged_at",
    "blinding",
];

/// The columns of `unserved` that an erasure or a reclassification changes.
pub const MUTABLE_RECORD_COLUMNS: [&str; 4] = ["reason", "detail", "body", "blinding"];

/// Returns the values of `record` in the order of [`REJECTED_RECORD_COLUMNS`].
pub fn encode_rejected_record(account: AccountKey, record: &RejectedRecord) -> [SqlValue<'_>; 11] {
    let [topic_key, partition, offset] = encode_position(&record.position);
    [
        topic_key,
        partition,
        offset,
        record.received_at.into(),
        account.into(),
        record.id.into(),
        record.reason.as_str().into(),
        record.detail.as_deref().map(str::as_bytes).into(),
        record.bytes.as_deref().into(),
        record.retention_time().into(),
        record.blinding.as_ref().map(Blinding::to_bytes).into(),
    ]
}

define_row! {
    /// The columns `log_topic, log_partition`.
    pub struct PartitionKeyRow {
        topic_key: i32,
        partition: i32,
    }
}

define_row! {
    /// The columns of [`POSITION_COLUMNS`].
    pub struct PositionRow {
        topic_key: i32,
        partition: i32,
        offset: i64,
    }
}

impl PositionRow {
    /// Returns `(topic key, partition, offset)`.
    pub fn to_key(&self) -> (i32, i32, i64) {
        (self.topic_key, self.partition, self.offset)
    }
}

define_row! {
    /// The columns `log_topic, log_partition, log_offset, received_at, body` of `erasures`.
    pub struct ErasureRow<'r> {
        position: PositionRow,
        received_at: Time,
        body: &'r [u8],
    }
}

/// The select list that [`Connection::decode_rejected_record`] expects, from `unserved u`. Its last column is the level
/// of the [`PendingRedaction`] that the row does not reflect yet, or `NULL`.
pub const REJECTED_RECORD_SELECT: &str = "u.log_topic, u.log_partition, u.log_offset, u.received_at, \
    (SELECT name FROM accounts WHERE key = u.account) AS name, u.id, u.reason, u.detail, u.body, u.account, u.blinding, \
    (SELECT max(r.redaction) FROM redactions r WHERE r.is_pending AND r.account = u.account AND r.id = u.id \
        AND (r.cursor_topic, r.cursor_partition, r.cursor_offset) < (u.log_topic, u.log_partition, u.log_offset) \
    ) AS pending_redaction";

define_row! {
    /// The columns of [`REJECTED_RECORD_SELECT`].
    pub struct RejectedRecordRow<'r> {
        position: PositionRow,
        received_at: Time,
        account: UserText,
        id: Option<EntryId>,
        reason: ParsedColumn<Reason>,
        detail: UserText,
        body: Option<&'r [u8]>,
        account_key: AccountKey,
        blinding: Option<Blinding>,
        pending_redaction_code: Option<i32>,
    }
}

impl RejectedRecordRow<'_> {
    /// Returns the stored record, whose decoded position is `position`.
    pub fn into_record(self, position: Position) -> RejectedRecord {
        RejectedRecord {
            position,
            received_at: self.received_at,
            account: self.account.into_string(),
            id: self.id,
            reason: self.reason.0,
            detail: self.detail.0,
            bytes: self.body.map(<[u8]>::to_vec),
            blinding: self.blinding,
        }
    }
}

impl Connection {
    /// Replaces the topic key of `row` with its name. It may query the topic's name.
    pub async fn decode_position(&mut self, row: PositionRow) -> Result<Position> {
        Ok(Position {
            topic: self.get_topic_name(row.topic_key).await?,
            partition: row.partition,
            offset: row.offset,
        })
    }

    /// Decodes the body of `row`. It may query the topic's name.
    pub async fn unpack_entry(&mut self, row: &EntryRow) -> Result<PositionedEntry> {
        let EntryRow { topic_key, partition, offset, received_at, redaction, blinding, .. } = *row;
        let position = self.decode_position(PositionRow { topic_key, partition, offset }).await?;
        let entry = Entry::from_packed_bytes(&row.body)
            .ok_or_else(|| StoreError::Corrupt(format!("the entry at {position}")))?;
        Ok(PositionedEntry { entry: entry.into(), position, received_at, redaction, blinding })
    }

    /// Decodes a row that starts with [`REJECTED_RECORD_SELECT`], without applying its pending redaction. A reader must
    /// use [`Self::decode_rejected_record`] instead.
    pub async fn decode_stored_rejected_record(&mut self, row: &Row) -> Result<RejectedRecord> {
        let record: RejectedRecordRow<'_> = row.decode()?;
        let position = self.decode_position(row.decode()?).await?;
        Ok(record.into_record(position))
    }
}
