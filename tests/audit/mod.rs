//! The audit export, its offline verifier and the `annal audit` commands (G14).

mod commands;
mod erasures;
mod forgery;
mod history;
mod input;
mod model;
mod regions;
mod tampering;
mod vectors;

use annal_audit::VerifierKey;
use annal_audit::verify::{Finding, FindingKind, Report, Verdict, VerifyOptions, verify_export};

use crate::harness::build_sample_id;

/// The result of verifying an export whose first line is valid.
#[derive(Debug)]
struct Verification {
    report: Report,
    findings: Vec<Finding>,
}

impl Verification {
    fn run(export_text: &str, trusted_key: &VerifierKey) -> Self {
        Self::run_with_options(export_text.as_bytes(), VerifyOptions::new(vec![trusted_key.clone()]))
    }

    fn run_with_options(export_bytes: &[u8], options: VerifyOptions) -> Self {
        let mut findings = Vec::new();
        let report = verify_export(export_bytes, options, |finding| findings.push(finding.clone())).unwrap();
        Self { report, findings }
    }

    #[track_caller]
    fn assert_verdict(self, expected_verdict: Verdict) -> Report {
        assert_eq!(self.report.verdict, expected_verdict, "{self:#?}");
        self.report
    }

    /// Asserts that the export is altered, and that a finding of `expected_kind` names the sample entry `entry_number`.
    #[track_caller]
    fn assert_entry_finding(&self, expected_kind: FindingKind, entry_number: u32) {
        let expected_id = build_sample_id(entry_number).parse().ok();
        let is_named =
            self.findings.iter().any(|finding| (finding.kind, finding.id) == (expected_kind, expected_id));
        assert!(is_named, "expected entry {entry_number} to be {expected_kind}: {self:#?}");
        assert_eq!(self.report.verdict, Verdict::Altered);
    }

    /// Asserts that the export is altered, and that the text of a finding contains `expected_text`.
    #[track_caller]
    fn assert_finding_text(&self, expected_text: &str) {
        let is_found = self.findings.iter().any(|finding| finding.to_string().contains(expected_text));
        assert!(is_found, "expected a finding with {expected_text:?}: {self:#?}");
        assert_eq!(self.report.verdict, Verdict::Altered);
    }
}
