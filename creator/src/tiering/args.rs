//! The settings of tiering, and their flags and environment variables.

use std::time::Duration;

use annal_server::parse_duration;

// This is not a doc comment, because clap would use it as a command's description.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct TieringSettings {
    /// The age at which entries move to the object store
    #[arg(long = "object-store-after", env = "ANNAL_OBJECT_STORE_AFTER", value_name = "TIME", default_value = "7d", value_parser = parse_min_age)]
    pub min_age: Duration,
    /// How long the object store retains what a backup or a stopped clone needs; it must exceed the age of the oldest
    /// backup that may be restored
    #[arg(long = "object-store-grace", env = "ANNAL_OBJECT_STORE_GRACE", value_name = "TIME", default_value = "30d", value_parser = parse_grace_period)]
    pub grace_period: Duration,
}

/// Unlike other durations, the minimum age may be zero.
fn parse_min_age(duration_text: &str) -> Result<Duration, String> {
    if duration_text.trim_end_matches(char::is_alphabetic) == "0" {
        return Ok(Duration::ZERO);
    }
    parse_duration(duration_text).map_err(|error| format!("ANNAL_OBJECT_STORE_AFTER {error}"))
}

fn parse_grace_period(duration_text: &str) -> Result<Duration, String> {
    parse_duration(duration_text).map_err(|error| format!("ANNAL_OBJECT_STORE_GRACE {error}"))
}
