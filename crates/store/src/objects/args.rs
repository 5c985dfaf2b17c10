//! The flag and environment variable that select a stack's object store.

use annal_shared::settings::get_non_empty;

use crate::{Database, Result};

// This is not a doc comment, because clap would use it as a command's description.
#[derive(clap::Args)]
pub struct ObjectStoreArgs {
    /// The object store for older entries, as s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or
    /// file:///directory [default: all entries stay in the database]
    #[arg(long, env = "ANNAL_OBJECT_STORE_URL", value_name = "URL", hide_env_values = true)]
    object_store_url: Option<String>,
}

impl ObjectStoreArgs {
    /// Returns `database` with the object store, unless `object_store_url` is unset or empty.
    pub fn configure_database(&self, database: Database) -> Result<Database> {
        database.with_object_store(get_non_empty(&self.object_store_url))
    }
}
