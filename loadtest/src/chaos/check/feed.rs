//! Checks every entry and notice that one account's feed delivered during the run (G10, G13).

use std::collections::{HashMap, HashSet};

use ulid::Ulid;

use super::Violation;
use crate::chaos::expected::ExpectedAccount;
use crate::chaos::publish_log::Erasure;
use crate::findings::{Finding, Findings};
use crate::served::EntrySummary;

/// The erasures whose notices the feed has delivered so far.
#[derive(Default)]
struct DeliveredErasures {
    notice_ids: HashSet<Ulid>,
    redacted_ids: HashSet<Ulid>,
    floor_ms: u64,
}

/// Adds a finding for each missing, repeated or incorrect delivery.
///
/// `deliveries` is in order of delivery, from the start of the feed until it had caught up.
pub fn check_feed(
    request_label: &str,
    deliveries: &[EntrySummary],
    expected_account: &ExpectedAccount,
    findings: &mut Findings,
) {
    let mut delivered_positions = HashSet::with_capacity(deliveries.len());
    let mut last_position_by_id = HashMap::with_capacity(deliveries.len());
    let mut erasures = DeliveredErasures::default();
    for entry in deliveries {
        let violation = if !delivered_positions.insert(&entry.position) {
            Some((Finding::ServedTwice, "was delivered more than once"))
        } else if entry.is_notice {
            erasures.notice_ids.insert(entry.id);
            match expected_account.erasures.get(&entry.id) {
                Some(Erasure::Redaction { key: (_, id), .. }) => _ = erasures.redacted_ids.insert(*id),
                Some(Erasure::Floor(floor)) => erasures.floor_ms = erasures.floor_ms.max(floor.before_ms),
                // A request that failed, and was retried, may have reached Kafka.
                None => {}
            }
            None
        } else {
            last_position_by_id.insert(entry.id, &entry.position);
            find_delivery_violation(entry, expected_account, &erasures)
        };
        if let Some((finding, description)) = violation {
            findings.add_finding(
                finding,
                format_args!("{request_label}: {} at {} {description}", entry.id, entry.position),
            );
        }
    }
    for (id, record) in &expected_account.entries {
        let position = record.format_position();
        if !delivered_positions.contains(&position) {
            findings.add_finding(
                Finding::Lost,
                format_args!("{request_label}: {id} at {position} was never delivered"),
            );
        } else if last_position_by_id.get(id) != Some(&&position) {
            let detail = format!("{request_label}: {id} at {position} is not the last delivery of its ID");
            findings.add_finding(Finding::Difference, detail);
        }
    }
    for notice_id in
        expected_account.erasures.keys().filter(|notice_id| !erasures.notice_ids.contains(notice_id))
    {
        findings.add_finding(
            Finding::Lost,
            format_args!("{request_label}: the notice {notice_id} was never delivered"),
        );
    }
}

fn find_delivery_violation(
    entry: &EntrySummary,
    expected_account: &ExpectedAccount,
    erasures: &DeliveredErasures,
) -> Option<Violation> {
    let first_record =
        expected_account.entries.get(&entry.id).filter(|record| record.format_position() == entry.position);
    let Some(record) = first_record.or_else(|| expected_account.superseded_records.get(&entry.position))
    else {
        return Some((Finding::Difference, "was never committed as an entry"));
    };
    if entry.id.timestamp_ms() < erasures.floor_ms {
        return Some((
            Finding::ErasureNotApplied,
            "was delivered after the notice of a floor that deletes it",
        ));
    }
    if !entry.is_redacted && erasures.redacted_ids.contains(&entry.id) {
        return Some((
            Finding::ErasureNotApplied,
            "was delivered unredacted after the notice of its redaction",
        ));
    }
    // The feed may deliver an entry before, between or after its redactions.
    let is_content_valid = match (entry.is_redacted, record.content_redacted_digest) {
        (false, _) => entry.content_digest == record.published_digest,
        (true, Some(digest)) => entry.content_digest == digest || entry.content_digest == record.final_digest,
        (true, None) => false,
    };
    if is_content_valid {
        None
    } else {
        Some((Finding::Difference, "matches neither the published record nor a redacted form of it"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::chaos::check::fixture::{ACCOUNT, Fixture, assert_findings, parse_items};

    /// Applies `modify_feed` to a correct feed, and expects exactly `expected_findings`.
    #[track_caller]
    fn assert_feed_findings(
        expected_findings: &[Finding],
        modify_feed: impl FnOnce(&mut Vec<Value>, &Fixture),
    ) {
        let fixture = Fixture::new();
        let mut feed = fixture.entries.clone();
        feed.push(fixture.all_accounts_floor_notice.clone());
        modify_feed(&mut feed, &fixture);
        let mut findings = Findings::default();
        check_feed("feed", &parse_items(&feed), &fixture.expected.accounts[&ACCOUNT], &mut findings);
        assert_findings(&findings, expected_findings);
    }

    #[test]
    fn complete_feed_has_no_findings() {
        assert_feed_findings(&[], |_, _| {});
    }

    #[test]
    fn record_may_be_delivered_before_it_is_displaced_redacted_or_deleted() {
        assert_feed_findings(&[], |feed, fixture| feed.insert(0, fixture.conflicting_copy.clone()));
        assert_feed_findings(&[], |feed, fixture| feed[2] = fixture.unredacted_entry.clone());
        assert_feed_findings(&[], |feed, fixture| feed.insert(0, fixture.entry_below_floor.clone()));
    }

    #[test]
    fn notice_may_have_another_position_than_the_acknowledged_one() {
        assert_feed_findings(&[], |feed, _| feed[3]["position"] = "chaos.redactions:0:9".into());
    }

    #[test]
    fn skipped_entry_or_notice_is_lost() {
        // The feed is `entries`, followed by `all_accounts_floor_notice`.
        for index in 0..=Fixture::new().entries.len() {
            assert_feed_findings(&[Finding::Lost], |feed, _| _ = feed.remove(index));
        }
        assert_feed_findings(&[Finding::Lost], |feed, fixture| feed[1] = fixture.conflicting_copy.clone());
    }

    #[test]
    fn repeated_position_is_served_twice() {
        assert_feed_findings(&[Finding::ServedTwice], |feed, _| feed.push(feed[0].clone()));
    }

    #[test]
    fn erased_content_after_its_notice_is_an_unapplied_erasure() {
        assert_feed_findings(&[Finding::ErasureNotApplied], |feed, fixture| {
            feed.remove(2);
            feed.push(fixture.unredacted_entry.clone());
        });
        assert_feed_findings(&[Finding::ErasureNotApplied], |feed, fixture| {
            feed.push(fixture.entry_below_floor.clone())
        });
    }

    #[test]
    fn wrong_content_or_order_is_a_difference() {
        let expected_findings = &[Finding::Difference];
        assert_feed_findings(expected_findings, |feed, _| feed[0]["details"]["step"] = 99.into());
        assert_feed_findings(expected_findings, |feed, _| feed[0]["redacted"] = true.into());
        assert_feed_findings(expected_findings, |feed, _| feed[2]["actor"]["name"] = "Ada".into());
        assert_feed_findings(expected_findings, |feed, fixture| feed.push(fixture.conflicting_copy.clone()));
        assert_feed_findings(expected_findings, |feed, fixture| feed.push(fixture.uncommitted_entry.clone()));
    }
}
