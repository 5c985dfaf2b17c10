//! An external merge sort, with which a check orders any number of records in bounded memory.
//!
//! A run is an anonymous temporary file of sorted items, in compressed chunks that each start with their length.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{Error, Read, Result, Seek, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_BUFFERED_ITEMS: usize = 256 * 1024;
/// This many runs of one level are merged into one run of the next, which limits the number of open files.
const FAN_IN: usize = 64;
const ITEMS_PER_CHUNK: usize = 1024;
const COMPRESSION_LEVEL: i32 = 1;

#[derive(Debug, thiserror::Error)]
#[error("cannot sort records in {}; set TMPDIR to a directory with free space", std::env::temp_dir().display())]
struct TemporaryFileError(#[source] Error);

impl TemporaryFileError {
    fn wrap_source(source: Error) -> Error {
        Error::new(source.kind(), Self(source))
    }
}

/// Accepts items in any order. It creates no file for up to `max_buffered_items` items.
pub struct ExternalSorter<T> {
    buffered_items: Vec<T>,
    max_buffered_items: usize,
    runs_by_level: Vec<Vec<RunReader<T>>>,
}

impl<T> Default for ExternalSorter<T> {
    fn default() -> Self {
        Self { buffered_items: Vec::new(), max_buffered_items: MAX_BUFFERED_ITEMS, runs_by_level: Vec::new() }
    }
}

impl<T: Ord + Serialize + DeserializeOwned> ExternalSorter<T> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add_item(&mut self, item: T) -> Result<()> {
        if self.buffered_items.len() >= self.max_buffered_items {
            self.spill_buffer().map_err(TemporaryFileError::wrap_source)?;
        }
        self.buffered_items.push(item);
        Ok(())
    }

    /// Writes `buffered_items` as a run of level 0, and merges each level that becomes full.
    fn spill_buffer(&mut self) -> Result<()> {
        self.buffered_items.sort_unstable();
        let mut run = write_run(self.buffered_items.drain(..).map(Ok))?;
        for runs in &mut self.runs_by_level {
            runs.push(run);
            if runs.len() < FAN_IN {
                return Ok(());
            }
            let mut merged_items = SortedItems::merge_runs(std::mem::take(runs))?;
            run = write_run(std::iter::from_fn(|| merged_items.read_next_item().transpose()))?;
        }
        self.runs_by_level.push(vec![run]);
        Ok(())
    }

    pub fn into_sorted_items(mut self) -> Result<SortedItems<T>> {
        self.buffered_items.sort_unstable();
        let memory_run = RunReader { file: None, current_chunk: self.buffered_items.into_iter() };
        SortedItems::merge_runs(self.runs_by_level.into_iter().flatten().chain([memory_run]).collect())
    }
}

fn write_run<T: Serialize>(mut sorted_items: impl Iterator<Item = Result<T>>) -> Result<RunReader<T>> {
    let mut file = tempfile::tempfile()?;
    loop {
        let chunk = sorted_items.by_ref().take(ITEMS_PER_CHUNK).collect::<Result<Vec<T>>>()?;
        let mut encoded_chunk = Vec::new();
        postcard::to_extend(&chunk, &mut encoded_chunk).map_err(Error::other)?;
        let compressed_chunk = zstd::bulk::compress(&encoded_chunk, COMPRESSION_LEVEL)?;
        file.write_all(&compressed_chunk.len().to_le_bytes())?;
        file.write_all(&compressed_chunk)?;
        // An empty chunk ends the run.
        if chunk.is_empty() {
            file.rewind()?;
            return Ok(RunReader { file: Some(file), current_chunk: Vec::new().into_iter() });
        }
    }
}

/// The unread items of one run.
struct RunReader<T> {
    /// `None` once `current_chunk` is the last chunk.
    file: Option<File>,
    current_chunk: std::vec::IntoIter<T>,
}

impl<T: DeserializeOwned> RunReader<T> {
    fn read_next_item(&mut self) -> Result<Option<T>> {
        if self.current_chunk.len() == 0
            && let Some(file) = &mut self.file
        {
            let mut length_bytes = [0; size_of::<usize>()];
            file.read_exact(&mut length_bytes)?;
            let mut compressed_chunk = vec![0; usize::from_le_bytes(length_bytes)];
            file.read_exact(&mut compressed_chunk)?;
            let chunk: Vec<T> =
                postcard::from_bytes(&zstd::decode_all(&compressed_chunk[..])?).map_err(Error::other)?;
            if chunk.is_empty() {
                self.file = None;
            }
            self.current_chunk = chunk.into_iter();
        }
        Ok(self.current_chunk.next())
    }
}

/// The items of an [`ExternalSorter`] in ascending order.
pub struct SortedItems<T> {
    runs: Vec<RunReader<T>>,
    /// The next item of each run that has one, with the run's index.
    next_items: BinaryHeap<Reverse<(T, usize)>>,
}

impl<T: Ord + DeserializeOwned> SortedItems<T> {
    fn merge_runs(runs: Vec<RunReader<T>>) -> Result<Self> {
        let mut sorted_items = Self { runs, next_items: BinaryHeap::new() };
        for run_index in 0..sorted_items.runs.len() {
            sorted_items.advance_run(run_index)?;
        }
        Ok(sorted_items)
    }

    fn advance_run(&mut self, run_index: usize) -> Result<()> {
        if let Some(item) = self.runs[run_index].read_next_item().map_err(TemporaryFileError::wrap_source)? {
            self.next_items.push(Reverse((item, run_index)));
        }
        Ok(())
    }

    pub fn read_next_item(&mut self) -> Result<Option<T>> {
        let Some(Reverse((item, run_index))) = self.next_items.pop() else { return Ok(None) };
        self.advance_run(run_index)?;
        Ok(Some(item))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn into_sorted_items_merges_the_buffer_and_the_runs_of_several_levels() {
        for (item_count, expected_level_count) in [(0, 0), (50, 0), (51, 1), (10_007, 2)] {
            let mut sorter = ExternalSorter { max_buffered_items: 50, ..ExternalSorter::new() };
            let mut expected_items: Vec<u32> = (0..item_count).map(|index| index * 7919 % 5000).collect();
            for item in &expected_items {
                sorter.add_item(*item).unwrap();
            }
            assert_eq!(sorter.runs_by_level.len(), expected_level_count, "item_count = {item_count}");
            let mut sorted_items = sorter.into_sorted_items().unwrap();
            let actual_items = Vec::from_iter(std::iter::from_fn(|| sorted_items.read_next_item().unwrap()));
            expected_items.sort_unstable();
            assert_eq!(actual_items, expected_items, "item_count = {item_count}");
        }
    }
}
