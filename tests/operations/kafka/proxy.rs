//! A loopback proxy for one broker. It parses request frames, so that it can delay only Fetch requests.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// The first two bytes of a Fetch request frame.
const FETCH_API_KEY: [u8; 2] = 1_i16.to_be_bytes();

/// The fault that a `BrokerProxy` injects, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyMode {
    /// Forwards every frame immediately.
    Forward,
    /// Closes existing and new connections.
    Close,
    /// Leaves connections open and forwards nothing, like a firewall that drops packets.
    Blackhole,
    /// Delays each Fetch request by this duration.
    DelayFetches(Duration),
}

/// A running proxy. Dropping this value closes its listener and its connections.
pub struct BrokerProxy {
    mode: watch::Sender<ProxyMode>,
    largest_response_bytes: Arc<AtomicUsize>,
    _accept_task: JoinSet<()>,
}

impl BrokerProxy {
    pub fn start(listener: TcpListener, broker_address: String) -> Self {
        let (mode, mode_receiver) = watch::channel(ProxyMode::Forward);
        let largest_response_bytes = Arc::new(AtomicUsize::new(0));
        let shared_largest_bytes = largest_response_bytes.clone();
        let mut accept_task = JoinSet::new();
        accept_task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client_stream, _)) = listener.accept().await {
                connections.spawn(relay_connection(
                    client_stream,
                    broker_address.clone(),
                    mode_receiver.clone(),
                    shared_largest_bytes.clone(),
                ));
            }
        });
        Self { mode, largest_response_bytes, _accept_task: accept_task }
    }

    pub fn set_mode(&self, mode: ProxyMode) {
        self.mode.send_replace(mode);
    }

    /// Returns the size of the largest response since the previous call.
    pub fn take_largest_response_bytes(&self) -> usize {
        self.largest_response_bytes.swap(0, Ordering::Relaxed)
    }
}

/// Forwards frames in both directions until a peer disconnects or `mode` becomes `ProxyMode::Close`.
async fn relay_connection(
    mut client_stream: TcpStream,
    broker_address: String,
    mut mode: watch::Receiver<ProxyMode>,
    largest_response_bytes: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut broker_stream = TcpStream::connect(broker_address).await?;
    client_stream.set_nodelay(true)?;
    broker_stream.set_nodelay(true)?;
    let (client_reader, client_writer) = client_stream.split();
    let (broker_reader, broker_writer) = broker_stream.split();
    let forward_requests =
        forward_frames(client_reader, broker_writer, mode.clone(), |frame, mode| match mode {
            ProxyMode::DelayFetches(delay) if frame.starts_with(&FETCH_API_KEY) => Some(delay),
            _ => None,
        });
    let forward_responses = forward_frames(broker_reader, client_writer, mode.clone(), |frame, _| {
        largest_response_bytes.fetch_max(frame.len(), Ordering::Relaxed);
        None
    });
    tokio::select! {
        biased;
        _ = mode.wait_for(|mode| *mode == ProxyMode::Close) => Ok(()),
        result = forward_requests => result,
        result = forward_responses => result,
    }
}

/// Copies length-prefixed frames from `source` to `destination`. `inspect_frame` returns a frame's delay.
async fn forward_frames(
    mut source: ReadHalf<'_>,
    mut destination: WriteHalf<'_>,
    mut mode: watch::Receiver<ProxyMode>,
    inspect_frame: impl Fn(&[u8], ProxyMode) -> Option<Duration>,
) -> io::Result<()> {
    loop {
        let frame_length = source.read_u32().await?;
        let mut frame = vec![0; frame_length as usize];
        source.read_exact(&mut frame).await?;
        let current_mode =
            *mode.wait_for(|mode| *mode != ProxyMode::Blackhole).await.map_err(io::Error::other)?;
        if let Some(delay) = inspect_frame(&frame, current_mode) {
            tokio::time::sleep(delay).await;
        }
        destination.write_all(&[&frame_length.to_be_bytes()[..], &frame].concat()).await?;
    }
}
