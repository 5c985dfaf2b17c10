//! A program continues to work after the reader of its stderr has closed the pipe.

use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::*;

fn build_command_with_closed_stderr(args: &[&str], directory: &TempDir) -> Command {
    let (_, pipe_writer) = std::io::pipe().unwrap();
    let mut command = Command::new(get_executable_path("annal"));
    command.args(args).current_dir(directory).env_clear().env("ANNAL_LOG", "debug");
    command.stdout(Stdio::null()).stderr(pipe_writer).kill_on_drop(true);
    command
}

#[tokio::test]
async fn server_continues_to_serve_when_stderr_is_a_closed_pipe() {
    let directory = TempDir::new().unwrap();
    let mut server =
        build_command_with_closed_stderr(&["dev", "--listen", "127.0.0.1:0"], &directory).spawn().unwrap();
    let read_data_file = |name| std::fs::read_to_string(directory.path().join(".annal").join(name)).ok();
    let url = wait_until("the server's URL", async || {
        assert_eq!(server.try_wait().unwrap(), None);
        read_data_file("url")
    });
    let api_client = ApiClient::new(&url.await).with_token(&read_data_file("token").unwrap());
    api_client.post("/v1/entries", build_sample_entry(1).to_string()).await.assert_status(202);
}

#[tokio::test]
async fn failure_exit_code_is_preserved_when_stderr_is_closed() {
    assert_eq!(
        build_command_with_closed_stderr(&["setup"], &TempDir::new().unwrap()).status().await.unwrap().code(),
        Some(1)
    );
}
