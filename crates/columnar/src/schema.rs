//! The schema and the writer properties of a Parquet export.

use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type;

use crate::columns::{COLUMNS, ColumnSource};

/// The size limit of a data page and of a dictionary, both of which the column writer buffers.
const MAX_PAGE_BYTES: usize = 256 * 1024;
/// The columns whose values seldom repeat, so that a dictionary would only cost time.
const HIGH_CARDINALITY_COLUMNS: [&str; 4] = ["id", "created_at", "position", "details"];

/// Returns the name and source of each top-level column: those of CSV, and then `unknown_fields`.
pub(super) fn iter_columns() -> impl Iterator<Item = (&'static str, ColumnSource)> {
    let unknown_fields_source = ColumnSource::Text(|row| row.entry.unknown_fields_to_json().map(Into::into));
    COLUMNS.into_iter().chain([("unknown_fields", unknown_fields_source)])
}

/// Builds the file's schema. JSON text is annotated as `STRING`, because some readers treat `JSON` as binary.
pub(super) fn build_schema() -> Result<Type> {
    let field_declarations: String = iter_columns()
        .map(|(name, source)| match source {
            ColumnSource::Text(_) => format!("optional binary {name} (STRING);"),
            // `true` is `isAdjustedToUTC`.
            ColumnSource::Timestamp(_) => format!("required int64 {name} (TIMESTAMP(MILLIS, true));"),
            ColumnSource::Boolean(_) => format!("required boolean {name};"),
            ColumnSource::References => format!(
                "optional group {name} (LIST) {{
                    repeated group list {{
                        required group element {{
                            required binary type (STRING);
                            required binary id (STRING);
                            optional binary name (STRING);
                        }}
                    }}
                }}"
            ),
        })
        .collect();
    parse_message_type(&format!("message entry {{ {field_declarations} }}"))
}

pub(super) fn build_writer_properties() -> WriterProperties {
    let mut properties_builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_data_page_size_limit(MAX_PAGE_BYTES)
        .set_dictionary_page_size_limit(MAX_PAGE_BYTES)
        // Page statistics and offset indexes would stay in memory until the footer is written.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for column_name in HIGH_CARDINALITY_COLUMNS {
        properties_builder = properties_builder.set_column_dictionary_enabled(column_name.into(), false);
    }
    properties_builder.build()
}
