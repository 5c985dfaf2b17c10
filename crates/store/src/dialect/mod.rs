//! The SQL and the capabilities in which PostgreSQL and SQLite differ. The engine test is private to this
//! module: other code gets a capability or an SQL fragment from a [`Connection`].

mod bulk;
mod lookup;
pub(crate) mod version_1;

use crate::Connection;
use crate::connection::Engine;

/// Selects the statement that begins a transaction.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum TransactionMode {
    /// Uses the session's isolation level. SQLite acquires its write lock immediately.
    Write,
    /// Every statement reads the same snapshot.
    Snapshot,
    /// Like [`Self::Snapshot`], and PostgreSQL also rejects writes.
    ReadOnlySnapshot,
}

/// Capabilities. An SQLite database belongs to one process, which has one writer.
impl Connection {
    fn is_postgres(&self) -> bool {
        matches!(self.engine, Engine::Postgres(_))
    }

    /// Whether writers run concurrently, and so must acquire advisory locks.
    pub fn has_advisory_locks(&self) -> bool {
        self.is_postgres()
    }

    /// Whether the database has epochs, because it can be restored or replaced under a running process.
    pub fn has_epochs(&self) -> bool {
        self.is_postgres()
    }

    /// Whether `partitions` is a table. SQLite has a view of `progress` instead.
    pub fn has_partitions_table(&self) -> bool {
        self.is_postgres()
    }

    /// Whether creators are separate processes that hold leases.
    pub(crate) fn has_leases(&self) -> bool {
        self.is_postgres()
    }

    /// Whether the connection may be to a standby that lacks records that another connection has read.
    pub(crate) fn has_standbys(&self) -> bool {
        self.is_postgres()
    }
}

/// SQL fragments.
impl Connection {
    pub(crate) fn get_begin_statement(&self, mode: TransactionMode) -> &'static str {
        match (mode, self.is_postgres()) {
            (TransactionMode::Write, true) => "BEGIN",
            (TransactionMode::Write, false) => "BEGIN IMMEDIATE",
            (TransactionMode::Snapshot, true) => "BEGIN ISOLATION LEVEL REPEATABLE READ",
            (TransactionMode::ReadOnlySnapshot, true) => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            (TransactionMode::Snapshot | TransactionMode::ReadOnlySnapshot, false) => "BEGIN",
        }
    }

    /// The statements after which the transaction's commit does not wait for `fsync`. SQLite always waits,
    /// because it has no log to replay lost records from.
    pub fn get_asynchronous_commit_statements(&self) -> &'static [&'static str] {
        if self.is_postgres() { &["SET LOCAL synchronous_commit = off"] } else { &[] }
    }

    /// The clause with which a `SELECT` locks its rows, and skips those that another transaction has locked.
    pub fn get_skip_locked_clause(&self) -> &'static str {
        if self.is_postgres() { "FOR UPDATE SKIP LOCKED" } else { "" }
    }

    /// The clause with which a `SELECT` locks its rows, and waits for other transactions' locks.
    pub fn get_row_lock_clause(&self) -> &'static str {
        if self.is_postgres() { "FOR NO KEY UPDATE" } else { "" }
    }

    /// Builds the condition that the time in `id_expression` is before `millis_expression`.
    pub fn build_id_before_condition(&self, id_expression: &str, millis_expression: &str) -> String {
        if self.is_postgres() {
            format!("millis_of({id_expression}) < {millis_expression}")
        } else {
            format!("{id_expression} < unhex(printf('%012x', {millis_expression}))")
        }
    }

    /// The SQL expression for the clock that lag is measured by. An SQLite stack has no lag.
    pub fn get_clock_expression(&self) -> &'static str {
        if self.is_postgres() { "now_millis()" } else { "0" }
    }

    /// A `FROM` item with one row, whose column `copy_progress` is the text of a
    /// [`CopyProgress`](crate::read::CopyProgress). In SQLite's text, `true true` means that the stack has
    /// applied its erasures and has caught up, and `0 0` are `confirmed_at` and `server_started_at`.
    pub(crate) fn get_copy_progress_source(&self) -> &'static str {
        if self.is_postgres() {
            "get_copy_progress() copy_progress"
        } else {
            "(SELECT 'true true ' || coalesce(sum(p.next_offset + 1), 0) || ' ' \
                 || coalesce(sum(p.next_offset + 1) FILTER (WHERE t.role = 'erasures'), 0) || ' 0 0' AS copy_progress \
             FROM progress p LEFT JOIN topics t ON t.key = p.log_topic)"
        }
    }
}
