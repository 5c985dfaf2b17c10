//! Opens a creator's database sessions, named so that other creators can identify and terminate them.

mod lock_watch;

use annal_store::{Connection, ConnectionProfile, Database, Result, Sql};
pub(crate) use lock_watch::run_preemptible_step;

/// Limits a creator's name, because PostgreSQL truncates `application_name` to 63 bytes.
const MAX_HOSTNAME_LENGTH: usize = 30;

/// Opens each kind of connection that a creator uses, with the `application_name` of that kind.
#[derive(Clone)]
pub(crate) struct SessionFactory {
    database: Database,
    /// The host name and a random suffix. The name is unique to this process, so that two processes with the
    /// same settings hold separate leases.
    pub creator_name: String,
}

impl SessionFactory {
    pub fn new(database: Database) -> Self {
        let hostname = std::env::var("HOSTNAME").unwrap_or_else(|_| "creator".to_owned());
        let hostname: String =
            hostname.chars().filter(char::is_ascii_graphic).take(MAX_HOSTNAME_LENGTH).collect();
        Self { database, creator_name: format!("{hostname}-{:08x}", rand::random::<u32>()) }
    }

    /// Opens the partition monitor's connection. `annal-watch` is a public name, in `pg_stat_activity`.
    pub async fn open_monitor_connection(&self) -> Result<Connection> {
        self.database.connect_and_check_schema(ConnectionProfile::Monitor, "annal-watch").await
    }

    /// Opens the connection without which this creator's lease is invalid.
    pub async fn open_lease_connection(&self) -> Result<Connection> {
        let application_name = format!("annal-lease {}", self.creator_name);
        self.database.connect_and_check_schema(ConnectionProfile::Monitor, &application_name).await
    }

    /// Opens a connection that reads only PostgreSQL's own views, and so also works during a restore.
    pub async fn open_lock_watch_connection(&self) -> Result<Connection> {
        self.database.connect(ConnectionProfile::Monitor, "annal-lock-watch").await
    }

    /// Returns the `application_name` of the writer connection of `task_name`.
    pub fn format_writer_name(&self, task_name: &str) -> String {
        format!("annal-writer {} {task_name}", self.creator_name)
    }

    /// Opens a connection for writing content. Its `application_name` identifies this creator and `task_name`, so
    /// that a successor can terminate the session.
    pub async fn open_writer_connection(&self, task_name: &str) -> Result<Connection> {
        let application_name = self.format_writer_name(task_name);
        let mut connection =
            self.database.connect_and_check_schema(ConnectionProfile::Write, &application_name).await?;
        // The server may not have detected yet that this task's previous connection was lost.
        terminate_sessions(
            &mut connection,
            |sql| Sql::new(sql).bind(&*application_name),
            "application_name = $1",
        )
        .await?;
        Ok(connection)
    }
}

/// Terminates this role's other sessions that match the SQL `condition`. `bind_parameters` supplies its
/// parameters.
pub(crate) async fn terminate_sessions<'a>(
    connection: &mut Connection,
    bind_parameters: impl FnOnce(String) -> Sql<'a>,
    condition: &str,
) -> Result<()> {
    let sql = format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
         WHERE datname = current_database() AND usename = session_user AND pid <> pg_backend_pid() AND {condition}"
    );
    connection.execute(bind_parameters(sql)).await.map(drop)
}
