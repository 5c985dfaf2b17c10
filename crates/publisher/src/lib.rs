//! Publishes entries to Annal's log.
//!
//! An entry's ID is generated when the entry is created, so the caller can use the ID before Kafka acknowledges the
//! entry. [`Publisher::publish`] never blocks, and every error returns the entry to the caller. Publishing the same
//! entry again is idempotent.
//!
//! ```no_run
//! use annal_publisher::{KafkaSettings, Publisher, Reference};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let publisher = Publisher::new(&KafkaSettings::new("localhost:9092")?)?;
//! let entry = annal_publisher::entry("acme", "acknowledge")
//!     .subject(Reference::new("incident", "PT4KHLK").named("Checkout is down"))
//!     .actor(Reference::new("user", "U42").named("Ada"))
//!     .summary("Acknowledged by Ada");
//! println!("publishing {}", entry.id);
//!
//! let receipt = publisher.publish(entry)?.await?;
//! println!("read it back with at_least={}", receipt.position);
//! # Ok(())
//! # }
//! ```
//!
//! [`Outbox`] writes an entry in the caller's own PostgreSQL transaction instead. The default features `kafka` and
//! `outbox` enable the two types, so a service can disable the feature that it does not use.
//!
//! This crate does not depend on a stack's database, on tokens or on HTTP.

#[cfg(feature = "kafka")]
mod delivery;
#[cfg(feature = "kafka")]
mod floor_reader;
#[cfg(feature = "kafka")]
mod floors;
mod ids;
#[cfg(feature = "outbox")]
mod outbox;
#[cfg(feature = "kafka")]
mod prepared_record;
#[cfg(feature = "kafka")]
mod publisher;
#[cfg(feature = "kafka")]
mod ticks;

#[cfg(feature = "kafka")]
pub use annal_kafka::{KafkaError, KafkaSettings, SettingNames};
pub use annal_shared::mask::Mask;
pub use annal_shared::{Context, Entry, EntryId, Json, Outcome, Position, Positions, Reference, Time};
#[cfg(feature = "kafka")]
pub use delivery::{Delivery, PublishError, PublishErrorKind, Receipt};
#[cfg(feature = "kafka")]
pub use floors::Floors;
pub use ids::{entry, generate_id, generate_id_at, generate_notice_id, now};
#[cfg(feature = "outbox")]
pub use outbox::{Outbox, OutboxError};
#[cfg(feature = "kafka")]
pub use prepared_record::PreparedRecord;
#[cfg(feature = "kafka")]
pub use publisher::Publisher;
#[cfg(feature = "kafka")]
pub use ticks::TickSchedule;
