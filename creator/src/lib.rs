//! The creator: applies Kafka records to a stack's database. This crate contains the SQL that writes content.
//!
//! It serves only metrics and a liveness probe, checks no tokens, and never connects to another stack.

pub mod apply;
mod assignment;
pub mod compaction;
mod embedded;
mod error;
mod floor_history;
mod grace_periods;
mod halts;
mod kafka_context;
mod lag;
mod lease;
pub mod locks;
mod losses;
mod maintenance;
mod monitor;
mod patching;
mod program;
pub mod progress;
mod retention;
pub mod segment_pipeline;
mod service;
mod sessions;
mod task;
mod telemetry;
pub mod tiering;
pub mod topics;
pub mod tree_check;
pub mod upgrade;
mod worker;

pub use embedded::{AppendError, EmbeddedCreator};
pub use error::CreatorError;
pub use program::run_creator;
pub use retention::run_retention_step;
pub use service::{Creator, CreatorSettings};
