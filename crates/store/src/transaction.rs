//! A transaction guard, which prevents an early return or a cancellation from leaving a transaction open on a
//! connection that is used again.

use std::ops::{Deref, DerefMut};

use crate::{Connection, Result, StoreError, TransactionMode};

/// An open transaction, which dereferences to its connection.
///
/// Dropping it without a successful [`commit`](Self::commit) or [`rollback`](Self::rollback) closes the
/// connection, which rolls the transaction back. Every later statement on that connection fails with
/// [`StoreError::ConnectionDiscarded`](crate::StoreError::ConnectionDiscarded).
#[must_use = "dropping a transaction discards its connection"]
pub struct Transaction<'a> {
    connection: ConnectionHandle<'a>,
    /// The statements that began the transaction, which [`Self::restart`] runs again.
    begin_sql: String,
    is_finished: bool,
}

/// The connection of a [`Transaction`], which either borrows or owns it.
enum ConnectionHandle<'a> {
    Borrowed(&'a mut Connection),
    Owned(Box<Connection>),
}

impl Connection {
    /// Begins a transaction that borrows this connection until it ends.
    pub async fn begin_transaction(&mut self, mode: TransactionMode) -> Result<Transaction<'_>> {
        self.begin_transaction_with_statements(mode, &[]).await
    }

    /// Begins a transaction, and runs `first_statements` in the same round trip.
    pub async fn begin_transaction_with_statements(
        &mut self,
        mode: TransactionMode,
        first_statements: &[&str],
    ) -> Result<Transaction<'_>> {
        let begin_sql = self.format_begin_script(mode, first_statements);
        Transaction::begin(ConnectionHandle::Borrowed(self), begin_sql).await
    }

    /// Like [`Self::begin_transaction_with_statements`], but the transaction owns the connection, so that a struct can
    /// store it.
    pub async fn into_transaction(
        self,
        mode: TransactionMode,
        first_statements: &[&str],
    ) -> Result<Transaction<'static>> {
        let begin_sql = self.format_begin_script(mode, first_statements);
        Transaction::begin(ConnectionHandle::Owned(Box::new(self)), begin_sql).await
    }

    fn format_begin_script(&self, mode: TransactionMode, first_statements: &[&str]) -> String {
        [&[self.get_begin_statement(mode)], first_statements].concat().join("; ")
    }
}

impl<'a> Transaction<'a> {
    async fn begin(connection: ConnectionHandle<'a>, begin_sql: String) -> Result<Self> {
        // The guard is created first, because a failed or cancelled script may leave the transaction open.
        let mut transaction = Self { connection, begin_sql, is_finished: false };
        transaction.connection.execute_raw(&transaction.begin_sql).await?;
        Ok(transaction)
    }

    pub async fn commit(self) -> Result<()> {
        self.execute_final_script("COMMIT").await
    }

    /// Runs `last_statements` and commits, in one round trip.
    pub async fn commit_with_statements(self, last_statements: &[&str]) -> Result<()> {
        let script = [last_statements, &["COMMIT"]].concat().join("; ");
        self.execute_final_script(&script).await
    }

    /// Rolls back, so that the connection remains usable.
    pub async fn rollback(self) -> Result<()> {
        self.execute_final_script("ROLLBACK").await
    }

    /// Ends a transaction that only read, and returns `result`. The connection remains usable unless the error is from
    /// the connection itself.
    pub async fn finish_read<T>(self, result: Result<T>) -> Result<T> {
        if !matches!(
            result,
            Err(StoreError::Statement(_) | StoreError::TimedOut | StoreError::ConnectionDiscarded)
        ) {
            self.rollback().await?;
        }
        result
    }

    /// Rolls back, and begins again with the same mode and first statements.
    pub async fn restart(&mut self) -> Result<()> {
        self.connection.execute_raw("ROLLBACK").await?;
        self.connection.execute_raw(&self.begin_sql).await
    }

    async fn execute_final_script(mut self, script: &str) -> Result<()> {
        self.connection.execute_raw(script).await?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.connection.discard();
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

impl Deref for ConnectionHandle<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        match self {
            Self::Borrowed(connection) => connection,
            Self::Owned(connection) => connection,
        }
    }
}

impl DerefMut for ConnectionHandle<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        match self {
            Self::Borrowed(connection) => connection,
            Self::Owned(connection) => connection,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::{ConnectionProfile, Database, Pool};

    const INSERT_ITEM: &str = "INSERT INTO items VALUES (1)";

    /// A migrated SQLite database with an empty table `items`. Dropping it deletes its directory.
    struct TestDatabase {
        directory: PathBuf,
        database: Database,
    }

    impl TestDatabase {
        async fn new(test_name: &str) -> Self {
            let directory = std::env::temp_dir().join(format!("annal-{test_name}-{}", std::process::id()));
            std::fs::create_dir(&directory).unwrap();
            let database = Database::from_sqlite_path(&directory.join("test.db"));
            database.migrate_schema().await.unwrap();
            let fixture = Self { directory, database };
            fixture.open_connection().await.execute_raw("CREATE TABLE items (value integer)").await.unwrap();
            fixture
        }

        async fn open_connection(&self) -> Connection {
            self.database.connect(ConnectionProfile::Write, "test").await.unwrap()
        }
    }

    impl Drop for TestDatabase {
        fn drop(&mut self) {
            _ = std::fs::remove_dir_all(&self.directory);
        }
    }

    async fn count_items(connection: &mut Connection) -> Result<usize> {
        Ok(connection.fetch_all("SELECT value FROM items").await?.len())
    }

    #[track_caller]
    fn assert_connection_discarded<T: std::fmt::Debug>(result: Result<T>) {
        assert!(
            matches!(result, Err(StoreError::ConnectionDiscarded)),
            "expected `StoreError::ConnectionDiscarded`, got {result:?}"
        );
    }

    #[tokio::test]
    async fn finished_transaction_keeps_its_connection_usable() {
        let fixture = TestDatabase::new("finished-transaction").await;
        let mut connection = fixture.open_connection().await;

        let transaction =
            connection.begin_transaction_with_statements(TransactionMode::Write, &[INSERT_ITEM]).await;
        transaction.unwrap().rollback().await.unwrap();
        assert_eq!(count_items(&mut connection).await.unwrap(), 0);

        let mut transaction = connection
            .begin_transaction_with_statements(TransactionMode::Write, &[INSERT_ITEM])
            .await
            .unwrap();
        transaction.restart().await.unwrap();
        transaction.commit_with_statements(&[INSERT_ITEM]).await.unwrap();
        assert_eq!(count_items(&mut connection).await.unwrap(), 2);
    }

    #[tokio::test]
    async fn dropped_transaction_rolls_back_and_discards_its_connection() {
        let fixture = TestDatabase::new("dropped-transaction").await;
        let mut connection = fixture.open_connection().await;
        drop(
            connection
                .begin_transaction_with_statements(TransactionMode::Write, &[INSERT_ITEM])
                .await
                .unwrap(),
        );

        assert_connection_discarded(count_items(&mut connection).await);
        assert_connection_discarded(connection.execute(INSERT_ITEM).await);
        assert_connection_discarded(connection.execute_raw(INSERT_ITEM).await);

        // This transaction needs the write lock that the dropped transaction held.
        let mut second_connection = fixture.open_connection().await;
        let mut transaction = second_connection.begin_transaction(TransactionMode::Write).await.unwrap();
        assert_eq!(count_items(&mut transaction).await.unwrap(), 0);
    }

    #[tokio::test]
    async fn pool_does_not_reuse_a_discarded_connection() {
        let fixture = TestDatabase::new("pooled-transaction").await;
        let has_serving_copy = || true;
        let pool = Pool::new(fixture.database.clone(), has_serving_copy);

        let mut first_read = pool.start_read();
        let connection = first_read.get_connection().await.unwrap();
        drop(connection.begin_transaction(TransactionMode::Snapshot).await.unwrap());
        first_read.finish_attempt(Ok(())).await.unwrap().unwrap();

        let mut second_read = pool.start_read();
        assert_eq!(count_items(second_read.get_connection().await.unwrap()).await.unwrap(), 0);
    }
}
