//! Accepts connections, up to a limit, until shutdown.

mod connection;
mod limits;
mod rejection_throttle;
mod tls;
mod write_timeout;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::{Extension, Router};
use connection::ConnectionHandler;
pub use limits::ListenerLimits;
use limits::MAX_REJECTED_CONNECTIONS;
pub use tls::{Certificate, IsTls};
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

const MAX_ADMIN_CONNECTIONS: usize = 64;
/// With the usual backlog of 128, the clients in a burst would each wait a second to retransmit their SYN.
const LISTEN_BACKLOG: u32 = 4096;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A request extension: the maximum number of concurrent connections of the request's listener.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionLimit(pub usize);

/// A request extension: the address of the connection's other end, which may be a proxy.
#[derive(Clone, Copy, Debug)]
pub struct PeerAddress(pub IpAddr);

/// A bound TCP socket that serves HTTP or HTTPS within its limits.
pub struct Listener {
    /// The `listener` label of the metrics: `api` or `admin`.
    name: &'static str,
    socket: TcpListener,
    address: SocketAddr,
    limits: ListenerLimits,
    certificate: Option<Certificate>,
}

impl Listener {
    /// Listens for the API in plain HTTP, with the default limits.
    pub async fn bind_plain_api(address: &str) -> Result<Self> {
        Self::bind_api(address, ListenerLimits::default(), None).await
    }

    /// Listens for the API, in HTTPS if there is a certificate.
    pub async fn bind_api(
        address: &str,
        limits: ListenerLimits,
        certificate: Option<Certificate>,
    ) -> Result<Self> {
        Self::new("api", "--listen (ANNAL_LISTEN)", address, limits.fit_to_file_limit(), certificate).await
    }

    /// Listens for the admin routes. This listener has its own connection limit, so that metrics and probes
    /// still work while the API is at its limit.
    pub async fn bind_admin(address: &str) -> Result<Self> {
        let limits = ListenerLimits { max_connections: MAX_ADMIN_CONNECTIONS, ..ListenerLimits::default() };
        Self::new("admin", "--admin-listen (ANNAL_ADMIN_LISTEN)", address, limits, None).await
    }

    /// `name` is the `listener` label of the metrics, and `setting_name` is the option that supplied `address`, for
    /// error messages.
    async fn new(
        name: &'static str,
        setting_name: &str,
        address: &str,
        limits: ListenerLimits,
        certificate: Option<Certificate>,
    ) -> Result<Self> {
        let socket = bind_socket(address).await;
        let socket = socket.with_context(|| {
            format!("cannot listen on `{address}`; set {setting_name} to an unused host:port")
        })?;
        let address = socket.local_addr()?;
        let listener = Self { name, socket, address, limits, certificate };
        tracing::info!(listener = name, scheme = listener.scheme(), %address, "listening");
        Ok(listener)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns the URL scheme: `http` or `https`.
    pub fn scheme(&self) -> &'static str {
        if self.certificate.is_some() { "https" } else { "http" }
    }

    /// Serves until `shutdown` is cancelled, then closes idle connections and finishes in-flight requests.
    pub async fn serve_until_shutdown(self, routes: Router, shutdown: CancellationToken) -> Result<()> {
        let Self { name, socket, limits, certificate, .. } = self;
        let routes = routes.layer(Extension(ConnectionLimit(limits.max_connections)));
        let handler = Arc::new(ConnectionHandler::new(routes, limits, certificate));
        let connection_permits = Arc::new(Semaphore::new(limits.max_connections));
        let rejection_permits = Arc::new(Semaphore::new(MAX_REJECTED_CONNECTIONS));
        let connection_gauge = metrics::gauge!("annal_http_connections", "listener" => name);
        let rejection_counter = metrics::counter!("annal_http_connections_refused_total", "listener" => name);

        while let Some((stream, peer_address)) =
            shutdown.run_until_cancelled(accept_connection(&socket)).await
        {
            let handler = handler.clone();
            if let Ok(permit) = connection_permits.clone().try_acquire_owned() {
                // Each connection gets a child token, because every poll of a shared token acquires the same lock.
                let shutdown = shutdown.child_token();
                let connection_gauge = connection_gauge.clone();
                connection_gauge.increment(1);
                tokio::spawn(async move {
                    let _guard = ConnectionGuard { _permit: permit, connection_gauge };
                    handler.serve_connection(stream, peer_address, shutdown).await;
                });
                continue;
            }
            rejection_counter.increment(1);
            if let Ok(permit) = rejection_permits.clone().try_acquire_owned() {
                tokio::spawn(async move {
                    let _permit = permit;
                    handler.reject_excess_connection(stream).await;
                });
            }
        }

        drop(socket);
        // Every permit is available once the last connection has closed.
        let all_permits = connection_permits.acquire_many(limits.max_connections as u32);
        if tokio::time::timeout(limits.shutdown_timeout, all_permits).await.is_err() {
            tracing::warn!("the shutdown timeout expired with requests still in flight");
        }
        Ok(())
    }
}

/// Releases a connection's permit and decrements the gauge on drop, even if a handler panics.
struct ConnectionGuard {
    _permit: tokio::sync::OwnedSemaphorePermit,
    connection_gauge: metrics::Gauge,
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.connection_gauge.decrement(1);
    }
}

/// Resolves `host_and_port`, and listens on the first address that can be bound.
async fn bind_socket(host_and_port: &str) -> io::Result<TcpListener> {
    let bind_address = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        // Without SO_REUSEADDR, a restarted server would wait for the previous process's connections to time
        // out.
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(LISTEN_BACKLOG)
    };
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in lookup_host(host_and_port).await? {
        result = result.or_else(|_: io::Error| bind_address(address));
    }
    result
}

/// Returns the next connection, and retries after every error.
async fn accept_connection(socket: &TcpListener) -> (TcpStream, PeerAddress) {
    loop {
        match socket.accept().await {
            Ok((stream, address)) => return (stream, PeerAddress(address.ip())),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                // The process is out of file descriptors or memory, so an immediate retry would busy-loop.
                tracing::error!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}
