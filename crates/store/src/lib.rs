//! Database connections, the row formats, and the read queries, for both PostgreSQL and SQLite.
//!
//! This crate does not depend on Kafka, tokens or HTTP. It has helpers for bulk writes, but the statements
//! that change content are in the creator.

#[cfg(feature = "clap")]
mod args;
mod bulk;
mod columns;
mod connection;
mod database;
mod dialect;
mod endpoint;
mod error;
pub mod objects;
mod pool;
pub mod proof;
pub mod read;
pub mod retention;
pub mod rows;
pub mod segment;
mod sql;
pub mod storage;
mod transaction;
pub mod trees;

#[cfg(feature = "clap")]
pub use args::{DatabaseArgs, PasswordFileArgs, append_database_hint, get_database_hint};
pub use columns::{DeferredColumns, FromColumns, ParsedColumn, UserText, decode_next_field};
pub use connection::Connection;
pub use database::{ConnectionProfile, Database};
pub use dialect::TransactionMode;
pub use endpoint::PostgresEndpoint;
pub use error::{Result, StoreError};
pub use pool::{Pool, PooledRead};
pub use sql::{Row, Sql, SqlValue};
pub use transaction::Transaction;

/// The key of the advisory lock that every writer of content holds. It is the ASCII bytes of "annal".
pub const CONTENT_LOCK_KEY: i64 = 0x61_6E_6E_61_6C;
