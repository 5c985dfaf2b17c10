//! A connection to PostgreSQL or SQLite, with a client-side timeout on every statement.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Executor, PgConnection, SqliteConnection};

use crate::objects::{ObjectError, ObjectStore};
use crate::storage::SegmentCache;
use crate::{Result, Row, Sql, SqlValue, StoreError, define_row};

/// The timeout for opening a connection, and for each query of the pool mode check.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The sqlx connection that a [`Connection`] wraps.
pub(crate) enum Engine {
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
    /// The connection was closed, because its [`Transaction`](crate::Transaction) was dropped unfinished.
    Discarded,
}

/// One session with PostgreSQL or SQLite. Drop the connection after an error for which
/// [`StoreError::is_transient`] is true, because part of a response may be unread.
pub struct Connection {
    pub(crate) engine: Engine,
    pub(crate) statement_timeout: Duration,
    /// Whether `COPY` uses the `FREEZE` option.
    pub(crate) should_freeze_rows: bool,
    pub(crate) segment_cache: Arc<SegmentCache>,
    pub(crate) object_store: Option<Arc<ObjectStore>>,
    /// The topic names by topic key. This cache needs no invalidation, because the key is a hash of the name.
    topic_names: HashMap<i32, Arc<str>>,
}

/// Fails with [`StoreError::TimedOut`] if `operation` takes longer than `timeout`.
pub(crate) async fn run_with_timeout<T>(
    timeout: Duration,
    operation: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(timeout, operation).await.unwrap_or(Err(StoreError::TimedOut))
}

/// Builds an sqlx query from a [`Sql`]. It is a macro because sqlx has a different query type for each
/// engine.
macro_rules! build_query {
    ($sql:expr) => {
        $sql.values.iter().fold(sqlx::query(AssertSqlSafe($sql.statement_text.as_str())), |query, value| {
            match value {
                SqlValue::Int(value) => query.bind(value),
                SqlValue::BigInt(value) => query.bind(value),
                SqlValue::Id(value) => query.bind(value),
                SqlValue::Bytes(value) => query.bind(value.as_deref()),
                SqlValue::Text(value) => query.bind(value),
            }
        })
    };
}

define_row! {
    /// The key and name of a row of `topics`.
    struct TopicNameRow<'r> {
        key: i32,
        name: &'r str,
    }
}

impl Connection {
    pub(crate) fn new(engine: Engine, statement_timeout: Duration, segment_cache: Arc<SegmentCache>) -> Self {
        Self {
            engine,
            statement_timeout,
            segment_cache,
            object_store: None,
            should_freeze_rows: false,
            topic_names: HashMap::new(),
        }
    }

    /// Returns the database's object store, or [`ObjectError::NotConfigured`].
    pub fn get_object_store(&self) -> Result<Arc<ObjectStore>> {
        Ok(self.object_store.clone().ok_or(ObjectError::NotConfigured)?)
    }

    /// Enables `COPY … FREEZE` for later calls of [`Self::insert_rows`]. PostgreSQL requires that the table
    /// was truncated in the same transaction.
    pub fn freeze_inserts(&mut self) {
        self.should_freeze_rows = true;
    }

    /// Closes the connection, so that every later statement fails.
    pub(crate) fn discard(&mut self) {
        self.engine = Engine::Discarded;
    }

    pub(crate) fn is_discarded(&self) -> bool {
        matches!(self.engine, Engine::Discarded)
    }

    /// Runs one or more unprepared statements without parameters. To begin a transaction, use
    /// [`Self::begin_transaction`].
    pub async fn execute_raw(&mut self, statements: &str) -> Result<()> {
        self.fetch_raw(statements).await.map(drop)
    }

    /// Like [`Self::execute_raw`], but returns the result rows.
    pub async fn fetch_raw(&mut self, statements: &str) -> Result<Vec<Row>> {
        let script = sqlx::raw_sql(AssertSqlSafe(statements));
        run_with_timeout(self.statement_timeout, async {
            Ok(match &mut self.engine {
                Engine::Postgres(connection) => {
                    connection.fetch(script).map_ok(Row::Postgres).try_collect().await?
                }
                Engine::Sqlite(connection) => {
                    connection.fetch(script).map_ok(Row::Sqlite).try_collect().await?
                }
                Engine::Discarded => return Err(StoreError::ConnectionDiscarded),
            })
        })
        .await
    }

    /// Executes `sql`, and returns the number of affected rows.
    pub async fn execute<'a>(&mut self, sql: impl Into<Sql<'a>>) -> Result<u64> {
        let sql = sql.into();
        run_with_timeout(self.statement_timeout, async {
            Ok(match &mut self.engine {
                Engine::Postgres(connection) => connection.execute(build_query!(sql)).await?.rows_affected(),
                Engine::Sqlite(connection) => connection.execute(build_query!(sql)).await?.rows_affected(),
                Engine::Discarded => return Err(StoreError::ConnectionDiscarded),
            })
        })
        .await
    }

    /// Streams the result to `handle_row`, so that a large result is never buffered.
    pub async fn for_each_row<'a>(
        &mut self,
        sql: impl Into<Sql<'a>>,
        mut handle_row: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let sql = sql.into();
        run_with_timeout(self.statement_timeout, async {
            let mut rows: futures_util::stream::BoxStream<'_, _> = match &mut self.engine {
                Engine::Postgres(connection) => {
                    Box::pin(connection.fetch(build_query!(sql)).map_ok(Row::Postgres))
                }
                Engine::Sqlite(connection) => {
                    Box::pin(connection.fetch(build_query!(sql)).map_ok(Row::Sqlite))
                }
                Engine::Discarded => return Err(StoreError::ConnectionDiscarded),
            };
            while let Some(row) = rows.try_next().await? {
                handle_row(row)?;
            }
            Ok(())
        })
        .await
    }

    pub async fn fetch_all<'a>(&mut self, sql: impl Into<Sql<'a>>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.for_each_row(sql, |row| {
            rows.push(row);
            Ok(())
        })
        .await?;
        Ok(rows)
    }

    /// Returns the last result row, or `None` if there is none.
    pub async fn fetch_optional<'a>(&mut self, sql: impl Into<Sql<'a>>) -> Result<Option<Row>> {
        Ok(self.fetch_all(sql).await?.pop())
    }

    /// Returns the name of the topic with `topic_key`, and reloads the cache from `topics` on a miss.
    pub async fn get_topic_name(&mut self, topic_key: i32) -> Result<Arc<str>> {
        if !self.topic_names.contains_key(&topic_key) {
            for row in self.fetch_all("SELECT key, name FROM topics").await? {
                let TopicNameRow { key, name } = row.decode()?;
                self.topic_names.insert(key, name.into());
            }
        }
        self.topic_names
            .get(&topic_key)
            .cloned()
            .ok_or_else(|| StoreError::Corrupt(format!("the topic with key {topic_key}")))
    }
}
