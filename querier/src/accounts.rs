//! The list of accounts, and the reads of entries for the account `*`, which selects all accounts.

use annal_server::{Caller, Problem, QueryParams};
use annal_shared::{ALL_ACCOUNTS, EntryFilter, Order};
use annal_store::read::{
    self, AccountQuery, AllAccountsCursor, AllAccountsPage, AllAccountsReader, MAX_PAGE_BYTES,
    ReadRequirement, SerializedEntry,
};
use annal_store::with_pooled_connection;
use axum::extract::State;
use axum::response::Response;

use crate::hints::insert_hints;
use crate::limits::RequestClass;
use crate::query::{self, PagingParams};
use crate::state::{Querier, QuerierState};
use crate::time_range::format_cursor_prefix;

/// The number of accounts in a page if the request has no `limit` parameter.
pub(crate) const DEFAULT_LIMIT: usize = 100;

/// Handles `GET /v1/accounts`.
pub(crate) async fn list_accounts(
    State(querier): QuerierState,
    caller: Caller,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    caller.authorize_read(ALL_ACCOUNTS.to_owned())?;
    let query = AccountQuery {
        name_prefix: params.take_optional("prefix", |prefix| Ok(prefix.to_owned()))?.unwrap_or_default(),
        max_accounts: query::take_limit(&mut params)?.unwrap_or(DEFAULT_LIMIT),
        after_cursor: params.take_optional("cursor", str::parse)?,
    };
    let requirement = querier.finish_params_and_wait(ALL_ACCOUNTS, params).await?;
    let read_future = with_pooled_connection!(querier.pool, |connection| read::list_accounts(
        connection,
        &query,
        Some(&requirement)
    )
    .await);
    let accounts = querier.admit_and_run_read(ALL_ACCOUNTS, RequestClass::Heavy, read_future).await?;
    querier
        .build_json_response(ALL_ACCOUNTS, serde_json::to_vec(&accounts).expect("accounts serialize to JSON"))
}

/// Fails with a 400 if `account` is `*`, for the routes that cannot read across accounts.
pub(crate) fn require_single_account(account: &str) -> Result<(), Problem> {
    if account == ALL_ACCOUNTS {
        return Err(Problem::invalid_parameter(
            "account",
            "must name one account on this route; `/v1/accounts/*/entries` reads all accounts",
        ));
    }
    Ok(())
}

impl Querier {
    /// Consumes the paging parameters, and responds with one page of the entries of all accounts that match `filter`.
    pub(crate) async fn respond_with_all_accounts_page(
        &self,
        filter: EntryFilter,
        mut params: QueryParams,
    ) -> Result<Response, Problem> {
        let PagingParams { order, page_size, after_cursor } =
            PagingParams::<AllAccountsCursor>::from_params(&mut params)?;
        let requirement = self.finish_params_and_wait(ALL_ACCOUNTS, params).await?;
        let cursor_prefix = format_cursor_prefix(&filter);
        let is_first_page = after_cursor.is_none();
        let mut reader = AllAccountsReader::new(filter.clone(), order, after_cursor);
        let page = self.read_all_accounts_page(&mut reader, page_size, &requirement).await?;
        let next_cursor = PagingParams::encode_cursor(order, page.next_cursor);
        let next_cursor =
            serde_json::Value::from(next_cursor.map(|next_cursor| cursor_prefix + &next_cursor));
        let mut json_suffix = format!(r#","next_cursor":{next_cursor}}}"#);
        if page.entries.is_empty() && is_first_page {
            insert_hints(&mut json_suffix, self.find_hints(ALL_ACCOUNTS, &filter, &requirement).await);
        }
        self.build_entries_response(ALL_ACCOUNTS, &page.entries, &json_suffix)
    }

    /// Returns the entry that `filter` selects by ID in any account. Fails with a 400 if several accounts have one.
    pub(crate) async fn find_entry_in_all_accounts(
        &self,
        filter: EntryFilter,
        params: QueryParams,
    ) -> Result<Option<SerializedEntry>, Problem> {
        let requirement = self.finish_params_and_wait(ALL_ACCOUNTS, params).await?;
        let mut reader = AllAccountsReader::new(filter, Order::OldestFirst, None);
        let max_entries = 1;
        let mut page = self.read_all_accounts_page(&mut reader, max_entries, &requirement).await?;
        if page.next_cursor.is_some() {
            return Err(Problem::invalid_parameter(
                "account",
                "must name one account, because several have this ID; `/v1/accounts/*/entries?id=` lists them",
            ));
        }
        Ok(page.entries.pop())
    }

    async fn read_all_accounts_page(
        &self,
        reader: &mut AllAccountsReader,
        max_entries: usize,
        requirement: &ReadRequirement,
    ) -> Result<AllAccountsPage, Problem> {
        let read_future = with_pooled_connection!(self.pool, |connection| reader
            .read_page(connection, max_entries, MAX_PAGE_BYTES, Some(requirement))
            .await);
        // Unboxed, this large future would be part of the future of every list request.
        self.admit_and_run_read(ALL_ACCOUNTS, RequestClass::Heavy, Box::pin(read_future)).await
    }
}
