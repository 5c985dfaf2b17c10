//! Checks that a page of old entries is complete, wherever their segments are stored (G13).

use ulid::Ulid;

use crate::api::PageResponse;
use crate::findings::{Finding, Findings};
use crate::served::{EntrySummary, JsonDigest};
use crate::workload::Account;

/// An entry that a read probe has published and redacted. No later record changes or deletes it.
#[derive(Clone, Copy)]
pub struct RedactedProbe {
    pub account: Account,
    pub id: Ulid,
    pub redacted_digest: JsonDigest,
}

/// Adds a finding for each of `expected_probes` that `page` skips or has with other content. `page` must be in
/// ascending order, and start at or before every ID of `expected_probes`.
pub fn check_history_page(
    request_label: &str,
    expected_probes: &[RedactedProbe],
    page: &PageResponse<EntrySummary>,
    findings: &mut Findings,
) {
    let last_id = page.entries.last().map(|entry| entry.id);
    for probe in expected_probes {
        let is_on_later_page = page.next_cursor.is_some() && Some(probe.id) > last_id;
        match page.entries.iter().find(|entry| entry.id == probe.id) {
            None if is_on_later_page => {}
            None => findings.add_finding(Finding::Lost, format_args!("{request_label} omits {}", probe.id)),
            Some(entry) if entry.content_digest != probe.redacted_digest => findings.add_finding(
                Finding::ErasureNotApplied,
                format_args!("{request_label}: {} differs from its redacted form", probe.id),
            ),
            Some(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chaos::check::fixture::{ACCOUNT, assert_findings};

    #[test]
    fn page_may_omit_only_the_probes_that_follow_its_cursor() {
        let digest = JsonDigest::default();
        let probes =
            [1, 2].map(|id| RedactedProbe { account: ACCOUNT, id: Ulid(id), redacted_digest: digest });
        let other_digest = JsonDigest::from_json(b"1").unwrap();
        for (ids, content_digest, has_cursor, expected_findings) in [
            (&[1, 2][..], digest, false, &[][..]),
            (&[1], digest, true, &[]),
            (&[1], digest, false, &[Finding::Lost]),
            (&[2], digest, true, &[Finding::Lost]),
            (&[1], other_digest, true, &[Finding::ErasureNotApplied]),
        ] {
            let entries =
                ids.iter().map(|&id| EntrySummary { id: Ulid(id), content_digest, ..Default::default() });
            let next_cursor = has_cursor.then(String::new);
            let page = PageResponse { entries: entries.collect(), next_cursor, caught_up: false };
            let mut findings = Findings::default();
            check_history_page("read", &probes, &page, &mut findings);
            assert_findings(&findings, expected_findings);
        }
    }
}
