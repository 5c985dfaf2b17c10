//! Reads every page of an export from the database.

use std::io;
use std::sync::Arc;

use annal_server::{Caller, Problem};
use annal_store::read::{PageQuery, PageReader, ReadRequirement, SerializedEntry};
use annal_store::with_pooled_connection;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use tokio::task::JoinSet;

use crate::access_log::ExportedEntryCounts;
use crate::limits::RequestClass;
use crate::state::Querier;

const MAX_EXPORT_PAGE_BYTES: usize = 1024 * 1024;

/// The entries of each page of an export. A page may be empty, and an error is the last item.
pub(super) type PageStream = BoxStream<'static, io::Result<Vec<SerializedEntry>>>;
/// The encoded form of a [`PageStream`]. An error is the last item.
pub(super) type ChunkStream = BoxStream<'static, io::Result<Bytes>>;

/// Returns the pages of `query`. It reads the first page before it returns, so that a failure can still set the
/// response's status code. The stream fails if the token of `caller` becomes invalid. It adds each page to `entry_counts`.
pub(super) async fn open_page_stream(
    querier: Arc<Querier>,
    caller: Caller,
    query: PageQuery,
    requirement: ReadRequirement,
    entry_counts: ExportedEntryCounts,
) -> Result<PageStream, Problem> {
    // `with_current_baseline` also requires the progress that the querier has observed before each page.
    let (mut entries, mut reader) =
        read_page(querier.clone(), PageReader::new(query), requirement.with_current_baseline()).await?;
    Ok(Box::pin(async_stream::try_stream! {
        while reader.has_next_page() {
            // The database reads the next page while this one is encoded and sent.
            let mut prefetch = JoinSet::new();
            prefetch.spawn(read_page(querier.clone(), reader, requirement.with_current_baseline()));
            entry_counts.add_entries(&entries);
            yield entries;
            let next_page = prefetch.join_next().await.and_then(|join_result| join_result.ok()?.ok());
            let next_page = next_page.filter(|_| caller.revalidate_token().is_ok());
            (entries, reader) = next_page.ok_or_else(|| io::Error::other("the export was truncated"))?;
        }
        entry_counts.add_entries(&entries);
        yield entries;
    }))
}

/// Reads one page of at most about `MAX_EXPORT_PAGE_BYTES`, and returns it with `reader`. It owns its arguments, so
/// that it can be spawned.
async fn read_page(
    querier: Arc<Querier>,
    mut reader: PageReader,
    requirement: ReadRequirement,
) -> Result<(Vec<SerializedEntry>, PageReader), Problem> {
    let account = reader.account().to_owned();
    let read_future = with_pooled_connection!(querier.pool, |connection| {
        reader.read_next_page(connection, Some(&requirement), MAX_EXPORT_PAGE_BYTES).await
    });
    let entries = querier.run_read_with_permit(&account, RequestClass::Export, Box::pin(read_future)).await?;
    Ok((entries, reader))
}
