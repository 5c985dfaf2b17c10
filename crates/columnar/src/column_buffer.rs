//! Buffers the values of one leaf column until its row group is written.
//!
//! Parquet encodes nesting as two numbers for each value. The definition level counts the optional or repeated
//! fields on the column's path that are present. The repetition level is 0 at the start of a row, and 1 for each
//! further element of a list.

use bytes::Bytes;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::writer::SerializedColumnWriter;

/// The size at which a [`ValueBatch`] is complete. Each batch is freed once it is compressed, so that a row group
/// is never in memory twice.
const MAX_BATCH_BYTES: usize = 64 * 1024;

/// One value of a leaf column.
#[derive(Clone, Copy)]
pub(super) enum LeafValue<'a> {
    Null,
    Text(&'a str),
    Integer(i64),
    Boolean(bool),
}

/// The values of consecutive rows. Only the fields for the column's physical type are used.
#[derive(Default)]
struct ValueBatch {
    definition_levels: Vec<i16>,
    repetition_levels: Vec<i16>,
    /// The concatenated text values.
    text_bytes: Vec<u8>,
    text_lengths: Vec<u32>,
    integers: Vec<i64>,
    booleans: Vec<bool>,
    /// The total size of the elements of the other fields.
    size_bytes: usize,
}

/// The values of one leaf column in the current row group.
#[derive(Default)]
pub(super) struct ColumnBuffer {
    complete_batches: Vec<ValueBatch>,
    current_batch: ValueBatch,
}

impl ColumnBuffer {
    /// Appends `value`, and returns the number of bytes that it occupies.
    pub fn push_value(
        &mut self,
        value: LeafValue<'_>,
        definition_level: i16,
        repetition_level: i16,
    ) -> usize {
        // The column writer requires each batch to start at a row boundary.
        if repetition_level == 0 && self.current_batch.size_bytes >= MAX_BATCH_BYTES {
            let mut complete_batch = std::mem::take(&mut self.current_batch);
            complete_batch.shrink_to_fit();
            self.complete_batches.push(complete_batch);
        }
        let batch = &mut self.current_batch;
        batch.definition_levels.push(definition_level);
        batch.repetition_levels.push(repetition_level);
        let value_bytes = match value {
            LeafValue::Null => 0,
            LeafValue::Text(text_value) => {
                batch.text_bytes.extend_from_slice(text_value.as_bytes());
                // `MAX_ENTRY_BYTES` is far below `u32::MAX`.
                batch.text_lengths.push(text_value.len() as u32);
                text_value.len() + size_of::<u32>()
            }
            LeafValue::Integer(integer_value) => {
                batch.integers.push(integer_value);
                size_of::<i64>()
            }
            LeafValue::Boolean(boolean_value) => {
                batch.booleans.push(boolean_value);
                size_of::<bool>()
            }
        };
        let added_bytes = value_bytes + size_of_val(&definition_level) + size_of_val(&repetition_level);
        batch.size_bytes += added_bytes;
        added_bytes
    }

    /// Encodes and compresses the buffered values as one column chunk.
    pub fn write_column_chunk(self, mut column_writer: SerializedColumnWriter<'_>) -> Result<()> {
        for batch in self.complete_batches.into_iter().chain([self.current_batch]) {
            batch.write_values(column_writer.untyped())?;
        }
        column_writer.close()
    }
}

impl ValueBatch {
    fn shrink_to_fit(&mut self) {
        self.definition_levels.shrink_to_fit();
        self.repetition_levels.shrink_to_fit();
        self.text_bytes.shrink_to_fit();
        self.text_lengths.shrink_to_fit();
        self.integers.shrink_to_fit();
        self.booleans.shrink_to_fit();
    }

    fn write_values(self, column_writer: &mut ColumnWriter<'_>) -> Result<()> {
        // The writer ignores the levels that the column's schema does not have.
        let definition_levels = Some(&self.definition_levels[..]);
        let repetition_levels = Some(&self.repetition_levels[..]);
        match column_writer {
            ColumnWriter::ByteArrayColumnWriter(text_writer) => {
                let mut remaining_bytes = Bytes::from(self.text_bytes);
                let split_value = |length: &u32| ByteArray::from(remaining_bytes.split_to(*length as usize));
                let text_values: Vec<_> = self.text_lengths.iter().map(split_value).collect();
                text_writer.write_batch(&text_values, definition_levels, repetition_levels)
            }
            ColumnWriter::Int64ColumnWriter(integer_writer) => {
                integer_writer.write_batch(&self.integers, definition_levels, repetition_levels)
            }
            ColumnWriter::BoolColumnWriter(boolean_writer) => {
                boolean_writer.write_batch(&self.booleans, definition_levels, repetition_levels)
            }
            _ => unreachable!("`build_schema` declares only `binary`, `int64` and `boolean` columns"),
        }
        .map(drop)
    }
}
