//! A TCP load balancer on loopback, which puts several PostgreSQL servers behind one address.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use url::Url;

use crate::harness::Service;

/// The routing state that `Balancer` shares with its accept task.
#[derive(Default)]
struct RoutingState {
    /// New connections are distributed over these ports in round-robin order.
    ports: Vec<u16>,
    /// The forwarding task of every accepted connection, in order of acceptance.
    connections: Vec<AbortHandle>,
}

/// A load balancer whose backends and open connections a test controls.
pub struct Balancer {
    /// The PostgreSQL URL of the balancer's listener.
    pub address: String,
    routing: Arc<Mutex<RoutingState>>,
}

impl Balancer {
    /// Starts a balancer that routes to `servers`, and runs until the test's runtime shuts down.
    pub async fn start(servers: &[&Service]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = Url::parse(&servers[0].address).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let balancer = Self { address: url.into(), routing: Arc::default() };
        balancer.route_to(servers);
        let routing = balancer.routing.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let mut routing = routing.lock();
                let port = routing.ports[routing.connections.len() % routing.ports.len()];
                routing.connections.push(tokio::spawn(forward_connection(client, port)).abort_handle());
            }
        });
        balancer
    }

    /// Routes new connections to `servers`. Open connections are unaffected.
    pub fn route_to(&self, servers: &[&Service]) {
        let ports = servers.iter().map(|server| Url::parse(&server.address).unwrap().port().unwrap());
        self.routing.lock().ports = ports.collect();
    }

    /// Closes every connection except the first `retained_count` that the balancer accepted.
    pub fn close_connections(&self, retained_count: usize) {
        self.routing.lock().connections.iter().skip(retained_count).for_each(AbortHandle::abort);
    }
}

async fn forward_connection(mut client: TcpStream, port: u16) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
