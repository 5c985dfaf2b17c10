//! The routes that list entries, list one timeline, and get one entry.

use annal_server::{Caller, PathParams, Problem, QueryParams, ReadAccess};
use annal_shared::{ALL_ACCOUNTS, EntryFilter, EntryId, Order, ReferenceKey};
use annal_store::read::{EntryPage, PageQuery, ReadRequirement, SerializedEntry};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;

use crate::hints::insert_hints;
use crate::query::{self, PagingParams};
use crate::state::{Querier, QuerierState};
use crate::time_range::format_cursor_prefix;

/// Handles `GET /v1/accounts/{account}/entries`.
pub(crate) async fn list_entries(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let access = caller.authorize_read(account)?;
    let mut filter = query::take_filter(&mut params, &access)?;
    if params.take_optional("include_hidden", query::parse_boolean)? == Some(true) {
        access.authorize_hidden_entries(&mut filter)?;
    }
    querier.respond_with_page(access, filter, params).await
}

/// Handles `GET /v1/accounts/{account}/timelines/{type}/{id}`.
pub(crate) async fn get_timeline(
    State(querier): QuerierState,
    caller: Caller,
    PathParams((account, kind, id)): PathParams<(String, String, String)>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let access = caller.authorize_read(account)?;
    let timeline_key = ReferenceKey { kind, id };
    access.require_timeline(&timeline_key)?;
    let mut filter = query::take_filter(&mut params, &access)?;
    filter.restrict_to_timeline(&timeline_key);
    querier.respond_with_page(access, filter, params).await
}

/// Handles `GET /v1/accounts/{account}/entries/{id}`.
pub(crate) async fn get_entry(
    State(querier): QuerierState,
    caller: Caller,
    PathParams((account, id)): PathParams<(String, String)>,
    params: QueryParams,
) -> Result<Response, Problem> {
    let access = caller.authorize_read(account)?;
    let (account, entry) = querier.find_entry(access, build_id_filter(&id)?, params).await?;
    querier.build_json_response(&account, entry.json)
}

/// Returns the filter that matches the entry `id_text`.
pub(crate) fn build_id_filter(id_text: &str) -> Result<EntryFilter, Problem> {
    let entry_id = id_text.parse().map_err(|error| Problem::invalid_parameter("id", error))?;
    Ok(EntryFilter { ids: vec![entry_id], ..EntryFilter::default() })
}

impl Querier {
    /// Consumes the freshness parameters, and returns the requested account with the entry of `filter`, or a 404.
    pub(crate) async fn find_entry(
        &self,
        access: ReadAccess,
        filter: EntryFilter,
        params: QueryParams,
    ) -> Result<(String, SerializedEntry), Problem> {
        let (account, entry) = if access.spans_all_accounts() {
            (ALL_ACCOUNTS.to_owned(), self.find_entry_in_all_accounts(filter, params).await?)
        } else {
            let paging = PagingParams { order: Order::NewestFirst, page_size: 1, after_cursor: None };
            let (query, requirement) = self.prepare_page_query(access, filter, paging, params).await?;
            let mut page = self.read_page(&query, &requirement).await?;
            (query.account, page.entries.pop())
        };
        let not_found_message = "no such entry; for one that was just published, add `at_least`";
        let entry = entry.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, not_found_message))?;
        Ok((account, entry))
    }

    /// Consumes the paging parameters, and responds with one page of the entries that match `filter`.
    async fn respond_with_page(
        &self,
        access: ReadAccess,
        filter: EntryFilter,
        mut params: QueryParams,
    ) -> Result<Response, Problem> {
        if access.spans_all_accounts() {
            return self.respond_with_all_accounts_page(filter, params).await;
        }
        let paging = PagingParams::from_params(&mut params)?;
        let order = paging.order;
        let cursor_prefix = format_cursor_prefix(&filter);
        let (query, requirement) = self.prepare_page_query(access, filter, paging, params).await?;
        let page = self.read_page(&query, &requirement).await?;
        let mut json_suffix = format_page_suffix(&cursor_prefix, order, &page);
        if page.entries.is_empty() && query.after_id.is_none() {
            insert_hints(
                &mut json_suffix,
                self.find_hints(&query.account, &query.filter, &requirement).await,
            );
        }
        self.build_entries_response(&query.account, &page.entries, &json_suffix)
    }

    /// Restricts `filter` to the token, and waits for `at_least`. Returns the arguments of [`Self::read_page`].
    async fn prepare_page_query(
        &self,
        access: ReadAccess,
        mut filter: EntryFilter,
        PagingParams { order, page_size, after_cursor }: PagingParams<EntryId>,
        params: QueryParams,
    ) -> Result<(PageQuery, ReadRequirement), Problem> {
        let account = access.restrict_filter(&mut filter);
        let requirement = self.finish_params_and_wait(&account, params).await?;
        let query = PageQuery {
            account,
            filter,
            order,
            max_entries: page_size,
            after_id: after_cursor,
            skip_count: 0,
        };
        Ok((query, requirement))
    }
}

/// Returns the JSON that follows a page's `entries` array: `next_cursor` and the closing brace.
pub(crate) fn format_page_suffix(cursor_prefix: &str, order: Order, page: &EntryPage) -> String {
    let next_cursor = PagingParams::encode_cursor(order, page.next_cursor);
    format!(
        r#","next_cursor":{}}}"#,
        serde_json::Value::from(next_cursor.map(|next_cursor| format!("{cursor_prefix}{next_cursor}")))
    )
}
