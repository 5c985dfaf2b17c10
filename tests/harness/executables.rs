//! Locates the executables of the `annal` and `annal-loadtest` packages.
//!
//! Cargo rebuilds the executables for `cargo test --workspace`, because each of those packages has an integration
//! test. Cargo does not rebuild them for `cargo test --package annal-tests`.

use std::path::{Path, PathBuf};

/// Returns the output directory of the current Cargo profile, such as `target/debug`.
pub fn get_executable_directory() -> PathBuf {
    let test_executable = std::env::current_exe().unwrap();
    let directory = test_executable.ancestors().find(|directory| directory.join("annal").is_file());
    directory.map(Path::to_owned).expect("the `annal` executable is not built; run `cargo test --workspace`")
}

/// Returns the absolute path of the workspace's executable `name`.
pub fn get_executable_path(name: &str) -> String {
    get_executable_directory().join(name).display().to_string()
}
