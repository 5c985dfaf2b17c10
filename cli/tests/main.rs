//! Checks `--version`. This test also causes `cargo test --workspace` to build this package's executables, which the
//! `annal-tests` package runs.

use std::process::Command;

#[test]
fn version_flag_prints_the_program_name_and_package_version() {
    let programs = [
        ("annal", env!("CARGO_BIN_EXE_annal")),
        ("annal-creator", env!("CARGO_BIN_EXE_annal-creator")),
        ("annal-forwarder", env!("CARGO_BIN_EXE_annal-forwarder")),
        ("annal-gateway", env!("CARGO_BIN_EXE_annal-gateway")),
        ("annal-querier", env!("CARGO_BIN_EXE_annal-querier")),
    ];
    for (name, path) in programs {
        let version_output = Command::new(path).arg("--version").output().unwrap();
        let expected = format!("{name} {}\n", env!("CARGO_PKG_VERSION"));
        assert_eq!(String::from_utf8_lossy(&version_output.stdout), expected);
    }
}
