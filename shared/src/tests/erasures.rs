//! Tests of validating erasures and applying them to entries and rejects.

use serde_json::{Value, json};

use super::{
    ID, NOW, add_millis_to_now, build_entry_json, build_record, decode_entry_record, get_test_position,
};
use crate::{
    DecodedRecord, EntryId, Erasure, ErasureSet, ErasureTarget, RedactionLevel, Role, ValidationError,
};

fn build_erasure(account: &str, request: &Value) -> Result<Erasure, ValidationError> {
    let request = serde_json::from_value(request.clone()).unwrap();
    Erasure::new(EntryId::new_notice(NOW, 0), account, "ada", request, Some("log"))
}

/// Builds the set of the `(account, request)` pairs, and adds the required `reason` to each request.
fn build_erasure_set(requests: &[(&str, Value)]) -> ErasureSet {
    let mut erasures = ErasureSet::default();
    for (account, request) in requests {
        let mut request = request.clone();
        request["reason"] = "test reason".into();
        erasures.add_target(account, &build_erasure(account, &request).unwrap().target);
    }
    erasures
}

#[test]
fn an_invalid_erasure_reports_the_invalid_field() {
    for (expected_field, account, request) in [
        ("ids", "acme", json!({"reason": "test reason"})),
        ("ids", "acme", json!({"reason": "test reason", "ids": []})),
        ("ids", "acme", json!({"reason": "test reason", "ids": vec![ID; 1001]})),
        ("ids", "acme", json!({"reason": "test reason", "ids": [EntryId::new_notice(NOW, 1)]})),
        ("ids", "acme", json!({"reason": "test reason", "ids": [ID], "before": NOW})),
        ("before", "acme", json!({"reason": "test reason", "before": add_millis_to_now(1)})),
        ("before", "acme", json!({"reason": "test reason", "before": "yesterday"})),
        ("all", "acme", json!({"reason": "test reason", "reject": "0:1", "all": true})),
        ("reason", "acme", json!({"ids": [ID]})),
        ("reason", "acme", json!({"reason": " ", "ids": [ID]})),
        ("reason", "acme", json!({"reason": "x".repeat(4097), "ids": [ID]})),
        ("account", "*", json!({"reason": "test reason", "ids": [ID]})),
        ("account", "", json!({"reason": "test reason", "before": NOW})),
    ] {
        assert_eq!(build_erasure(account, &request).unwrap_err().field, expected_field, "{request}");
    }
}

#[test]
fn a_valid_erasure_round_trips_through_a_record_with_its_notice() {
    let ids = vec![ID.parse().unwrap(); 1000];
    for (account, request, expected_target, expected_type) in [
        (
            "acme",
            json!({"reason": "x".repeat(4096), "ids": ids, "all": true}),
            ErasureTarget::Entries { ids, redaction: RedactionLevel::All },
            "annal.redaction",
        ),
        ("*", json!({"reason": "test reason", "before": NOW}), ErasureTarget::Before(NOW), "annal.floor"),
        (
            "*",
            json!({"reason": "test reason", "reject": "3:42"}),
            ErasureTarget::Reject(get_test_position()),
            "annal.purge",
        ),
    ] {
        let published_erasure = build_erasure(account, &request).unwrap();
        let DecodedRecord::Erasure { erasure, notice } =
            build_record(published_erasure.to_json().as_bytes()).decode_value(Role::Erasures)
        else {
            panic!("{request} was rejected")
        };
        assert_eq!((&*erasure, &erasure.target), (&published_erasure, &expected_target));
        assert_eq!((notice.key(), &*notice.entry.kind), ((account, published_erasure.id), expected_type));
        assert!(
            matches!(decode_entry_record(published_erasure.to_json()), DecodedRecord::Reject(_)),
            "the erasure {request} was not rejected in the entry topic"
        );
    }
}

#[test]
fn a_floor_is_capped_at_its_append_time() {
    let record_value =
        build_erasure("acme", &json!({"reason": "test reason", "before": NOW})).unwrap().to_json();
    assert_eq!(
        Erasure::from_record(record_value.as_bytes(), add_millis_to_now(-9)).unwrap().target,
        ErasureTarget::Before(add_millis_to_now(-9))
    );
}

#[test]
fn each_erasure_retains_the_documented_fields() {
    let named_reference = json!({"type": "user", "id": "U1", "name": "Ada", "email": "a@b"});
    let unnamed_reference = json!({"type": "user", "id": "U1"});
    let full_json = build_entry_json(json!({
        "subject": named_reference, "actor": named_reference, "impersonator": named_reference,
        "related": [named_reference], "outcome": "success",
        "correlation_id": "c", "source": "s", "source_id": "1",
        "summary": "text", "details": {"a": 1}, "context": {"ip": "::1"}, "newer": 1,
    }));
    let content_redacted_json = build_entry_json(json!({
        "subject": unnamed_reference, "actor": unnamed_reference, "impersonator": unnamed_reference,
        "related": [unnamed_reference], "outcome": "success",
        "correlation_id": "c", "source": "s", "source_id": "1",
    }));
    let minimal_json = build_entry_json(json!({}));
    let content_redaction = ("acme", json!({"ids": [ID]}));
    let full_redaction = ("acme", json!({"ids": [ID], "all": true}));
    let DecodedRecord::Entry(positioned_entry) = decode_entry_record(&full_json) else {
        panic!("{full_json} was rejected")
    };
    for (requests, expected) in [
        (vec![content_redaction.clone()], &content_redacted_json),
        (vec![content_redaction.clone(), full_redaction.clone()], &minimal_json),
        (vec![full_redaction, content_redaction], &minimal_json),
        (vec![("other", json!({"ids": [ID]}))], &full_json),
        (vec![("acme", json!({"reject": get_test_position()}))], &full_json),
        (vec![("acme", json!({"before": NOW}))], &full_json),
    ] {
        let erased_entry = build_erasure_set(&requests).apply_to_entry(positioned_entry.clone()).unwrap();
        assert_eq!(*erased_entry.entry, super::parse_entry(expected), "{requests:?}");
    }
}

#[test]
fn a_floor_applies_to_its_own_account_or_to_all_with_the_wildcard() {
    for (account, expected) in [("acme", true), ("*", true), ("other", false)] {
        let floors = build_erasure_set(&[
            (account, json!({"before": NOW})),
            (account, json!({"before": add_millis_to_now(-9)})),
        ]);
        assert_eq!(floors.is_below_floor("acme", add_millis_to_now(-1)), expected, "{account}");
    }
}

#[test]
fn a_purge_or_redaction_in_the_same_account_removes_the_bytes_of_a_reject() {
    let DecodedRecord::Reject(reject) = decode_entry_record(build_entry_json(json!({"summary": 7}))) else {
        panic!("an entry with a numeric summary was accepted")
    };
    for (request, is_erased) in [
        (("acme", json!({"reject": get_test_position()})), true),
        (("*", json!({"reject": get_test_position()})), true),
        (("acme", json!({"ids": [ID]})), true),
        (("other", json!({"reject": get_test_position()})), false),
        (("acme", json!({"reject": "3:43"})), false),
    ] {
        let erased_reject = build_erasure_set(std::slice::from_ref(&request))
            .apply_to_rejected_record(reject.clone(), None)
            .unwrap();
        assert_eq!(
            [erased_reject.bytes.is_none(), erased_reject.detail.is_none()],
            [is_erased; 2],
            "{request:?}"
        );
        assert_eq!(erased_reject.reason, reject.reason);
    }
}
