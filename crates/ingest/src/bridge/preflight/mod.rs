//! Checks a source table and its connector for settings under which changes would be missing or have unknown values.

mod connector;
mod table;

pub use connector::{ConnectorConfig, ConnectorConfigError};
pub use table::check_tables;
