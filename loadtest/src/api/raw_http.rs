//! A minimal HTTP/1.1 client. It must use little CPU, because it shares the machine with the measured server.
//! With reqwest in its place, the page benchmark measures a rate about a quarter lower on 2 cores.

use std::cell::RefCell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::schedule::{Latencies, LoadPlan};

/// The timeout of one request. It is longer than the queue timeout plus the execution timeout of any server.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(90);
const INITIAL_BUFFER_BYTES: usize = 32 * 1024;
const MAX_HEADER_COUNT: usize = 32;

/// Formats and sends requests to one server.
#[derive(Clone)]
pub struct RawClient {
    pub address: SocketAddr,
    pub token: String,
}

/// The parts of a response that the load tests examine.
pub struct RawResponse<'a> {
    pub status: u16,
    pub has_retry_after: bool,
    pub body: &'a [u8],
}

/// Generates the requests of a load run and validates their responses. Requests are numbered from 0.
pub trait RequestScript: Send + 'static {
    fn build_request(&mut self, client: &RawClient, request_number: u64) -> Vec<u8>;
    fn check_response(&mut self, request_number: u64, body: &[u8]) -> Result<()>;
}

impl RawClient {
    /// Returns the bytes of a complete request. `path` is relative to `/v1/`.
    pub fn format_request(&self, method: &str, path: &str, body: &[u8]) -> Vec<u8> {
        let Self { address, token } = self;
        let body_bytes = body.len();
        let request_head = format!(
            "{method} /v1/{path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
             content-length: {body_bytes}\r\n\r\n"
        );
        [request_head.as_bytes(), body].concat()
    }

    /// Sends the requests of `script` according to `load_plan`. A status of 300 or above fails the run.
    pub async fn run_load(self, load_plan: LoadPlan, script: impl RequestScript) -> Result<Latencies> {
        run_on_dedicated_thread(async move || {
            let idle_connections = RefCell::new(
                RawConnection::open_connections(self.address, load_plan.client_count as usize).await?,
            );
            let script = RefCell::new(script);
            let send_request = async |request_number| {
                let mut connection = idle_connections.borrow_mut().pop().with_context(|| {
                    format!("no idle connection is available for request {request_number}")
                })?;
                let request = script.borrow_mut().build_request(&self, request_number);
                let response_future =
                    connection.send_request(&request, |RawResponse { status, body, .. }| {
                        ensure!(
                            status < 300,
                            "the server returned status {status}: {}",
                            String::from_utf8_lossy(body)
                        );
                        script.borrow_mut().check_response(request_number, body)
                    });
                tokio::time::timeout(RESPONSE_TIMEOUT, response_future).await.with_context(|| {
                    format!("request {request_number} timed out after {RESPONSE_TIMEOUT:?}")
                })??;
                idle_connections.borrow_mut().push(connection);
                Ok(())
            };
            load_plan.run_requests(send_request).await
        })
        .await
    }
}

/// Runs `operation` on its own single-threaded runtime, so that no response needs a cross-thread wake-up.
pub async fn run_on_dedicated_thread<T: Send + 'static>(
    operation: impl AsyncFnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(operation())
    })
    .await?
}

thread_local! {
    /// Connections share buffers: with thousands of connections, one buffer each would cost more CPU in page
    /// faults than the requests do.
    static BUFFER_POOL: RefCell<Vec<Vec<u8>>> = RefCell::default();
}

/// A keep-alive connection with at most one request in flight.
pub struct RawConnection(TcpStream);

impl RawConnection {
    pub async fn open_connections(address: SocketAddr, connection_count: usize) -> Result<Vec<Self>> {
        let mut connections = Vec::new();
        for _ in 0..connection_count {
            let stream =
                TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
            stream.set_nodelay(true)?;
            connections.push(Self(stream));
        }
        Ok(connections)
    }

    /// Sends `request`, reads the complete response and returns the result of `handle_response`.
    pub async fn send_request<T>(
        &mut self,
        request: &[u8],
        handle_response: impl FnOnce(RawResponse) -> Result<T>,
    ) -> Result<T> {
        self.0.write_all(request).await?;
        // Unlike `readable`, this yields to other tasks before a buffer is removed from the pool, not after.
        poll_fn(|context| self.0.poll_read_ready(context)).await?;
        let mut buffer =
            BUFFER_POOL.with_borrow_mut(Vec::pop).unwrap_or_else(|| Vec::with_capacity(INITIAL_BUFFER_BYTES));
        let (status, has_retry_after, body_range) = loop {
            self.read_into_buffer(&mut buffer).await?;
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADER_COUNT];
            let mut response = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(head_bytes) = response.parse(&buffer)? else { continue };
            let find_header =
                |name: &str| response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            let length_header =
                find_header("content-length").context("the response has no Content-Length")?;
            let body_bytes: usize = str::from_utf8(length_header.value)?.parse()?;
            let status = response.code.unwrap_or_default();
            break (status, find_header("retry-after").is_some(), head_bytes..head_bytes + body_bytes);
        };
        while buffer.len() < body_range.end {
            self.read_into_buffer(&mut buffer).await?;
        }
        let result = handle_response(RawResponse { status, has_retry_after, body: &buffer[body_range] });
        buffer.clear();
        BUFFER_POOL.with_borrow_mut(|pool| pool.push(buffer));
        result
    }

    async fn read_into_buffer(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        ensure!(
            self.0.read_buf(buffer).await? > 0,
            "the server closed a connection after {} bytes of the response",
            buffer.len()
        );
        Ok(())
    }
}
