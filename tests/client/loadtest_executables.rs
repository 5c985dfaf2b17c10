//! How `annal-loadtest` finds Annal's executables when it is installed in another directory.

use std::ffi::OsStr;

use tempfile::TempDir;

use crate::harness::{Program, get_executable_directory, get_executable_path};

#[tokio::test]
async fn loadtest_searches_its_own_directory_and_then_path() {
    let executable_directory = get_executable_directory();
    // A hard link needs the same file system. A symbolic link would resolve to the original directory.
    let install_directory = TempDir::new_in(&executable_directory).unwrap();
    let loadtest = install_directory.path().join("annal-loadtest");
    std::fs::hard_link(get_executable_path("annal-loadtest"), &loadtest).unwrap();
    let run_loadtest = async |search_path: &OsStr| {
        let arguments = ["dev", "--entries=100", "--seconds=1", "--clients=1"];
        Program::new(loadtest.to_str().unwrap()).args(arguments).env("PATH", search_path).run().await
    };

    let loadtest_output = run_loadtest(install_directory.path().as_os_str()).await;
    loadtest_output.assert_output(1, &["there is no annal in ", "cargo install --locked --path cli"]);

    let loadtest_output = run_loadtest(executable_directory.as_os_str()).await;
    loadtest_output
        .assert_output(0, &[&format!("executables in {}", executable_directory.display()), "0 lost"]);

    std::fs::hard_link(get_executable_path("annal"), install_directory.path().join("annal")).unwrap();
    let loadtest_output = run_loadtest(executable_directory.as_os_str()).await;
    loadtest_output
        .assert_output(1, &[&format!("there is no annal-creator in {}", install_directory.path().display())]);
}
