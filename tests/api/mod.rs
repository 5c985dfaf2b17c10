//! PagerDuty's API, the OpenAPI document and the JSON Schema.

mod clients;
mod confinement;
mod events;
mod importing;
mod openapi;
mod pagerduty;
pub mod routes;
mod schema;
pub mod tokens;

use std::path::{Path, PathBuf};

use crate::harness::Program;

fn get_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Returns the path of the file `name` in `tests/api/tools`.
fn get_tool_path(name: &str) -> PathBuf {
    get_repository_path("tests/api/tools").join(name)
}

/// Returns the program that `scripts/checks/api.sh` installed, whose path is in the environment variable `variable_name`.
fn build_installed_program(variable_name: &str) -> Program {
    Program::new(
        &std::env::var(variable_name)
            .unwrap_or_else(|_| panic!("{variable_name} is not set; run scripts/test")),
    )
}

/// Asserts that the repository file at `path` contains `expected_content`. If `UPDATE_SNAPSHOTS` is set, writes the file first.
#[track_caller]
fn assert_snapshot(path: &str, expected_content: &str) {
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(get_repository_path(path), expected_content).unwrap();
    }
    let saved_content = std::fs::read_to_string(get_repository_path(path)).unwrap();
    assert!(
        saved_content == expected_content,
        "{path} is out of date; run this test with UPDATE_SNAPSHOTS=1, and read the diff"
    );
}
