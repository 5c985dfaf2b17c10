//! Opens the source of a command's reads from its settings: a querier, or a stack's database.

use std::path::Path;
use std::sync::Once;
use std::time::Duration;

use annal_client::Client;
use annal_ops::StackSource;
use annal_server::escape_text;
use annal_shared::settings::get_non_empty;
use annal_store::{ConnectionProfile, DatabaseArgs};
use anyhow::{Result, ensure};

use crate::http::{self, URL_FILE};
use crate::settings::{DEFAULT_DATA_DIRECTORY, HttpArgs};

/// Warns, once per process, if `lag` is so high that results may be incomplete.
pub fn warn_if_stale(lag: Duration) {
    static WARNING: Once = Once::new();
    if let Err(error) = annal_ops::check_lag(lag) {
        WARNING.call_once(|| eprintln!("warning: {error}"));
    }
}

/// Prints the hints of an empty result to standard error. They are escaped, because they may quote entries.
pub fn print_hints(hints: &[String]) {
    for hint in hints {
        eprintln!("hint: {}", escape_text(hint));
    }
}

/// Opens the querier if one is configured, else the database, else `annal dev`.
pub async fn open_for_entries(http_args: &HttpArgs, database: &DatabaseArgs) -> Result<StackSource> {
    match get_non_empty(&http_args.url) {
        Some(_) => http::create_read_client(http_args).map(StackSource::Querier),
        None => open_for_administration(http_args, database).await,
    }
}

/// Opens the database if one is configured, else the querier, else `annal dev`.
pub async fn open_for_administration(
    http_args: &HttpArgs,
    database_args: &DatabaseArgs,
) -> Result<StackSource> {
    match database_args.get_database()?.filter(|_| http_args.data.is_none()) {
        Some(database) => {
            let connection =
                Box::new(database.connect_and_check_schema(ConnectionProfile::Read, "annal").await?);
            Ok(StackSource::Database(connection))
        }
        None => http::create_read_client(http_args).map(StackSource::Querier),
    }
}

/// Creates a client for routes that only a querier serves. If only a database is configured, this fails instead
/// of falling back to `annal dev`.
pub fn require_querier(http_args: &HttpArgs, database: &DatabaseArgs) -> Result<Client> {
    ensure!(
        get_non_empty(&http_args.url).is_some()
            || http_args.data.is_some()
            || database.get_database()?.is_none(),
        "this command needs a querier; set ANNAL_URL and ANNAL_TOKEN, or pass --data for `annal dev`"
    );
    http::create_read_client(http_args)
}

/// Whether a querier or database is configured, or an `annal dev` data directory exists.
pub fn is_configured(http_args: &HttpArgs, database: &DatabaseArgs) -> bool {
    let has_dev_server =
        http_args.data.is_some() || Path::new(DEFAULT_DATA_DIRECTORY).join(URL_FILE).exists();
    has_dev_server
        || get_non_empty(&http_args.url).is_some()
        || database.get_database().is_ok_and(|database| database.is_some())
}
