//! `annal compare` and `annal verify` report each kind of damage to segments and their catalogue.

use annal_shared::{Entry, RedactionLevel};
use annal_store::rows::EntryRow;
use annal_store::segment::SegmentKey;
use annal_store::storage::{Patch, Patches};
use serde_json::{Value, json};

use super::damage::{AccountRows, change_section, load_entry_rows, replace_segments};
use super::{build_compare_command, build_verify_command};
use crate::harness::*;

/// A difference's kind, the number of its sample entry, and a substring of its detail.
type ExpectedDifference<'a> = (&'a str, Option<u32>, &'a str);

/// An intact stack, and a copy of its database to damage.
struct Fixture {
    log: TestLog,
    stack: Stack,
    damaged_database: Database,
    /// The entries 0 to 2 of `acme` and 3 of `other`, at the offsets with those numbers.
    rows: AccountRows,
}

impl Fixture {
    /// Publishes `later_entries` after the four entries.
    async fn new(later_entries: &[Value]) -> Self {
        let log = TestLog::new(1).await;
        let stack = Stack::new(&log).await;
        log.publish_entries(&build_sample_entries(0..3)).await;
        log.publish_entry(0, &build_sample_entry_with(3, json!({"account": "other"}))).await;
        for entry in later_entries {
            log.publish_entry(0, entry).await;
        }
        stack.start_creator_and_catch_up(&log).await.stop().await;
        let damaged_database = stack.database.create_copy().await;
        let rows = load_entry_rows(&damaged_database).await;
        Self { log, stack, damaged_database, rows }
    }

    /// Stores `rows` as the only segment, after `change_rows` has modified them.
    async fn store_rows(&self, change_rows: impl FnOnce(&mut AccountRows)) -> SegmentKey {
        let mut rows = self.rows.clone();
        change_rows(&mut rows);
        replace_segments(&self.damaged_database, vec![rows]).await
    }

    /// Sets the patch of entry 1 in the segment `segment_key`, and marks the segment for rewriting.
    async fn set_patch(&self, segment_key: SegmentKey, patch: Patch) {
        let (account, row) = &self.rows[1];
        let mut patches = Patches::default();
        patches.extend([(row.id, patch)]);
        let patches_hex: String = patches.encode().iter().map(|byte| format!("{byte:02x}")).collect();
        let update_sql = format!(
            "UPDATE segment_parts SET patches = '\\x{patches_hex}' WHERE segment = {segment_key} AND account = {account}; \
             UPDATE segments SET change_count = 1"
        );
        self.damaged_database.run_sql(&update_sql).await;
    }

    /// Asserts that both checks print exactly `expected_differences`.
    async fn assert_differences(&self, expected_differences: &[ExpectedDifference<'_>]) {
        let outputs = tokio::join!(
            build_compare_command(&self.stack.database, &self.damaged_database).run(),
            build_verify_command(&self.log, &self.damaged_database).run()
        );
        for output in [outputs.0, outputs.1] {
            let stdout = output.assert_exit_code((!expected_differences.is_empty()).into()).stdout;
            let message = format!("expected {expected_differences:?}, found:\n{stdout}");
            assert_eq!(stdout.lines().count(), expected_differences.len(), "{message}");
            for (line, (kind, entry_number, detail)) in stdout.lines().zip(expected_differences) {
                let difference: Value = serde_json::from_str(line).unwrap();
                assert_eq!(difference["kind"], *kind, "{message}");
                assert_eq!(difference["id"], json!(entry_number.map(build_sample_id)), "{message}");
                assert!(difference["detail"].as_str().unwrap().contains(detail), "{message}");
            }
        }
    }
}

fn change_entry(row: &mut EntryRow, change: impl FnOnce(&mut Entry)) {
    let mut entry = Entry::from_packed_bytes(&row.body).unwrap();
    change(&mut entry);
    row.id = entry.id;
    row.body = entry.to_packed_bytes().into();
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn both_checks_report_a_changed_missing_added_or_misplaced_entry() {
    let fixture = Fixture::new(&[]).await;
    fixture.store_rows(|_| {}).await;
    fixture.assert_differences(&[]).await;

    fixture
        .store_rows(|rows| change_entry(&mut rows[1].1, |entry| entry.summary = Some("Forged".into())))
        .await;
    fixture.assert_differences(&[("changed", Some(1), "its content")]).await;

    fixture.store_rows(|rows| drop(rows.remove(1))).await;
    fixture.assert_differences(&[("missing", Some(1), "")]).await;

    let (account, mut forged_row) = fixture.rows[2].clone();
    forged_row.offset = 4;
    change_entry(&mut forged_row, |entry| entry.id = build_sample_id(4).parse().unwrap());
    fixture.store_rows(|rows| rows.push((account, forged_row))).await;
    fixture.assert_differences(&[("added", Some(4), "")]).await;

    fixture.store_rows(|rows| rows[3].0 = account).await;
    fixture
        .assert_differences(&[
            ("inconsistent", Some(3), "another account"),
            ("changed", Some(3), "its account"),
        ])
        .await;

    replace_segments(&fixture.damaged_database, vec![fixture.rows.clone(), fixture.rows[1..2].to_vec()])
        .await;
    fixture.assert_differences(&[("inconsistent", Some(1), "served twice"), ("added", Some(1), "")]).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn both_checks_report_a_damaged_or_missing_page_once_and_check_the_other_segments() {
    // The duplicate's entry is in the damaged segment.
    let fixture = Fixture::new(&[build_sample_entry(1)]).await;
    for damage_sql in [
        "UPDATE segment_pages SET bytes = set_bit(bytes, 500, 1 - get_bit(bytes, 500))",
        "DELETE FROM segment_pages",
    ] {
        let rows_by_segment = vec![fixture.rows[3..].to_vec(), fixture.rows[..2].to_vec()];
        let segment_key = replace_segments(&fixture.damaged_database, rows_by_segment).await;
        fixture.damaged_database.run_sql(&format!("{damage_sql} WHERE segment = {segment_key}")).await;
        let expected_detail = format!("segment {segment_key} is damaged, so its 2 entries");
        fixture
            .assert_differences(&[("inconsistent", None, &expected_detail), ("missing", Some(2), "")])
            .await;
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn both_checks_report_missing_and_incorrect_catalogue_rows() {
    let fixture = Fixture::new(&[]).await;
    for (damage_sql, expected_detail) in [
        ("DELETE FROM segments", "`segments`"),
        ("UPDATE segments SET max_id = min_id", "`segments`"),
        ("UPDATE segments SET oldest_at = oldest_at + 1", "`segments`"),
        ("UPDATE segment_parts SET is_in_object_store = true", "`segments`"),
        ("DELETE FROM segment_offsets", "`segment_offsets`"),
        ("UPDATE segment_parts SET max_id = min_id", "`segment_parts`"),
        ("UPDATE segment_parts SET min_offset = max_offset", "`segment_parts`"),
        ("INSERT INTO unused_segments SELECT key, 0 FROM segments", "compaction will delete its pages"),
        ("INSERT INTO segment_pages VALUES (7, 0, '')", "segment 7 has pages and is not in the catalogue"),
    ] {
        fixture.store_rows(|_| {}).await;
        fixture.damaged_database.run_sql(damage_sql).await;
        fixture.assert_differences(&[("inconsistent", None, expected_detail)]).await;
    }
    fixture.store_rows(|_| {}).await;
    fixture.damaged_database.run_sql("DELETE FROM segment_parts WHERE min_offset = 3").await;
    fixture.assert_differences(&[("inconsistent", None, "`segment_parts`"), ("missing", Some(3), "")]).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn both_checks_report_an_index_or_column_that_contradicts_the_entries() {
    let fixture = Fixture::new(&[]).await;
    for (section_index, section_name) in
        [(0, "ID filter"), (1, "value filter"), (4, "time column"), (5, "offset column"), (8, "search index")]
    {
        let segment_key = fixture.store_rows(|_| {}).await;
        change_section(&fixture.damaged_database, segment_key, section_index).await;
        fixture.assert_differences(&[("inconsistent", None, section_name)]).await;
    }
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn both_checks_report_an_unjustified_patch_and_accept_that_of_a_displaced_entry() {
    let fixture = Fixture::new(&[build_sample_entry_with(2, json!({"summary": "Conflict"}))]).await;
    let segment_key = fixture.store_rows(|_| {}).await;
    fixture.set_patch(segment_key, Patch { redaction: Some(RedactionLevel::All), ..Patch::default() }).await;
    fixture.assert_differences(&[("inconsistent", Some(1), "no erasure"), ("changed", Some(1), "")]).await;
    fixture.set_patch(segment_key, Patch::REMOVAL).await;
    fixture
        .assert_differences(&[("inconsistent", Some(1), "a patch removes it"), ("missing", Some(1), "")])
        .await;

    let (account, mut displaced_row) = fixture.rows[1].clone();
    displaced_row.offset = 4;
    let rows_by_segment = vec![fixture.rows.clone(), vec![(account, displaced_row)]];
    fixture
        .set_patch(replace_segments(&fixture.damaged_database, rows_by_segment).await, Patch::REMOVAL)
        .await;
    fixture.assert_differences(&[]).await;
    fixture.damaged_database.run_sql("UPDATE segments SET change_count = 0").await;
    fixture.assert_differences(&[("inconsistent", None, "not marked for rewriting")]).await;
}

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn both_checks_report_a_misclassified_copy_and_a_copy_without_an_entry() {
    let fixture = Fixture::new(&[build_sample_entry_with(1, json!({"summary": "Conflict"}))]).await;
    fixture.damaged_database.run_sql("UPDATE unserved SET reason = 'duplicate'").await;
    fixture.assert_differences(&[("inconsistent", Some(1), "misclassified")]).await;

    fixture.store_rows(|rows| drop(rows.remove(1))).await;
    fixture
        .assert_differences(&[("inconsistent", Some(1), "no earlier record"), ("missing", Some(1), "")])
        .await;
}
