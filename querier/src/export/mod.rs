//! The export route: streams every entry that matches a filter, as NDJSON, CSV or Parquet.

mod csv;
mod pages;
mod parquet;
mod text;

use std::io;

use annal_server::{Caller, PathParams, Problem, QueryParams, QuotaPermit};
use annal_shared::Order;
use annal_shared::limits::MAX_PAGE_ROWS;
use annal_shared::responses::ExportFormat;
use annal_shared::wire::TRUNCATION_MARKER;
use annal_store::read::{FeedCursor, PageQuery};
use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream::BoxStream;

use self::pages::open_page_stream;
use self::parquet::ParquetExport;
use crate::access_log::ExportedEntryCounts;
use crate::query;
use crate::state::QuerierState;

pub(crate) const PARQUET_MEDIA_TYPE: &str = "application/vnd.apache.parquet";

/// Handles `GET /v1/accounts/{account}/export`. A failure after the headers ends the body with `TRUNCATION_MARKER`.
pub(crate) async fn export_entries(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let (account, filter) = query::take_restricted_filter(&caller.authorize_read(account)?, &mut params)?;
    let format = params.take_optional("format", str::parse)?.unwrap_or(ExportFormat::Ndjson);
    let has_bom = params.take_optional("bom", query::parse_boolean)?.unwrap_or(false);
    if has_bom && format != ExportFormat::Csv {
        return Err(Problem::invalid_parameter("bom", "requires `format=csv`"));
    }
    let order = params.take_optional("order", str::parse)?.unwrap_or(Order::NewestFirst);
    let export_permit = querier.limits.exports.try_acquire(&account, 1)?;
    let mut requirement = querier.finish_params_and_wait(&account, params).await?;
    // A database that is restored during the export serves while it catches up, so without this requirement
    // later pages would silently omit entries.
    if let Some(state) = querier.tracker.get_serving_state() {
        requirement = requirement.with_offsets(&FeedCursor::from_applied_offsets(&state));
    }
    let query = PageQuery {
        account: account.clone(),
        filter,
        order,
        max_entries: MAX_PAGE_ROWS,
        after_id: None,
        skip_count: 0,
    };
    let entry_counts = ExportedEntryCounts::default();
    let open_pages = open_page_stream(querier.clone(), caller, query, requirement, entry_counts.clone());
    let (media_type, chunks) = match format {
        ExportFormat::Ndjson => (
            "application/x-ndjson",
            text::encode_pages(open_pages.await?, Vec::new(), text::write_ndjson_rows),
        ),
        ExportFormat::Csv => {
            let header_row = csv::encode_header(has_bom);
            ("text/csv; charset=utf-8", text::encode_pages(open_pages.await?, header_row, csv::write_rows))
        }
        ExportFormat::Parquet => {
            let parquet_export = ParquetExport::new(querier, account)?;
            (PARQUET_MEDIA_TYPE, parquet_export.encode_pages(open_pages.await?))
        }
    };
    let headers = [
        (CONTENT_TYPE, media_type.to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"entries.{format}\"")),
    ];
    Ok((headers, Extension(entry_counts), build_body(chunks, export_permit)).into_response())
}

/// Streams `chunks`, and releases `export_permit` at the end. An error sends `TRUNCATION_MARKER` and aborts the
/// response.
pub(crate) fn build_body(chunks: BoxStream<'static, io::Result<Bytes>>, export_permit: QuotaPermit) -> Body {
    Body::from_stream(async_stream::stream! {
        let _export_permit = export_permit;
        for await chunk_result in chunks {
            if chunk_result.is_err() {
                yield Ok(Bytes::from(TRUNCATION_MARKER));
                // hyper flushes its buffer only when the stream is pending.
                tokio::task::yield_now().await;
            }
            yield chunk_result;
        }
    })
}
