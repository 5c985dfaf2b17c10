//! A PostgreSQL database that belongs to one test.

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use url::Url;

use super::cleanup::{generate_unique_name, get_shared_server_address, run_cleanup};
use super::{COUNT_ENTRIES_SQL, Program, build_annal_command, read_segment_text, wait_until};

/// A database with a unique name. Dropping this value drops the database and its roles.
pub struct Database {
    pub url: String,
    name: String,
    /// The URL through which the database was created. `None` in a second handle, which drops nothing.
    server_url: Option<String>,
}

impl Database {
    /// Creates a database on the shared server, and runs `annal setup` on it.
    pub async fn new() -> Self {
        Self::create_on_server(&get_shared_server_address("ANNAL_DATABASE_URL")).await
    }

    /// Creates a database on the server at `server_url`, and runs `annal setup` on that database.
    pub async fn create_on_server(server_url: &str) -> Self {
        let database = Self::create_from_template(server_url, "template0").await;
        build_annal_command(&["setup", "--database-url", &database.url]).run().await.assert_success();
        database
    }

    /// Creates an empty database on the shared server.
    pub async fn without_schema() -> Self {
        Self::create_from_template(&get_shared_server_address("ANNAL_DATABASE_URL"), "template0").await
    }

    async fn create_from_template(server_url: &str, template: &str) -> Self {
        let name = generate_unique_name();
        Session::open(server_url).await.run_sql(&format!("CREATE DATABASE {name} TEMPLATE {template}")).await;
        Self { url: build_database_url(server_url, &name), name, server_url: Some(server_url.to_owned()) }
    }

    /// Creates a physical copy. The original's sessions are terminated, because a template must have none.
    pub async fn create_copy(&self) -> Self {
        let server_url = self.server_url.as_ref().unwrap();
        let name = &self.name;
        let mut session = Session::open(server_url).await;
        session.run_sql(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false")).await;
        let terminate_sql =
            format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'");
        wait_until("the sessions to end", async || {
            session.run_sql(&terminate_sql).await.is_empty().then_some(())
        })
        .await;
        let database_copy = Self::create_from_template(server_url, name).await;
        session.run_sql(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true")).await;
        database_copy
    }

    /// Returns a handle to this database through the server at `server_url`.
    pub fn clone_for_server(&self, server_url: &str) -> Self {
        Self { url: build_database_url(server_url, &self.name), name: self.name.clone(), server_url: None }
    }

    /// Returns a handle that connects as a new role, to which `annal setup` has granted the privileges of
    /// `component`: `creator` or `querier`.
    pub async fn create_role(&self, component: &str) -> Self {
        let role = format!("{}_{component}", self.name);
        self.run_sql(&format!("CREATE ROLE {role} LOGIN PASSWORD '{role}'")).await;
        build_annal_command(&["setup", "--database-url", &self.url, &format!("--{component}-role"), &role])
            .run()
            .await
            .assert_success();
        let mut url = Url::parse(&self.url).unwrap();
        url.set_username(&role).unwrap();
        url.set_password(Some(&role)).unwrap();
        Self { url: url.into(), name: self.name.clone(), server_url: None }
    }

    pub async fn open_session(&self) -> Session {
        Session::open(&self.url).await
    }

    /// Runs `sql` in a new session, and returns the first column as text, with one line for each row.
    pub async fn run_sql(&self, sql: &str) -> String {
        self.open_session().await.run_sql(sql).await
    }

    /// Returns the result of `SELECT count(*) FROM {from_clause}`.
    pub async fn count_rows(&self, from_clause: &str) -> usize {
        self.run_sql(&format!("SELECT count(*) FROM {from_clause}")).await.parse().unwrap()
    }

    pub async fn wait_for_row_count(&self, from_clause: &str, expected_count: usize) {
        let description = format!("{expected_count} rows in {from_clause}");
        wait_until(&description, async || {
            (self.count_rows(from_clause).await == expected_count).then_some(())
        })
        .await;
    }

    /// Returns the result of [`COUNT_ENTRIES_SQL`].
    pub async fn count_entries(&self) -> usize {
        self.run_sql(COUNT_ENTRIES_SQL).await.parse().unwrap()
    }

    pub async fn wait_for_entry_count(&self, expected_count: usize) {
        let description = format!("{expected_count} stored entries");
        wait_until(&description, async || (self.count_entries().await == expected_count).then_some(())).await;
    }

    /// Returns the result of [`read_segment_text`] for this database.
    pub async fn read_segment_text(&self) -> String {
        read_segment_text(&annal_store::Database::from_postgres_url(&self.url).unwrap()).await
    }

    /// Causes every write of a row to `table` to fail, with an error that names `{table}_is_refused`.
    pub async fn block_writes(&self, table: &str) {
        self.run_sql(&format!(
            "ALTER TABLE {table} ADD CONSTRAINT {table}_is_refused CHECK (false) NOT VALID"
        ))
        .await;
    }

    pub async fn unblock_writes(&self, table: &str) {
        self.run_sql(&format!("ALTER TABLE {table} DROP CONSTRAINT {table}_is_refused")).await;
    }

    /// Asserts that `sql` fails with `insufficient_privilege` for this handle's role.
    pub async fn assert_denied(&self, sql: &str) {
        const INSUFFICIENT_PRIVILEGE: &str = "42501";
        let error = self.open_session().await.try_run_sql(sql).await.expect_err(sql);
        let sql_state = error.as_database_error().and_then(|error| error.code());
        assert_eq!(sql_state.as_deref(), Some(INSUFFICIENT_PRIVILEGE), "{sql}: {error}");
    }

    /// Builds a command that runs the PostgreSQL client program `name` on this database.
    pub fn build_tool_command(&self, name: &str) -> Program {
        Program::new(name).args(["--dbname", &self.url])
    }
}

fn build_database_url(server_url: &str, name: &str) -> String {
    let mut url = Url::parse(server_url).unwrap();
    url.set_path(name);
    url.into()
}

impl Drop for Database {
    fn drop(&mut self) {
        let Some(server_url) = &self.server_url else { return };
        let name = &self.name;
        run_cleanup(async {
            let mut session = Session(PgConnection::connect(server_url).await?);
            session.try_run_sql(&format!("DROP DATABASE {name} WITH (FORCE)")).await?;
            session.try_run_sql(&format!("DROP ROLE IF EXISTS {name}_creator, {name}_querier")).await
        });
    }
}

/// One connection, for a transaction that stays open across other steps of a test.
pub struct Session(PgConnection);

impl Session {
    async fn open(url: &str) -> Self {
        Self(PgConnection::connect(url).await.unwrap())
    }

    /// Runs `sql` and returns the first column as text, with one line for each row.
    pub async fn run_sql(&mut self, sql: &str) -> String {
        self.try_run_sql(sql).await.expect(sql)
    }

    async fn try_run_sql(&mut self, sql: &str) -> sqlx::Result<String> {
        let rows = sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).fetch_all(&mut self.0).await?;
        Ok(rows.iter().map(|row| row.get_unchecked(0)).collect::<Vec<&str>>().join("\n"))
    }
}
