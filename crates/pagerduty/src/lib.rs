//! Converts PagerDuty's log entries and audit records to and from Annal's entries.
//!
//! This crate performs no I/O, reads no clock, and does not depend on tokens, stores or HTTP.

mod audit_record;
mod import;
mod log_entry;
mod origin;
mod reference;
mod schema;
mod shape;
mod time;

pub use audit_record::{AuditRecord, build_audit_record};
pub use import::{RESPONSE_WRAPPER_KEYS, import_entry};
pub use log_entry::{IncludeOption, LogEntry, LogEntryOptions, build_log_entry};
pub use origin::{INCIDENT_TYPE, get_served_id};
pub use reference::{get_resource_type, strip_reference_suffix};
pub use time::RequestTimeZone;
