//! The HTTP API that publishes entries and erasures to a record sink, for producers in any language.
//!
//! The gateway is stateless, and does not depend on a database.

mod access_records;
mod admission;
mod body;
mod conflicts;
mod directives;
mod entries;
mod idempotency;
mod program;
mod redactions;
mod routes;
mod seed_refresh;
mod sink;
mod state;
mod ticks;

pub use access_records::publish_access_records;
pub use program::run_gateway;
pub use routes::build_routes;
pub use seed_refresh::refresh_seeds;
pub use sink::{RecordSink, SinkError};
