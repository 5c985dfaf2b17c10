//! Completes the name of a field: a built-in one, or a path into `details` that occurs in a sample of the
//! newest entries.

use annal_shared::completions::{FieldCompletion, FieldCompletions};
use annal_shared::query::{QueryField, visit_details_paths};

use super::completions::CompletionQuery;
use super::group_counts::{BucketIndex, GroupCounts};
use crate::read::ReadRequirement;
use crate::{Connection, Result};

/// Paths are not counted by time, so all counts are in one bucket.
const SINGLE_BUCKET_INDEX: BucketIndex = 0;

/// Returns the fields that start with the query's prefix. A path also matches without its `details.`.
pub async fn complete_fields(
    connection: &mut Connection,
    query: &CompletionQuery,
    requirement: Option<&ReadRequirement>,
) -> Result<FieldCompletions> {
    let mut path_counts = GroupCounts::default();
    let (sampled_entries, is_sampled) = query.read_sample(connection, requirement).await?;
    for serialized_entry in &sampled_entries {
        let mut group_indexes = Vec::new();
        visit_details_paths(&serialized_entry.positioned_entry.entry, &mut |path_keys| {
            let field_name = QueryField::Details(path_keys.to_vec()).to_string();
            let relative_path = field_name.strip_prefix("details.").unwrap_or_default();
            if query.matches_prefix(&field_name) || query.matches_prefix(relative_path) {
                group_indexes.extend(path_counts.intern_value(&field_name));
            }
        });
        path_counts.add_entry(group_indexes, SINGLE_BUCKET_INDEX);
    }
    let built_in_names = QueryField::NAMES.iter().copied().filter(|name| query.matches_prefix(name));
    let ranked_paths = path_counts.rank_groups(query.max_count);
    let path_names = ranked_paths.iter().map(|(group_index, _)| path_counts.get_value(*group_index));
    let fields = (built_in_names.chain(path_names).take(query.max_count))
        .map(|name| FieldCompletion { name: name.to_owned() })
        .collect();
    Ok(FieldCompletions { fields, is_sampled })
}
