//! HAProxy with the example's configuration, and a dedicated DNS server on loopback.

use std::net::{TcpListener, UdpSocket};
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::EXAMPLES_DIRECTORY;
use crate::harness::*;

/// Returns a port that stays free while its server restarts, because it is below the ephemeral range and
/// the range of `scripts/services`.
pub fn reserve_port() -> u16 {
    static RESERVED_COUNT: AtomicU16 = AtomicU16::new(0);
    // Each test process selects one of 45 ranges of 100 ports, by its process ID.
    let first_port = 10_000 + (std::process::id() % 45) as u16 * 100;
    let mut ports = std::iter::repeat_with(|| first_port + RESERVED_COUNT.fetch_add(1, Ordering::Relaxed));
    let is_free = |port: &u16| {
        TcpListener::bind(("127.0.0.1", *port)).is_ok() && UdpSocket::bind(("127.0.0.1", *port)).is_ok()
    };
    ports.find(is_free).unwrap()
}

/// A running HAProxy and its DNS server.
pub struct Balancer {
    /// A client with a token that has every scope.
    pub api_client: ApiClient,
    /// The DNS server. Setting this field to `None` stops the server.
    pub resolver: Option<Server>,
    _haproxy: Server,
    dns_port: u16,
    directory: TempDir,
}

impl Balancer {
    /// Starts HAProxy and waits until all `servers` are healthy. Each element is a group name
    /// of `examples/haproxy/resolver` and a port.
    pub async fn start(log: &TestLog, servers: &[(&str, u16)]) -> Self {
        let directory = TempDir::new().unwrap();
        let port = reserve_port();
        let dns_port = reserve_port();
        for file_name in ["haproxy.cfg", "weights.map", "shift-reads"] {
            std::fs::copy(
                format!("{EXAMPLES_DIRECTORY}/haproxy/{file_name}"),
                directory.path().join(file_name),
            )
            .unwrap();
        }
        // The environment is cleared, because the caller's variables could name real servers.
        let haproxy_command = Program::new("env")
            .args(["-i", &format!("PATH={}:/usr/sbin", std::env::var("PATH").unwrap())])
            .args([format!("LISTEN=127.0.0.1:{port}"), format!("DNS_SERVER=127.0.0.1:{dns_port}")])
            .args([format!("HAPROXY_SOCKET={}/socket", directory.path().display())])
            .args(["haproxy", "-f"])
            .args([directory.path().join("haproxy.cfg")]);
        let token = log.create_token("--account * --scope read,publish,admin,erase").await;
        let api_client = ApiClient::new(&format!("http://127.0.0.1:{port}")).with_token(&token);
        let mut balancer =
            Self { api_client, resolver: None, _haproxy: haproxy_command.start(), dns_port, directory };
        balancer.publish_dns_records(servers).await;
        balancer
    }

    /// Restarts the DNS server with records for `servers`, and waits until HAProxy reports each as healthy.
    pub async fn publish_dns_records(&mut self, servers: &[(&str, u16)]) {
        self.resolver = None;
        let resolver_command =
            Program::new(&format!("{EXAMPLES_DIRECTORY}/haproxy/resolver")).args([self.dns_port.to_string()]);
        self.resolver = Some(
            resolver_command
                .args(servers.iter().map(|(server_group, port)| format!("{server_group}={port}")))
                .start(),
        );
        for (server_group, port) in servers {
            self.wait_until_healthy(server_group, *port).await;
        }
    }

    pub async fn wait_until_healthy(&self, server_group: &str, port: u16) {
        wait_until(&format!("a healthy server on port {port} in {server_group}"), async || {
            let mut socket = UnixStream::connect(self.directory.path().join("socket")).await.ok()?;
            let command = format!("show servers state {}\n", server_group.replace('-', "_"));
            let mut server_states = String::new();
            socket.write_all(command.as_bytes()).await.ok()?;
            socket.read_to_string(&mut server_states).await.ok()?;
            // Fields 5, 11 and 18 are the operational state (2: running), the check result (3: passed) and the port.
            let is_healthy = |line: &str| {
                let fields: Vec<_> = line.split(' ').collect();
                fields.len() > 18 && [fields[5], fields[11], fields[18]] == ["2", "3", &port.to_string()]
            };
            server_states.lines().any(is_healthy).then_some(())
        })
        .await;
    }

    /// Routes `shadow_percent` percent of reads to the shadow stack.
    pub async fn shift_reads(&self, shadow_percent: u8) {
        let shift_command = Program::new("bash").args([self.directory.path().join("shift-reads")]);
        let shift_command = shift_command
            .args([shadow_percent.to_string()])
            .env("HAPROXY_SOCKET", self.directory.path().join("socket"));
        shift_command.run().await.assert_success();
    }

    /// Sends a read, and returns its `annal-route` header if it succeeds.
    pub async fn get_read_route(&self) -> Option<String> {
        let response = self.api_client.get(ENTRIES_PATH).await;
        response.header("annal-route").filter(|_| response.status == 200).map(str::to_owned)
    }
}
