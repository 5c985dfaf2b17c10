//! Defines the input formats, and converts each event of a chunk to a Kafka record.

use annal_publisher::PreparedRecord;
use annal_shared::mask::Mask;
use annal_shared::{EntryDraft, Reason, ValidationErrors};

use super::chunk::{Chunk, RawEvent};
use super::converted::{ConvertedChunk, ConvertedEvent, LineError};
use super::header::ENCODING_HINT;
use super::oversized::TOO_LARGE_MESSAGE;
use super::pagerduty;
use super::unwrap::ItemQueue;
use crate::mapping::{EventImporter, EventVersions, ImportResult, Mapping, SourceEvent};
use crate::times::TimeParser;

/// The kind of events in a file, with the settings for converting them.
pub enum InputFormat {
    /// Annal's own entries, as a producer writes them or a stack serves them.
    Entries { mask: Mask, time_parser: TimeParser },
    /// PagerDuty's log entries and audit records.
    PagerDuty { account: String, mask: Mask, time_parser: TimeParser },
    /// Events that `mapping` converts. `account` and `source` override the map's fields of those names.
    Mapped { account: String, source: Option<String>, mapping: Box<Mapping> },
}

impl InputFormat {
    /// Returns whether conversion may generate IDs. Generated IDs increase in file order only if the chunks are
    /// converted sequentially.
    pub fn may_generate_ids(&self) -> bool {
        matches!(self, Self::Entries { .. })
    }

    /// Returns the paths that the map requires and that no JSON event converted so far has contained.
    pub fn list_unseen_paths(&self) -> Vec<String> {
        match self {
            Self::Entries { .. } | Self::PagerDuty { .. } => Vec::new(),
            Self::Mapped { mapping, .. } => mapping.referenced_keys().required_paths.list_unseen_paths(),
        }
    }

    /// Returns the keys under which a JSON file may nest its events, or `None` if the format has no nesting.
    pub(super) fn get_wrapper_keys(&self) -> Option<Vec<String>> {
        match self {
            Self::Entries { .. } => None,
            Self::PagerDuty { .. } => Some(annal_pagerduty::RESPONSE_WRAPPER_KEYS.map(str::to_owned).into()),
            Self::Mapped { mapping, .. } => Some(mapping.wrapper_keys().into()),
        }
    }

    /// Converts each event of `chunk`. An invalid event becomes an error, and does not affect the others.
    pub fn convert_chunk(&self, chunk: Chunk) -> ConvertedChunk {
        let mut converted_chunk = ConvertedChunk {
            records: Vec::with_capacity(chunk.raw_events.len()),
            ..ConvertedChunk::default()
        };
        let mut queue = ItemQueue::new(chunk.raw_events);
        let mapping = if let Self::Mapped { mapping, .. } = self { Some(&**mapping) } else { None };
        while let Some((line_number, raw_event)) = queue.pop_item(mapping) {
            match self.convert_event(&raw_event, &mut queue) {
                Ok(Some(event)) => converted_chunk.push_event(line_number, event),
                Ok(None) if queue.is_replaced => {}
                Ok(None) => converted_chunk.skipped_count += 1,
                Err(message) => converted_chunk.errors.push(LineError { line_number, message }),
            }
        }
        converted_chunk.unknown_records = queue.unknown_records;
        converted_chunk
    }

    /// Formats `errors`, and adds the map's expression to each error about a missing field, because the entry's
    /// field names do not occur in the input file.
    fn describe_errors_with_expressions(&self, errors: ValidationErrors) -> String {
        let mapping = match self {
            Self::Mapped { mapping, .. } if errors.reason() != Reason::NotUtf8 => mapping,
            _ => return describe_errors(&errors),
        };
        let messages =
            errors.into_vec().into_iter().map(|error| match mapping.get_expression_excerpt(&error.field) {
                Some(excerpt) if error.rule.starts_with("is required") => {
                    format!("{error} (the map reads `{excerpt}`)")
                }
                _ => error.to_string(),
            });
        messages.collect::<Vec<_>>().join("; ")
    }

    /// Returns `None` for an event that is skipped, or unwrapped into `queue`. The error is the violated rule.
    fn convert_event(
        &self,
        raw_event: &RawEvent,
        queue: &mut ItemQueue,
    ) -> Result<Option<ConvertedEvent>, String> {
        let is_truncated = matches!(raw_event, RawEvent::Truncated(_));
        let result = match (self, raw_event.without_truncation()) {
            (_, RawEvent::Invalid(error_message)) => return Err(error_message.clone()),
            // A producer's own entry is never altered.
            (Self::Entries { .. }, _) if is_truncated => return Err(TOO_LARGE_MESSAGE.to_owned()),
            (Self::Entries { mask, time_parser }, RawEvent::Json(json)) => {
                convert_entry(json, mask, time_parser)
            }
            (Self::PagerDuty { account, mask, time_parser }, RawEvent::Json(json)) => {
                pagerduty::convert_event(account, json, mask, time_parser, is_truncated).map(Some)
            }
            (Self::Mapped { account, source, mapping }, raw_event) => {
                let importer = EventImporter {
                    mapping,
                    account,
                    source: source.as_deref(),
                    delimiter: None,
                    is_truncated,
                    standard_row: None,
                };
                let import_result = match raw_event {
                    RawEvent::Json(json) => match SourceEvent::parse(json) {
                        Ok(record) => import_record(importer, &record, queue),
                        Err(error) if matches!(error.reason, Reason::TooDeep | Reason::RepeatedKey) => {
                            import_versions(importer, json, &[], queue)
                        }
                        Err(error) => Err(error.into()),
                    },
                    RawEvent::Versions { last_json, earlier_json } => {
                        import_versions(importer, last_json, earlier_json, queue)
                    }
                    RawEvent::Row { cells, standard_cells, header } => {
                        let standard_row =
                            standard_cells.as_ref().and_then(|cells| header.build_event(cells, mapping).ok());
                        let importer = EventImporter {
                            delimiter: Some(header.delimiter),
                            standard_row: standard_row.as_ref(),
                            ..importer
                        };
                        import_record(importer, &header.build_event(cells, mapping)?, queue)
                    }
                    RawEvent::Truncated(_) | RawEvent::Invalid(_) | RawEvent::UnknownForm => {
                        unreachable!("these are handled above, and by `ItemQueue::pop_item`")
                    }
                };
                import_result.map(|imported_record| {
                    imported_record.map(|imported_record| ConvertedEvent {
                        record: imported_record.record,
                        was_redacted: false,
                        is_reduced: imported_record.is_reduced,
                        has_content_id: imported_record.has_content_id,
                    })
                })
            }
            (Self::Entries { .. } | Self::PagerDuty { .. }, _) => {
                unreachable!("rows and versions are read only for `Mapped`, because they require a map")
            }
        };
        result.map_err(|errors| {
            let message = self.describe_errors_with_expressions(errors);
            let is_large_document =
                is_truncated && matches!(raw_event.without_truncation(), RawEvent::Json(_));
            if is_large_document { format!("{message}; {TOO_LARGE_MESSAGE}") } else { message }
        })
    }
}

/// Imports `record` if it is an event, and otherwise adds its content to `queue`.
fn import_record(importer: EventImporter<'_>, record: &SourceEvent, queue: &mut ItemQueue) -> ImportResult {
    let is_wrapper = queue.unwrap_record(importer.mapping, record, &[], importer.is_truncated);
    if is_wrapper { Ok(None) } else { importer.import_event(record) }
}

/// Like [`import_record`], for a record `json` that is too deep, repeats a key, or has the versions `earlier_json`.
fn import_versions(
    importer: EventImporter<'_>,
    json: &[u8],
    earlier_json: &[Vec<u8>],
    queue: &mut ItemQueue,
) -> ImportResult {
    let mut versions = EventVersions::parse(json)?;
    for json in earlier_json {
        versions.earlier_versions.push(EventVersions::parse(json)?.last_version);
    }
    let is_wrapper = queue.unwrap_record(
        importer.mapping,
        &versions.last_version,
        &versions.earlier_versions,
        importer.is_truncated,
    );
    if is_wrapper { Ok(None) } else { importer.import_versions(&versions) }
}

/// Converts one of Annal's own entries. Returns `None` for an erasure notice.
fn convert_entry(
    json: &[u8],
    mask: &Mask,
    time_parser: &TimeParser,
) -> Result<Option<ConvertedEvent>, ValidationErrors> {
    let draft =
        EntryDraft::parse_with_time_parser(json, mask, &|time_text| time_parser.parse_time(time_text))?;
    if draft.is_notice() {
        return Ok(None);
    }
    let was_redacted = draft.was_redacted();
    let record = PreparedRecord::from_draft(draft, mask)?;
    Ok(Some(ConvertedEvent { record, was_redacted, is_reduced: false, has_content_id: false }))
}

/// Formats `errors`, and suggests an encoding if the input is not UTF-8.
fn describe_errors(errors: &ValidationErrors) -> String {
    if errors.reason() == Reason::NotUtf8 { format!("{errors}; {ENCODING_HINT}") } else { errors.to_string() }
}
