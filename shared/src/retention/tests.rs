//! Tests of the retention state machine. Times are in days since the Unix epoch.

use serde_json::{Value, json};

use super::{ErasureEffects, Period, RetentionState};
use crate::{EntryId, Erasure, ErasureTarget, RedactionLevel, Time};

const MILLIS_PER_DAY: i64 = 86_400_000;

fn get_day(day_number: i64) -> Time {
    Time::from_millis(day_number * MILLIS_PER_DAY)
}

/// A state, the records that it has applied, and the effects of the last one.
#[derive(Default)]
struct TestLog {
    state: RetentionState,
    erasures: Vec<Erasure>,
    last_effects: ErasureEffects,
}

impl TestLog {
    /// Appends `request` on the day `day_number`, and returns its ID.
    fn append_request(&mut self, day_number: i64, account: &str, mut request: Value) -> EntryId {
        request["reason"] = "test".into();
        let received_at = get_day(day_number);
        let id = EntryId::new_notice(received_at, self.erasures.len() as u128);
        let erasure =
            Erasure::new(id, account, "ada", serde_json::from_value(request).unwrap(), Some("log")).unwrap();
        assert_eq!(Erasure::from_record(erasure.to_json().as_bytes(), received_at).unwrap(), erasure);
        self.last_effects = self.state.apply_erasure(&erasure, received_at);
        self.erasures.push(erasure);
        id
    }

    fn append_directive(&mut self, day_number: i64, account: &str, name: &str, members: Value) -> EntryId {
        self.append_request(day_number, account, json!({"directive": {name: members}}))
    }

    /// Returns the hiding floor and the deletion floor of `account`, in days.
    fn get_floor_days(&self, account: &str) -> [i64; 2] {
        let floors = self.state.get_floors(account);
        [floors.hiding_floor, floors.deletion_floor].map(|floor| floor.millis() / MILLIS_PER_DAY)
    }
}

#[test]
fn period_round_trips_and_rejects_ambiguous_text() {
    for period_text in ["0s", "5min", "1h30min", "90d", "18mo", "7y", "250ms"] {
        assert_eq!(period_text.parse::<Period>().unwrap().to_string(), period_text);
    }
    for period_text in ["6m", "-1d", "1d ago", "01:30:00", "", "7"] {
        assert!(period_text.parse::<Period>().is_err(), "{period_text}");
    }
}

#[test]
fn a_floor_deletes_only_at_a_record_after_its_grace_period() {
    let mut log = TestLog::default();
    log.append_request(100, "acme", json!({"before": get_day(50)}));
    log.append_directive(106, "*", "tick", json!({}));
    assert_eq!(log.get_floor_days("acme"), [50, 0]);
    assert_eq!(log.state.get_next_grace_end(), Some(get_day(107)));
    log.append_directive(107, "*", "tick", json!({}));
    assert_eq!(log.get_floor_days("acme"), [50, 50]);
    assert_eq!(log.state.get_next_grace_end(), None);
}

#[test]
fn a_cancellation_is_ineffective_in_another_account_or_after_the_deletion() {
    let mut log = TestLog::default();
    let floor_id = log.append_request(100, "*", json!({"before": get_day(50)}));
    let foreign_id = log.append_directive(101, "acme", "cancel_floor", json!({"id": floor_id}));
    log.append_directive(107, "*", "tick", json!({}));
    let late_id = log.append_directive(108, "*", "cancel_floor", json!({"id": floor_id}));
    assert_eq!(log.get_floor_days("acme"), [50, 50]);
    assert!(log.state.is_ineffective(foreign_id) && log.state.is_ineffective(late_id));
}

#[test]
fn g15_a_hold_stops_a_pending_floor_and_its_release_restarts_the_grace_period() {
    let mut log = TestLog::default();
    log.append_request(100, "*", json!({"before": get_day(50)}));
    let hold_id = log.append_directive(110, "acme", "place_hold", json!({"since": get_day(20)}));
    log.append_directive(111, "*", "tick", json!({}));
    assert_eq!([log.get_floor_days("acme"), log.get_floor_days("globex")], [[20, 20], [50, 50]]);
    log.append_directive(200, "acme", "release_hold", json!({"id": hold_id}));
    assert_eq!(log.get_floor_days("acme"), [50, 20]);
    log.append_directive(207, "*", "tick", json!({}));
    assert_eq!(log.get_floor_days("acme"), [50, 50]);
}

#[test]
fn g15_a_redaction_takes_effect_for_each_id_once_no_hold_covers_it() {
    let mut log = TestLog::default();
    let ids = [10, 20, 30].map(|day_number| EntryId::from_parts(get_day(day_number), 1));
    let build_targets = |id| {
        vec![(
            "acme".to_owned(),
            ErasureTarget::Entries { ids: vec![id], redaction: RedactionLevel::Content },
        )]
    };
    let wide_hold_id = log.append_directive(100, "acme", "place_hold", json!({"until": get_day(30)}));
    let narrow_hold_id =
        log.append_directive(100, "acme", "place_hold", json!({"since": get_day(20), "until": get_day(21)}));
    log.append_request(101, "acme", json!({"ids": ids}));
    assert_eq!(log.last_effects.targets, build_targets(ids[2]));
    log.append_directive(102, "acme", "release_hold", json!({"id": wide_hold_id}));
    assert_eq!(log.last_effects.targets, build_targets(ids[0]));
    log.append_directive(103, "acme", "release_hold", json!({"id": narrow_hold_id}));
    assert_eq!(log.last_effects.targets, build_targets(ids[1]));
}

#[test]
fn a_floor_for_all_accounts_changes_no_account_without_a_hold_or_rule() {
    let mut log = TestLog::default();
    log.append_request(99, "globex", json!({"before": get_day(5), "grace": "0s"}));
    log.append_directive(99, "acme", "set_rule", json!({"keep": "80d"}));
    log.append_request(100, "*", json!({"before": get_day(50), "grace": "0s"}));
    assert_eq!(Vec::from_iter(log.last_effects.floors.keys()), ["*"]);
    assert_eq!([log.get_floor_days("acme"), log.get_floor_days("globex")], [[0, 0], [50, 50]]);
}

#[test]
fn a_longer_rule_withdraws_the_pending_floors_of_a_shorter_one() {
    let mut log = TestLog::default();
    log.append_directive(100, "*", "set_rule", json!({"keep": "7d"}));
    log.append_request(100, "*", json!({"before": get_day(93), "rule": "7d"}));
    log.append_directive(101, "acme", "set_rule", json!({"keep": "1y"}));
    assert_eq!([log.get_floor_days("acme"), log.get_floor_days("globex")], [[0, 0], [93, 0]]);
    log.append_directive(102, "*", "set_rule", json!({"keep": "7y"}));
    assert_eq!(log.get_floor_days("globex"), [0, 0]);
}

#[test]
fn g15_a_republished_log_produces_the_same_floors_in_an_old_and_a_new_state() {
    let mut log = TestLog::default();
    log.append_request(100, "acme", json!({"before": get_day(10)}));
    log.append_directive(107, "*", "tick", json!({}));
    let floor_id = log.append_request(110, "acme", json!({"before": get_day(50)}));
    log.append_directive(111, "acme", "cancel_floor", json!({"id": floor_id}));
    log.append_directive(112, "acme", "place_hold", json!({}));
    let mut new_log = TestLog::default();
    for erasure in log.erasures.clone() {
        let received_at = erasure.id.time();
        let republished_erasure = erasure.into_republished(received_at);
        assert_eq!(log.state.apply_erasure(&republished_erasure, get_day(300)), ErasureEffects::default());
        new_log.state.apply_erasure(&republished_erasure, get_day(300));
    }
    assert_eq!(new_log.state.build_report("acme"), log.state.build_report("acme"));
    assert_eq!(new_log.get_floor_days("acme"), [10, 10]);
}
