//! Encodes entries as a Parquet file, one row group at a time. It is synchronous, and independent of HTTP.

use std::io::Write;
use std::sync::Arc;

use annal_shared::wire::PARQUET_ENTRY_COUNT_KEY;
use annal_shared::{PositionedEntry, Reference};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;

use super::column_buffer::{ColumnBuffer, LeafValue};
use super::schema::{build_schema, build_writer_properties, iter_columns};
use crate::columns::ColumnSource;

/// The uncompressed size at which a row group is written.
pub(super) const ROW_GROUP_BYTES: usize = 8 * 1024 * 1024;
/// The memory for a row group's last entry, the column writer's pages and dictionary, and the zstd context.
const WORKING_MEMORY_BYTES: usize = 3 * 1024 * 1024;
/// An estimate of the metadata that the file writer retains for each column of each row group, for the footer.
const COLUMN_CHUNK_METADATA_BYTES: usize = 1024;

/// Writes entries to `W` as Parquet. The output is a valid file only after [`Self::write_footer`].
pub struct ParquetEncoder<W: Write + Send> {
    file_writer: SerializedFileWriter<W>,
    /// One buffer for each leaf column, in the order of the schema.
    column_buffers: Vec<ColumnBuffer>,
    /// The total size of the values in `column_buffers`.
    buffered_bytes: usize,
    entry_count: u64,
}

impl<W: Write + Send> ParquetEncoder<W> {
    pub fn new(output: W) -> Result<Self> {
        let file_writer = SerializedFileWriter::new(
            output,
            Arc::new(build_schema()?),
            Arc::new(build_writer_properties()),
        )?;
        let leaf_count = file_writer.schema_descr().num_columns();
        let column_buffers = (0..leaf_count).map(|_| ColumnBuffer::default()).collect();
        Ok(Self { file_writer, column_buffers, buffered_bytes: 0, entry_count: 0 })
    }

    /// Buffers `row`, and writes the row group if it has reached `ROW_GROUP_BYTES`.
    pub fn write_entry(&mut self, row: &PositionedEntry) -> Result<()> {
        let mut column_buffers = self.column_buffers.iter_mut();
        let mut get_next_buffer = || column_buffers.next().expect("each leaf column has a buffer");
        // The last two arguments of `push_value` are `definition_level`, which is 1 for an optional value that is
        // present, and `repetition_level`, which is 0 outside a list.
        for (_, source) in iter_columns() {
            self.buffered_bytes += match source {
                ColumnSource::Text(get_cell) => match get_cell(row) {
                    Some(cell) => get_next_buffer().push_value(LeafValue::Text(&cell), 1, 0),
                    None => get_next_buffer().push_value(LeafValue::Null, 0, 0),
                },
                ColumnSource::Timestamp(get_time) => {
                    get_next_buffer().push_value(LeafValue::Integer(get_time(row).millis()), 0, 0)
                }
                ColumnSource::Boolean(get_boolean) => {
                    get_next_buffer().push_value(LeafValue::Boolean(get_boolean(row)), 0, 0)
                }
                ColumnSource::References => push_references(
                    row.entry.related.as_deref(),
                    [get_next_buffer(), get_next_buffer(), get_next_buffer()],
                ),
            };
        }
        self.entry_count += 1;
        if self.buffered_bytes >= ROW_GROUP_BYTES {
            self.write_row_group()?;
        }
        Ok(())
    }

    /// Writes `byte_count` zeros before the next row group. Readers skip them, because the footer has the offset of
    /// each column chunk.
    pub fn write_padding(&mut self, byte_count: usize) -> Result<()> {
        Ok(self.file_writer.write_all(&vec![0; byte_count])?)
    }

    /// Writes the buffered entries and the footer, which completes the file.
    pub fn write_footer(&mut self) -> Result<()> {
        if self.buffered_bytes > 0 {
            self.write_row_group()?;
        }
        let entry_count_metadata =
            KeyValue::new(PARQUET_ENTRY_COUNT_KEY.to_owned(), self.entry_count.to_string());
        self.file_writer.append_key_value_metadata(entry_count_metadata);
        self.file_writer.finish().map(drop)
    }

    /// Flushes the bytes that have been encoded so far, and returns the output so that the caller can drain it.
    pub fn flush_output(&mut self) -> Result<&mut W> {
        self.file_writer.flush()?;
        Ok(self.file_writer.inner_mut())
    }

    /// Estimates the peak memory, in bytes, until the next row group has been written. It includes that row group's
    /// output.
    pub fn estimate_peak_memory(&self) -> usize {
        let row_group_count = self.file_writer.flushed_row_groups().len() + 1;
        let metadata_bytes = row_group_count * self.column_buffers.len() * COLUMN_CHUNK_METADATA_BYTES;
        ROW_GROUP_BYTES + WORKING_MEMORY_BYTES + metadata_bytes
    }

    fn write_row_group(&mut self) -> Result<()> {
        let mut row_group_writer = self.file_writer.next_row_group()?;
        for column_buffer in &mut self.column_buffers {
            let column_writer = row_group_writer.next_column()?.expect("each buffer has a leaf column");
            std::mem::take(column_buffer).write_column_chunk(column_writer)?;
        }
        self.buffered_bytes = 0;
        row_group_writer.close().map(drop)
    }
}

/// Appends one row of `related` to the buffers of its leaf columns `type`, `id` and `name`. Returns the number of
/// bytes that were added.
fn push_references(references: Option<&[Reference]>, leaf_buffers: [&mut ColumnBuffer; 3]) -> usize {
    // The definition levels of the leaf columns of `related`.
    const NULL_LIST_LEVEL: i16 = 0;
    const EMPTY_LIST_LEVEL: i16 = 1;
    const ELEMENT_LEVEL: i16 = 2;
    const NAME_LEVEL: i16 = 3;

    let Some(references @ [_, ..]) = references else {
        let definition_level = if references.is_some() { EMPTY_LIST_LEVEL } else { NULL_LIST_LEVEL };
        let push_null = |buffer: &mut ColumnBuffer| buffer.push_value(LeafValue::Null, definition_level, 0);
        return leaf_buffers.into_iter().map(push_null).sum();
    };
    let [type_buffer, id_buffer, name_buffer] = leaf_buffers;
    let mut added_bytes = 0;
    for (index, reference) in references.iter().enumerate() {
        let repetition_level = i16::from(index > 0);
        added_bytes +=
            type_buffer.push_value(LeafValue::Text(&reference.kind), ELEMENT_LEVEL, repetition_level);
        added_bytes += id_buffer.push_value(LeafValue::Text(&reference.id), ELEMENT_LEVEL, repetition_level);
        added_bytes += match &reference.name {
            Some(name) => name_buffer.push_value(LeafValue::Text(name), NAME_LEVEL, repetition_level),
            None => name_buffer.push_value(LeafValue::Null, ELEMENT_LEVEL, repetition_level),
        };
    }
    added_bytes
}
