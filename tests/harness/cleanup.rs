//! Unique names and cleanup for the topics and databases that tests create on the shared servers.

use std::time::Duration;

const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns `annal_test_` and 48 random bits, which is a valid name for a topic, a database or a role.
pub fn generate_unique_name() -> String {
    format!("annal_test_{:012x}", rand::random::<u64>() >> 16)
}

/// Runs `cleanup` to completion from `drop`, which cannot await. `cleanup` is cancelled after
/// `CLEANUP_TIMEOUT`, because a failed test may have stopped the server.
pub fn run_cleanup<T>(cleanup: impl Future<Output = T> + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { _ = tokio::time::timeout(CLEANUP_TIMEOUT, cleanup).await });
        });
    });
}

/// Reads the address of a server that all tests share from the environment variable `variable`.
pub fn get_shared_server_address(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run scripts/test"))
}
