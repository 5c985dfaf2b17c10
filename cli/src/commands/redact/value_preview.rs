//! Describes the occurrences that a value redaction removes, and the text that it cannot remove.

use std::collections::BTreeSet;

use annal_ops::{EntrySelection, ValueOccurrences};
use annal_server::escape_text;
use annal_shared::values::{Occurrence, ValueMatcher};
use annal_shared::{ALL_ACCOUNTS, EntryId};
use serde::Serialize;

use crate::commands::erasure::{MAX_PREVIEW_ROWS, format_sample};
use crate::output::{format_count, format_table};
use crate::settings::ConnectionArgs;

/// The maximum number of accounts that a preview lists.
const MAX_PREVIEW_ACCOUNTS: usize = 50;

/// The numbers of records that contain a value.
#[derive(Default, Serialize)]
pub struct OccurrenceCounts {
    entry_count: usize,
    /// Includes the conflicting copies.
    reject_count: usize,
}

impl OccurrenceCounts {
    pub fn from_occurrences<'a>(occurrences: impl Iterator<Item = &'a Occurrence>) -> Self {
        let mut counts = Self::default();
        for occurrence in occurrences {
            counts.entry_count += usize::from(occurrence.is_in_entry);
            counts.reject_count += occurrence.reject_count;
        }
        counts
    }

    pub fn get_total(&self) -> usize {
        self.entry_count + self.reject_count
    }
}

/// Formats sample entries, and the counts and fields of each account. `account` is the scanned account, or `*`.
pub async fn format_preview(
    connection: &ConnectionArgs,
    account: &str,
    occurrences: &ValueOccurrences,
) -> String {
    if occurrences.by_account.is_empty() {
        return "No occurrence was found in an entry or a reject; nothing was erased.".to_owned();
    }
    let entry_occurrences = || occurrences.iter_occurrences().filter(|occurrence| occurrence.is_in_entry);
    let mut preview = String::new();
    // The occurrences inside words are the likely mistakes, so the sample is of those if there are any.
    if let Some(first_occurrence) = entry_occurrences().min_by_key(|occurrence| !occurrence.is_inside_word) {
        let is_sampled = |occurrence: &&Occurrence| {
            occurrence.account == first_occurrence.account
                && occurrence.is_inside_word == first_occurrence.is_inside_word
        };
        let sampled_ids =
            entry_occurrences().filter(is_sampled).filter_map(|occurrence| occurrence.target.id);
        let sample_ids: Vec<_> = sampled_ids.take(MAX_PREVIEW_ROWS).collect();
        preview +=
            &format_sample(connection, EntrySelection::new(&first_occurrence.account).with_ids(&sample_ids))
                .await;
    }
    let account_rows =
        occurrences.by_account.iter().take(MAX_PREVIEW_ACCOUNTS).map(|(name, account_occurrences)| {
            let OccurrenceCounts { entry_count, reject_count } =
                OccurrenceCounts::from_occurrences(account_occurrences.iter());
            let records = account_occurrences.iter().flat_map(|occurrence| &occurrence.target.records);
            let field_paths: BTreeSet<_> =
                records.flat_map(|record| &record.edits).map(|edit| edit.format_path()).collect();
            [
                name.clone(),
                entry_count.to_string(),
                reject_count.to_string(),
                Vec::from_iter(field_paths).join(", "),
            ]
        });
    let counts = OccurrenceCounts::from_occurrences(occurrences.iter_occurrences());
    preview += &format!(
        "{}\n\nThis removes the values from {} and {} in {}, in every stack. The rest of each remains.",
        format_table(["ACCOUNT", "ENTRIES", "REJECTS", "FIELDS"], account_rows),
        format_count(counts.entry_count, "entry", "entries"),
        format_count(counts.reject_count, "reject", "rejects"),
        format_count(occurrences.by_account.len(), "account", "accounts"),
    );
    let inside_word_count =
        occurrences.iter_occurrences().filter(|occurrence| occurrence.is_inside_word).count();
    if inside_word_count > 0 {
        preview += &format!(
            "\nwarning: in {inside_word_count} of them a value is inside a longer word, which may be another person's; --whole-word leaves those."
        );
    }
    if account != ALL_ACCOUNTS {
        preview += "\nOther accounts, and rejects without a readable account, are not covered; --all-accounts covers them.";
    }
    preview
}

/// Prints the notices and the names of accounts that contain a value. No erasure changes those.
pub fn warn_about_permanent_text(matcher: &ValueMatcher, account: &str, occurrences: &ValueOccurrences) {
    if !occurrences.notice_ids.is_empty() {
        let listed_ids: Vec<_> =
            occurrences.notice_ids.iter().take(MAX_PREVIEW_ROWS).map(EntryId::to_string).collect();
        eprintln!(
            "warning: a value is in the reason or the operator of {}, which no erasure can change: {}",
            format_count(occurrences.notice_ids.len(), "notice", "notices"),
            listed_ids.join(", ")
        );
    }
    let account_names: BTreeSet<_> =
        occurrences.by_account.keys().map(String::as_str).chain([account]).collect();
    for account_name in account_names.into_iter().filter(|name| matcher.matches_text(name)) {
        eprintln!(
            "warning: a value is in the name of account {}, which no erasure can change",
            escape_text(account_name)
        );
    }
}
