//! The route that streams an account's audit export.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use annal_audit::export::ExportScope;
use annal_server::{Caller, PathParams, Problem, QueryParams, Scope};
use annal_shared::EntryFilter;
use annal_store::proof::{AccountTrees, AuditExportReader};
use annal_store::read::{FeedCursor, ReadRequirement};
use annal_store::{read_in_snapshot, with_pooled_connection};
use axum::Extension;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;

use super::authorize_whole_account;
use crate::access_log::ExportedEntryCounts;
use crate::export::build_body;
use crate::limits::RequestClass;
use crate::state::{Querier, QuerierState};
use crate::time_range::take_time_range;

/// Handles `GET /v1/accounts/{account}/audit-export`. After a failure, the body lacks its last line.
pub(super) async fn export_account(
    State(querier): QuerierState,
    caller: Caller,
    PathParams(account): PathParams<String>,
    mut params: QueryParams,
) -> Result<Response, Problem> {
    let account = authorize_whole_account(&caller, account)?;
    let mut filter = EntryFilter::default();
    take_time_range(&mut params, &mut filter)?;
    let export_permit = querier.limits.exports.try_acquire(&account, 1)?;
    let mut requirement = querier.finish_params_and_wait(&account, params).await?;
    querier.get_checkpoint_keys()?;
    querier.observed_mismatches.require_none(&account)?;

    let read_future = with_pooled_connection!(querier.pool, |connection| {
        read_in_snapshot!(connection, Some(&requirement), AccountTrees::load(connection, &account).await)
    });
    let trees = querier.run_read_with_permit(&account, RequestClass::Export, Box::pin(read_future)).await?;
    // A standby or a restored database that lacks the trees' last leaves would appear to be altered.
    let mut offsets = FeedCursor::default();
    trees.list_last_positions().for_each(|position| offsets.advance_past(&position));
    requirement = requirement.with_offsets(&offsets);
    let scope = ExportScope {
        account: account.clone(),
        since: filter.since,
        until: filter.until,
        has_access_log: caller.require_scope(Scope::Admin).is_ok(),
        exported_at: SystemTime::now().into(),
    };
    let reader = AuditExportReader::new(scope, trees);
    let entry_counts = ExportedEntryCounts::default();
    let mut export =
        AuditExport { querier, account, requirement, reader, entry_counts: entry_counts.clone() };
    // The first chunk precedes the headers, so that a failure can still set the status code.
    let first_chunk = export.read_chunk().await?;
    let chunks = async_stream::try_stream! {
        let convert_problem = |problem: Problem| io::Error::other(problem.detail());
        yield first_chunk;
        while !export.reader.is_finished() {
            caller.revalidate_token().map_err(convert_problem)?;
            yield export.read_chunk().await.map_err(convert_problem)?;
        }
        let keys = export.querier.get_signing_keys(&export.account).map_err(convert_problem)?;
        yield Bytes::from(export.reader.finish(&keys.signer_key));
    };
    let headers = [
        (CONTENT_TYPE, "application/x-ndjson"),
        (CONTENT_DISPOSITION, "attachment; filename=\"audit.ndjson\""),
    ];
    Ok((headers, Extension(entry_counts), build_body(Box::pin(chunks), export_permit)).into_response())
}

struct AuditExport {
    querier: Arc<Querier>,
    account: String,
    requirement: ReadRequirement,
    reader: AuditExportReader,
    entry_counts: ExportedEntryCounts,
}

impl AuditExport {
    /// Reads the next step, and returns its lines, which may be none.
    async fn read_chunk(&mut self) -> Result<Bytes, Problem> {
        let Self { querier, account, requirement, reader, entry_counts } = self;
        let requirement = requirement.with_current_baseline();
        let read_future = with_pooled_connection!(querier.pool, |connection| {
            read_in_snapshot!(connection, Some(&requirement), reader.read_step(connection).await)
        });
        let read_future = querier.observe_mismatch(read_future);
        match querier.run_read_with_permit(account, RequestClass::Export, read_future).await? {
            Ok(step) => {
                entry_counts.add_count(account, reader.count_entries(&step));
                Ok(reader.write_step(step).into())
            }
            Err(error) => {
                tracing::info!("a concurrent erasure or displacement has ended an audit export");
                Err(Problem::service_unavailable(format!("{error}; try again")))
            }
        }
    }
}
