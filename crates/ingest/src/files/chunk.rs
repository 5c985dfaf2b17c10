//! Unconverted events, in chunks of a bounded size.

use std::sync::Arc;

use super::header::CsvHeader;

const MAX_CHUNK_EVENT_COUNT: usize = 2000;
/// A chunk is full when its cost reaches this value. See [`Chunk::get_cost_bytes`].
pub const MAX_CHUNK_BYTES: usize = 1024 * 1024;

/// One event of a file, before conversion.
pub(super) enum RawEvent {
    Json(Vec<u8>),
    /// A record from a wrapper that repeats a key. `last_json` is the record under the last value of that key, and
    /// `earlier_json` has its versions under the earlier values.
    Versions {
        last_json: Vec<u8>,
        earlier_json: Vec<Vec<u8>>,
    },
    Row {
        cells: csv::ByteRecord,
        /// The cells as RFC 4180 reads them, if the CSV file's backslash escapes make them differ from `cells`.
        standard_cells: Option<csv::ByteRecord>,
        header: Arc<CsvHeader>,
    },
    /// An event that was too large to parse, after truncation.
    Truncated(Box<Self>),
    /// Input that cannot be read as an event, with the rule that it violates.
    Invalid(String),
    /// A record that matches none of the map's `forms`.
    UnknownForm,
}

impl RawEvent {
    /// Returns the event inside `Truncated`, or `self` for any other variant.
    pub fn without_truncation(&self) -> &Self {
        if let Self::Truncated(event) = self { event } else { self }
    }

    fn estimate_memory_bytes(&self) -> usize {
        match self {
            Self::Json(json) => json.len(),
            Self::Versions { last_json, earlier_json } => {
                last_json.len() + earlier_json.iter().map(Vec::len).sum::<usize>()
            }
            Self::Row { cells, standard_cells, .. } => {
                let measure_row =
                    |row: &csv::ByteRecord| row.as_slice().len() + row.len() * size_of::<usize>();
                measure_row(cells) + standard_cells.as_ref().map_or(0, measure_row)
            }
            Self::Truncated(event) => event.estimate_memory_bytes(),
            Self::Invalid(message) => message.len(),
            Self::UnknownForm => 0,
        }
    }
}

/// Consecutive events of a file, each with its line number.
#[derive(Default)]
pub struct Chunk {
    pub(super) raw_events: Vec<(usize, RawEvent)>,
    memory_bytes: usize,
}

impl Chunk {
    pub(super) fn push_item(&mut self, line_number: usize, raw_event: RawEvent) {
        self.memory_bytes += raw_event.estimate_memory_bytes();
        self.raw_events.push((line_number, raw_event));
    }

    /// Returns the larger of the chunk's memory use and a fixed cost per event, so that one limit,
    /// [`MAX_CHUNK_BYTES`], bounds both the size and the number of its events.
    pub fn get_cost_bytes(&self) -> usize {
        self.memory_bytes.max(self.raw_events.len() * MAX_CHUNK_BYTES / MAX_CHUNK_EVENT_COUNT)
    }
}
