//! The client crate, the commands that read, and the load tests of reads.

mod commands;
mod example;
mod exports;
mod failover;
mod following;
mod loadtest;
mod loadtest_executables;
mod loadtest_storage;
mod mock_servers;
mod newer_server;
mod publishing;
mod race;
mod reads;

use annal_client::{Client, Served};

use crate::dev::DevServer;
use crate::harness::WAIT_TIMEOUT;

/// Creates a client that ignores proxy variables, with a deadline that only a failing test reaches.
fn create_client(urls: &[&str], token: &str) -> Client {
    let http_client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    Client::new(urls, token).unwrap().with_http(http_client).with_deadline(WAIT_TIMEOUT)
}

fn read_admin_token(dev_server: &DevServer) -> String {
    std::fs::read_to_string(dev_server.get_data_directory().join("token")).unwrap()
}

/// Returns the number from which each entry's ID was generated.
fn get_entry_numbers(entries: &[Served]) -> Vec<u32> {
    entries.iter().map(|entry| entry.id.as_u128() as u32).collect()
}
