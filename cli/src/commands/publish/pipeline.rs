//! The pipeline from files to the log: one thread reads, every core converts, and publishing overlaps with both.
//!
//! Each stage preserves the files' order and buffers a few chunks at most, so memory does not grow with a file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use annal_ingest::files::{
    self, Chunk, ConflictFilter, ConvertedChunk, Encoding, InputFormat, MAX_CHUNK_BYTES, Preflight,
};
use annal_shared::{Positions, Role};
use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::file_args::FileArgs;
use super::hints::add_flag_hints;
use super::inputs::{PendingInput, check_inputs, is_pipe};
use super::report::PublishReport;
use crate::publish_target::{PublishOutcome, PublishTarget};

/// The single reader thread cannot saturate more converter threads than this.
const MAX_CONVERTER_THREADS: usize = 8;
/// The capacity of the channel between the reader thread and the converters.
const MAX_QUEUED_BATCHES: usize = 2;

/// A file's path with one chunk, or with the error that ended the reading of that file.
type FilePart<T> = (Arc<Path>, Result<T>);
/// The parts that are published in one call: about `MAX_CHUNK_BYTES` in total, from any number of files.
type Batch<T> = Vec<FilePart<T>>;

impl FileArgs {
    /// Converts the files at `paths` from `format`, publishes their entries in order, and prints a summary. With
    /// `--check`, publishes nothing.
    pub async fn publish_files(self, paths: Vec<PathBuf>, format: InputFormat) -> Result<()> {
        // Every path is checked first, so that an invalid one cannot cause a partial publish. Named pipes are
        // skipped, because opening one twice would lose its data.
        paths.iter().filter(|path| !is_pipe(path)).try_for_each(|path| files::open_input(path).map(drop))?;
        let publish_target = if self.check {
            None
        } else {
            Some(PublishTarget::open(&self.http, &self.kafka, Role::Entries).await?)
        };
        let mut report = PublishReport::new(&paths, self.check, format.may_generate_ids());
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        // Generated IDs increase in file order only if a single thread converts the chunks.
        let converter_count =
            if format.may_generate_ids() { 1 } else { (core_count + 1).min(MAX_CONVERTER_THREADS) };

        let format = Arc::new(format);
        let (batch_sender, mut batch_receiver) = mpsc::channel(MAX_QUEUED_BATCHES);
        let reader_task = spawn_blocking({
            let format = format.clone();
            let progress_bar = report.clone_progress_bar();
            move || {
                let inputs =
                    check_inputs(&paths, Preflight::new(&format, self.allows_no_actor), self.encoding)?;
                read_files(inputs, &format, self.encoding, &progress_bar, &batch_sender);
                anyhow::Ok(())
            }
        });
        let converted_batches = stream::poll_fn(|context| batch_receiver.poll_recv(context))
            .map(|batch: Batch<Chunk>| {
                let format = format.clone();
                let convert_part = move |(path, chunk): FilePart<Chunk>| {
                    (path, add_flag_hints(chunk.map(|chunk| format.convert_chunk(chunk))))
                };
                spawn_blocking(move || batch.into_iter().map(convert_part).collect())
            })
            .buffered(converter_count);
        let mut conflict_filter = ConflictFilter::default();
        let mut published_batches = converted_batches
            .map_ok(|mut batch: Batch<ConvertedChunk>| {
                for (path, chunk_result) in &mut batch {
                    if let Ok(converted_chunk) = chunk_result {
                        conflict_filter.remove_conflicts(path, converted_chunk);
                    }
                }
                batch
            })
            .map(|batch| async { publish_batch(publish_target.as_ref(), batch?).await })
            .buffered(publish_target.as_ref().map_or(1, PublishTarget::get_max_concurrency));
        while let Some(result) = published_batches.next().await {
            let (batch, positions) = result.with_context(|| report.describe_failure())?;
            batch
                .into_iter()
                .for_each(|(path, chunk_result)| report.record_chunk_result(&path, chunk_result, &positions));
        }
        reader_task.await??;
        report.print_summary(&format.list_unseen_paths())
    }
}

/// Publishes `batch`, and replaces each refused record with its error. `publish_target` is `None` under `--check`.
async fn publish_batch(
    publish_target: Option<&PublishTarget>,
    mut batch: Batch<ConvertedChunk>,
) -> Result<(Batch<ConvertedChunk>, Positions)> {
    let Some(publish_target) = publish_target else { return Ok((batch, Positions::default())) };
    let records: Vec<_> = batch
        .iter()
        .flat_map(|(_, chunk_result)| chunk_result)
        .flat_map(|converted_chunk| &converted_chunk.records)
        .collect();
    let PublishOutcome { positions, errors_by_index } = publish_target.publish_entries(&records).await?;
    if !errors_by_index.is_empty() {
        let mut error_messages = (0..).map(|index| errors_by_index.get(&index).map(ToString::to_string));
        for converted_chunk in batch.iter_mut().flat_map(|(_, chunk_result)| chunk_result) {
            converted_chunk.remove_invalid_records(|_, _| error_messages.next().flatten());
        }
    }
    Ok((batch, positions))
}

/// Reads `inputs` in order and sends their chunks to `batch_sender`, until the receiver is dropped.
fn read_files(
    inputs: Vec<PendingInput>,
    format: &InputFormat,
    encoding: Option<&'static Encoding>,
    progress_bar: &ProgressBar,
    batch_sender: &mpsc::Sender<Batch<Chunk>>,
) {
    let mut batch = Batch::new();
    let mut batch_bytes = 0;
    for pending_input in inputs.into_iter().take_while(|_| !batch_sender.is_closed()) {
        let path = pending_input.path.clone();
        // Returns `false` once the receiver of `batch_sender` has been dropped.
        let mut add_chunk_result = |chunk_result: Result<Chunk>| {
            batch_bytes += chunk_result.as_ref().map_or(MAX_CHUNK_BYTES, Chunk::get_cost_bytes);
            batch.push((path.clone(), chunk_result));
            if batch_bytes < MAX_CHUNK_BYTES {
                return true;
            }
            batch_bytes = 0;
            batch_sender.blocking_send(std::mem::take(&mut batch)).is_ok()
        };
        let result = pending_input.open_bytes().and_then(|bytes| {
            files::read_chunks(
                files::decode_input(progress_bar.wrap_read(bytes), encoding)?,
                format,
                |chunk| add_chunk_result(Ok(chunk)),
            )
        });
        if let Err(error) = result {
            add_chunk_result(Err(error));
        }
    }
    let _ = batch_sender.blocking_send(batch);
}
