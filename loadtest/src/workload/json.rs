//! Serializes an `EntrySpec` as the JSON of an entry.

use std::io::{self, Write};

use super::options::WorkloadOptions;
use super::preset::Preset;
use super::spec::{EntrySpec, MAX_RELATED_REFERENCES, hash_with_seed};
use super::{application, cloudtrail};
use crate::padding::PaddingPool;

/// The type and cardinality of the related references after the first two. The types repeat cyclically.
const EXTRA_REFERENCE_TYPES: [(&str, u64); 4] =
    [("host", 10_000), ("label", 4), ("order", 1_000_000), ("zone", 20)];

/// Larger than any entry of a preset.
const PRESET_CAPACITY_BYTES: usize = 2560;

/// Returns the JSON of `entry_spec`, with text from `padding` up to `options.entry_bytes` where possible.
pub fn serialize_entry(entry_spec: &EntrySpec, options: &WorkloadOptions, padding: &PaddingPool) -> Vec<u8> {
    if let Some(preset) = options.preset {
        let mut json = Vec::with_capacity(PRESET_CAPACITY_BYTES);
        let write_result = match preset {
            Preset::Application => application::write_entry(entry_spec, &mut json),
            Preset::Cloudtrail => cloudtrail::write_entry(entry_spec, &mut json),
        };
        write_result.expect("writing to a Vec cannot fail");
        return json;
    }
    let entry_bytes = options.entry_bytes as usize;
    let mut json = Vec::with_capacity(entry_bytes.max(512));
    let suffix = write_json_prefix(entry_spec, options, &mut json).expect("writing to a Vec cannot fail");
    // Padding is only valid inside a string, and the suffix `}` means that no string is open.
    let padding_bytes = if suffix == "}" { 0 } else { entry_bytes.saturating_sub(json.len() + suffix.len()) };
    json.extend_from_slice(padding.get_slice(padding_bytes, entry_spec.entry_number_hash).as_bytes());
    json.extend_from_slice(suffix.as_bytes());
    json
}

/// Writes the JSON that precedes the padding, and returns the suffix that follows it.
fn write_json_prefix(
    entry_spec: &EntrySpec,
    options: &WorkloadOptions,
    json: &mut Vec<u8>,
) -> io::Result<&'static str> {
    let EntrySpec {
        id, account, incident_number, service_number, index_in_incident, entry_number_hash, ..
    } = *entry_spec;
    let entry_type = entry_spec.get_type();
    let verb = entry_spec.get_summary_verb();
    let actor_name = entry_spec.get_actor_name();
    let is_minimal = options.is_minimal();
    write!(json, r#"{{"id":"{id}","account":"{account}","type":"{entry_type}","#)?;
    write!(json, r#""subject":{{"type":"incident","id":"INC-{incident_number}""#)?;
    if !is_minimal {
        write!(json, r#","name":"Service {service_number} {}"}},"actor":"#, entry_spec.get_symptom())?;
        match entry_spec.get_user_number() {
            Some(user_number) => {
                write!(json, r#"{{"type":"user","id":"U{user_number}","name":"{actor_name}""#)?
            }
            None => write!(json, r#"{{"type":"bot","id":"janitor","name":"{actor_name}""#)?,
        }
    }
    write!(json, "}},")?;
    write_related(entry_spec, options, json)?;
    if let Some(outcome) = entry_spec.get_outcome()
        && let Some(correlation_number) = entry_spec.get_correlation_number()
        && let Some(source_id) = entry_spec.get_source_id()
    {
        write!(
            json,
            r#""outcome":"{outcome}","correlation_id":"saga-{correlation_number}","source_id":"{source_id}","#
        )?;
    }
    if is_minimal && json.len() + r#""summary":""}"#.len() >= options.entry_bytes as usize {
        json.pop();
        return Ok("}");
    } else if is_minimal {
        return write!(json, r#""summary":""#).map(|()| "\"}");
    }
    write!(json, r#""summary":"{verb} by {actor_name}","details":{{"channel":{{"type":"mobile"}},"#)?;
    write!(json, r#""step":{index_in_incident},"request":"{entry_number_hash:016x}","note":""#)?;
    Ok("\"}}")
}

/// Writes the `related` member: the service, the team, the extra references, and a runbook if `entry_spec` is rare.
fn write_related(entry_spec: &EntrySpec, options: &WorkloadOptions, json: &mut Vec<u8>) -> io::Result<()> {
    let related_count = options.get_related_count();
    if related_count == 0 {
        return Ok(());
    }
    write!(json, r#""related":[{{"type":"service","id":"service-{}"}}"#, entry_spec.service_number)?;
    if related_count > 1 {
        write!(json, r#",{{"type":"team","id":"team-{}"}}"#, entry_spec.team_number)?;
    }
    for index in 2..related_count.min(MAX_RELATED_REFERENCES - u64::from(entry_spec.is_rare())) {
        let (reference_type, cardinality) =
            EXTRA_REFERENCE_TYPES[(index - 2) as usize % EXTRA_REFERENCE_TYPES.len()];
        write!(
            json,
            r#",{{"type":"{reference_type}","id":"{index}-{}"}}"#,
            hash_with_seed(index, entry_spec.related_seed) % cardinality
        )?;
    }
    if entry_spec.is_rare() {
        write!(json, r#",{{"type":"runbook","id":"disk"}}"#)?;
    }
    write!(json, "],")
}
