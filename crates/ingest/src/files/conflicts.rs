//! Finds entries of one run that have the same account and ID but different content. A stack would serve only the
//! first of them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::converted::{ConvertedChunk, RecordSummary};

/// Each entry is compared with at least `WINDOW_ID_COUNT` distinct IDs before it. The bound keeps memory
/// independent of the size of the input.
const WINDOW_ID_COUNT: usize = 200_000;

/// The content and location of the first entry with a given account and ID.
#[derive(Clone, Copy)]
struct FirstOccurrence {
    content_hash: u64,
    path_index: u32,
    line_number: u32,
}

/// Tracks recent IDs in two generations. When the current generation reaches `WINDOW_ID_COUNT` IDs, it replaces
/// the previous one.
#[derive(Default)]
pub struct ConflictFilter {
    paths: Vec<Arc<Path>>,
    current_generation: HashMap<u128, FirstOccurrence>,
    previous_generation: HashMap<u128, FirstOccurrence>,
}

impl ConflictFilter {
    /// Replaces each conflicting record of `converted_chunk` with an error. Chunks must be passed in input order.
    pub fn remove_conflicts(&mut self, path: &Arc<Path>, converted_chunk: &mut ConvertedChunk) {
        if self.paths.last() != Some(path) {
            self.paths.push(path.clone());
        }
        converted_chunk.remove_invalid_records(|record, summary| {
            let content_hash = summary.content_hash?;
            let first_occurrence = self.get_or_insert_first_occurrence(summary, content_hash);
            if first_occurrence.content_hash == content_hash {
                return None;
            }
            let message = format!(
                "the entry has the same ID, {}, as line {} of {}, but different content; assign each entry its own \
                 `id` or `source_id`",
                record.id(),
                first_occurrence.line_number,
                self.paths[first_occurrence.path_index as usize].display()
            );
            Some(message)
        });
    }

    /// Returns the first occurrence of `summary.entry_key`, which is `summary` itself if the key is new.
    fn get_or_insert_first_occurrence(
        &mut self,
        summary: &RecordSummary,
        content_hash: u64,
    ) -> FirstOccurrence {
        if self.current_generation.len() == WINDOW_ID_COUNT {
            std::mem::swap(&mut self.current_generation, &mut self.previous_generation);
            self.current_generation.clear();
        }
        *self.current_generation.entry(summary.entry_key).or_insert_with(|| {
            self.previous_generation.get(&summary.entry_key).copied().unwrap_or(FirstOccurrence {
                content_hash,
                path_index: self.paths.len() as u32 - 1,
                line_number: summary.line_number.try_into().unwrap_or(u32::MAX),
            })
        })
    }
}
