//! Generates seeded logs in which almost every record has the same ID as another.

use annal_shared::{EntryId, Position, Role, Time};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::value_redactions::generate_target;

/// The topic, number and role of each partition. Indexes 0 to 2 contain entries, and 3 and 4 contain erasures.
pub const PARTITIONS: [(&str, i32, Role); 5] = [
    ("log", 0, Role::Entries),
    ("log", 1, Role::Entries),
    ("log", 2, Role::Entries),
    ("log.redactions", 0, Role::Erasures),
    ("log.redactions", 1, Role::Erasures),
];
pub const ACCOUNTS: [&str; 2] = ["acme", "globex"];

/// The parsed form of a generated record, so that the model does not have to parse its value.
#[derive(Clone)]
pub enum ParsedRecord {
    Entry(Value),
    Invalid { account: &'static str, id: Option<EntryId>, reason: &'static str },
    Erasure { account: &'static str, id: EntryId, request: Value },
}

/// One record of a generated log.
#[derive(Clone)]
pub struct GeneratedRecord {
    pub position: Position,
    pub received_at: Time,
    pub value: String,
    pub parsed_record: ParsedRecord,
}

/// The records of each of [`PARTITIONS`].
#[derive(Default)]
pub struct GeneratedLog(pub [Vec<GeneratedRecord>; PARTITIONS.len()]);

/// Returns the time that is `elapsed_millis` after a fixed start time.
pub fn add_millis_to_start_time(elapsed_millis: i64) -> Time {
    Time::from_millis(1_700_000_000_000 + elapsed_millis)
}

/// Chooses one of only six IDs, so that records collide.
fn choose_id(rng: &mut Xoshiro256PlusPlus) -> EntryId {
    EntryId::from_parts(add_millis_to_start_time(rng.random_range(0..6)), 0)
}

/// Builds an entry whose content depends on `variant_index`. Some variants differ only in fields that a redaction
/// removes, so the redaction converts a conflict to a duplicate.
pub fn build_entry_variant(account: &str, id: EntryId, variant_index: usize, padding_bytes: usize) -> Value {
    let build_team = |id: usize| json!({"type": "team", "id": id.to_string(), "name": "Payments"});
    json!({
        "id": id, "account": account, "type": format!("type {}", variant_index / 4),
        "subject": build_team(variant_index / 2), "related": [build_team(9), build_team(variant_index / 2), build_team(9)],
        "summary": variant_index.to_string() + &" ".repeat(padding_bytes),
    })
}

impl GeneratedLog {
    /// Generates 60 records and some retries. The `match` ranges are the relative frequencies of the record kinds.
    pub fn from_seed(rng_seed: u64) -> Self {
        let mut log = Self::default();
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(rng_seed);
        for record_index in 0..60 {
            let account = *ACCOUNTS.choose(rng).unwrap();
            let id = choose_id(rng);
            let elapsed_millis = rng.random_range(2..7);
            let entry_partition = rng.random_range(0..3);
            let erasure_partition = rng.random_range(3..5);
            let erasure_account = *[account, account, "*"].choose(rng).unwrap();
            let build_invalid_record = |account, id, reason| ParsedRecord::Invalid { account, id, reason };
            let build_erasure = |account, request| ParsedRecord::Erasure {
                account,
                id: EntryId::new_notice(add_millis_to_start_time(elapsed_millis), record_index),
                request,
            };
            let (partition_index, parsed_record) = match rng.random_range(0..60) {
                0..4 => (entry_partition, build_invalid_record(account, Some(id), "invalid_field")),
                4..6 => (rng.random_range(0..5), build_invalid_record("*", None, "invalid_json")),
                6..10 => {
                    let ids = [id, choose_id(rng)];
                    (
                        erasure_partition,
                        build_erasure(
                            account,
                            json!({"ids": ids, "all": rng.random_bool(0.3), "reason": "why"}),
                        ),
                    )
                }
                10..16 => {
                    let reject_position = format!("log:{entry_partition}:{}", rng.random_range(0..12));
                    (
                        erasure_partition,
                        build_erasure(erasure_account, json!({"reject": reject_position, "reason": "why"})),
                    )
                }
                17..22 => {
                    let other_id = rng.random_bool(0.5).then(|| choose_id(rng));
                    let targets = [generate_target(rng, Some(id)), generate_target(rng, other_id)];
                    (
                        erasure_partition,
                        build_erasure(erasure_account, json!({"targets": targets, "reason": "why"})),
                    )
                }
                16 => {
                    let floor_time = add_millis_to_start_time(rng.random_range(1..=elapsed_millis.min(3)));
                    (
                        erasure_partition,
                        build_erasure(erasure_account, json!({"before": floor_time, "reason": "why"})),
                    )
                }
                _ => (
                    entry_partition,
                    ParsedRecord::Entry(build_entry_variant(account, id, rng.random_range(0..5), 0)),
                ),
            };
            // A producer that did not receive the acknowledgement sends the record again.
            if rng.random_bool(0.1) {
                log.append_record(partition_index, elapsed_millis, parsed_record.clone());
            }
            log.append_record(partition_index, elapsed_millis, parsed_record);
        }
        log
    }

    /// Generates over 4 MiB of entries, each with an earlier record of its ID on another partition. Most of the
    /// entries are redacted.
    pub fn with_large_entries() -> Self {
        const PADDING_BYTES: usize = 250_000;
        let mut log = Self::default();
        let ids = (0..24).map(|id_suffix| EntryId::from_parts(add_millis_to_start_time(0), id_suffix));
        for (id, entry_index) in ids.clone().zip(0..) {
            log.append_record(0, 2, ParsedRecord::Entry(build_entry_variant("acme", id, 0, PADDING_BYTES)));
            log.append_record(
                1,
                1,
                ParsedRecord::Entry(build_entry_variant("acme", id, entry_index % 3, PADDING_BYTES)),
            );
        }
        let request = json!({"ids": ids.skip(3).collect::<Vec<_>>(), "all": false, "reason": "why"});
        log.append_record(
            3,
            3,
            ParsedRecord::Erasure {
                account: "acme",
                id: EntryId::new_notice(add_millis_to_start_time(3), 0),
                request,
            },
        );
        log
    }

    /// Appends a record to `PARTITIONS[partition_index]`, with an append time `elapsed_millis` after the start time.
    pub fn append_record(
        &mut self,
        partition_index: usize,
        elapsed_millis: i64,
        parsed_record: ParsedRecord,
    ) {
        let (topic, partition, _) = PARTITIONS[partition_index];
        let records = &mut self.0[partition_index];
        let value = match &parsed_record {
            ParsedRecord::Entry(entry) => entry.to_string(),
            ParsedRecord::Invalid { id: None, .. } => "{broken".to_owned(),
            ParsedRecord::Invalid { account, id, .. } => json!({"account": account, "id": id}).to_string(),
            ParsedRecord::Erasure { account, id, request } => {
                let mut record = json!({"id": id, "account": account, "by": "ada", "erase": request});
                if request.get("grace").or(request.get("directive")).is_some() {
                    record["version"] = 2.into();
                }
                record.to_string()
            }
        };
        let position = Position { topic: topic.into(), partition, offset: records.len() as i64 };
        records.push(GeneratedRecord {
            position,
            received_at: add_millis_to_start_time(elapsed_millis),
            value,
            parsed_record,
        });
    }
}
