//! Checks `--version`. Because of this test, `cargo test --workspace` also builds the executables that the
//! `annal-tests` package runs.

use std::process::Command;

#[test]
fn version_flag_prints_the_program_name_and_package_version() {
    let process_output =
        Command::new(env!("CARGO_BIN_EXE_annal-loadtest")).arg("--version").output().unwrap();
    let expected = format!("annal-loadtest {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(String::from_utf8_lossy(&process_output.stdout), expected);
}
