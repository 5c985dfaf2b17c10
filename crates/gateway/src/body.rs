//! Reads request bodies within limits of size, time and memory.

use std::time::Duration;

use annal_server::{Caller, ConnectionLimit, Problem};
use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::StatusCode;
use futures_util::TryStreamExt;

use crate::admission::{AdmissionBudget, Reservation};

const BYTES_PER_MIB: usize = 1024 * 1024;
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Admits a request against `budget`, and reads its body. The reservation covers the returned bytes.
pub(crate) async fn read_body(
    budget: &AdmissionBudget,
    caller: &Caller,
    connection_limit: ConnectionLimit,
    body: Body,
) -> Result<(Vec<u8>, Reservation), Problem> {
    let content_length = body.size_hint().lower();
    let mut chunks = body.into_data_stream();
    let read_future = async {
        let mut reservation = budget.admit_request(caller, connection_limit)?;
        let bytes = collect_chunks(&mut chunks, content_length, &mut reservation).await?;
        Ok((bytes, reservation))
    };
    let result = tokio::time::timeout(READ_TIMEOUT, read_future).await.map_err(|_| {
        Problem::new(StatusCode::REQUEST_TIMEOUT, "the request body timed out after 60 seconds")
    })?;
    if result.is_err() {
        drain_in_background(chunks);
    }
    result
}

/// Concatenates `chunks`. It reserves memory as bytes arrive, so that a large `Content-Length` alone reserves none.
async fn collect_chunks(
    chunks: &mut BodyDataStream,
    content_length: u64,
    reservation: &mut Reservation,
) -> Result<Vec<u8>, Problem> {
    let max_bytes = reservation.max_body_bytes;
    let create_truncation_problem =
        |_| Problem::new(StatusCode::BAD_REQUEST, "the request body was truncated");
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.try_next().await.map_err(create_truncation_problem)? {
        if content_length > max_bytes as u64 || bytes.len() + chunk.len() > max_bytes {
            return Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!(
                    "the body is over the limit of {} MiB; split it into smaller requests",
                    max_bytes / BYTES_PER_MIB
                ),
            ));
        }
        reservation.reserve_memory(chunk.len())?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Discards the remainder of a refused body for up to `DRAIN_TIMEOUT`. Closing immediately would reset the connection,
/// and a client that is still sending would never read the error response.
fn drain_in_background(mut chunks: BodyDataStream) {
    tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, async move {
        while let Ok(Some(_)) = chunks.try_next().await {}
    }));
}
