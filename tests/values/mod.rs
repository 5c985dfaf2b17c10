//! Value redactions. `tests/storage/objects/value_redaction.rs` has the test of two regions and a backup.

mod commands;
pub mod person;
mod scan;
