//! Tests the proxy's link states and load balancing on loopback.

use tokio::time::timeout;

use super::*;

/// Returns two listeners to use as targets, and their addresses.
async fn bind_targets() -> (Vec<TcpListener>, Vec<SocketAddr>) {
    let targets = ProxyListeners::bind(2).await.unwrap();
    let addresses = targets.get_addresses().unwrap();
    (targets.0, addresses)
}

/// Connects to `proxy_address`, and returns the client's end and the end that `target_listener` accepts.
async fn connect_through_proxy(proxy_address: &str, target_listener: &TcpListener) -> (TcpStream, TcpStream) {
    let client = TcpStream::connect(proxy_address).await.unwrap();
    let accept_result = timeout(Duration::from_secs(60), target_listener.accept()).await;
    (
        client,
        accept_result
            .unwrap_or_else(|_| panic!("the proxy at {proxy_address} did not connect to {target_listener:?}"))
            .unwrap()
            .0,
    )
}

#[tokio::test]
async fn link_states_delay_block_and_close_a_connection() {
    let delay = Duration::from_millis(50);
    let (targets, addresses) = bind_targets().await;
    let proxy = ProxyListeners::bind(1).await.unwrap().forward_to_targets(&addresses[..1]).unwrap();
    let proxy_control = proxy.control.lock().await;
    let (mut client, mut server) = connect_through_proxy(&proxy.addresses, &targets[0]).await;

    proxy_control.set_state(LinkState::Delayed(delay));
    let sent_at = Instant::now();
    client.write_u8(1).await.unwrap();
    assert_eq!(server.read_u8().await.unwrap(), 1);
    let latency = sent_at.elapsed();
    assert!(latency >= delay, "the latency is {latency:?}, expected at least {delay:?}");

    proxy_control.set_state(LinkState::Blocked);
    client.write_u8(2).await.unwrap();
    assert!(timeout(delay, server.read_u8()).await.is_err());

    proxy_control.set_state(LinkState::Disconnected);
    assert!(server.read_u8().await.is_err());
}

#[tokio::test]
async fn truncated_link_forwards_a_prefix_and_closes_the_connection() {
    let (targets, addresses) = bind_targets().await;
    let proxy = ProxyListeners::bind(1).await.unwrap().forward_to_targets(&addresses[..1]).unwrap();
    proxy.control.lock().await.set_state(LinkState::Truncated(3));
    let (mut client, mut server) = connect_through_proxy(&proxy.addresses, &targets[0]).await;

    server.write_all(b"12345").await.unwrap();
    let mut received_bytes = Vec::new();
    client.read_to_end(&mut received_bytes).await.unwrap();
    assert_eq!(received_bytes, b"123");
}

#[tokio::test]
async fn disconnecting_one_port_does_not_affect_another() {
    let (targets, addresses) = bind_targets().await;
    let proxy = ProxyListeners::bind(2).await.unwrap().forward_to_targets(&addresses).unwrap();
    let (first_address, second_address) = proxy.addresses.split_once(',').unwrap();
    let (_first_client, mut first_server) = connect_through_proxy(first_address, &targets[0]).await;
    let (mut second_client, mut second_server) = connect_through_proxy(second_address, &targets[1]).await;

    proxy.control.lock().await.set_port_state(0, LinkState::Disconnected);
    assert!(first_server.read_u8().await.is_err());
    second_client.write_u8(1).await.unwrap();
    assert_eq!(second_server.read_u8().await.unwrap(), 1);
}

#[tokio::test]
async fn balancer_alternates_between_targets() {
    let (targets, addresses) = bind_targets().await;
    let proxy = ProxyListeners::bind(1).await.unwrap().balance_over_targets(&addresses).unwrap();
    for target_index in [0, 1, 0, 1] {
        let (mut client, mut server) = connect_through_proxy(&proxy.addresses, &targets[target_index]).await;
        client.write_u8(1).await.unwrap();
        assert_eq!(server.read_u8().await.unwrap(), 1);
    }
}
