//! The flags and environment variables that select a stack's database.

use std::path::Path;

use annal_shared::settings::get_non_empty;
use anyhow::{Context, Result, anyhow};
use clap::Args;

use crate::database::Database;
use crate::error::StoreError;
use crate::objects::{ObjectError, ObjectStoreArgs};

// The password file flag. This is not a doc comment, because clap would use it as a command's description.
#[derive(Args)]
pub struct PasswordFileArgs {
    /// A file with the database password or token, read for each new connection; a password in the URL
    /// overrides it
    #[arg(long, env = "ANNAL_DATABASE_PASSWORD_FILE", value_name = "FILE")]
    database_password_file: Option<String>,
}

impl PasswordFileArgs {
    pub fn get_path(&self) -> Option<&Path> {
        get_non_empty(&self.database_password_file).map(Path::new)
    }
}

// The flags of every program that connects to a stack's database.
#[derive(Args)]
#[command(next_help_heading = "Database")]
pub struct DatabaseArgs {
    /// The stack's PostgreSQL, as postgres://user:password@host:5432/database
    #[arg(long, env = "ANNAL_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: Option<String>,
    #[command(flatten)]
    password_file: PasswordFileArgs,
    #[command(flatten)]
    pub object_store: ObjectStoreArgs,
    /// The stack's name, for status, metrics and Kafka's monitoring tools
    #[arg(long, env = "ANNAL_STACK", value_name = "NAME", default_value = "default")]
    pub stack: String,
}

impl DatabaseArgs {
    /// Returns `None` if `database_url` is unset or empty. It does not connect.
    pub fn get_database(&self) -> Result<Option<Database>> {
        let Some(url) = get_non_empty(&self.database_url) else { return Ok(None) };
        let database = Database::from_postgres_url_and_password_file(url, self.password_file.get_path())?;
        Ok(Some(self.object_store.configure_database(database)?))
    }

    /// Like [`Self::get_database`], but fails if `database_url` is unset or empty.
    pub fn require_database(&self) -> Result<Database> {
        self.get_database()?.context(
            "ANNAL_DATABASE_URL is not set; set it, or pass --database-url postgres://user@host/database",
        )
    }
}

/// Returns the remedy for `error` in terms of the programs' flags and variables, which `error` does not name.
pub fn get_database_hint(error: &StoreError) -> Option<&'static str> {
    match error {
        StoreError::Url(_)
        | StoreError::UrlSyntax(_)
        | StoreError::UrlParameter { .. }
        | StoreError::Connect(_)
        | StoreError::TimedOut => Some("see ANNAL_DATABASE_URL"),
        StoreError::PasswordFile { .. } => Some("check ANNAL_DATABASE_PASSWORD_FILE"),
        StoreError::Object(ObjectError::NotConfigured) => Some("set ANNAL_OBJECT_STORE_URL"),
        StoreError::Object(ObjectError::Damaged { .. }) => None,
        StoreError::Object(_) => Some("check ANNAL_OBJECT_STORE_URL and the provider's variables"),
        StoreError::MissingGrants => {
            Some("run `annal setup --creator-role ROLE --querier-role ROLE` as that owner")
        }
        _ => None,
    }
}

/// Appends the result of [`get_database_hint`] to `error`, if it is a [`StoreError`] that has one.
pub fn append_database_hint(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref().and_then(get_database_hint) {
        Some(hint) => anyhow!("{error:#}; {hint}"),
        None => error,
    }
}
