//! Code that the programs share: start-up, common flags, the listener, tokens, query parameters, problem
//! documents, quotas, metrics and traces.
//!
//! This crate does not depend on Kafka or on a database.

mod access;
mod access_log_secret;
mod args;
mod checkpoint_key;
mod http;
mod keys;
mod listener;
mod metric_help;
mod params;
mod problem;
mod process;
mod program;
mod quota;
mod reload;
mod tasks;
mod terminal;
mod token;
mod traces;
mod verifier;

pub use access::{Caller, PathParams, ReadAccess};
pub use access_log_secret::{AccessLogSecret, AccessLogSecretArgs};
pub use args::{AdminArgs, AuthArgs, ListenerArgs, MaskArgs, build_count_parser, parse_duration};
pub use checkpoint_key::{
    CHECKPOINT_KEY_FILE, CHECKPOINT_PUBLIC_KEY_FILE, CheckpointKeys, CheckpointSigner,
    generate_checkpoint_key,
};
pub use http::{build_admin_router, build_api_router};
pub use keys::{KeyFile, PUBLIC_KEY_FILE, SIGNING_KEY_FILE, SigningKey, write_private_file};
pub use listener::{Certificate, ConnectionLimit, IsTls, Listener, ListenerLimits, PeerAddress};
pub use params::QueryParams;
pub use problem::Problem;
pub use process::{LogFormat, init_logging, install_shutdown_handler, retry_startup, set_shutdown_delay};
pub use program::{run_program, run_server};
pub use quota::{Quota, QuotaError, QuotaPermit};
pub use reload::Reloadable;
pub use tasks::spawn_supervised_task;
pub use terminal::{escape_lines, escape_text};
pub use token::{Grant, Scope};
pub use traces::TraceExporter;
pub use verifier::TokenVerifier;
