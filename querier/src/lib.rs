//! The querier: the HTTP API for reading the store.
//!
//! It never writes, and depends on neither Kafka nor the creator, so it continues to serve when either is down
//! (G11).

mod access_log;
mod accounts;
mod browser;
mod cache_expiry;
mod completions;
mod entries;
mod export;
mod feed;
mod feed_cache;
mod health;
mod hints;
mod lag_headers;
mod limits;
mod occurrences;
mod openapi;
mod pagerduty;
mod program;
mod proofs;
mod query;
mod reads;
mod rejects;
mod retention;
mod router;
mod state;
mod stats;
mod time_range;
mod timelines;
mod tracker;
pub mod viewer;

pub use access_log::{AccessLog, AccessLogArgs, AccessRecordPublisher};
pub use browser::BrowserArgs;
pub use program::run_querier;
pub use router::build_router;
pub use state::QuerierSettings;
