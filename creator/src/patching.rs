//! Records changes to stored entries in the catalogue. Reads apply them at once, and compaction later rewrites the
//! segments. A writer must hold `LockMode::Exclusive`, so that no merge replaces the segments meanwhile.

use annal_shared::{EntryId, Position, Time};
use annal_store::rows::{ALL_ACCOUNTS_KEY, AccountKey, encode_position};
use annal_store::segment::SegmentKey;
use annal_store::storage::{Part, Patch};
use annal_store::{Connection, Result, Sql};

/// Adds the patches to each part, whose `patches` must be current. A part must not occur twice.
pub(crate) async fn add_patches(
    connection: &mut Connection,
    patched_parts: Vec<(Part, Vec<(EntryId, Patch)>)>,
) -> Result<()> {
    let mut segment_keys = Vec::new();
    let mut input_rows = Vec::new();
    for (mut part, new_patches) in patched_parts {
        part.patches.extend(new_patches);
        segment_keys.push(part.segment_key);
        input_rows.push([
            part.segment_key.into(),
            (part.ordinals.start as i32).into(),
            part.patches.encode().into(),
        ]);
    }
    let statement =
        connection.build_column_update("segment_parts", &["segment", "first_ordinal"], &["patches"]);
    connection.execute_with_rows(["segment", "first_ordinal", "patches"], input_rows, &statement).await?;
    mark_segments_changed(connection, segment_keys).await
}

/// Requests a rewrite of `segment_keys`, which may have duplicates.
pub(crate) async fn mark_segments_changed(
    connection: &mut Connection,
    mut segment_keys: Vec<SegmentKey>,
) -> Result<()> {
    segment_keys.sort_unstable();
    segment_keys.dedup();
    let statement = connection.build_update("segments", &["key"], "change_count = change_count + 1");
    connection
        .execute_with_rows(["key"], segment_keys.into_iter().map(|key| [key.into()]).collect(), &statement)
        .await
}

/// Requests a rewrite of the segments that have entries below `floors`, or tombstones that they make unnecessary.
pub(crate) async fn mark_segments_below_floors(
    connection: &mut Connection,
    floors: &[(AccountKey, Time)],
) -> Result<()> {
    let mut input_rows = Vec::new();
    for &(account, floor) in floors {
        if account == ALL_ACCOUNTS_KEY {
            // Without the test of `inherits_floors`, each floor would rewrite all that a hold or a rule retains.
            let sql = Sql::new(
                "UPDATE segments SET change_count = change_count + 1 WHERE oldest_at < $1 AND (\
                    SELECT 1 FROM segment_parts p WHERE p.segment = segments.key AND p.min_id < $2 AND p.next_expiry_at < $1 \
                        AND (SELECT inherits_floors FROM accounts WHERE key = p.account) LIMIT 1) = 1",
            );
            connection.execute(sql.bind(floor).bind(EntryId::from_parts(floor, 0))).await?;
        } else {
            input_rows.push([account.into(), EntryId::from_parts(floor, 0).into(), floor.into()]);
        }
    }
    // No floor applies to the notices, which are the entries of the erasure topics.
    let statement = connection.build_lookup(
        "segment_parts",
        "segment",
        "account = account_key AND min_id < floor_id AND next_expiry_at < floor_time \
         AND log_topic NOT IN (SELECT key FROM topics WHERE role = 'erasures')",
    );
    let rows =
        connection.fetch_with_rows(["account_key", "floor_id", "floor_time"], input_rows, &statement).await?;
    mark_segments_changed(connection, rows.iter().map(|row| row.decode()).collect::<Result<_>>()?).await
}

/// Requests a rewrite of the segments that may retain a displaced entry at one of `purged_positions`.
pub(crate) async fn mark_segments_with_purged_rows(
    connection: &mut Connection,
    purged_positions: &[Position],
) -> Result<()> {
    let statement = connection.build_lookup(
        "unserved u CROSS JOIN segment_parts p",
        "p.segment",
        "u.log_topic = topic_key AND u.log_partition = partition_id AND u.log_offset = purged_offset \
         AND p.account = u.account AND p.max_id >= u.id AND p.min_id <= u.id AND p.patches IS NOT NULL",
    );
    let input_rows = purged_positions.iter().map(encode_position).collect();
    let rows = connection
        .fetch_with_rows(["topic_key", "partition_id", "purged_offset"], input_rows, &statement)
        .await?;
    mark_segments_changed(connection, rows.iter().map(|row| row.decode()).collect::<Result<_>>()?).await
}
