//! Reads a stack through a querier or a direct database connection, and waits for it to catch up with the log.

use std::time::{Duration, Instant};

use annal_client::{Answer, Client, Entries, Served};
use annal_shared::responses::Accounts;
use annal_shared::wire::{Reject, Rejects, State, Status};
use annal_shared::{Order, PositionSpec};
use annal_store::Connection;
use annal_store::read::{
    self, AccountQuery, MAX_PAGE_BYTES, PageQuery, PageReader, RejectQuery, SerializedEntry,
};
use anyhow::{Context, Result, ensure};
use async_stream::try_stream;
use futures_util::stream::LocalBoxStream;
use futures_util::{StreamExt, TryStreamExt};

use crate::EntrySelection;

/// The highest lag that `check_lag` accepts.
const STALE_LAG_THRESHOLD: Duration = Duration::from_secs(30);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(30);
const CATCH_UP_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The wait after which `on_slow_wait` is called. A creator samples the high watermarks twice a second, so a healthy
/// stack catches up sooner.
const SLOW_WAIT_THRESHOLD: Duration = Duration::from_secs(1);

/// Fails if a stack's `lag` is so high that its results may be incomplete.
pub fn check_lag(lag: Duration) -> Result<()> {
    ensure!(
        lag <= STALE_LAG_THRESHOLD,
        "this stack is {} seconds behind the log, and may lack entries; see `annal status`",
        lag.as_secs()
    );
    Ok(())
}

/// A stack to read. A querier's failures are returned as [`annal_client::Error`].
#[non_exhaustive]
pub enum StackSource {
    Querier(Client),
    Database(Box<Connection>),
}

impl StackSource {
    /// A database does not store its stack's name, so `stack` is empty unless the source is a querier.
    pub async fn get_status(&mut self) -> Result<Status> {
        match self {
            Self::Querier(client) => Ok(client.status().await?.value),
            Self::Database(connection) => Ok(read::get_command_status(connection, "").await?),
        }
    }

    /// Waits until the stack has applied every record that is in the log now. Later reads through a querier require
    /// those positions, so a failover cannot reach a stack that has applied fewer. `on_slow_wait` is called once if the
    /// wait exceeds `SLOW_WAIT_THRESHOLD`.
    pub async fn wait_until_caught_up(mut self, on_slow_wait: impl FnOnce()) -> Result<Self> {
        let started_at = Instant::now();
        let mut on_slow_wait = Some(on_slow_wait);
        loop {
            let elapsed_time = started_at.elapsed();
            let status =
                self.get_status().await.context("cannot determine whether the stack has every entry")?;
            // `lag` is the age of the latest high watermark sample that the stack has fully applied.
            let lag = Duration::try_from_secs_f64(status.lag_seconds)?;
            if status.state == State::Running && lag <= elapsed_time {
                let current_partitions = status.partitions.into_iter().filter(|partition| partition.current);
                let applied_positions = current_partitions.filter_map(|partition| partition.position);
                return Ok(match self {
                    Self::Querier(client) => Self::Querier(client.at_least(applied_positions)),
                    database @ Self::Database(_) => database,
                });
            }
            check_lag(lag)?;
            ensure!(
                elapsed_time < CATCH_UP_TIMEOUT,
                "this stack has not caught up with the log; see `annal status`"
            );
            if elapsed_time > SLOW_WAIT_THRESHOLD
                && let Some(on_slow_wait) = on_slow_wait.take()
            {
                on_slow_wait();
            }
            tokio::time::sleep(CATCH_UP_POLL_INTERVAL).await;
        }
    }

    /// Streams every selected entry, and fetches `page_size` entries per request. `on_lag` receives the stack's lag for
    /// each page. If no entry is selected, `on_hints` receives the likely mistakes in the selection.
    pub fn stream_entries(
        self,
        EntrySelection { account, filter, query }: EntrySelection,
        order: Order,
        page_size: usize,
        on_lag: impl Fn(Duration) + 'static,
        on_hints: impl FnOnce(&[String]) + 'static,
    ) -> LocalBoxStream<'static, Result<Served>> {
        let mut pages =
            match self {
                Self::Querier(client) => {
                    let pages = client.pages(&query.order(order).page_size(page_size));
                    let convert_page = |Answer { value: Entries { entries, hints, .. }, lag, .. }| {
                        SourcePage { entries, hints, lag }
                    };
                    pages.map_ok(convert_page).err_into().boxed_local()
                }
                Self::Database(connection) => {
                    let query = PageQuery {
                        account,
                        filter,
                        order,
                        max_entries: page_size,
                        after_id: None,
                        skip_count: 0,
                    };
                    stream_database_pages(connection, query)
                }
            };
        let entries = try_stream! {
            // An empty first page has hints even if later pages have entries.
            let mut pending_hints = Vec::new();
            while let Some(page) = pages.try_next().await? {
                on_lag(page.lag);
                pending_hints.extend(page.hints);
                for entry in page.entries {
                    pending_hints.clear();
                    yield entry;
                }
            }
            on_hints(&pending_hints);
        };
        entries.boxed_local()
    }

    /// Reads one page of at most `page_size` accounts whose names start with `name_prefix`, starting after `cursor`.
    /// Also returns the stack's lag.
    pub async fn list_accounts(
        &mut self,
        name_prefix: &str,
        page_size: usize,
        cursor: Option<&str>,
    ) -> Result<(Accounts, Duration)> {
        match self {
            Self::Querier(client) => {
                let response = client.accounts(name_prefix, page_size, cursor).await?;
                Ok((response.value, response.lag))
            }
            Self::Database(connection) => {
                let query = AccountQuery {
                    name_prefix: name_prefix.to_owned(),
                    max_accounts: page_size,
                    after_cursor: cursor.map(str::parse).transpose()?,
                };
                let lag = read::read_stack_state(connection).await?.max_lag();
                Ok((read::list_accounts(connection, &query, None).await?, lag))
            }
        }
    }

    /// Reads one page of at most `page_size` rejects of `account`, newest first, starting after `cursor`.
    pub async fn list_rejects(
        &mut self,
        account: &str,
        page_size: usize,
        cursor: Option<String>,
    ) -> Result<Rejects> {
        match self {
            Self::Querier(client) => Ok(client.rejects(account, page_size, cursor.as_deref()).await?.value),
            Self::Database(connection) => {
                let after_cursor = cursor.map(|cursor| cursor.parse()).transpose()?;
                let query = RejectQuery {
                    account: account.to_owned(),
                    order: Order::NewestFirst,
                    max_rejects: page_size,
                    after_cursor,
                };
                let page = read::list_rejects(connection, &query, None).await?;
                Ok(Rejects {
                    rejects: page.rejects.into_iter().map(Reject::from).collect(),
                    next_cursor: page.next_cursor.map(|next_cursor| next_cursor.to_string()),
                })
            }
        }
    }

    /// Reads the reject at `position`. Fails if `account` has no reject there.
    pub async fn get_reject(&mut self, account: &str, position: &PositionSpec) -> Result<Reject> {
        let reject = match self {
            Self::Querier(client) => client.reject(account, position).await?.value,
            Self::Database(connection) => {
                read::get_reject(connection, account, position, None).await?.map(Reject::from)
            }
        };
        reject.with_context(|| format!("no reject at {position}; see `annal rejected list`"))
    }
}

/// One page of a list, from either kind of source.
struct SourcePage {
    entries: Vec<Served>,
    hints: Vec<String>,
    lag: Duration,
}

fn stream_database_pages(
    mut connection: Box<Connection>,
    query: PageQuery,
) -> LocalBoxStream<'static, Result<SourcePage>> {
    let pages = try_stream! {
        let mut reader = PageReader::new(query.clone());
        let mut is_first_page = true;
        while reader.has_next_page() {
            let lag = read::read_stack_state(&mut connection).await?.max_lag();
            let serialized_entries = reader.read_next_page(&mut connection, None, MAX_PAGE_BYTES).await?;
            let mut hints = Vec::new();
            if is_first_page && serialized_entries.is_empty() {
                hints = read::find_hints(&mut connection, &query.account, &query.filter, None).await?;
            }
            is_first_page = false;
            let mut entries_json = Vec::new();
            SerializedEntry::write_array(&serialized_entries, &mut entries_json);
            yield SourcePage { entries: serde_json::from_slice(&entries_json)?, hints, lag };
        }
    };
    pages.boxed_local()
}
