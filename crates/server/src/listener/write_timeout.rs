//! A timeout for blocked socket writes. hyper has no write timeout.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

/// A socket whose write fails once it has been blocked for `timeout`.
pub(super) struct TimeoutSocket {
    socket: TcpStream,
    timeout: Duration,
    /// Set only while a write is blocked, so that a write that completes immediately allocates no timer.
    timer: Option<Pin<Box<Sleep>>>,
}

impl TimeoutSocket {
    pub fn new(socket: TcpStream, timeout: Duration) -> Self {
        Self { socket, timeout, timer: None }
    }

    /// Returns `write_result`, or an error if writes have been pending for `timeout`. A completed write
    /// resets the timer.
    fn apply_write_timeout(
        &mut self,
        cx: &mut Context<'_>,
        write_result: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if write_result.is_ready() {
            self.timer = None;
            return write_result;
        }
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(self.timeout)));
        ready!(timer.as_mut().poll(cx));
        // Reset the connection: after a graceful close, the kernel would retain the unsent response for
        // minutes.
        self.socket.set_zero_linger()?;
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for TimeoutSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for TimeoutSocket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let write_result = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.apply_write_timeout(cx, write_result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write_result = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.apply_write_timeout(cx, write_result)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
