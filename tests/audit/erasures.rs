//! Erasures that the verifier must accept: those that a switch of logs has republished, or that commit during an export.

use annal_audit::verify::{ErasureLedger, Verdict};
use annal_shared::{
    EntryId, Erasure, ErasureSet, Position, PositionedEntry, Reason, Time, resolve_conflicts,
};
use serde_json::{Value, json};

use super::model::{ModelStack, Role};
use crate::harness::{build_sample_entry, get_entry_time};

const MILLIS_PER_DAY: i64 = 86_400_000;

fn get_day(day_number: i64) -> Time {
    Time::from_millis(day_number * MILLIS_PER_DAY)
}

/// Builds the erasure of `request`, with an ID whose time is the day `day_number`.
fn build_erasure(day_number: i64, account: &str, mut request: Value) -> Erasure {
    request["reason"] = json!("test");
    let id = EntryId::new_notice(get_day(day_number), 0);
    Erasure::new(id, account, "operator", serde_json::from_value(request).unwrap(), None).unwrap()
}

#[test]
fn g14_republished_notices_end_the_grace_periods_that_the_old_log_ended() {
    let mut ledger = ErasureLedger::default();
    for erasure in [
        build_erasure(100, "acme", json!({"before": get_day(10), "grace": "7d"})),
        build_erasure(108, "*", json!({"directive": {"tick": {}}})),
        build_erasure(110, "acme", json!({"directive": {"place_hold": {}}})),
    ] {
        let first_received_at = erasure.id.time();
        ledger.add_notice(&erasure.into_republished(first_received_at).to_notice(), get_day(300)).unwrap();
    }
    assert_eq!([ledger.get_floor("acme"), ledger.get_deletion_floor("acme")], [get_day(10); 2]);
}

#[test]
fn g4_a_republished_notice_is_a_duplicate_unless_its_request_differs() {
    let build_floor = |floor_day| build_erasure(100, "acme", json!({"before": get_day(floor_day)}));
    let erasures = [
        build_floor(10),
        build_floor(10).into_republished(get_day(100)),
        build_floor(11).into_republished(get_day(100)),
    ];
    let notices = (0..).zip(erasures).map(|(offset, erasure)| PositionedEntry {
        entry: erasure.to_notice().into(),
        position: Position { topic: "log.redactions".into(), partition: 0, offset },
        received_at: get_day(100 + offset),
        redaction: None,
        blinding: None,
    });
    let resolution = resolve_conflicts(Vec::new(), &ErasureSet::default(), notices.collect());
    let reasons = Vec::from_iter(resolution.later_copies.iter().map(|later_copy| later_copy.reason));
    assert_eq!(reasons, [Reason::Duplicate, Reason::IdConflict]);
}

#[test]
fn g14_a_floor_may_hide_an_entry_after_its_copy_was_exported() {
    let mut stack = ModelStack::new(0..4);
    stack.append_entry(0, &build_sample_entry(1)).role = Role::Copy;
    stack.append_notice("acme", json!({"before": get_entry_time(2)}));
    stack.get_record(1).role = Role::Expired;
    stack.verify_export().assert_verdict(Verdict::Intact);
}
