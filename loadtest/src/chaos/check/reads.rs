//! Checks the response to a read with `at_least`, which must reflect those positions or fail (G13).

use ulid::Ulid;

use crate::api::PageResponse;
use crate::chaos::http::HttpResponse;
use crate::findings::{Finding, Findings};
use crate::served::{EntrySummary, JsonDigest};

/// What the response must show, based on the positions in the request's `at_least`.
#[derive(Clone, Copy, Debug)]
pub enum ReadExpectation {
    /// The entry has this digest and is not redacted.
    Published(JsonDigest),
    /// The entry has this digest and is redacted.
    Redacted(JsonDigest),
    /// The page has no entry with an ID time before this Unix time in milliseconds. Notices are exempt.
    NoEntryBefore(u64),
}

/// Adds a finding unless `response` has status 200 and a body that satisfies `expectation`.
pub fn check_read(
    request_label: &str,
    expectation: ReadExpectation,
    response: &HttpResponse,
    findings: &mut Findings,
) {
    let violation = match response.status.as_u16() {
        200 => find_body_violation(expectation, &response.body)
            .unwrap_or_else(|error| Some((Finding::Difference, format!("has an invalid body: {error}")))),
        404 => Some((Finding::Lost, "returned 404".to_owned())),
        status => Some((Finding::Difference, format!("returned {status}: {}", response.body))),
    };
    if let Some((finding, description)) = violation {
        findings.add_finding(finding, format_args!("{request_label} {description}"));
    }
}

fn find_body_violation(
    expectation: ReadExpectation,
    body: &str,
) -> serde_json::Result<Option<(Finding, String)>> {
    let matches_entry = |digest: JsonDigest, is_redacted: bool| {
        serde_json::from_str(body)
            .map(|entry: EntrySummary| entry.content_digest == digest && entry.is_redacted == is_redacted)
    };
    Ok(match expectation {
        ReadExpectation::Published(digest) if !matches_entry(digest, false)? => {
            Some((Finding::Difference, "differs from the published record".to_owned()))
        }
        ReadExpectation::Redacted(digest) if !matches_entry(digest, true)? => {
            Some((Finding::ErasureNotApplied, "differs from the entry's redacted form".to_owned()))
        }
        ReadExpectation::Published(_) | ReadExpectation::Redacted(_) => None,
        ReadExpectation::NoEntryBefore(floor_ms) => find_id_below_floor(body, floor_ms)?
            .map(|id| (Finding::ErasureNotApplied, format!("lists {id}, which is below the floor"))),
    })
}

fn find_id_below_floor(body: &str, floor_ms: u64) -> serde_json::Result<Option<Ulid>> {
    let page: PageResponse<EntrySummary> = serde_json::from_str(body)?;
    let mut ids = page.entries.iter().filter(|entry| !entry.is_notice).map(|entry| entry.id);
    Ok(ids.find(|id| id.timestamp_ms() < floor_ms))
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;
    use serde_json::{Value, json};

    use super::*;
    use crate::chaos::check::fixture::{ACCOUNT, Fixture, assert_findings};

    #[track_caller]
    fn assert_read_findings(
        expected_findings: &[Finding],
        expectation: ReadExpectation,
        status: u16,
        body: &Value,
    ) {
        let response = HttpResponse { status: StatusCode::from_u16(status).unwrap(), body: body.to_string() };
        let mut findings = Findings::default();
        check_read("read", expectation, &response, &mut findings);
        assert_findings(&findings, expected_findings);
    }

    #[test]
    fn entry_must_exist_with_the_content_that_at_least_implies() {
        let fixture = Fixture::new();
        let mut records = fixture.expected.accounts[&ACCOUNT].entries.values();
        let record = records.find(|record| record.is_redacted()).unwrap();
        let published_expectation = ReadExpectation::Published(record.published_digest);
        let redacted_expectation = ReadExpectation::Redacted(record.final_digest);

        assert_read_findings(&[], published_expectation, 200, &fixture.unredacted_entry);
        assert_read_findings(&[], redacted_expectation, 200, &fixture.entries[2]);
        assert_read_findings(&[Finding::Lost], published_expectation, 404, &json!({}));
        assert_read_findings(&[Finding::Lost], redacted_expectation, 404, &json!({}));
        assert_read_findings(
            &[Finding::ErasureNotApplied],
            redacted_expectation,
            200,
            &fixture.unredacted_entry,
        );
        assert_read_findings(&[Finding::Difference], published_expectation, 200, &fixture.entries[0]);
        assert_read_findings(&[Finding::Difference], published_expectation, 200, &json!([]));
        assert_read_findings(&[Finding::Difference], published_expectation, 500, &json!({}));
    }

    #[test]
    fn page_may_list_only_notices_below_the_floor() {
        let fixture = Fixture::new();
        let expectation = ReadExpectation::NoEntryBefore(fixture.expected.accounts[&ACCOUNT].floor_ms);
        assert_read_findings(&[], expectation, 200, &json!({"entries": fixture.entries}));
        let page_below_floor = json!({"entries": [fixture.entry_below_floor]});
        assert_read_findings(&[Finding::ErasureNotApplied], expectation, 200, &page_below_floor);
    }
}
