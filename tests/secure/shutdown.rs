//! On SIGTERM, a server fails its readiness check before it refuses any request, so that load
//! balancers drain it.

use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::listener::read_until_closed;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs Kafka and PostgreSQL; run scripts/test"]
async fn readiness_fails_during_the_shutdown_delay_while_other_routes_are_served() {
    let log = TestLog::new(1).await;
    let stack = Stack::new(&log).await;
    let _creator = stack.start_creator_and_catch_up(&log).await;
    let servers = ["annal-gateway", "annal-querier"]
        .map(|name| stack.build_program(&log, name).env("ANNAL_SHUTDOWN_DELAY", "1h").start());
    let gateway_client = log.create_admin_client(&servers[0]).await;
    let querier_client = log.create_admin_client(&servers[1]).await;

    for (server, api_client) in servers.iter().zip([&gateway_client, &querier_client]) {
        wait_until("readiness", async || (api_client.get("/readyz").await.status == 200).then_some(())).await;
        let mut open_connection =
            TcpStream::connect(api_client.url.trim_start_matches("http://")).await.unwrap();
        server.send_signal(Signal::TERM);
        server.wait_for_log_line(&["stopping"]).await;
        api_client.get("/readyz").await.assert_status(503);
        api_client.get("/freshz").await.assert_status(503);
        open_connection.write_all(b"GET /healthz HTTP/1.1\r\nHost: annal\r\n\r\n").await.unwrap();
        let response = read_until_closed(open_connection).await;
        assert!(response.starts_with("HTTP/1.1 200") && response.contains("connection: close"), "{response}");
    }

    let receipt =
        gateway_client.post("/v1/entries", build_sample_entry(1).to_string()).await.assert_status(202).json();
    let at_least = receipt["at_least"].as_str().unwrap();
    querier_client
        .get(&format!("{ENTRIES_PATH}/{}?at_least={at_least}&wait=60", build_sample_id(1)))
        .await
        .assert_status(200);

    // SIGINT skips the rest of the shutdown delay.
    for server in servers {
        server.send_signal(Signal::INT);
        assert_eq!(server.wait_for_exit().await.0, Some(0));
    }
}
