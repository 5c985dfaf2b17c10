//! Detects a pooler in transaction or statement mode, which PostgreSQL's protocol does not announce.

use sqlx::PgConnection;

use crate::connection::{CONNECT_TIMEOUT, run_with_timeout};
use crate::{Result, Row, define_row};

/// The number of times that the sessions are compared. With a busy pool, a single comparison can return the
/// expected sessions by chance.
const COMPARISON_COUNT: usize = 3;

/// Identifies the server session. The `SET` causes a proxy such as RDS Proxy to pin the session; it affects
/// no other client of a shared session. The start time distinguishes equal process IDs of servers behind one
/// address.
const SELECT_SESSION_ID: &str = "SET annal.pool_mode_check = on; \
    SELECT pg_backend_pid(), extract(epoch FROM pg_postmaster_start_time())::text";

define_row! {
    /// The result of [`SELECT_SESSION_ID`].
    #[derive(PartialEq)]
    struct SessionId {
        process_id: i32,
        server_started_at: String,
    }
}

/// Returns whether `connection` is bound to one server session, which is never assigned to `probe`. Sets
/// `probe` to `None` if its query fails.
///
/// A pool that reuses the most recently released session assigns it to `probe`. A round-robin pool changes
/// the session between two consecutive queries of `connection`.
pub(super) async fn is_session_stable(
    connection: &mut PgConnection,
    probe: &mut Option<PgConnection>,
) -> Result<bool> {
    let session_id = get_session_id(connection).await?;
    for _ in 0..COMPARISON_COUNT {
        if get_session_id(connection).await? != session_id {
            return Ok(false);
        }
        let Some(probe_connection) = probe else { continue };
        match get_session_id(probe_connection).await {
            Ok(probe_session_id) if probe_session_id == session_id => return Ok(false),
            Ok(_) => {}
            // A full pool in session mode accepts the login and then queues the query.
            Err(_) => *probe = None,
        }
    }
    Ok(true)
}

async fn get_session_id(connection: &mut PgConnection) -> Result<SessionId> {
    run_with_timeout(CONNECT_TIMEOUT, async {
        let mut rows = sqlx::Executor::fetch_all(connection, sqlx::raw_sql(SELECT_SESSION_ID)).await?;
        Row::Postgres(rows.pop().ok_or(sqlx::Error::RowNotFound)?).decode()
    })
    .await
}
