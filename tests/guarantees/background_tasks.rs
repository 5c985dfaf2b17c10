//! A panic in a server's background task stops the process.

use annal_server::{LogFormat, init_logging, spawn_supervised_task};

use crate::harness::*;

/// The environment variable that is set only in the child process.
const CHILD_VARIABLE: &str = "IS_SUPERVISED_TEST_CHILD";

/// No input causes a server's task to panic, so the test binary runs itself as the child process.
#[tokio::test]
async fn a_panic_in_a_supervised_task_exits_the_process() {
    if std::env::var_os(CHILD_VARIABLE).is_some() {
        run_child().await;
    }
    let test_binary = std::env::current_exe().unwrap();
    let child = Program::new(test_binary.to_str().unwrap()).env(CHILD_VARIABLE, "1");
    let child = child.args(["--nocapture", "a_panic_in_a_supervised_task_exits_the_process"]);
    // 101 is the exit code of a Rust panic.
    child.run().await.assert_output(101, &[r#""task":"panicking""#, "a background task panicked"]);
}

async fn run_child() {
    init_logging(LogFormat::Server, None).unwrap();
    spawn_supervised_task("returning", async {});
    spawn_supervised_task("panicking", async {
        panic!("injected by the test");
    });
    std::future::pending().await
}
