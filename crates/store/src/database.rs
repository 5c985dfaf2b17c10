//! Opens connections to a database with the session settings of a profile, and checks or migrates its schema.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use annal_migrations::SCHEMA_VERSION;
use sqlx::ConnectOptions;
use sqlx::migrate::{Migrate, MigrateError};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};

use crate::connection::{CONNECT_TIMEOUT, Engine, run_with_timeout};
use crate::objects::ObjectStore;
use crate::storage::{DEFAULT_CACHE_BYTES, SegmentCache};
use crate::{Connection, PostgresEndpoint, Result, StoreError};

/// Selects a connection's session settings and statement timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConnectionProfile {
    /// Serves API requests. The session is read-only (G11).
    Read,
    /// Applies batches of records.
    Write,
    /// Writes leases and watermark samples. Commits are asynchronous, because losing these rows is harmless.
    Monitor,
    /// Runs an operator's command, with a statement timeout of one day.
    Admin,
}

impl ConnectionProfile {
    /// sqlx sets no TCP keepalive, so only this timeout ends a wait on a broken connection.
    fn statement_timeout(self) -> Duration {
        Duration::from_secs(match self {
            Self::Read => 10,
            Self::Write => 30,
            Self::Monitor => 3,
            Self::Admin => 24 * 60 * 60,
        })
    }

    /// Returns the `SET` statements that configure a new PostgreSQL session.
    fn build_postgres_settings(self) -> String {
        // Each statement that a server runs is written for one index. These settings disable every other
        // plan, even when its statistics are stale.
        const FORCE_INDEX_SCANS: &str = "SET jit = off; SET enable_seqscan = off; SET enable_bitmapscan = off; \
            SET enable_hashjoin = off; SET enable_mergejoin = off; SET max_parallel_workers_per_gather = 0;";
        let profile_settings = match self {
            // A cancelled read closes its connection. Without the check interval, PostgreSQL would detect the
            // closed connection only when it sent the result.
            Self::Read => {
                "SET default_transaction_read_only = on; SET plan_cache_mode = force_generic_plan; \
                 SET client_connection_check_interval = 100;"
            }
            // A generic plan that was cached while the tables were empty would be slow once they have grown.
            Self::Write => "SET plan_cache_mode = force_custom_plan;",
            Self::Monitor => "SET synchronous_commit = off;",
            Self::Admin => return "SET jit = off".to_owned(),
        };
        // A batch must read rows that were committed while it waited for its lock, regardless of the server's
        // default isolation level.
        let isolation_setting = "SET default_transaction_isolation = 'read committed';";
        format!(
            "{FORCE_INDEX_SCANS} {profile_settings} {isolation_setting} SET statement_timeout = {}",
            self.statement_timeout().as_millis()
        )
    }
}

/// The connection options of a stack's database. It does not implement `Debug`, because they include a
/// password.
#[derive(Clone)]
pub struct Database {
    options: EngineOptions,
    /// The cache that the connections of this value and of its clones share.
    segment_cache: Arc<SegmentCache>,
    object_store: Option<Arc<ObjectStore>>,
}

#[derive(Clone)]
enum EngineOptions {
    Postgres(PostgresEndpoint),
    Sqlite(Box<SqliteConnectOptions>),
}

impl Database {
    fn new(options: EngineOptions) -> Self {
        Self { options, segment_cache: Arc::new(SegmentCache::new(DEFAULT_CACHE_BYTES)), object_store: None }
    }

    /// Replaces the segment cache with an empty one of `capacity_bytes`.
    #[must_use]
    pub fn with_cache_capacity(self, capacity_bytes: usize) -> Self {
        Self { segment_cache: Arc::new(SegmentCache::new(capacity_bytes)), ..self }
    }

    /// Uses the object store at `url`, or none if `url` is `None`. It sends no request.
    pub fn with_object_store(self, url: Option<&str>) -> Result<Self> {
        let object_store = url.map(ObjectStore::from_url).transpose()?;
        Ok(Self { object_store: object_store.map(Arc::new), ..self })
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.options, EngineOptions::Postgres(_))
    }

    pub fn from_postgres_url(url: &str) -> Result<Self> {
        Self::from_postgres_url_and_password_file(url, None)
    }

    /// Reads `password_file` for each new connection, unless `url` has a password.
    pub fn from_postgres_url_and_password_file(url: &str, password_file: Option<&Path>) -> Result<Self> {
        Ok(Self::new(EngineOptions::Postgres(
            PostgresEndpoint::parse(url)?.with_password_file(password_file),
        )))
    }

    /// The file at `path` is created by the first connection if it does not exist.
    pub fn from_sqlite_path(path: &Path) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // Erased text would otherwise stay in the file's free space.
            .pragma("secure_delete", "ON")
            // A negative `cache_size` is in KiB, so this is 64 MiB.
            .pragma("cache_size", "-65536")
            .row_buffer_size(1024);
        Self::new(EngineOptions::Sqlite(Box::new(options.disable_statement_logging())))
    }

    /// Connects without checking the schema version. `application_name` appears in `pg_stat_activity`.
    pub async fn connect(&self, profile: ConnectionProfile, application_name: &str) -> Result<Connection> {
        let engine = match &self.options {
            EngineOptions::Postgres(endpoint) => {
                Engine::Postgres(endpoint.connect_session(application_name).await?)
            }
            EngineOptions::Sqlite(options) => {
                let connect_future = async { options.connect().await.map_err(StoreError::Connect) };
                Engine::Sqlite(run_with_timeout(CONNECT_TIMEOUT, connect_future).await?)
            }
        };
        let mut connection = Connection::new(engine, profile.statement_timeout(), self.segment_cache.clone());
        connection.object_store = self.object_store.clone();
        match self.options {
            EngineOptions::Postgres(_) => {
                // Leases find sessions by exact name, and a pooler may replace or extend the one sent at
                // start-up.
                let escaped_name = application_name.replace('\\', "\\\\").replace('\'', "''");
                let settings = profile.build_postgres_settings();
                connection
                    .execute_raw(&format!("SET application_name = E'{escaped_name}'; {settings}"))
                    .await?;
            }
            EngineOptions::Sqlite(_) if profile == ConnectionProfile::Read => {
                connection.execute_raw("PRAGMA query_only = ON").await?
            }
            EngineOptions::Sqlite(_) => {}
        }
        Ok(connection)
    }

    /// Connects, and fails unless the database's schema version is the one that this build uses, and all of its
    /// entries are converted to that version.
    pub async fn connect_and_check_schema(
        &self,
        profile: ConnectionProfile,
        application_name: &str,
    ) -> Result<Connection> {
        let mut connection = self.connect(profile, application_name).await?;
        let schema_version = read_schema_version(&mut connection).await?;
        match schema_version.cmp(&SCHEMA_VERSION) {
            std::cmp::Ordering::Less => {
                Err(StoreError::SchemaOutdated { found: schema_version, expected: SCHEMA_VERSION })
            }
            std::cmp::Ordering::Greater => {
                Err(StoreError::SchemaTooNew { found: schema_version, expected: SCHEMA_VERSION })
            }
            // The upgrade from version 1 is incomplete until its entries are converted.
            std::cmp::Ordering::Equal if connection.has_version_1_entries().await? => {
                Err(StoreError::SchemaOutdated { found: 1, expected: SCHEMA_VERSION })
            }
            std::cmp::Ordering::Equal => Ok(connection),
        }
    }

    /// Applies the pending migrations and returns the schema version. It is idempotent. A database that has entries
    /// of schema version 1 cannot be used until the creator's `upgrade_database` has converted them.
    pub async fn migrate_schema(&self) -> Result<i64> {
        let mut admin_connection = self.connect(ConnectionProfile::Admin, "annal setup").await?;
        // SQLite has no error code for a missing table, so the table must exist before it is read.
        if let Engine::Sqlite(connection) = &mut admin_connection.engine {
            connection.ensure_migrations_table("_sqlx_migrations").await.map_err(StoreError::Migration)?;
        }
        // The arguments of `run_direct` mean: no target version, and do not skip the execution of migrations.
        let result = match &mut admin_connection.engine {
            Engine::Postgres(connection) => {
                annal_migrations::create_postgres_migrator().run_direct(None, connection, false).await
            }
            Engine::Sqlite(connection) => {
                annal_migrations::create_sqlite_migrator().run_direct(None, connection, false).await
            }
            Engine::Discarded => return Err(StoreError::ConnectionDiscarded),
        };
        result.map_err(|error| match error {
            MigrateError::VersionMissing(schema_version) => {
                StoreError::SchemaTooNew { found: schema_version, expected: SCHEMA_VERSION }
            }
            error => StoreError::Migration(error),
        })?;
        admin_connection.drop_empty_version_1_table().await?;
        Ok(SCHEMA_VERSION)
    }
}

/// Returns the version of the last applied migration, or 0 for an empty database.
async fn read_schema_version(connection: &mut Connection) -> Result<i64> {
    const UNDEFINED_TABLE: &str = "42P01";
    const INSUFFICIENT_PRIVILEGE: &str = "42501";
    match connection.fetch_all("SELECT version FROM _sqlx_migrations WHERE success ORDER BY 1").await {
        Ok(rows) => rows.last().map_or(Ok(0), |row| row.decode()),
        Err(error) if error.get_sqlstate().as_deref() == Some(UNDEFINED_TABLE) => Ok(0),
        Err(error) if error.get_sqlstate().as_deref() == Some(INSUFFICIENT_PRIVILEGE) => {
            Err(StoreError::MissingGrants)
        }
        Err(error) => Err(error),
    }
}
