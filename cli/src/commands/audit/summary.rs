//! Formats the verifier's report for an auditor.

use annal_audit::verify::{Growth, Report, Verdict};

use crate::output::{format_count, format_offset_range};

fn format_range(report: &Report) -> String {
    match (report.since, report.until) {
        (None, None) => "all time".to_owned(),
        (Some(since), None) => format!("only from {since}"),
        (None, Some(until)) => format!("only before {until}"),
        (Some(since), Some(until)) => format!("only from {since} to before {until}"),
    }
}

/// Formats the conclusion, followed by a line for each unmet requirement.
pub fn format_verdict(report: &Report) -> String {
    let counts = report.counts;
    let format_entry_count = |entry_count: u64| format_count(entry_count as usize, "entry", "entries");
    let mut verdict_text = match report.verdict {
        Verdict::Intact => format!(
            "INTACT: {} of {:?} ({}) verified; none was changed, added or removed, except by erasures on record.",
            format_entry_count(counts.verified + counts.redacted),
            report.account,
            format_range(report)
        ),
        Verdict::Altered => format!(
            "ALTERED: the export differs from what was signed ({}).",
            format_count(report.finding_count as usize, "finding", "findings")
        ),
        Verdict::Inconclusive => "INCONCLUSIVE: the export could not be verified.".to_owned(),
    };
    for (entry_count, label) in
        [(counts.partly_verified, "Partly verified"), (counts.not_covered, "Not covered")]
    {
        if entry_count > 0 {
            verdict_text += &format!(" {label}: {}.", format_entry_count(entry_count));
        }
    }
    for unmet_requirement in &report.unmet_requirements {
        verdict_text += &format!("\n- {unmet_requirement}");
    }
    verdict_text
}

pub fn format_growth(growth: Growth) -> String {
    let appended_text = format_count(growth.appended_records as usize, "record", "records");
    match growth.expired_trees {
        _ if !growth.is_consistent => "rolled back or rewritten".to_owned(),
        0 => format!("extended by {appended_text}, and otherwise unchanged"),
        tree_count => {
            format!("extended by {appended_text}; {tree_count} of its trees expired, and were not compared")
        }
    }
}

/// Formats a table of what was checked, followed by the verdict.
pub fn format_summary(report: &Report) -> String {
    let counts = report.counts;
    let mut rows = vec![("Account", format!("{:?}", report.account)), ("Range", format_range(report))];
    if let Some(exported_at) = report.exported_at {
        rows.push(("Exported at", exported_at.to_string()));
    }
    if !report.signers.is_empty() {
        rows.push(("Signed by", report.signers.join(", ")));
    }
    let previous_text = "none; only --previous shows that the signers have not rewritten history";
    rows.push(("Previous audit", report.growth.map_or_else(|| previous_text.to_owned(), format_growth)));
    rows.push(("Verified", format!("{} with every field proved", counts.verified)));
    let expired_text = format!("before {}, the floor on record", report.floor.unwrap_or_default());
    for (label, record_count, explanation) in [
        ("Redacted", counts.redacted, "by a notice on record; the remaining fields are proved"),
        (
            "Partly verified",
            counts.partly_verified,
            "lost a value by a notice on record; some other fields are not proved",
        ),
        ("Expired", counts.expired, &expired_text),
        ("Later copies", counts.copies, "that repeat the ID of an earlier entry"),
        ("Withheld", counts.withheld, "of the access log, which only an admin can export"),
        ("Out of range", counts.out_of_range, "of which only the times were checked"),
        ("Not covered", counts.not_covered, "of which nothing is proved"),
        ("", counts.not_covered_with_signed_copy, "of those have a later, signed record with the same ID"),
    ] {
        if record_count > 0 {
            rows.push((label, format!("{record_count} {explanation}")));
        }
    }
    for range in &report.uncovered_ranges {
        let offsets_text = format_offset_range(range.from_offset, range.to_offset);
        rows.push(("No proofs for", format!("{}:{}, offsets {offsets_text}", range.topic, range.partition)));
    }
    let table_text: String =
        rows.iter().map(|(label, row_text)| format!("{label:<17}{row_text}\n")).collect();
    format!("{table_text}\n{}", format_verdict(report))
}
