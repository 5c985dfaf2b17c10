//! The body of a Parquet export: runs the encoder on blocking threads, within the querier's memory quota.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use annal_columnar::{ParquetEncoder, ParquetError};
use annal_server::{Problem, QuotaPermit};
use annal_store::read::SerializedEntry;
use bytes::Bytes;
use futures_util::TryStreamExt;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::pages::{ChunkStream, PageStream};
use crate::state::Querier;

/// The longest time without output. A selective filter can take minutes to fill a row group, so padding is sent
/// meanwhile, to reset the idle timeouts of clients and proxies.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
/// The size of each padding. It fills a buffering proxy's 4 KiB buffer, which the proxy then forwards.
const KEEP_ALIVE_PADDING_BYTES: usize = 4096;
/// The unit in which an export reserves memory, so that only a large export needs a second reservation.
const RESERVATION_UNIT_BYTES: usize = 1024 * 1024;
/// How long a running export retries a further reservation before it fails.
const RESERVATION_TIMEOUT: Duration = Duration::from_secs(60);

/// The encoder's output that has not been sent yet. Unlike one `Vec<u8>`, it is never reallocated and copied.
#[derive(Default)]
struct OutputChunks(Vec<Bytes>);

impl Write for OutputChunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(Bytes::copy_from_slice(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An encoder, and the part of its account's quota of unsent bytes that covers the encoder's memory.
pub(super) struct ParquetExport {
    encoder: ParquetEncoder<OutputChunks>,
    querier: Arc<Querier>,
    account: String,
    memory_permits: Vec<QuotaPermit>,
}

impl ParquetExport {
    /// Reserves the encoder's memory for `account`, or rejects the request immediately.
    pub fn new(querier: Arc<Querier>, account: String) -> Result<Self, Problem> {
        let encoder = ParquetEncoder::new(OutputChunks::default())
            .expect("the schema is valid, and writing to `OutputChunks` cannot fail");
        let mut export = Self { encoder, querier, account, memory_permits: Vec::new() };
        export.reserve_memory()?;
        Ok(export)
    }

    /// Returns the chunks of a file that contains the entries of `pages`. After an error, no footer is written.
    pub fn encode_pages(self, mut pages: PageStream) -> ChunkStream {
        Box::pin(async_stream::try_stream! {
            let mut export = self;
            let mut keep_alive_deadline = Instant::now() + KEEP_ALIVE_INTERVAL;
            let mut reserved_at = Instant::now();
            let mut is_complete = false;
            while !is_complete {
                if export.reserve_memory().is_ok() {
                    // A timeout does not cancel the read, because `pages` owns it.
                    if let Ok(page_result) = timeout_at(keep_alive_deadline, pages.try_next()).await {
                        let page = page_result?;
                        is_complete = page.is_none();
                        export = export.encode_on_blocking_thread(page).await?;
                    }
                    reserved_at = Instant::now();
                } else {
                    export.check_reservation_timeout(reserved_at)?;
                    sleep_until(keep_alive_deadline).await;
                }
                if !is_complete && Instant::now() >= keep_alive_deadline {
                    export.encoder.write_padding(KEEP_ALIVE_PADDING_BYTES)?;
                }
                for chunk in std::mem::take(&mut export.encoder.flush_output()?.0) {
                    yield chunk;
                    keep_alive_deadline = Instant::now() + KEEP_ALIVE_INTERVAL;
                }
            }
        })
    }

    /// Extends `memory_permits` to the encoder's peak memory, which grows with each row group's metadata.
    fn reserve_memory(&mut self) -> Result<(), Problem> {
        let required_bytes = self.encoder.estimate_peak_memory().next_multiple_of(RESERVATION_UNIT_BYTES);
        let reserved_bytes: usize = self.memory_permits.iter().map(QuotaPermit::get_amount).sum();
        if required_bytes > reserved_bytes {
            let quota = &self.querier.limits.unsent_bytes;
            self.memory_permits.push(quota.try_acquire(&self.account, required_bytes - reserved_bytes)?);
        }
        Ok(())
    }

    /// Fails if `reserve_memory` last succeeded at `reserved_at`, over `RESERVATION_TIMEOUT` ago.
    fn check_reservation_timeout(&self, reserved_at: Instant) -> io::Result<()> {
        if reserved_at.elapsed() < RESERVATION_TIMEOUT {
            return Ok(());
        }
        tracing::warn!(
            account = self.account,
            required_bytes = self.encoder.estimate_peak_memory(),
            "a Parquet export exceeded its share of memory, and was truncated; export shorter time ranges"
        );
        Err(io::ErrorKind::OutOfMemory.into())
    }

    /// Encodes the entries of `page`, or the footer if `page` is `None`. The task owns `self`, so that the memory
    /// stays reserved until the task ends, even if the client disconnects.
    async fn encode_on_blocking_thread(mut self, page: Option<Vec<SerializedEntry>>) -> io::Result<Self> {
        let encode_page = move || -> Result<Self, ParquetError> {
            match page {
                Some(entries) => {
                    for serialized_entry in entries {
                        self.encoder.write_entry(&serialized_entry.positioned_entry)?;
                    }
                }
                None => self.encoder.write_footer()?,
            }
            Ok(self)
        };
        let encode_result = tokio::task::spawn_blocking(encode_page).await?;
        Ok(encode_result.inspect_err(|error| tracing::warn!(%error, "cannot encode a Parquet export"))?)
    }
}
