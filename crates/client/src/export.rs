//! Streams an export, and detects whether it is truncated.

mod parquet_trailer;

use std::time::Duration;

use annal_shared::wire::TRUNCATION_MARKER;
use bytes::Bytes;
use reqwest::Response;

use self::parquet_trailer::ParquetTrailer;
use crate::attempt::check_status;
use crate::error::get_root_cause;
use crate::query::Request;
use crate::{Answer, BaseUrl, Client, ExportFormat, Query, Result, Unavailable};

/// The timeout for each chunk. It far exceeds the client's deadline, because a filter that rarely matches can scan
/// for a long time between two rows.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// An export in progress. Read it with [`Self::chunk`].
#[derive(Debug)]
pub struct Export {
    /// How far the region was behind the log when the export started.
    pub lag: Duration,
    response: Response,
    pub(crate) region: BaseUrl,
    format: ExportFormat,
    /// The number of complete rows received, including a CSV header.
    row_count: u64,
    /// Whether the bytes received so far end inside a quoted CSV field.
    is_in_quotes: bool,
    /// Whether the bytes received so far end in an unterminated row.
    is_in_row: bool,
    /// The end of a Parquet export. It stays empty for other formats.
    parquet_trailer: ParquetTrailer,
    /// Whether the next chunk is a byte order mark.
    is_bom_pending: bool,
    /// The error that ended the export. Every later call of `chunk` returns it again.
    failure_message: Option<String>,
}

impl Client {
    /// Starts an export. The deadline and failover apply only until the response starts.
    pub async fn export(&self, query: &Query, format: ExportFormat) -> Result<Export> {
        let request = query
            .build_request("export")
            .with_parameter("format", Some(format))
            .with_parameter("order", query.order);
        self.start_export(&request, format).await
    }

    pub(crate) async fn start_export(&self, request: &Request, format: ExportFormat) -> Result<Export> {
        let Answer { value: response, region, lag } =
            self.send_with_failover(request, check_status, |_| true).await?;
        Ok(Export {
            lag,
            response,
            region,
            format,
            row_count: 0,
            is_in_quotes: false,
            is_in_row: false,
            parquet_trailer: ParquetTrailer::default(),
            is_bom_pending: false,
            failure_message: None,
        })
    }
}

impl Export {
    /// Starts a CSV export with a byte order mark, which Excel needs to detect UTF-8. It has no effect on other
    /// formats, or once a chunk has been read.
    pub fn with_bom(mut self) -> Self {
        // The mark is added here, because a 0.1.0 querier would refuse the `bom` parameter.
        self.is_bom_pending = self.format == ExportFormat::Csv && self.row_count == 0 && !self.is_in_row;
        self
    }

    /// Returns the next chunk, which may end in the middle of a row. The export is complete only if this returns
    /// `None`.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        if std::mem::take(&mut self.is_bom_pending) {
            return Ok(Some(Bytes::from("\u{feff}")));
        }
        let failure_message = match self.failure_message.take() {
            Some(failure_message) => failure_message,
            None => match tokio::time::timeout(IDLE_TIMEOUT, self.response.chunk()).await {
                Ok(Ok(Some(bytes))) => {
                    self.scan_chunk(&bytes);
                    return Ok(Some(bytes));
                }
                // A proxy may terminate the body normally even though the querier aborted it.
                Ok(Ok(None)) if self.is_in_row || self.is_in_quotes => {
                    "the response ends in the middle of a row".to_owned()
                }
                Ok(Ok(None))
                    if self.format == ExportFormat::Parquet
                        && self.parquet_trailer.parse_entry_count().is_none() =>
                {
                    "the response ends without a Parquet footer".to_owned()
                }
                Ok(Ok(None)) => return Ok(None),
                Ok(Err(error)) => get_root_cause(error),
                Err(_) => format!("no data was received for {} seconds", IDLE_TIMEOUT.as_secs()),
            },
        };
        let cause = format!("the export was cut short: {}", self.failure_message.insert(failure_message));
        Err(Unavailable { causes: vec![(self.region.clone(), cause)] }.into())
    }

    /// Returns the number of complete entries received so far. For Parquet it is 0 until the footer has been
    /// received, because no entry can be read without it.
    pub fn entries(&self) -> u64 {
        match self.format {
            ExportFormat::Ndjson => self.row_count,
            ExportFormat::Csv => self.row_count.saturating_sub(1),
            ExportFormat::Parquet => self.parquet_trailer.parse_entry_count().unwrap_or(0),
        }
    }

    /// Returns a malformed last row. Append it to an incomplete export that cannot be deleted, so that no parser
    /// accepts the export as complete. `broken_ending` is a public name of the released API.
    pub fn broken_ending(&self) -> String {
        match self.format {
            ExportFormat::Csv if !self.is_in_quotes => format!("\"{}", TRUNCATION_MARKER.trim_start()),
            ExportFormat::Csv | ExportFormat::Ndjson | ExportFormat::Parquet => TRUNCATION_MARKER.to_owned(),
        }
    }

    /// Updates the row count and the quoting state, or `parquet_trailer`, with the next `bytes` of the export.
    fn scan_chunk(&mut self, bytes: &[u8]) {
        if self.format == ExportFormat::Parquet {
            return self.parquet_trailer.append_chunk(bytes);
        }
        // JSON escapes a line break in a string, whereas a quoted CSV field may contain a literal one.
        let is_csv = self.format == ExportFormat::Csv;
        for &byte in bytes {
            self.is_in_quotes ^= is_csv & (byte == b'"');
            self.row_count += u64::from(!self.is_in_quotes & (byte == b'\n'));
        }
        self.is_in_row = bytes.last().map_or(self.is_in_row, |last_byte| *last_byte != b'\n');
    }
}
