//! The store's error type. No message includes an entry's content or a password.

use annal_shared::proof::TreeMismatch;

use crate::objects::ObjectError;
use crate::segment::SegmentKey;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A failure to connect to, read from or write to a stack's database.
///
/// A variant stores its cause as a field and includes it in its message. `source()` does not repeat the
/// cause, so a log line and a printed error chain both show it exactly once.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("the database URL {0}; expected the form postgres://user:password@host:5432/database")]
    Url(&'static str),
    #[error(
        "the database URL is malformed ({0}); expected the form postgres://user:password@host:5432/database"
    )]
    UrlSyntax(url::ParseError),
    #[error("the database URL has the parameter `{name}`; the supported parameters are {}", known_names.join(", "))]
    UrlParameter { name: String, known_names: &'static [&'static str] },
    #[error("cannot connect to the database: {}; check that it is running and that its URL is correct", format_sqlx_error(.0))]
    Connect(sqlx::Error),
    #[error("PGSSLMODE is `{0}`; expected verify-full, verify-ca, require, prefer, allow or disable")]
    SslMode(String),
    #[error(
        "cannot connect to the database at {address} over TLS: {cause}; a host that is not local is verified by \
         default. Use the host name on its certificate, and for a private CA add `sslrootcert=FILE` to the \
         database URL. On a trusted network, `sslmode=disable` connects without TLS"
    )]
    Tls { address: String, cause: sqlx::Error },
    #[error(
        "cannot read the database password from {}: {cause}",
        path.display()
    )]
    PasswordFile { path: std::path::PathBuf, cause: std::io::Error },
    #[error(
        "{address} is a connection pooler in transaction mode or statement mode, which does not preserve session \
         settings; use session mode (PgBouncer's `pool_mode = session`), or connect to PostgreSQL directly"
    )]
    TransactionPooling { address: String },
    #[error(
        "permission denied: the database role has no privileges on Annal's tables, as after `pg_restore`; the \
         tables' owner must grant them again"
    )]
    MissingGrants,
    #[error("the database operation timed out; check that the database is running and reachable")]
    TimedOut,
    #[error(
        "the database connection was closed, because a transaction on it was neither committed nor rolled back"
    )]
    ConnectionDiscarded,
    #[error("{}", format_sqlx_error(.0))]
    Statement(sqlx::Error),
    #[error("the schema is at version {found}, and this build needs {expected}; run `annal setup`")]
    SchemaOutdated { found: i64, expected: i64 },
    #[error("the schema is at version {found}, and this build supports only {expected}; upgrade Annal")]
    SchemaTooNew { found: i64, expected: i64 },
    #[error("cannot migrate the schema: {0}")]
    Migration(sqlx::migrate::MigrateError),
    #[error("{0} is corrupt; run `annal verify`")]
    Corrupt(String),
    #[error(
        "the stored entries do not match their tree at {}:{}:{}: {}; run `annal verify`",
        .0.topic, .0.partition, .0.offset, .0.detail
    )]
    TreeMismatch(Box<TreeMismatch>),
    #[error("a merge replaced segment {segment_key} while it was being read; retry the operation")]
    SegmentReplaced { segment_key: SegmentKey },
    #[error(
        "this database is new, restored, an old copy or a lagging standby; it serves once it has caught up and \
         applied every erasure, so check that the creator and replication are running"
    )]
    NotServing,
    #[error(transparent)]
    Object(#[from] ObjectError),
}

/// Omits the line number in PostgreSQL's source code that sqlx appends, which users would mistake for a line
/// of their own input.
fn format_sqlx_error(error: &sqlx::Error) -> String {
    error
        .as_database_error()
        .map_or_else(|| error.to_string(), |error| format!("the database reported: {}", error.message()))
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Statement(error)
    }
}

impl StoreError {
    /// Returns the error for a segment whose content is malformed.
    pub fn from_segment(segment_key: SegmentKey) -> Self {
        Self::Corrupt(format!("segment {segment_key}"))
    }

    /// Returns the database's error code, or `None` if the error did not come from the database.
    pub(crate) fn get_sqlstate(&self) -> Option<String> {
        match self {
            Self::Connect(error) | Self::Statement(error) => {
                error.as_database_error()?.code().map(String::from)
            }
            _ => None,
        }
    }

    /// Whether a retry on a new connection may succeed.
    pub fn is_transient(&self) -> bool {
        // Connection exception, transaction rollback (including a standby's recovery conflict), insufficient
        // resources, and operator intervention.
        const TRANSIENT_SQLSTATE_CLASSES: [&str; 4] = ["08", "40", "53", "57"];
        match self {
            Self::TimedOut | Self::ConnectionDiscarded | Self::SegmentReplaced { .. } => true,
            // The process that refreshes the file may not have written it yet.
            Self::PasswordFile { .. } => true,
            Self::Connect(sqlx::Error::Io(error)) => error.kind() != std::io::ErrorKind::InvalidData,
            Self::Statement(sqlx::Error::Io(_) | sqlx::Error::Protocol(_)) => true,
            _ => self.get_sqlstate().is_some_and(|sqlstate| {
                TRANSIENT_SQLSTATE_CLASSES.iter().any(|class| sqlstate.starts_with(class))
            }),
        }
    }

    /// Whether a write failed because the database's disk, or its quota, is full.
    pub fn is_disk_full(&self) -> bool {
        const POSTGRES_DISK_FULL: &str = "53100";
        const SQLITE_FULL: &str = "13";
        // The index of the write-ahead log could not grow.
        const SQLITE_IOERR_SHMSIZE: &str = "4874";
        let error_codes = [POSTGRES_DISK_FULL, SQLITE_FULL, SQLITE_IOERR_SHMSIZE];
        self.get_sqlstate().is_some_and(|code| error_codes.contains(&code.as_str()))
    }

    /// Whether a statement exceeded PostgreSQL's `lock_timeout`.
    pub fn is_lock_timeout(&self) -> bool {
        const LOCK_NOT_AVAILABLE: &str = "55P03";
        self.get_sqlstate().as_deref() == Some(LOCK_NOT_AVAILABLE)
    }

    /// Whether a write failed on a duplicate key, or deadlocked with another writer that inserts the same
    /// keys.
    pub fn is_key_conflict(&self) -> bool {
        const DEADLOCK: &str = "40P01";
        let Self::Statement(sqlx::Error::Database(error)) = self else { return false };
        error.is_unique_violation() || error.code().as_deref() == Some(DEADLOCK)
    }
}
