//! Runs the list checks on a correct stack's responses, and then on each kind of incorrect response.

use serde_json::Value;

use super::fixture::{ACCOUNT, Fixture, assert_findings, create_reject, parse_items};
use super::*;
use crate::chaos::expected::ExpectedStateBuilder;
use crate::chaos::publish_log::{PublishLog, RecordKind};
use crate::cluster::RecordLocation;

/// Applies `modify_responses` to a correct stack's responses, and expects exactly `expected_findings`.
#[track_caller]
fn assert_list_findings(expected_findings: &[Finding], modify_responses: impl FnOnce(&mut Fixture)) {
    let mut fixture = Fixture::new();
    modify_responses(&mut fixture);
    let account = &fixture.expected.accounts[&ACCOUNT];
    let mut findings = Findings::default();
    check_list("entries", ListKind::AllEntries, &parse_items(&fixture.entries), account, &mut findings);
    check_list(
        "timeline",
        ListKind::CheckedTimeline,
        &parse_items(&fixture.timeline),
        account,
        &mut findings,
    );
    check_rejects("rejects", &parse_items(&fixture.rejects), &fixture.expected.rejects, &mut findings);
    assert_findings(&findings, expected_findings);
}

#[test]
fn correct_responses_have_no_findings() {
    assert_list_findings(&[], |_| {});
}

#[test]
fn notice_is_identified_by_its_id() {
    assert_list_findings(&[], |fixture| fixture.entries[3]["position"] = "chaos.redactions:0:9".into());
    assert_list_findings(&[Finding::Lost], |fixture| {
        fixture.entries[3]["id"] = "01K6B3Z8Q4T0V7N2M5X9C1D3EF".into()
    });
}

#[test]
fn missing_entry_notice_or_reject_is_lost() {
    for index in 0..Fixture::new().entries.len() {
        assert_list_findings(&[Finding::Lost], |fixture| _ = fixture.entries.remove(index));
    }
    for index in 0..Fixture::new().rejects.len() {
        assert_list_findings(&[Finding::Lost], |fixture| _ = fixture.rejects.remove(index));
    }
    assert_list_findings(&[Finding::Lost], |fixture| _ = fixture.timeline.remove(0));
}

#[test]
fn acknowledged_record_missing_from_kafka_is_lost() {
    let value = Some(&b"published twice, and read once"[..]);
    let mut publish_log = PublishLog::default();
    publish_log.add_record(value, RecordKind::Poison);
    publish_log.add_record(value, RecordKind::Poison);
    let mut builder = ExpectedStateBuilder::new(publish_log, std::iter::empty());
    builder.add_record(RecordLocation { append_ms: 1, partition: 0, offset: 0 }, value).unwrap();
    let mut findings = Findings::default();
    builder.build(&mut findings);
    assert_findings(&findings, &[Finding::Lost]);
}

#[test]
fn repeated_id_or_reject_is_served_twice() {
    let expected_findings = &[Finding::ServedTwice];
    assert_list_findings(expected_findings, |fixture| fixture.entries.push(fixture.entries[0].clone()));
    assert_list_findings(expected_findings, |fixture| fixture.entries.push(fixture.conflicting_copy.clone()));
    assert_list_findings(expected_findings, |fixture| fixture.timeline.push(fixture.timeline[0].clone()));
    assert_list_findings(expected_findings, |fixture| fixture.rejects.push(fixture.rejects[2].clone()));
}

#[test]
fn redacted_content_in_any_response_is_an_unapplied_erasure() {
    let expected_findings = &[Finding::ErasureNotApplied];
    assert_list_findings(expected_findings, |fixture| fixture.entries[2] = fixture.unredacted_entry.clone());
    assert_list_findings(expected_findings, |fixture| fixture.timeline[1]["actor"]["name"] = "Ada".into());
    assert_list_findings(expected_findings, |fixture| {
        let bytes = fixture.unredacted_entry.to_string();
        fixture.rejects[1] = create_reject("chaos:2:0", "id_conflict", bytes.as_bytes());
    });
}

#[test]
fn entry_or_reject_below_a_floor_is_reported() {
    let expected_findings = &[Finding::ErasureNotApplied];
    assert_list_findings(expected_findings, |fixture| {
        fixture.entries.push(fixture.entry_below_floor.clone())
    });
    assert_list_findings(expected_findings, |fixture| {
        fixture.timeline.push(fixture.entry_below_floor.clone())
    });
    assert_list_findings(&[Finding::Difference], |fixture| {
        fixture.rejects.push(fixture.reject_below_floor.clone())
    });
}

#[test]
fn incorrect_field_or_unexpected_item_is_a_difference() {
    let expected_findings = &[Finding::Difference];
    assert_list_findings(expected_findings, |fixture| fixture.entries[0]["details"]["step"] = 99.into());
    assert_list_findings(expected_findings, |fixture| fixture.entries[0]["position"] = "chaos:0:2".into());
    assert_list_findings(expected_findings, |fixture| fixture.entries[1] = fixture.conflicting_copy.clone());
    assert_list_findings(expected_findings, |fixture| {
        fixture.entries.push(fixture.uncommitted_entry.clone())
    });
    assert_list_findings(expected_findings, |fixture| fixture.timeline.push(fixture.entries[1].clone()));
    assert_list_findings(expected_findings, |fixture| {
        fixture.rejects.push(create_reject("chaos:0:2", "id_conflict", b"{}"))
    });
    assert_list_findings(expected_findings, |fixture| fixture.rejects[0]["reason"] = "invalid_json".into());
    assert_list_findings(expected_findings, |fixture| fixture.rejects[2]["bytes_base64"] = Value::Null);
}

#[test]
fn unequal_lists_are_one_difference() {
    for (right_list, expected_count) in [(vec![1, 2], 0), (vec![2, 1], 1), (vec![1], 1), (vec![1, 2, 3], 1)] {
        let mut findings = Findings::default();
        compare_lists("numbers", &[1, 2], &right_list, &mut findings);
        assert_eq!(
            findings.get_count(Finding::Difference),
            expected_count,
            "[1, 2] compared with {right_list:?}"
        );
    }
}
