//! The checks that need an export's last line: signatures, roots, erasures and the previous manifest.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;

use annal_shared::Time;
use sha2::Digest as _;

use super::finding::{Finding, FindingKind, FindingSink};
use super::ledger::ErasureLedger;
use super::options::{Requirements, list_signer_names};
use super::previous::{Previous, describe_rewrite, detect_lost_coverage, detect_rollback};
use super::records::RecordContext;
use super::report::{Growth, RecordCounts, Report, Verdict};
use super::scan::ExportScan;
use super::tree_scan::TreeScan;
use crate::export::{EndLine, ExportScope, Statement};
use crate::{Manifest, SignatureError, TreeId};

/// Runs the remaining checks on `scan`, which has applied every line.
pub(super) fn conclude_scan(mut scan: ExportScan<'_>, requirements: &Requirements) -> io::Result<Report> {
    let mut report = Report {
        verdict: Verdict::Inconclusive,
        account: scan.scope.account.clone(),
        since: scan.scope.since,
        until: scan.scope.until,
        exported_at: None,
        signers: Vec::new(),
        counts: RecordCounts::default(),
        floor: None,
        uncovered_ranges: Vec::new(),
        growth: None,
        finding_count: 0,
        unmet_requirements: Vec::new(),
    };
    report.finding_count = match scan.end_line.take() {
        Some(end_line) => check_end_line(scan, &end_line, requirements, &mut report)?,
        None => {
            report
                .unmet_requirements
                .push("the export is truncated: it does not end with a manifest".to_owned());
            scan.findings.finding_count
        }
    };
    if report.finding_count > 0 {
        report.verdict = Verdict::Altered;
    } else if report.unmet_requirements.is_empty() {
        report.verdict = Verdict::Intact;
    }
    Ok(report)
}

/// Completes `report`, and returns the total number of findings.
fn check_end_line(
    mut scan: ExportScan<'_>,
    end_line: &EndLine,
    requirements: &Requirements,
    report: &mut Report,
) -> io::Result<u64> {
    let signer_names = check_manifest_signatures(&mut scan, end_line, requirements, report);
    report.exported_at = check_statement(&mut scan, end_line, requirements).then_some(scan.scope.exported_at);
    let ExportScan { scope, previous, mut findings, finished_trees: trees, records, notices, .. } = scan;
    let manifest = end_line.manifest.text().parse::<Manifest>().ok();
    let Some(manifest) = manifest.filter(|manifest| manifest.account() == scope.account) else {
        let detail = format!("the last line has no valid manifest of the account {:?}", scope.account);
        findings.report_finding(Finding::new(FindingKind::Invalid, detail));
        return Ok(findings.finding_count);
    };

    let mut authentic_trees = check_roots(&trees, &manifest, &mut findings);
    if signer_names.is_empty() {
        authentic_trees.clear();
    }
    let ledger = ErasureLedger::from_notices(notices, &mut findings);
    let is_authentic_tree = |tree_id: &TreeId| authentic_trees.contains(tree_id);
    let context =
        RecordContext { manifest: &manifest, ledger: &ledger, is_authentic_tree: &is_authentic_tree };
    report.counts = records.check_records(&context, &mut findings)?;
    for tree in manifest.trees().iter().filter_map(|head| trees.get(&head.tree_id)) {
        let expired_count = check_expired_prefix(tree, &ledger, &mut findings);
        if is_authentic_tree(&tree.tree_id) {
            report.counts.expired = report.counts.expired.saturating_add(expired_count);
            report.counts.out_of_range += tree.out_of_range_count;
        }
    }
    report.floor = Some(ledger.get_floor(&scope.account)).filter(|floor| *floor > Time::EPOCH);
    report.signers = signer_names.into_iter().collect();
    report.uncovered_ranges = manifest.uncovered_ranges().to_vec();
    if let Some(previous) = previous {
        report.growth = Some(check_growth(previous, &manifest, &trees, &mut findings)?);
    }
    if !report.signers.is_empty() {
        check_scope(&scope, requirements, report);
    }
    Ok(findings.finding_count)
}

/// Returns the names of the trusted keys that have signed the manifest.
fn check_manifest_signatures(
    scan: &mut ExportScan<'_>,
    end_line: &EndLine,
    requirements: &Requirements,
    report: &mut Report,
) -> BTreeSet<String> {
    let signer_names = match end_line.manifest.verify_signatures(&requirements.trusted_keys) {
        Ok(signing_keys) => list_signer_names(signing_keys),
        Err(error @ SignatureError::Invalid { .. }) => {
            scan.findings
                .report_finding(Finding::new(FindingKind::Invalid, format!("in the manifest, {error}")));
            return BTreeSet::new();
        }
        Err(error) => {
            report.unmet_requirements.push(error.to_string());
            return BTreeSet::new();
        }
    };
    let required_count = requirements.count_required_signers(&signer_names, scan.previous.as_ref());
    if signer_names.len() < required_count {
        let trusted_names = list_signer_names(&requirements.trusted_keys);
        let absent_names: Vec<_> = trusted_names.difference(&signer_names).collect();
        report.unmet_requirements.push(format!(
            "{required_count} signers are required, but only {} signed; the trusted signers that did not are \
             {absent_names:?}",
            signer_names.len()
        ));
    }
    signer_names
}

/// Compares the statement with the file. Returns whether a trusted key has signed it.
fn check_statement(scan: &mut ExportScan<'_>, end_line: &EndLine, requirements: &Requirements) -> bool {
    let unproved_digest = std::mem::take(&mut scan.unproved_hasher).finalize().into();
    let statement =
        Statement { scope: &scan.scope, manifest_text: end_line.manifest.text(), unproved_digest };
    let manifest_signers = end_line.manifest.list_signers();
    let detail = match end_line.statement.verify_signatures(&requirements.trusted_keys) {
        _ if statement.to_string() != end_line.statement.text() => {
            "the scope, the manifest or the unproved entries differ from the exporting region's statement"
                .to_owned()
        }
        Ok(_) => return true,
        // The auditor may trust only a region other than the exporting one.
        Err(SignatureError::Untrusted { signers })
            if signers.iter().all(|signer| manifest_signers.contains(signer)) =>
        {
            return false;
        }
        Err(error) => format!("in the statement, {error}"),
    };
    scan.findings.report_finding(Finding::new(FindingKind::Invalid, detail));
    false
}

/// Returns the trees that have the roots of `manifest`.
fn check_roots<'m>(
    trees: &HashMap<TreeId, TreeScan>,
    manifest: &'m Manifest,
    findings: &mut FindingSink<'_>,
) -> HashSet<&'m TreeId> {
    let mut matching_trees = HashSet::new();
    for head in manifest.trees() {
        let finding = trees.get(&head.tree_id).map_or_else(
            || {
                Some(Finding::new(
                    FindingKind::Removed,
                    format!("all {} leaves of {} are missing", head.size, head.tree_id),
                ))
            },
            |tree| tree.compare_with_head(head),
        );
        match finding {
            Some(finding) => findings.report_finding(finding),
            None => drop(matching_trees.insert(&head.tree_id)),
        }
    }
    for tree_id in BTreeSet::from_iter(trees.keys().filter(|tree_id| manifest.find_tree(tree_id).is_none())) {
        findings
            .report_finding(Finding::new(FindingKind::Added, format!("the manifest has no tree {tree_id}")));
    }
    matching_trees
}

/// Returns the size of the expired prefix of `tree`, or 0 if no floor covers it.
fn check_expired_prefix(tree: &TreeScan, ledger: &ErasureLedger, findings: &mut FindingSink<'_>) -> u64 {
    let Some(prefix) = &tree.expired_prefix else { return 0 };
    let max_created_at = prefix.last_leaf.max_created_at;
    if ledger.is_expired(&tree.tree_id.account, max_created_at) {
        return prefix.size();
    }
    let detail = format!(
        "the first {} leaves of {} are marked as expired, but no floor in force covers {max_created_at}",
        prefix.size(),
        tree.tree_id
    );
    findings.report_finding(Finding::new(FindingKind::Removed, detail));
    0
}

/// Checks that `manifest`, whose leaves `trees` has, extends `previous`.
fn check_growth(
    mut previous: Previous,
    manifest: &Manifest,
    trees: &HashMap<TreeId, TreeScan>,
    findings: &mut FindingSink<'_>,
) -> io::Result<Growth> {
    let mut leaf_diff = previous.leaf_diff.take();
    let initial_finding_count = findings.finding_count;
    let mut growth = Growth::default();
    let mut altered_trees = HashSet::new();
    for previous_head in previous.manifest().trees() {
        let tree = trees.get(&previous_head.tree_id);
        let prefix = tree.and_then(|tree| tree.expired_prefix.as_ref());
        if let (Some(leaf_diff), Some(prefix)) = (&mut leaf_diff, prefix) {
            leaf_diff.skip_prefix(&previous_head.tree_id, prefix.last_leaf.offset);
        }
        let is_extended = match prefix.filter(|prefix| prefix.size() > previous_head.size) {
            // The root at the previous size cannot be computed, so the floor must cover every previous record.
            Some(prefix) => {
                growth.expired_trees += 1;
                prefix.last_leaf.max_created_at >= previous_head.max_created_at
            }
            None => tree.and_then(|tree| tree.root_at_previous_size) == Some(previous_head.root),
        };
        let rollback = detect_rollback(previous_head, manifest);
        if rollback.is_some() || !is_extended {
            findings.report_finding(rollback.unwrap_or_else(|| describe_rewrite(previous_head)));
            altered_trees.insert(&previous_head.tree_id);
        }
    }
    for finding in detect_lost_coverage(previous.manifest(), manifest) {
        findings.report_finding(finding);
    }
    if let Some(leaf_diff) = leaf_diff.filter(|_| !altered_trees.is_empty()) {
        leaf_diff.report_differences(&altered_trees, findings)?;
    }
    growth.is_consistent = findings.finding_count == initial_finding_count;
    growth.appended_records = manifest.count_leaves().saturating_sub(previous.manifest().count_leaves());
    Ok(growth)
}

/// Adds to `report` each way in which the export covers less than the auditor demands.
fn check_scope(scope: &ExportScope, requirements: &Requirements, report: &mut Report) {
    let counts = report.counts;
    let unmet_requirements = &mut report.unmet_requirements;
    if let Some((since, until)) = requirements.time_range
        && (scope.since.unwrap_or_default() > since.unwrap_or_default()
            || scope.until.unwrap_or(Time::MAX) < until.unwrap_or(Time::MAX))
    {
        unmet_requirements
            .push("the export does not cover the whole range of time that is required".to_owned());
    }
    if requirements.needs_access_log && !scope.has_access_log {
        unmet_requirements.push("the export withholds the access log, which is required".to_owned());
    }
    let depends_on_statement = (counts.out_of_range > 0 && requirements.time_range.is_none())
        || counts.withheld > 0
        || counts.partly_verified > 0
        || !report.uncovered_ranges.is_empty();
    if depends_on_statement && report.exported_at.is_none() {
        let reason = "only the exporting region signs the range of time, the withholding of the access log and the \
            uncovered and partly verified entries, and no trusted key has signed them";
        unmet_requirements.push(reason.to_owned());
    }
    if counts.not_covered > 0 && counts.verified + counts.redacted + counts.partly_verified == 0 {
        unmet_requirements.push(format!("no tree covers any of the export's {} entries", counts.not_covered));
    }
}
