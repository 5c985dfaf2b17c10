//! Creates, measures and drops databases, independently of their schema.

use std::path::PathBuf;

use annal_store::PostgresEndpoint;
use anyhow::{Context, Result};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

use crate::programs::Programs;

const PASSWORD_FILE_VARIABLE: &str = "ANNAL_DATABASE_PASSWORD_FILE";

/// A PostgreSQL server. The URL names an existing database, and a role that may create databases.
///
/// Database names are not escaped in SQL: pass only names that this crate generated.
pub struct DatabaseServer(pub Url);

impl DatabaseServer {
    pub fn get_database_url(&self, database: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(database);
        url
    }

    pub async fn create_database(&self, database: &str) -> Result<()> {
        self.execute_statement(format!("CREATE DATABASE {database}")).await
    }

    pub async fn drop_database(&self, database: &str) -> Result<()> {
        self.execute_statement(format!("DROP DATABASE IF EXISTS {database} WITH (FORCE)")).await
    }

    pub async fn rename_database(&self, database: &str, new_name: &str) -> Result<()> {
        self.execute_statement(format!("ALTER DATABASE {database} RENAME TO {new_name}")).await
    }

    pub async fn get_size_bytes(&self, database: &str) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT pg_database_size($1::name)").bind(database);
        Ok(query.fetch_one(&mut connect_to_database(&self.0).await?).await?)
    }

    async fn execute_statement(&self, statement: String) -> Result<()> {
        let mut connection = connect_to_database(&self.0).await?;
        sqlx::raw_sql(AssertSqlSafe(statement.clone())).execute(&mut connection).await.context(statement)?;
        Ok(connection.close().await?)
    }
}

/// Connects as Annal's own programs do, with the same TLS default and password file.
pub async fn connect_to_database(url: &Url) -> Result<PgConnection> {
    let endpoint = PostgresEndpoint::parse(url.as_str())?.with_password_file(get_password_file()?.as_deref());
    Ok(endpoint.connect("loadtest").await?)
}

/// Passes the password file's path to `programs`, which inherit no `ANNAL_*` variable.
pub fn forward_password_file(programs: &mut Programs) -> Result<()> {
    if let Some(password_file) = get_password_file()? {
        programs.settings.insert(PASSWORD_FILE_VARIABLE, password_file.display().to_string());
    }
    Ok(())
}

/// Returns the password file's absolute path, because the programs run in another directory.
fn get_password_file() -> Result<Option<PathBuf>> {
    let path = std::env::var_os(PASSWORD_FILE_VARIABLE).filter(|path| !path.is_empty());
    Ok(path.map(std::path::absolute).transpose()?)
}
