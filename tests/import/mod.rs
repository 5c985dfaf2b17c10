//! `annal import` and `annal publish`: file formats, maps and masking.

mod builtin_maps;
mod cells;
mod commands;
mod escapes;
mod file_formats;
mod maps;
mod masking;
mod preflight;
mod reduced;
mod times;
mod vendor_forms;
mod vendor_ids;
mod vendor_timelines;

use annal_ingest::files::{self, InputFormat};
use annal_ingest::mapping::Mapping;
use annal_ingest::times::TimeParser;
use annal_shared::mask::Mask;
use serde_json::Value;

/// The result of converting one file.
#[derive(Debug, Default, PartialEq)]
struct ImportResult {
    /// The record values that would be appended to the log.
    records: Vec<String>,
    errors: Vec<String>,
    /// The number of events that the map omitted without an error.
    skipped_count: usize,
}

impl ImportResult {
    /// Asserts that there were no errors, and returns the entries.
    #[track_caller]
    fn parse_entries(&self) -> Vec<Value> {
        assert_eq!(self.errors, [""; 0]);
        self.records.iter().map(|record| serde_json::from_str(record).unwrap()).collect()
    }

    /// Asserts that there is exactly one error for each of `expected_substrings`, in order, and that it contains
    /// that substring.
    #[track_caller]
    fn assert_errors(&self, expected_substrings: &[&str]) {
        let all_match =
            self.errors.iter().zip(expected_substrings).all(|(error, substring)| error.contains(substring));
        assert!(
            all_match && self.errors.len() == expected_substrings.len(),
            "expected {expected_substrings:#?}, got {:#?}",
            self.errors
        );
    }
}

/// Converts the bytes of `file` as `annal import` would, without publishing.
fn import_file(format: &InputFormat, file: impl AsRef<[u8]>) -> ImportResult {
    let mut result = ImportResult::default();
    let read_result =
        files::read_chunks(files::decode_input(file.as_ref(), None).unwrap(), format, |chunk| {
            let converted_chunk = format.convert_chunk(chunk);
            result.records.extend(converted_chunk.records.iter().map(|record| record.value().to_owned()));
            result.errors.extend(converted_chunk.errors.iter().map(ToString::to_string));
            result.errors.extend(
                converted_chunk.unknown_records.iter().map(|records| records.first_error.to_string()),
            );
            result.skipped_count += converted_chunk.skipped_count;
            true
        });
    result.errors.extend(read_result.err().map(|error| error.to_string()));
    result
}

/// Returns the input format for `map_name_or_toml`, which is the name of a built-in map or the text of a map.
fn build_mapped_format(map_name_or_toml: &str) -> InputFormat {
    let mapping =
        Mapping::parse(annal_ingest::maps::find_built_in_map(map_name_or_toml).unwrap_or(map_name_or_toml))
            .unwrap()
            .into();
    InputFormat::Mapped { account: "acme".to_owned(), source: None, mapping }
}

fn build_pagerduty_format(masked_keys: &[&str]) -> InputFormat {
    InputFormat::PagerDuty {
        account: "acme".to_owned(),
        mask: Mask::new(masked_keys),
        time_parser: TimeParser::default(),
    }
}

fn compress_gzip(file_content: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, file_content.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn get_id_time(entry: &Value) -> String {
    entry["id"].as_str().unwrap().parse::<annal_shared::EntryId>().unwrap().time().to_string()
}
