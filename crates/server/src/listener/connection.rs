//! Serves one connection: the TLS handshake, its HTTP/1 requests, and graceful shutdown.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tower_http::timeout::DeadlineBody;

use super::rejection_throttle::RejectionThrottle;
use super::write_timeout::TimeoutSocket;
use super::{Certificate, IsTls, ListenerLimits, PeerAddress};
use crate::Problem;
use crate::problem::OverloadMarker;
use crate::process::is_stopping;

/// The total timeout for the handshake, the request and the 503 response on a connection that exceeds the
/// connection limit.
const REJECTION_TIMEOUT: Duration = Duration::from_secs(2);
/// How long shutdown waits for a new connection's first request. That request is probably in transit, and its
/// client could not safely retry a write.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE_RECORD: u8 = 22;
/// The value of `TCP_NOTSENT_LOWAT`. Without this limit, the kernel buffers megabytes for each peer that has
/// stopped reading. Bytes in flight do not count towards it, so it does not limit throughput as a fixed send buffer
/// would.
#[cfg(target_os = "linux")]
const MAX_UNSENT_BYTES: u32 = 64 * 1024;

/// A connection's byte stream, with or without TLS.
trait AsyncStream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> AsyncStream for T {}

/// The router and the settings that all connections of one listener share.
pub(super) struct ConnectionHandler {
    routes: TowerToHyperService<Router>,
    http_builder: http1::Builder,
    limits: ListenerLimits,
    certificate: Option<Certificate>,
    throttle: RejectionThrottle,
}

impl ConnectionHandler {
    pub fn new(routes: Router, limits: ListenerLimits, certificate: Option<Certificate>) -> Self {
        let mut http_builder = http1::Builder::new();
        http_builder
            .timer(TokioTimer::new())
            .header_read_timeout(limits.idle_timeout)
            .max_header_size(limits.max_header_bytes);
        // With half-close enabled, a handler would keep running after its client has disconnected.
        http_builder.half_close(false);
        // Without `with_state`, axum rebuilds a handler's service for each request.
        let routes = TowerToHyperService::new(routes.with_state(()));
        Self { routes, http_builder, limits, certificate, throttle: RejectionThrottle::new(limits) }
    }

    /// Serves requests until the peer disconnects, a limit is exceeded, or the connection is idle after
    /// `shutdown` is cancelled.
    pub async fn serve_connection(
        &self,
        socket: TcpStream,
        peer_address: PeerAddress,
        shutdown: CancellationToken,
    ) {
        let has_received_request = AtomicBool::new(false);
        let request_loop = async {
            let mut shutdown_requested = pin!(async {
                shutdown.cancelled().await;
                if !has_received_request.load(Ordering::Relaxed) {
                    tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
                }
            });
            let stream = tokio::select! {
                stream = self.open_stream(socket) => stream?,
                () = &mut shutdown_requested => return None,
            };
            let service = service_fn(|mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer_address);
                has_received_request.store(true, Ordering::Relaxed);
                self.handle_request(request)
            });
            let mut connection = pin!(self.http_builder.serve_connection(TokioIo::new(stream), service));
            tokio::select! {
                biased;
                result = &mut connection => return result.ok(),
                () = shutdown_requested => connection.as_mut().graceful_shutdown(),
            }
            connection.await.ok()
        };
        let first_request_timeout = async {
            tokio::time::sleep(self.limits.first_request_timeout).await;
            if has_received_request.load(Ordering::Relaxed) {
                pending().await
            }
        };
        tokio::select! {
            biased;
            _ = request_loop => {}
            () = first_request_timeout => {}
        }
    }

    /// Responds to one request with a 503, on a connection that exceeds the connection limit.
    pub async fn reject_excess_connection(&self, socket: TcpStream) {
        let create_problem = || {
            Problem::service_unavailable(
                "this server has too many connections; try again, or try another server",
            )
        };
        let rejection =
            async { self.reject_connection(self.open_stream(socket).await?, create_problem).await };
        let _ = tokio::time::timeout(REJECTION_TIMEOUT, rejection).await;
    }

    /// Sets the socket options, and performs the TLS handshake if there is a certificate. Returns `None` if
    /// either fails.
    async fn open_stream(&self, socket: TcpStream) -> Option<impl AsyncStream + use<>> {
        socket.set_nodelay(true).ok()?;
        // A sandboxed kernel may lack the option, and the connection works without it.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&socket).set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
        let add_write_timeout = |socket| TimeoutSocket::new(socket, self.limits.write_timeout);
        let Some(certificate) = &self.certificate else {
            return Some(Either::Left(add_write_timeout(socket)));
        };
        let mut first_byte = [0];
        socket.peek(&mut first_byte).await.ok()?;
        if first_byte != [TLS_HANDSHAKE_RECORD] {
            let create_problem =
                || Problem::new(StatusCode::BAD_REQUEST, "this port requires HTTPS; use https://");
            Box::pin(self.reject_connection(socket, create_problem)).await;
            return None;
        }
        // The handshake and the stream are boxed, because the TLS state would make the task of every plain
        // HTTP connection several times larger.
        let handshake_result = Box::pin(certificate.get_acceptor().accept(add_write_timeout(socket))).await;
        let stream =
            handshake_result.inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed")).ok()?;
        Some(Either::Right(Box::new(stream)))
    }

    /// Routes `request`, and applies the body timeout and the rejection throttle. During shutdown, it fails the
    /// readiness probes and sets `Connection: close`.
    async fn handle_request(&self, request: Request<Incoming>) -> Result<Response, Infallible> {
        let mut response = if is_stopping() && matches!(request.uri().path(), "/readyz" | "/freshz") {
            Problem::service_unavailable("this server is stopping").into_response()
        } else {
            // tower-http's `TimeoutBody` restarts at each frame, so a slow client could occupy the connection
            // indefinitely.
            let mut request = request.map(|body| DeadlineBody::new(self.limits.body_timeout, body));
            if self.certificate.is_some() {
                request.extensions_mut().insert(IsTls);
            }
            self.routes.call(request).await?
        };
        if response.extensions_mut().remove::<OverloadMarker>().is_some() {
            self.throttle.delay_rejection().await;
        }
        // Without `Connection: close`, closing the connection could race with the client's next request.
        if is_stopping() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    /// Responds to the first request on `stream` with the problem from `create_problem`, and closes the
    /// stream.
    async fn reject_connection(
        &self,
        stream: impl AsyncStream,
        create_problem: fn() -> Problem,
    ) -> Option<()> {
        let service = service_fn(move |_| ready(Ok::<_, Infallible>(create_problem().into_response())));
        let connection =
            self.http_builder.clone().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        let mut stream = connection.without_shutdown().await.ok()?.io.into_inner();
        stream.shutdown().await.ok()?;
        // Closing with an unread request body would reset the connection, and the peer might lose the
        // response.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok().map(drop)
    }
}
