//! A TCP proxy on loopback, which simulates outages of the S3 server.

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// What the proxy does with a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProxyMode {
    Forward,
    /// Closes the connection.
    Close,
    /// Leaves the connection open, and never responds.
    Ignore,
}

/// A proxy that runs until the test's runtime shuts down.
pub struct S3Proxy {
    /// The value of `AWS_ENDPOINT` that selects the proxy.
    pub endpoint: String,
    mode: watch::Sender<ProxyMode>,
}

impl S3Proxy {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let mode = watch::Sender::new(ProxyMode::Forward);
        let mode_sender = mode.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(handle_connection(client, mode_sender.subscribe()));
            }
        });
        Self { endpoint, mode }
    }

    /// Closes the open connections, and applies `mode` to new ones.
    pub fn set_mode(&self, mode: ProxyMode) {
        self.mode.send_replace(mode);
    }
}

async fn handle_connection(mut client: TcpStream, mut mode: watch::Receiver<ProxyMode>) {
    let initial_mode = *mode.borrow_and_update();
    let connection_future = async {
        match initial_mode {
            ProxyMode::Forward => {
                let mut server = TcpStream::connect(("127.0.0.1", super::get_s3_port())).await.unwrap();
                _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            }
            ProxyMode::Close => {}
            ProxyMode::Ignore => std::future::pending().await,
        }
    };
    tokio::select! {
        () = connection_future => {}
        _ = mode.changed() => {}
    }
}
