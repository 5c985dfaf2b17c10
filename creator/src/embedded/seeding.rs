//! Seeds the entry partition of `annal dev`. No other stack reads its log, so it needs no seed records.

use annal_shared::proof::{PartitionSeed, SeedKind, SeedRecord};

use super::PARTITION;
use crate::apply::{ApplyError, BatchWriter, WriteBatch};
use crate::progress::{PartitionProgress, ProgressUpdate, load_progress};

/// Returns the seed of `progress` with new random bytes mixed in, so that a copy of the file predicts no later salt.
pub(super) fn refresh_seed(progress: PartitionProgress) -> Option<PartitionSeed> {
    let seed_record = SeedRecord { kind: SeedKind::Start, random_bytes: rand::random() };
    PartitionSeed::apply_seed_record(progress.seed, &seed_record, progress.next_offset)
}

/// Stores a seed for `entry_topic` unless it has one.
pub(super) async fn start_coverage(writer: &mut BatchWriter, entry_topic: &str) -> Result<(), ApplyError> {
    let progress =
        load_progress(writer.connection(), entry_topic).await?.remove(&PARTITION).unwrap_or_default();
    if progress.seed.is_some() {
        return Ok(());
    }
    let progress_update = ProgressUpdate {
        topic: entry_topic.into(),
        partition: PARTITION,
        expected_offset: progress.next_offset,
        new_progress: PartitionProgress { seed: refresh_seed(progress), ..progress },
    };
    writer.apply_batch(&WriteBatch { progress_updates: vec![progress_update], ..WriteBatch::default() }).await
}
