//! Slow tests that run the examples with real HAProxy and dedicated servers.

mod balancer;
mod routing;
mod standby;

use std::process::Stdio;

use crate::harness::get_executable_directory;

const EXAMPLES_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

#[test]
#[ignore = "needs HAProxy, dnsmasq and two versions of PostgreSQL; run scripts/test --full"]
fn example_moves_a_stack_to_a_newer_postgresql_without_a_failed_request() {
    let binary_directory = get_executable_directory();
    let search_path = format!("{}:{}", binary_directory.display(), std::env::var("PATH").unwrap());
    // `timeout` sends SIGTERM, which lets the script stop its servers. SIGKILL would not.
    let mut example_command = std::process::Command::new("timeout");
    example_command
        .args(["900", &format!("{EXAMPLES_DIRECTORY}/shadow/run")])
        .env("PATH", search_path)
        .stdin(Stdio::null());
    let example_output = example_command.output().unwrap();
    let output_text =
        String::from_utf8_lossy(&[example_output.stdout, example_output.stderr].concat()).into_owned();
    println!("{output_text}");
    assert!(example_output.status.success(), "the example failed with {}", example_output.status);
    for expected_substring in [
        "old database is on PostgreSQL 15.",
        "new database is on PostgreSQL 18.",
        "At 1%",
        "At 50%",
        "At 100%, the shadow served 400 of 400",
        "At 0%, the shadow served 0 of 400",
        ": 0 differences",
        ": 0 failed requests",
    ] {
        assert!(output_text.contains(expected_substring), "the example did not print `{expected_substring}`");
    }
}
