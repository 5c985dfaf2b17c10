//! The object store, which has the older segments. An object is a segment's pages, byte for byte.
//!
//! This module reads and writes objects. The creator decides which segments move, and which objects are deleted.

#[cfg(feature = "clap")]
mod args;
mod client;
mod error;
mod name;
mod pages;
mod provider;

#[cfg(feature = "clap")]
pub use args::ObjectStoreArgs;
pub use client::{ListedObject, ObjectStore};
pub use error::ObjectError;
pub use name::{ObjectName, SEGMENT_DIRECTORY};
pub(crate) use pages::{PageRequest, fetch_pages};
