//! The connection options of one PostgreSQL database. Every program opens its connections through this
//! module.

mod pool_mode;
mod tls;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection, PgConnection};

use crate::connection::{CONNECT_TIMEOUT, run_with_timeout};
use crate::{Result, StoreError};

/// The query parameters that a database URL may have.
const URL_PARAMETERS: [&str; 12] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
    "application_name",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
];
/// The pool mode check needs a second connection, so its result is cached for this interval.
const POOL_MODE_CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// A PostgreSQL database and its credentials. It does not implement `Debug`, because `options` has a
/// password.
#[derive(Clone)]
pub struct PostgresEndpoint {
    options: Box<PgConnectOptions>,
    has_url_password: bool,
    password_file: Option<PathBuf>,
    pool_mode_checked_at: Arc<Mutex<Option<Instant>>>,
}

impl PostgresEndpoint {
    /// Parses `url`. The `PG*` environment variables supply the options that `url` omits.
    pub fn parse(url: &str) -> Result<Self> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(StoreError::Url("must start with postgres://"));
        }
        let url = url::Url::parse(url).map_err(StoreError::UrlSyntax)?;
        // sqlx would ignore an unknown parameter, such as a misspelled `sslmode`, and log its value, which
        // may be a password.
        if let Some((name, _)) = url.query_pairs().find(|(name, _)| !URL_PARAMETERS.contains(&&**name)) {
            return Err(StoreError::UrlParameter { name: name.into_owned(), known_names: &URL_PARAMETERS });
        }
        // The cause is dropped, because it can quote a part of the URL.
        let options = PgConnectOptions::from_url(&url).map_err(|_| StoreError::Url("is malformed"))?;
        let ssl_mode = tls::select_ssl_mode(&url, &options, |name| std::env::var(name).ok())?;
        // PgBouncer refuses `extra_float_digits` at start-up, and the server's default loses no precision.
        let options = options.ssl_mode(ssl_mode).extra_float_digits(None).disable_statement_logging();
        Ok(Self {
            options: Box::new(options),
            has_url_password: url.password().is_some() || tls::get_parameter(&url, "password").is_some(),
            password_file: None,
            pool_mode_checked_at: Arc::default(),
        })
    }

    /// Reads the password from `password_file` for each new connection, unless the URL has a password.
    #[must_use]
    pub fn with_password_file(mut self, password_file: Option<&Path>) -> Self {
        if !self.has_url_password {
            self.password_file = password_file.map(Path::to_owned);
        }
        self
    }

    /// Disables named prepared statements, whose names would conflict between clients of a transaction-mode
    /// pooler.
    #[must_use]
    pub fn without_statement_cache(mut self) -> Self {
        self.options = Box::new(self.options.statement_cache_capacity(0));
        self
    }

    pub fn requires_tls(&self) -> bool {
        !matches!(self.options.get_ssl_mode(), PgSslMode::Disable | PgSslMode::Allow | PgSslMode::Prefer)
    }

    /// Opens a connection, either directly or through a pooler in any mode.
    pub async fn connect(&self, application_name: &str) -> Result<PgConnection> {
        run_with_timeout(CONNECT_TIMEOUT, async {
            let mut options = self.options.clone().application_name(application_name);
            if let Some(password_file) = &self.password_file {
                options = options.password(&read_password(password_file).await?);
            }
            options.connect().await.map_err(|error| self.classify_connect_error(error))
        })
        .await
    }

    /// Opens a connection that is bound to one server session, so that settings and prepared statements
    /// persist.
    pub(crate) async fn connect_session(&self, application_name: &str) -> Result<PgConnection> {
        let mut connection = self.connect(application_name).await?;
        let checked_at = *self.pool_mode_checked_at.lock();
        if checked_at.is_some_and(|checked_at| checked_at.elapsed() < POOL_MODE_CHECK_INTERVAL) {
            return Ok(connection);
        }
        // A failed probe is ignored, so that the caller can use the server's last connection slot. The next
        // check is then the conclusive one.
        let mut probe = self.connect("pool mode check by annal").await.ok();
        let is_session_stable = pool_mode::is_session_stable(&mut connection, &mut probe).await?;
        if let Some(probe) = probe {
            _ = tokio::time::timeout(CONNECT_TIMEOUT, probe.close()).await;
        }
        if !is_session_stable {
            return Err(StoreError::TransactionPooling { address: self.format_address() });
        }
        *self.pool_mode_checked_at.lock() = Some(Instant::now());
        Ok(connection)
    }

    fn format_address(&self) -> String {
        format!("{}:{}", self.options.get_host(), self.options.get_port())
    }

    /// Reports a failed TLS handshake as [`StoreError::Tls`], and any other `error` as
    /// [`StoreError::Connect`].
    fn classify_connect_error(&self, error: sqlx::Error) -> StoreError {
        let is_tls_error = match &error {
            sqlx::Error::Tls(_) => true,
            // rustls reports a refused certificate with this kind.
            sqlx::Error::Io(error) => error.kind() == ErrorKind::InvalidData,
            _ => false,
        };
        if is_tls_error && self.requires_tls() {
            StoreError::Tls { address: self.format_address(), cause: error }
        } else {
            StoreError::Connect(error)
        }
    }
}

async fn read_password(path: &Path) -> Result<String> {
    let create_file_error = |cause| StoreError::PasswordFile { path: path.to_owned(), cause };
    let content = tokio::fs::read_to_string(path).await.map_err(create_file_error)?;
    // Only the line ending is removed: a password may start or end with a space.
    let password = content.trim_end_matches(['\r', '\n']);
    if password.is_empty() {
        return Err(create_file_error(std::io::Error::new(ErrorKind::InvalidData, "the file is empty")));
    }
    Ok(password.to_owned())
}
