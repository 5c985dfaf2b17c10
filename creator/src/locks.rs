//! Transaction-scoped advisory locks that coordinate writers. SQLite has a single writer, and needs none.

use annal_store::{CONTENT_LOCK_KEY, Connection, Result, Transaction, TransactionMode};

/// Which concurrent transactions a transaction excludes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LockMode {
    /// For inserting content, concurrently with other inserting transactions.
    Shared,
    /// For modifying stored content. Excludes every other writer.
    Exclusive,
}

/// Begins a transaction, and waits for the locks of `mode`.
pub async fn begin_locked_transaction(
    connection: &mut Connection,
    mode: LockMode,
) -> Result<Transaction<'_>> {
    if !connection.has_advisory_locks() {
        return connection.begin_transaction(TransactionMode::Write).await;
    }
    let lock_function =
        if mode == LockMode::Shared { "pg_advisory_xact_lock_shared" } else { "pg_advisory_xact_lock" };
    let lock_statement = format!("SELECT {lock_function}({CONTENT_LOCK_KEY})");
    // Planning is a large part of a small batch's cost, and each statement has only one possible plan.
    let statements = [lock_statement.as_str(), "SET LOCAL plan_cache_mode = force_generic_plan"];
    let statement_count = if mode == LockMode::Shared { 2 } else { 1 };
    connection.begin_transaction_with_statements(TransactionMode::Write, &statements[..statement_count]).await
}
