//! Tests of the Parquet encoder's row groups and memory estimate.

use std::sync::Arc;

use annal_shared::limits::MAX_ENTRY_BYTES;
use annal_shared::{Entry, EntryId, Position, PositionedEntry, Time};
use bytes::Bytes;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::encoder::{ParquetEncoder, ROW_GROUP_BYTES};

/// A summary size at which 34 entries reach `ROW_GROUP_BYTES`.
const LARGE_SUMMARY_BYTES: usize = 250_000;

/// Encodes `entry_count` entries whose summaries have `summary_bytes` each. Returns the file's metadata, and how
/// much the encoder's memory estimate grew.
fn encode_entries(entry_count: u32, summary_bytes: usize) -> (ParquetMetaData, usize) {
    let mut encoder = ParquetEncoder::new(Vec::new()).unwrap();
    let initial_estimate = encoder.estimate_peak_memory();
    for entry_number in 0..entry_count {
        let summary = format!("{entry_number}{}", ".".repeat(summary_bytes));
        let entry = Entry::new(EntryId::from_u128(entry_number.into()), "acme", "note").summary(summary);
        let row = PositionedEntry {
            entry: Arc::new(entry),
            position: Position { topic: "entries".into(), partition: 0, offset: entry_number.into() },
            received_at: Time::from_millis(0),
            redaction: None,
            blinding: None,
        };
        encoder.write_entry(&row).unwrap();
    }
    let estimate_growth = encoder.estimate_peak_memory() - initial_estimate;
    let parse_metadata = |file_bytes: &[u8]| {
        ParquetMetaDataReader::new().parse_and_finish(&Bytes::copy_from_slice(file_bytes))
    };
    assert!(parse_metadata(encoder.flush_output().unwrap()).is_err(), "the file is valid without a footer");
    encoder.write_footer().unwrap();
    (parse_metadata(encoder.flush_output().unwrap()).unwrap(), estimate_growth)
}

#[test]
fn write_entry_bounds_row_groups_by_size_when_entries_are_large() {
    let (metadata, _) = encode_entries(100, LARGE_SUMMARY_BYTES);
    let row_counts: Vec<_> = metadata.row_groups().iter().map(|row_group| row_group.num_rows()).collect();
    assert_eq!(row_counts, [34, 34, 32]);
    for row_group in metadata.row_groups() {
        let uncompressed_bytes = row_group.total_byte_size() as usize;
        let max_bytes = ROW_GROUP_BYTES + MAX_ENTRY_BYTES;
        assert!(uncompressed_bytes < max_bytes, "expected under {max_bytes} bytes, got {uncompressed_bytes}");
    }
}

#[test]
fn estimate_peak_memory_covers_the_metadata_of_each_row_group() {
    let (small_file_metadata, _) = encode_entries(1, LARGE_SUMMARY_BYTES);
    let (large_file_metadata, estimate_growth) = encode_entries(100, LARGE_SUMMARY_BYTES);
    let metadata_growth = large_file_metadata.memory_size() - small_file_metadata.memory_size();
    assert!(
        metadata_growth < estimate_growth,
        "expected the metadata to grow by under {estimate_growth} bytes, got {metadata_growth}"
    );
}
