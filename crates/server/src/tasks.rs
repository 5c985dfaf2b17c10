//! Background tasks that a server cannot work without. Tokio catches a task's panic, so the process would
//! otherwise continue to run, pass its liveness probe, and never be restarted.

use std::process::exit;

/// The exit code of a Rust program whose main thread panics.
const PANIC_EXIT_CODE: i32 = 101;

/// Spawns `task`, and exits the process if it panics. Do not use it for one request's work, whose panic must
/// not stop other requests.
pub fn spawn_supervised_task<T: Send + 'static>(
    task_name: &'static str,
    task: impl Future<Output = T> + Send + 'static,
) {
    let task_handle = tokio::spawn(task);
    tokio::spawn(async move {
        if task_handle.await.is_err_and(|error| error.is_panic()) {
            exit_after_panic(task_name);
        }
    });
}

/// Like [`spawn_supervised_task`], but runs `task` on a dedicated thread.
pub(crate) fn spawn_supervised_thread(task_name: &'static str, task: impl FnOnce() + Send + 'static) {
    std::thread::spawn(move || {
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(task)).is_err() {
            exit_after_panic(task_name);
        }
    });
}

fn exit_after_panic(task_name: &str) -> ! {
    tracing::error!(task = task_name, "a background task panicked; exiting with code {PANIC_EXIT_CODE}");
    exit(PANIC_EXIT_CODE)
}
