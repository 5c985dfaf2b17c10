//! A client for Annal's read API, with failover between regions. [`GatewayClient`] publishes through a gateway.
//!
//! Every call has a deadline. An empty list means no entries; [`Error::Unavailable`] means that no region responded.
//!
//! ```no_run
//! use annal_client::{Client, Error, Query};
//!
//! # async fn example(token: &str) -> Result<(), Error> {
//! let client = Client::new(["https://annal.eu.example", "https://annal.us.example"], token)?;
//! match client.first(&Query::new("acme").timeline("incident", "PT4KHLK"), 25).await {
//!     Ok(page) => page.entries.iter().for_each(|entry| println!("{}", entry.kind)),
//!     Err(Error::Unavailable(_)) => println!("The timeline cannot be shown just now."),
//!     Err(error) => return Err(error),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! By convention, a method of [`Client`] that reads is named after the resource that it returns, and a setter of
//! [`Query`] after the filter that it sets.
//!
//! This crate depends on neither Kafka nor a database driver.

mod accounts;
mod answer;
mod attempt;
mod audit;
mod authorization;
mod base_url;
mod client;
mod error;
mod export;
mod failover;
mod feed;
mod forwarder;
mod gateway;
mod occurrences;
mod query;
mod reads;
mod region;
mod retention;
mod retry_schedule;
mod stats;

/// The keys, formats and verifier of proofs.
pub use annal_audit as proofs;
pub use annal_shared::completions::{FieldCompletion, FieldCompletions, ValueCompletion, ValueCompletions};
pub use annal_shared::responses::{
    Account, Accounts, Bucket, Entries, ExportFormat, Feed, FeedGap, Stats, Timeline, Timelines,
};
pub use annal_shared::retention::{
    DeferredErasure, Hold, HoldRequest, PendingFloor, Period, RecordOrigin, RetentionReport, RetentionRule,
};
pub use annal_shared::values::{Occurrence, OccurrenceRequest, Occurrences, ValueTarget};
pub use annal_shared::wire::{ErasureResponse, Reject, Rejects, State, Status};
pub use annal_shared::{
    Entry, EntryId, ErasureRequest, Field, Interval, InvalidValue, Order, Outcome, Position, PositionSpec,
    Positions, Reason, Reference, ReferenceKey, Time, ValidationError,
};
pub use annal_shared::{destination_settings, destinations};
pub use answer::{Answer, Served};
pub use audit::{AuditError, AuditExport};
pub use base_url::BaseUrl;
pub use client::Client;
pub use error::{Error, PublishError, Refusal, Result, Unavailable};
pub use export::Export;
pub use feed::Start;
pub use forwarder::ForwarderClient;
pub use gateway::{GatewayClient, PublishReceipt};
pub use query::Query;
pub use reads::GroupBy;
pub use stats::StatsOptions;
