//! Fixtures for the integration tests. Each removes its processes, files, topics or database when dropped.

mod cleanup;
mod database;
mod entries;
mod executables;
mod http;
mod log;
mod partitions;
mod program;
mod segments;
mod server;
mod services;
mod stack;
mod transaction;
mod trees;
mod wait;

pub use database::Database;
pub use entries::{
    build_sample_entries, build_sample_entry, build_sample_entry_with, build_sample_id, get_entry_time,
    strip_server_fields,
};
pub use executables::{get_executable_directory, get_executable_path};
pub use http::{ApiClient, ApiResponse, percent_encode};
pub use log::{TestLog, build_kafka_config};
pub use partitions::register_partitions;
pub use program::{Program, build_annal_command};
pub use segments::{COUNT_ENTRIES_SQL, read_segment_text, scan_segments};
pub use server::Server;
pub use services::Service;
pub use stack::{ENTRIES_PATH, Stack, is_notice};
pub use transaction::Transaction;
pub use trees::{TreeStates, recompute_trees};
pub use wait::{WAIT_TIMEOUT, wait_until};
