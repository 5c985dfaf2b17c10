//! A small log with its expected state, and the responses that correct and incorrect stacks return for that
//! log.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ulid::Ulid;

use crate::chaos::expected::{ExpectedState, ExpectedStateBuilder};
use crate::chaos::publish_log::{Erasure, Floor, PublishLog, RecordKind};
use crate::cluster::RecordLocation;
use crate::findings::{Finding, Findings};
use crate::padding::Padding;
use crate::served::RedactionExtent;
use crate::workload::{Account, Workload};

pub const ACCOUNT: Account = Account(1);
const POISON_VALUE: &[u8] = b"not JSON";

/// The expected state of a small log, a correct stack's responses, and items with which tests corrupt them.
pub struct Fixture {
    pub expected: ExpectedState,
    /// A correct list: an entry with a duplicate, one with a conflict, a redacted one, and two notices.
    pub entries: Vec<Value>,
    /// A correct list of `CHECKED_TIMELINE`: `entries[0]` and `entries[2]`.
    pub timeline: Vec<Value>,
    /// The correct rejects: a conflict, a redacted conflict, and a poison record.
    pub rejects: Vec<Value>,
    pub all_accounts_floor_notice: Value,
    /// `entries[2]` before its redaction.
    pub unredacted_entry: Value,
    /// The record that `entries[1]` displaces.
    pub conflicting_copy: Value,
    pub entry_below_floor: Value,
    /// The reject that `entry_below_floor` would have without the floor.
    pub reject_below_floor: Value,
    pub uncommitted_entry: Value,
}

impl Fixture {
    pub fn new() -> Self {
        let seed = 1;
        let entry_count = 4;
        let account_count = 1;
        let entry_bytes = 560;
        let workload = Workload::new(seed, entry_count, account_count, entry_bytes, Padding::Compressible);
        // Team 0 is `CHECKED_TEAM`, so only `first_write_spec` is outside the checked timeline.
        let [deleted_spec, duplicated_spec, first_write_spec, redacted_spec] =
            [(0, 0), (1, 0), (2, 1), (3, 0)].map(|(entry_number, team_number)| {
                let mut entry_spec = workload.generate_spec(entry_number);
                entry_spec.team_number = team_number;
                entry_spec
            });
        let displaced_spec = first_write_spec.with_conflicting_content(2);
        let redacted_conflict_spec = redacted_spec.with_conflicting_content(1);
        let deleted_conflict_spec = deleted_spec.with_conflicting_content(1);
        // Each tuple is an append time, a partition, an offset and an entry. `first_write_spec` is appended
        // before `displaced_spec`, but is read after it.
        let records = [
            (10, 0, 0, duplicated_spec),
            (12, 0, 1, displaced_spec),
            (13, 0, 2, duplicated_spec),
            (11, 1, 0, first_write_spec),
            (14, 1, 1, redacted_spec),
            (14, 2, 0, redacted_conflict_spec),
            (16, 4, 0, deleted_spec),
            (17, 4, 1, deleted_conflict_spec),
        ];
        let erasures = [
            Erasure::Redaction { key: (ACCOUNT, redacted_spec.id), extent: RedactionExtent::Content },
            // `duplicated_spec` has exactly the floor's time, so the floor does not delete it.
            Erasure::Floor(Floor { account: Some(ACCOUNT), before_ms: duplicated_spec.id.timestamp_ms() }),
            Erasure::Floor(Floor { account: None, before_ms: 1 }),
            Erasure::Floor(Floor { account: Some(Account(2)), before_ms: u64::MAX }),
        ];

        let mut publish_log = PublishLog::default();
        for (.., entry_spec) in &records {
            publish_log.add_entry(entry_spec, &workload.generate_json(entry_spec)).unwrap();
        }
        publish_log.add_record(Some(POISON_VALUE), RecordKind::Poison);
        for (offset, erasure) in erasures.into_iter().enumerate() {
            publish_log
                .add_erasure(erasure, create_notice_id(offset), &format!("chaos.redactions:0:{offset}"))
                .unwrap();
        }
        let mut builder = ExpectedStateBuilder::new(publish_log, [ACCOUNT].into_iter());
        for (append_ms, partition, offset, entry_spec) in records {
            builder
                .add_record(
                    RecordLocation { append_ms, partition, offset },
                    Some(&workload.generate_json(&entry_spec)),
                )
                .unwrap();
        }
        builder
            .add_record(RecordLocation { append_ms: 15, partition: 3, offset: 0 }, Some(POISON_VALUE))
            .unwrap();
        let mut findings = Findings::default();
        let expected = builder.build(&mut findings);
        assert_findings(&findings, &[]);

        let generate_json_value =
            |entry_spec| serde_json::from_slice::<Value>(&workload.generate_json(&entry_spec)).unwrap();
        let duplicated_entry = add_position(generate_json_value(duplicated_spec), "chaos:0:0");
        let mut redacted_entry =
            add_position(redact_content(generate_json_value(redacted_spec)), "chaos:1:1");
        redacted_entry["redacted"] = true.into();
        let redacted_copy = redact_content(generate_json_value(redacted_conflict_spec)).to_string();
        Self {
            expected,
            entries: vec![
                duplicated_entry.clone(),
                add_position(generate_json_value(first_write_spec), "chaos:1:0"),
                redacted_entry.clone(),
                create_notice("annal.redaction", 0),
                create_notice("annal.floor", 1),
            ],
            timeline: vec![duplicated_entry, redacted_entry],
            rejects: vec![
                create_reject("chaos:0:1", "id_conflict", &workload.generate_json(&displaced_spec)),
                create_reject("chaos:2:0", "id_conflict", redacted_copy.as_bytes()),
                create_reject("chaos:3:0", "invalid_json", POISON_VALUE),
            ],
            all_accounts_floor_notice: create_notice("annal.floor", 2),
            unredacted_entry: add_position(generate_json_value(redacted_spec), "chaos:1:1"),
            conflicting_copy: add_position(generate_json_value(displaced_spec), "chaos:0:1"),
            entry_below_floor: add_position(generate_json_value(deleted_spec), "chaos:4:0"),
            reject_below_floor: create_reject(
                "chaos:4:1",
                "id_conflict",
                &workload.generate_json(&deleted_conflict_spec),
            ),
            uncommitted_entry: add_position(
                generate_json_value(workload.generate_spec(entry_count)),
                "chaos:5:0",
            ),
        }
    }
}

fn add_position(mut entry: Value, position: &str) -> Value {
    entry["position"] = position.into();
    entry
}

fn redact_content(mut entry: Value) -> Value {
    entry.as_object_mut().unwrap().retain(|field, _| field != "summary" && field != "details");
    for reference_field in ["subject", "actor"] {
        entry[reference_field].as_object_mut().unwrap().remove("name");
    }
    entry
}

/// The ID's time is below the account's floor, which must not delete the notice.
fn create_notice_id(offset: usize) -> Ulid {
    Ulid::from_parts(1000, offset as u128)
}

fn create_notice(notice_type: &str, offset: usize) -> Value {
    let id = create_notice_id(offset).to_string();
    json!({"id": id, "type": notice_type, "position": format!("chaos.redactions:0:{offset}")})
}

pub fn create_reject(position: &str, reason: &str, bytes: &[u8]) -> Value {
    json!({"position": position, "reason": reason, "bytes_base64": STANDARD.encode(bytes)})
}

pub fn parse_items<T: DeserializeOwned>(json_items: &[Value]) -> Vec<T> {
    serde_json::from_str(&json!(json_items).to_string()).unwrap()
}

#[track_caller]
pub fn assert_findings(findings: &Findings, expected_findings: &[Finding]) {
    let actual_findings: Vec<_> = Finding::ALL
        .into_iter()
        .flat_map(|finding| vec![finding; findings.get_count(finding) as usize])
        .collect();
    assert_eq!(actual_findings, expected_findings, "{findings}");
    assert_eq!(findings.is_clean(), expected_findings.is_empty());
}
