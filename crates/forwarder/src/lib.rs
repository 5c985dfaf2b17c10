//! The forwarder: sends each account's entries to its destinations at least once (G16), and serves the routes that
//! manage them.
//!
//! It reads its stack's feed and never the entry topic, which contains erased content. It does not depend on a
//! database.

mod api;
mod change_log;
mod cipher;
mod cleanup;
mod cluster;
mod context;
mod delivery;
mod embedded;
mod feed;
mod feed_query;
mod memory_budget;
mod program;
mod service;
mod state;
mod supervisor;

pub use cipher::{DESTINATION_KEY_FILE, ensure_destination_key};
pub use embedded::EmbeddedSettings;
pub use program::run_forwarder;
pub use service::{Forwarder, NetworkArgs};
