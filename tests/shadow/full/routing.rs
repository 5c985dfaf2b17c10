//! Reads and writes through HAProxy while servers lag, restart and crash.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::balancer::{Balancer, reserve_port};
use crate::harness::*;

const REQUEST_INTERVAL: Duration = Duration::from_millis(10);

/// A querier or gateway that can be restarted on the same port.
struct Backend {
    port: u16,
    server: Server,
}

impl Backend {
    async fn start(program: Program, port: u16) -> Self {
        // Restore the default shutdown delay, which the harness may shorten for other tests.
        let program = program.env("ANNAL_SHUTDOWN_DELAY", "5s");
        let server = program.args(["--listen", &format!("127.0.0.1:{port}")]).start();
        server.wait_for_api().await;
        Self { port, server }
    }
}

/// One stack: a database, a creator and a querier.
struct Region {
    database: Database,
    creator: Server,
    querier: Backend,
}

fn build_program(log: &TestLog, database: &Database, name: &str) -> Program {
    log.build_program(name).env("ANNAL_DATABASE_URL", &database.url)
}

impl Region {
    async fn start(log: &TestLog) -> Self {
        let database = Database::new().await;
        let querier_command = build_program(log, &database, "annal-querier").env("ANNAL_LAG_THRESHOLD", "4s");
        let querier = Backend::start(querier_command, reserve_port()).await;
        Self { creator: build_program(log, &database, "annal-creator").start(), querier, database }
    }
}

/// Waits until 20 consecutive reads use `expected_route`. Panics if any read fails.
async fn wait_for_route(balancer: &Balancer, expected_route: &str) {
    wait_until(&format!("reads to be routed to {expected_route}"), async || {
        for _ in 0..20 {
            if balancer.get_read_route().await.expect("a read failed") != expected_route {
                return None;
            }
        }
        Some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL, HAProxy and dnsmasq; run scripts/test --full"]
async fn reads_prefer_fresh_local_then_fresh_remote_then_stale_stacks() {
    let log = TestLog::new(1).await;
    let (local_region, shadow_region, remote_region) =
        tokio::join!(Region::start(&log), Region::start(&log), Region::start(&log));
    let servers = [
        ("local", local_region.querier.port),
        ("remote", remote_region.querier.port),
        ("shadow", shadow_region.querier.port),
    ];
    let mut balancer = Balancer::start(&log, &servers[..2]).await;
    balancer.publish_dns_records(&servers).await;
    // DNS is unavailable for the remainder of the test.
    balancer.resolver = None;
    wait_for_route(&balancer, "local").await;

    local_region.creator.stop().await;
    wait_for_route(&balancer, "remote").await;
    // The shadow is fresh, but receives no reads while its share is 0%.
    remote_region.creator.stop().await;
    wait_for_route(&balancer, "stale_local").await;
    balancer.shift_reads(1).await;
    wait_for_route(&balancer, "shadow").await;
    balancer.shift_reads(100).await;
    shadow_region.creator.stop().await;
    wait_for_route(&balancer, "stale_shadow").await;
    balancer.shift_reads(0).await;
    local_region.querier.server.stop().await;
    wait_for_route(&balancer, "stale_remote").await;

    let _creator = build_program(&log, &local_region.database, "annal-creator").start();
    let _querier = Backend::start(
        build_program(&log, &local_region.database, "annal-querier"),
        local_region.querier.port,
    )
    .await;
    wait_for_route(&balancer, "local").await;
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL, HAProxy and dnsmasq; run scripts/test --full"]
async fn rolling_restart_of_every_server_fails_no_request() {
    let (log, database) = tokio::join!(TestLog::new(4), Database::new());
    let build_server = |name| build_program(&log, &database, name);
    let creators = [(); 2].map(|()| build_server("annal-creator").start());
    let mut backends = Vec::new();
    for (server_group, name) in [("local", "annal-querier"), ("local-gateways", "annal-gateway")].repeat(2) {
        backends.push((server_group, name, Backend::start(build_server(name), reserve_port()).await));
    }
    let servers: Vec<_> =
        backends.iter().map(|(server_group, _, backend)| (*server_group, backend.port)).collect();
    let balancer = Balancer::start(&log, &servers).await;

    let write_count = Cell::new(0);
    let is_finished = Cell::new(false);
    let run_client = async || {
        while !is_finished.get() {
            let entry_number = write_count.replace(write_count.get() + 1);
            // Without an ID, an entry that was sent twice would be stored twice.
            let entry_json = format!(r#"{{"account":"acme","type":"note","summary":"{entry_number}"}}"#);
            let receipt = balancer.api_client.post("/v1/entries", entry_json).await.assert_status(202).json();
            let [id, at_least] =
                [&receipt["ids"][0], &receipt["at_least"]].map(|json_value| json_value.as_str().unwrap());
            balancer
                .api_client
                .get(&format!("{ENTRIES_PATH}/{id}?at_least={at_least}"))
                .await
                .assert_status(200);
            tokio::time::sleep(REQUEST_INTERVAL).await;
        }
    };
    let read_loop = async {
        while !is_finished.get() {
            balancer.api_client.get(ENTRIES_PATH).await.assert_status(200);
            tokio::time::sleep(REQUEST_INTERVAL).await;
        }
    };
    let rolling_restart = async {
        let mut restarted_servers = Vec::new();
        for creator in creators {
            creator.stop().await;
            restarted_servers.push(build_server("annal-creator").start());
            let target_count = write_count.get() + 100;
            wait_until("more writes", async || (write_count.get() >= target_count).then_some(())).await;
        }
        for (server_group, name, Backend { port, server }) in backends {
            server.stop().await;
            restarted_servers.push(Backend::start(build_server(name), port).await.server);
            balancer.wait_until_healthy(server_group, port).await;
        }
        is_finished.set(true);
        restarted_servers
    };
    let (_servers, ..) = tokio::join!(rolling_restart, read_loop, run_client(), run_client(), run_client());
    println!("{} entries were written and read back.", write_count.get());
    assert_eq!(database.count_entries().await, write_count.get());
}

/// Sends `signal` to the local region's servers, and returns the time from the signal until the last
/// failed read was sent.
async fn measure_recovery_time(signal: Signal) -> Duration {
    const OBSERVATION_PERIOD: Duration = Duration::from_secs(8);
    const READ_INTERVAL_MILLIS: usize = 50;
    const READ_TIMEOUT: Duration = Duration::from_secs(2);
    let log = TestLog::new(1).await;
    let start_gateway = async || Backend::start(log.build_program("annal-gateway"), reserve_port()).await;
    let (local_region, remote_region, local_gateway, remote_gateway) =
        tokio::join!(Region::start(&log), Region::start(&log), start_gateway(), start_gateway());
    let servers = [
        ("local", local_region.querier.port),
        ("remote", remote_region.querier.port),
        ("local-gateways", local_gateway.port),
        ("remote-gateways", remote_gateway.port),
    ];
    let balancer = Balancer::start(&log, &servers).await;
    let publish_entry = async |entry_number| {
        balancer
            .api_client
            .post("/v1/entries", build_sample_entry(entry_number).to_string())
            .await
            .assert_status(202)
    };
    let receipt = publish_entry(0).await;
    assert_eq!(receipt.header("annal-route"), Some("local_gateways"));
    let path = format!("{ENTRIES_PATH}?at_least={}", receipt.json()["at_least"].as_str().unwrap());
    wait_for_route(&balancer, "local").await;

    for server in [&local_region.creator, &local_region.querier.server, &local_gateway.server] {
        server.send_signal(signal);
    }
    let failed_at = Instant::now();
    let read_futures =
        (0..OBSERVATION_PERIOD.as_millis() as u64).step_by(READ_INTERVAL_MILLIS).map(async |delay_millis| {
            tokio::time::sleep(Duration::from_millis(delay_millis)).await;
            let time_since_failure = failed_at.elapsed();
            let response = tokio::time::timeout(READ_TIMEOUT, balancer.api_client.get(&path)).await;
            let is_complete = response.is_ok_and(|response| {
                response.status == 200 && response.body_text.contains(&build_sample_id(0))
            });
            if is_complete { Duration::ZERO } else { time_since_failure }
        });
    let recovery_time = futures_util::future::join_all(read_futures).await.into_iter().max().unwrap();
    assert_eq!(publish_entry(1).await.header("annal-route"), Some("remote_gateways"));
    recovery_time
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL, HAProxy and dnsmasq; run scripts/test --full"]
async fn reads_recover_within_five_seconds_after_a_region_is_killed_or_suspended() {
    for (failure_kind, signal) in [("killed", Signal::KILL), ("suspended", Signal::STOP)] {
        let recovery_time = measure_recovery_time(signal).await;
        println!("The last read to fail was sent {recovery_time:.1?} after the region was {failure_kind}.");
        assert!(
            recovery_time < Duration::from_secs(5),
            "recovery lasted {recovery_time:?} after the region was {failure_kind}, expected under 5s"
        );
    }
}
