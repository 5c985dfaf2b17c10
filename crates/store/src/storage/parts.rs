//! The rows of `segment_parts`.

use std::ops::Range;
use std::sync::Arc;

use annal_shared::{EntryId, Time};

use super::Patches;
use crate::retention::build_floor_expression;
use crate::rows::AccountKey;
use crate::segment::{Ordinal, SegmentKey};
use crate::{Connection, DeferredColumns, Result, Row, UserText, define_row};

/// The select list of [`PartRow`], from `segment_parts p`.
pub(crate) const PART_SELECT: &str = "p.segment, p.first_ordinal, p.entry_count, p.account, p.log_topic, \
    p.log_partition, p.min_id, p.max_id, p.min_offset, p.max_offset, p.is_in_object_store, p.patches";
/// The select list of [`AccountColumns`], from `accounts a`.
pub(crate) const ACCOUNT_SELECT: &str = concat!(
    "a.name, ",
    build_floor_expression!("hidden_before"),
    " AS hiding_floor, ",
    build_floor_expression!("floor_at"),
    " AS deletion_floor"
);

/// The entries of a segment that have one account, topic and partition. They are sorted by ID, and either all or none
/// of them are notices.
#[derive(Clone, Debug)]
pub struct Part {
    pub segment_key: SegmentKey,
    pub ordinals: Range<Ordinal>,
    pub account: AccountKey,
    pub account_name: Arc<str>,
    /// Reads omit the entries before this time. No floor applies to notices.
    pub floor: Time,
    /// Compaction deletes the entries before this time. Those from it up to `floor` are stored, but hidden.
    pub deletion_floor: Time,
    pub topic_key: i32,
    pub partition: i32,
    pub min_id: EntryId,
    pub max_id: EntryId,
    pub min_offset: i64,
    pub max_offset: i64,
    pub is_in_object_store: bool,
    pub patches: Patches,
}

impl Part {
    /// Whether the floor hides every entry.
    pub fn is_below_floor(&self) -> bool {
        self.max_id.time() < self.floor
    }

    /// Whether every entry is to be deleted.
    pub fn is_below_deletion_floor(&self) -> bool {
        self.max_id.time() < self.deletion_floor
    }
}

define_row! {
    /// The columns of [`PART_SELECT`].
    pub(crate) struct PartRow<'r> {
        segment_key: SegmentKey,
        first_ordinal: i32,
        entry_count: i32,
        account: AccountKey,
        topic_key: i32,
        partition: i32,
        min_id: EntryId,
        max_id: EntryId,
        min_offset: i64,
        max_offset: i64,
        is_in_object_store: bool,
        patches: Option<&'r [u8]>,
    }
}

impl PartRow<'_> {
    pub fn into_part(self, account_name: Arc<str>, account: &AccountColumns<'_>) -> Part {
        let select_floor = |account_floor| if self.min_id.is_notice() { Time::EPOCH } else { account_floor };
        Part {
            segment_key: self.segment_key,
            ordinals: self.first_ordinal as Ordinal..(self.first_ordinal + self.entry_count) as Ordinal,
            account: self.account,
            account_name,
            floor: select_floor(account.hiding_floor),
            deletion_floor: select_floor(account.deletion_floor),
            topic_key: self.topic_key,
            partition: self.partition,
            min_id: self.min_id,
            max_id: self.max_id,
            min_offset: self.min_offset,
            max_offset: self.max_offset,
            is_in_object_store: self.is_in_object_store,
            patches: self.patches.map(Patches::decode).unwrap_or_default(),
        }
    }
}

define_row! {
    /// The columns of [`ACCOUNT_SELECT`].
    pub(crate) struct AccountColumns<'r> {
        name: DeferredColumns<'r, UserText>,
        hiding_floor: Time,
        deletion_floor: Time,
    }
}

define_row! {
    /// The columns of [`PART_SELECT`] and [`ACCOUNT_SELECT`].
    struct JoinedPartRow<'r> {
        part: PartRow<'r>,
        account: AccountColumns<'r>,
    }
}

/// Returns a handler that appends each row, which has [`PART_SELECT`] and [`ACCOUNT_SELECT`], to `parts`.
pub(crate) fn decode_joined_parts(parts: &mut Vec<Part>) -> impl FnMut(Row) -> Result<()> {
    |row| {
        let JoinedPartRow { part, account } = row.decode()?;
        parts.push(part.into_part(account.name.decode()?.into_string().into(), &account));
        Ok(())
    }
}

/// Returns the parts of `segment_keys`, sorted by segment and ordinal. A segment that a merge has replaced has none.
pub async fn list_parts_of_segments(
    connection: &mut Connection,
    segment_keys: &[SegmentKey],
) -> Result<Vec<Part>> {
    let statement = connection.build_lookup(
        "segment_parts p CROSS JOIN accounts a",
        &format!("{PART_SELECT}, {ACCOUNT_SELECT}"),
        "p.segment = segment_key AND a.key = p.account",
    );
    let input_rows = segment_keys.iter().map(|key| [(*key).into()]).collect();
    let mut parts = Vec::new();
    connection
        .stream_with_rows(["segment_key"], input_rows, &statement, decode_joined_parts(&mut parts))
        .await?;
    parts.sort_unstable_by_key(|part| (part.segment_key, part.ordinals.start));
    Ok(parts)
}
