//! TCP proxies on loopback that can delay, block, truncate, close and load-balance connections.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const MAX_CHUNK_BYTES: usize = 256 * 1024;
/// The maximum number of queued chunks in each direction of a connection, which provides backpressure.
const MAX_CHUNKS_IN_FLIGHT: usize = 64;
/// The delay after `accept` fails while the port has no open connection.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Determines how a proxy port forwards its connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Healthy,
    /// Adds this latency in each direction, without limiting throughput.
    Delayed(Duration),
    /// Connections stay open, and no bytes are forwarded.
    Blocked,
    /// Each connection is closed once it has forwarded this many more bytes in one direction.
    Truncated(usize),
    /// Open and new connections are closed.
    Disconnected,
}

/// Bound ports that accept no connections yet. A broker needs their numbers before its own port is known.
pub struct ProxyListeners(Vec<TcpListener>);

impl ProxyListeners {
    pub async fn bind(port_count: usize) -> Result<Self> {
        let mut listeners = Vec::new();
        for _ in 0..port_count {
            listeners.push(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?);
        }
        Ok(Self(listeners))
    }

    pub fn get_addresses(&self) -> io::Result<Vec<SocketAddr>> {
        self.0.iter().map(TcpListener::local_addr).collect()
    }

    /// Forwards each port to the target with the same index.
    pub fn forward_to_targets(self, targets: &[SocketAddr]) -> Result<Proxy> {
        self.start_proxy(targets.chunks(1))
    }

    /// Distributes each port's connections over all `targets` in round-robin order.
    pub fn balance_over_targets(self, targets: &[SocketAddr]) -> Result<Proxy> {
        self.start_proxy(std::iter::repeat(targets))
    }

    fn start_proxy<'a>(self, targets_by_port: impl Iterator<Item = &'a [SocketAddr]>) -> Result<Proxy> {
        let addresses = self.get_addresses()?.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",");
        let mut state_senders = Vec::new();
        let mut tasks = JoinSet::new();
        for (listener, targets) in self.0.into_iter().zip(targets_by_port) {
            let (state_sender, state_receiver) = watch::channel(LinkState::Healthy);
            state_senders.push(state_sender);
            tasks.spawn(accept_connections(listener, targets.to_vec(), state_receiver));
        }
        Ok(Proxy { addresses, control: Mutex::new(ProxyControl(state_senders)), _tasks: tasks })
    }
}

/// A running proxy with one or more ports. Dropping it closes all its connections.
pub struct Proxy {
    /// The comma-separated addresses on which the proxy listens.
    pub addresses: String,
    /// Each fault holds this lock for its duration, so that no other fault resets the link state.
    pub control: Mutex<ProxyControl>,
    _tasks: JoinSet<()>,
}

/// Sets the link state of each of a proxy's ports.
pub struct ProxyControl(Vec<watch::Sender<LinkState>>);

impl ProxyControl {
    pub fn set_state(&self, state: LinkState) {
        (0..self.0.len()).for_each(|port_index| self.set_port_state(port_index, state));
    }

    pub fn set_port_state(&self, port_index: usize, state: LinkState) {
        self.0[port_index].send_replace(state);
    }
}

async fn accept_connections(
    listener: TcpListener,
    mut targets: Vec<SocketAddr>,
    state_receiver: watch::Receiver<LinkState>,
) {
    let mut connections = JoinSet::new();
    loop {
        // Connection errors are ignored: the client must handle them like any injected fault.
        tokio::select! {
            Ok((client_stream, _)) = listener.accept() => {
                connections.spawn(relay_connection(client_stream, targets.clone(), state_receiver.clone()));
                targets.rotate_left(1);
            }
            Some(_) = connections.join_next() => {}
            else => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
}

/// Connects `client_stream` to the first of `targets` that accepts a connection.
async fn relay_connection(
    mut client_stream: TcpStream,
    targets: Vec<SocketAddr>,
    mut state_receiver: watch::Receiver<LinkState>,
) -> Result<()> {
    let mut server_stream = TcpStream::connect(targets.as_slice()).await?;
    client_stream.set_nodelay(true)?;
    server_stream.set_nodelay(true)?;
    let (client_reader, client_writer) = client_stream.split();
    let (server_reader, server_writer) = server_stream.split();
    let upstream_relay = forward_bytes(client_reader, server_writer, state_receiver.clone());
    let downstream_relay = forward_bytes(server_reader, client_writer, state_receiver.clone());
    tokio::select! {
        biased;
        _ = state_receiver.wait_for(|state| *state == LinkState::Disconnected) => Ok(()),
        result = upstream_relay => result,
        result = downstream_relay => result,
    }
}

async fn forward_bytes(
    mut reader: ReadHalf<'_>,
    mut writer: WriteHalf<'_>,
    mut state_receiver: watch::Receiver<LinkState>,
) -> Result<()> {
    let (chunk_sender, mut chunk_receiver) = mpsc::channel(MAX_CHUNKS_IN_FLIGHT);
    let read_chunks = async move {
        let mut buffer = vec![0; MAX_CHUNK_BYTES];
        loop {
            // A read error is treated as end of file, so that the queued chunks are still delivered.
            let byte_count = reader.read(&mut buffer).await.unwrap_or(0);
            chunk_sender.send((Instant::now(), buffer[..byte_count].to_vec())).await?;
            if byte_count == 0 {
                return anyhow::Ok(());
            }
        }
    };
    let write_chunks = async {
        // The bytes that were forwarded since the state became `Truncated`.
        let mut counted_bytes = 0;
        while let Some((received_at, chunk)) = chunk_receiver.recv().await {
            let is_forwarding =
                |state: &LinkState| !matches!(state, LinkState::Blocked | LinkState::Disconnected);
            let current_state = *state_receiver.wait_for(is_forwarding).await?;
            if let LinkState::Delayed(delay) = current_state {
                sleep_until(received_at + delay).await;
            }
            if let LinkState::Truncated(max_bytes) = current_state {
                let remaining_bytes = max_bytes.saturating_sub(counted_bytes);
                if chunk.len() > remaining_bytes {
                    writer.write_all(&chunk[..remaining_bytes]).await?;
                    bail!("the connection was truncated after {max_bytes} bytes");
                }
                counted_bytes += chunk.len();
            } else {
                counted_bytes = 0;
            }
            writer.write_all(&chunk).await?;
        }
        Ok(())
    };
    tokio::try_join!(read_chunks, write_chunks).map(drop)
}

#[cfg(test)]
mod tests;
